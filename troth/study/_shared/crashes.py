"""Put a crash on record. The subject chooses its last words, so on sealed data only the PI reads them."""

import builtins
import re
from collections.abc import Mapping

from troth.errors import Finding, WorkerError
from troth.ledger.private_keys import PrivateKey, seal
from troth.records.entries import Crash
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.writable import WritableStudy
lazy from troth.runners.workers.pool import CellError

ASK_THE_PI = "The rest could show sealed data. The PI reads it with `troth status --key PI`."

_MESSAGE_CHARACTERS = 300
_FRAME = re.compile(r'^ *File "(.{1,999})", line ([0-9]{1,9})|^([\w./-]{1,999}): (?:line )?([0-9]{1,9}):', re.M)
_EXCEPTION = re.compile(r"^(\w+)(?::|$)", re.M)
_CAUSES = {
    "time": "it ran past its time limit, which `limits: {time: ...}` sets.",
    "memory": "it ran out of memory, which `limits: {memory: ...}` sets.",
    "killed": "the worker was killed.",
}


def record_crash(study: WritableStudy, error: CellError, code: Mapping[str, bytes]) -> WorkerError:
    """Gives the error that the agent may see."""
    plan = study.history.version.plan
    # If the referee cannot make a condition's state, no worker gets the data.
    if not plan.sealed_sources(phase := plan.phases[error.cell.phase]) or error.cause == "intervention":
        last_line = f" {error.detail.splitlines()[-1]:.{_MESSAGE_CHARACTERS}}" if error.detail else ""
        study.ledger.append(Crash(cell=error.cell, message=error.summary + last_line))
        return error
    # A command runs in a process of its own, so there the summary is in Troth's words.
    cause = error.summary if phase.calls == "command" else _CAUSES.get(error.cause, "the cell failed.")
    shown = error.summary if error.cause in ("plugin", "context") else " ".join([cause, *_place(error.detail, code)])
    withheld = "the cause is kept off the record, since it could show data that is never revealed."
    whole = seal(error.findings[0].message.encode(errors="replace"), study.log.keys["PI"])
    message = withheld if plan.reveal == "never" else shown
    study.ledger.append(Crash(cell=error.cell, message=message, sealed=study.ledger.store(whole, "age")))
    return WorkerError(Finding(error.findings[0].code, f"{shown}\n{ASK_THE_PI}", str(error.cell)))


def _place(detail: str, code: Mapping[str, bytes]) -> list[str]:
    """Nothing is quoted: the file and line are among the code's, and the exception is among Python's own."""
    places = []
    for frame in _FRAME.finditer(detail):
        path, line = f"/{frame[1] or frame[3]}", int(frame[2] or frame[4])
        name = max((name for name in code if path.endswith(f"/{name}")), key=len, default=None)
        if name and "/site-packages/" not in path and 0 < line <= len(code[name].splitlines()):
            places.append(f"It stopped at {name}:{line}.")
    kinds = (getattr(builtins, name, None) for name in _EXCEPTION.findall(detail))
    raised = [kind.__name__ for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseException)]
    return [*(f"It raised {name}." for name in raised[-1:]), *places[-1:]]


def opened_crashes(study: FrozenStudy, key: PrivateKey) -> list[Finding]:
    """Each crash on sealed data, in full."""
    crashes = [(crash.cell, crash.sealed) for crash in study.history.all(Crash).values() if crash.sealed]
    return [
        Finding("sealed_crash", key.unseal(study.history.fetch(name), "--key").decode(errors="replace"), str(cell))
        for cell, name in crashes
    ]
