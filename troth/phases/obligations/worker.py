"""Inside a worker: play streams to the system in subject.py, loaded anew for each one."""

import gc
import importlib
import inspect
import sys
from collections import deque
from copy import deepcopy
from pathlib import Path
from typing import Any

from troth.runners.workers.seeding import seed_all
from troth.runners.workers.subject import SUBJECT_FILE
from troth.runners.workers.values import WrongReturnError
from troth.runners.workers.worker import Handled, Session
from troth.systems.driving import play_to

_NO_SYSTEM = (
    f"{SUBJECT_FILE} has no system. Add the functions `observe(event)` and `answer(obligation, t)`, or name a class "
    "that has them, as in `system = troth.systems.Braid`."
)


def play_streams(session: Session) -> Handled:
    """Each answer with its latency."""
    streams, obligations, files = session.job.items, session.job.params, session.job.files
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(Path.cwd()))
    study_modules = {file.partition("/")[0].removesuffix(".py") for file in files if file.endswith(".py")} - set(
        sys.modules
    )
    gc.freeze()  # or the collector's walk through the streams would count as the system's latency

    def build() -> Any:
        for name in [name for name in sys.modules if name.partition(".")[0] in study_modules]:
            del sys.modules[name]
        seed_all(session.job.cell.seed, session.threads)
        subject = importlib.import_module(SUBJECT_FILE.removesuffix(".py"))
        system: Any = subject if _is_system(subject) else getattr(subject, "system", None)
        if isinstance(system, type) or (callable(system) and not _is_system(system)):
            return system(deepcopy(obligations)) if inspect.signature(system).parameters else system()
        return system

    replies = []
    for stream in streams:
        if not _is_system(system := build()):
            raise WrongReturnError(_NO_SYSTEM)
        answers = play_to(system, stream)
        replies.append([(list(value) if isinstance(value, deque) else value, latency) for value, latency in answers])
    return {"answers": replies}, b""


def _is_system(candidate: object) -> bool:
    return all(callable(getattr(candidate, name, None)) for name in ("observe", "answer"))
