"""Run commands in a new process where torch cannot be imported, as on an auditor's machine."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

from studies import Result, troth


def without_torch(*commands):
    with tempfile.TemporaryDirectory() as blocked:
        for name in ("torch", "transformers", "peft"):
            Path(blocked, f"{name}.py").write_text(f"raise ModuleNotFoundError('No module named {name}')")
        done = subprocess.run(
            [sys.executable, __file__, json.dumps(commands, default=str)],
            env=os.environ | {"PYTHONPATH": os.pathsep.join([blocked, str(Path(__file__).parents[1])])},
            stdout=subprocess.PIPE,
            check=True,
        )
    return [Result(*result) for result in json.loads(done.stdout)]


if __name__ == "__main__":
    try:
        import torch  # noqa: F401
    except ImportError:
        print(json.dumps([astuple(troth(*command)) for command in json.loads(sys.argv[1])]))
