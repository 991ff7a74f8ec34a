"""Troth's whole public surface. Each name is imported when it is first used, so that `import troth` is quick."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from troth.auditors.statistics.table_interval import interval as interval
    from troth.errors import Finding as Finding
    from troth.errors import IntegrityError as IntegrityError
    from troth.errors import TrothError as TrothError
    from troth.errors import UsageError as UsageError
    from troth.runners.workers.subject import Answer as Answer
    from troth.runners.workers.subject import Ask as Ask
    from troth.runners.workers.subject import Run as Run
    from troth.study.amend import amend as amend
    from troth.study.approve import approve as approve
    from troth.study.audit import audit as audit
    from troth.study.check import check as check
    from troth.study.demo import demo as demo
    from troth.study.deviate import deviate as deviate
    from troth.study.diff import diff as diff
    from troth.study.freeze import freeze as freeze
    from troth.study.guard import GuardError as GuardError
    from troth.study.guard import guard as guard
    from troth.study.init import init as init
    from troth.study.items import items as items
    from troth.study.keygen import keygen as keygen
    from troth.study.monitor import monitor as monitor
    from troth.study.monitor import obligations as obligations
    from troth.study.outcome import Outcome as Outcome
    from troth.study.pack import pack as pack
    from troth.study.register import register as register
    from troth.study.rehearse import rehearse as rehearse
    from troth.study.run import run as run
    from troth.study.schema import schema as schema
    from troth.study.status import status as status
    from troth.study.unseal import unseal as unseal
    from troth.study.verify import verify as verify
    from troth.study.watch import ObligationError as ObligationError
    from troth.study.watch import Watch as Watch

_OPERATIONS = (
    "amend approve audit check demo deviate diff freeze init items keygen pack register rehearse run schema status "
    "unseal verify"
)
_HOMES = {
    **{name: f"troth.study.{name}" for name in _OPERATIONS.split()},
    **dict.fromkeys(("Answer", "Ask", "Run"), "troth.runners.workers.subject"),
    **dict.fromkeys(("Finding", "IntegrityError", "TrothError", "UsageError"), "troth.errors"),
    **dict.fromkeys(("monitor", "obligations"), "troth.study.monitor"),
    **dict.fromkeys(("ObligationError", "Watch"), "troth.study.watch"),
    **dict.fromkeys(("GuardError", "guard"), "troth.study.guard"),
    "Outcome": "troth.study.outcome",
    "interval": "troth.auditors.statistics.table_interval",
}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'troth' has no attribute {name!r}")
        __import__(_HOMES[name])
        return getattr(sys.modules[_HOMES[name]], name)
