"""Play one chapter through an app: `python player.py APP MODEL_URL STEPS RESULTS`.

It runs in the host's environment, with the flag on and off, so it imports nothing but the standard library.
"""

import asyncio
import inspect
import json
import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def _play(app: Any, steps: list[list[list[str]]]) -> list[Any]:
    def call(planned: list[str]) -> Any:
        method, user, text = planned
        try:
            return getattr(app, method)(user, text)
        except Exception as error:
            return _raised(error)

    results = []
    for step in steps:
        if len(step) == 1:
            results.append(call(step[0]))
        else:
            with ThreadPoolExecutor(len(step)) as threads:
                results += threads.map(call, step)
    if hasattr(app, "close"):
        app.close()
    return results


async def _play_async(make: Any, url: str, steps: list[list[list[str]]]) -> list[Any]:
    app = make(url)

    async def call(planned: list[str]) -> Any:
        method, user, text = planned
        try:
            return await getattr(app, method)(user, text)
        except Exception as error:
            return _raised(error)

    results = []
    for step in steps:
        results += [await call(step[0])] if len(step) == 1 else await asyncio.gather(*map(call, step))
    if hasattr(app, "close"):
        await app.close()
    return results


def _raised(error: Exception) -> dict[str, str]:
    return {"raised": type(error).__name__, "message": str(error)}


def _main(path: str, url: str, planned: str, results: str) -> None:
    sys.path[0] = str(Path(path).parent)
    make, steps = runpy.run_path(path)["App"], json.loads(planned)
    waits = inspect.iscoroutinefunction(make.tell)
    returned = asyncio.run(_play_async(make, url, steps)) if waits else _play(make(url), steps)
    Path(results).write_text(json.dumps(returned), encoding="utf-8")


if __name__ == "__main__":
    _main(*sys.argv[1:])
