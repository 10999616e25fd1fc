"""One request to the viewer: its view of the trace, its parameters, and how it is answered."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import parse_qsl

from fastapi import Depends, Query, Request
from fastapi.responses import HTMLResponse

from memtrace_plugin.cli.options import moment
from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.view import Selection
from memtrace_plugin.store.location import locate
from memtrace_plugin.store.opening import open_store
from memtrace_plugin.store.trace import Trace
from memtrace_studio import queries
from memtrace_studio.viewer.drawing import templates
from memtrace_studio.viewer.jobs import Job, Jobs

T = TypeVar("T")

_PATIENCE = 0.8
_FORM_BYTES = 100_000


@dataclass(frozen=True)
class Site:
    """What all requests share."""

    store: str
    studio: str | None
    jobs: Jobs = field(default_factory=Jobs)

    def start(self, name: str, work: Callable[[Trace], object], pulse: str = "") -> Job:
        def with_a_connection_of_its_own() -> object:
            with open_store(self.store) as store:
                return work(Trace(store))

        return self.jobs.start(name, with_a_connection_of_its_own, pulse)


class UnfinishedError(Exception):
    """The page needs a job that is still running."""

    def __init__(self, job: str, doing: str) -> None:
        self.job, self.doing = job, doing


class Visit:
    def __init__(self, request: Request, closing: ExitStack) -> None:
        self.site: Site = request.app.state.site
        self.query = {name: value.strip() for name, value in request.query_params.items() if value.strip()}
        self._closing = closing

    @cached_property
    def trace(self) -> Trace:
        return Trace(self._closing.enter_context(open_store(self.site.store)))

    @property
    def has_store(self) -> bool:
        """The viewer may be started before the app is."""
        location = locate(self.site.store)
        return location.postgres or Path(location.address).exists()

    @property
    def pulse(self) -> str:
        return queries.pulse(self.trace.store) if self.has_store else "no store"

    @cached_property
    def selection(self) -> Selection:
        given = self.query.get
        since, until = moment("Since", given("since")), moment("Until", given("until"), end_of_day=True)
        return Selection(given("scope"), given("experiment"), since, until)

    @property
    def words(self) -> str:
        """What was typed in the search box. Punctuation alone is as if nothing was."""
        typed = self.query.get("q", "")
        return typed if any(map(str.isalnum, typed)) else ""

    def outcome(self, kind: str, doing: str, work: Callable[[Trace], T]) -> T:
        """The result of slow work for these parameters. It must hold no node, whose connection will be closed."""
        asked = sorted(item for item in self.query.items() if item[0] != "page")
        name, pulse = f"{kind} {self.trace.store.generation} {asked}", self.pulse
        job = self.site.jobs.get(name)
        # One that nobody has seen is used even if the store has grown, or a busy store would never show any.
        if job is None or (job.shown and job.pulse != pulse):
            job = self.site.start(name, work, pulse)
        if not job.ends_within(_PATIENCE):
            raise UnfinishedError(name, doing)
        job.shown = True
        return cast(T, job.future.result())

    def draw(self, template: str, /, **values: Any) -> HTMLResponse:
        return draw(template, query=self.query, **values)


def draw(template: str, /, status: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(templates.get_template(template).render(values), status)


def _visit(request: Request) -> Iterator[Visit]:
    with ExitStack() as closing:
        yield Visit(request, closing)


async def _form(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _FORM_BYTES:
            raise InputError(f"The form is over {_FORM_BYTES // 1000} kB: a few words will do.")
    return {name: value.strip() for name, value in parse_qsl(body.decode(errors="replace")) if value.strip()}


Visiting = Annotated[Visit, Depends(_visit)]
Form = Annotated[dict[str, str], Depends(_form)]
PageNumber = Annotated[int, Query(ge=1, le=1_000_000)]
