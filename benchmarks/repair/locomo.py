"""From Mem0's defaults to a patch on LoCoMo, beside two rivals. docs/repair.md has the set-up and the result.

Serves the models on loopback and runs one `memtrace optimize`. Further arguments are passed on to it.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

from models import Models

from memtrace_plugin.testing.model_server import ModelServer

# Fixed before any run. conv-44, conv-49 and conv-50 are in no part.
DESIGN = [
    *("--judge", "f1", "--rivals", "--sample", "90", "--test-sample", "100"),
    *("--train", "conv-26,conv-30,conv-41", "--validation", "conv-42,conv-43", "--test", "conv-47,conv-48"),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("locomo", type=Path, help="locomo10.json")
    parser.add_argument("reader", type=Path, help="flan-t5-base, converted for CTranslate2, with its tokenizer.json")
    arguments, others = parser.parse_known_args()
    models = Models(arguments.reader, arguments.locomo)
    app = f"{Path(__file__).with_name('app.py')}:respond"
    with ModelServer(models.chat, models.embed, dimensions=384) as server:
        environment = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "none", "MEM0_TELEMETRY": "False"}
        command = [sys.executable, "-m", "memtrace_plugin", "optimize", arguments.locomo, "--function", app]
        return subprocess.run([*command, *DESIGN, *others], env=os.environ | environment, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
