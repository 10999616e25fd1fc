"""The viewer as an ASGI app."""

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from memtrace_plugin.errors import InputError
from memtrace_studio.viewer import answers, case, graph, labels, records, surveys
from memtrace_studio.viewer.visit import Site, UnfinishedError, draw


def create_viewer(store: str, studio: str | None = None) -> FastAPI:
    """Over the store at that location. With Studio's address, a diagnosis made here is also posted there."""
    app = FastAPI(openapi_url=None)
    app.state.site = Site(store, studio)
    for views in (answers, case, labels, records, graph, surveys):
        app.include_router(views.router)
    app.mount("/static", StaticFiles(packages=[("memtrace_studio.viewer", "static")]))

    @app.exception_handler(InputError)
    def refused(_: Request, error: InputError) -> Response:
        return _problem(400, "This cannot be shown", str(error))

    @app.exception_handler(RequestValidationError)
    def malformed(_: Request, error: RequestValidationError) -> Response:
        faults = "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors())
        return _problem(400, "This address is not whole", f"{faults}.")

    @app.exception_handler(HTTPException)
    def absent(_: Request, error: HTTPException) -> Response:
        return _problem(error.status_code, error.detail, "The viewer has no such page.")

    @app.exception_handler(UnfinishedError)
    def unfinished(_: Request, error: UnfinishedError) -> Response:
        return draw("waiting.html", 202, job=error.job, doing=error.doing)

    return app


def _problem(status: int, heading: str, message: str) -> Response:
    return draw("problem.html", status, heading=heading, message=message)
