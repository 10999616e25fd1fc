"""Runs in the version-one environment: `python stage.py SCENES` plays each `scene_*` function as its own experiment.

Importing a host takes seconds, so one process plays all of a file's scenes. A scene is given the scripted model,
whose `replies` it fills in the order of the calls; when they run out, the model says "Noted.".
"""

import asyncio
import inspect
import json
import os
import runpy
import sys
import traceback
from pathlib import Path

import memtrace_plugin as memtrace
from memtrace_plugin.testing.model_server import ModelServer, word_embedding


def respond(request):
    reply = model.replies.pop(0) if model.replies else "Noted."
    return json.dumps(reply) if isinstance(reply, dict) else reply


def embed(text, dimensions):
    if "unembeddable" in text:
        raise ValueError("The embedder refuses this text.")
    return word_embedding(text, dimensions)


results, home = {}, Path.cwd()
sys.path.append(str(Path(__file__).parent.parent / "conformance" / "apps"))
with ModelServer(respond, embed) as model:
    for name, scene in runpy.run_path(sys.argv[1]).items():
        if name.startswith("scene_"):
            name, model.replies = name.removeprefix("scene_"), []
            (home / name).mkdir()
            os.chdir(home / name)
            try:
                with memtrace.context(experiment=name):
                    returned = asyncio.run(scene(model)) if inspect.iscoroutinefunction(scene) else scene(model)
                results[name] = {"returned": returned}
            except Exception:
                results[name] = {"raised": traceback.format_exc()}
(home / "results.json").write_text(json.dumps(results), encoding="utf-8")
