"""Time a whole process."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import troth
from troth.errors import Exit

PACKAGE = Path(troth.__file__).parent
TROTH = (sys.executable, "-m", "troth")


class Timing(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of the largest process."""
    printed: str
    progress: str


def compile_troth():
    """pip does this as it installs, and has done it for the peers."""
    compileall.compile_dir(PACKAGE, quiet=1)


def timed(*command, folder=None, environment=None):
    with tempfile.TemporaryFile("w+") as printed, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(
            list(map(str, command)), cwd=folder, env=os.environ | (environment or {}), stdout=printed, stderr=errors
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        printed.seek(0)
        errors.seek(0)
        if process.returncode not in (Exit.DONE, Exit.WAITING):
            sys.exit(f"{process.args} exited with {process.returncode}:\n{printed.read()}{errors.read()[-3000:]}")
        return Timing(seconds, usage.ru_maxrss * 1024 / 1e6, printed.read(), errors.read())
