"""Troth's whole public surface. Each name is imported when it is first used, so that `import troth` is quick."""

lazy from troth.auditors.statistics.table_interval import interval
lazy from troth.errors import Finding, IntegrityError, TrothError, UsageError
lazy from troth.runners.workers.subject import Answer, Ask, Run
lazy from troth.study.amend import amend
lazy from troth.study.approve import approve
lazy from troth.study.audit import audit
lazy from troth.study.check import check
lazy from troth.study.demo import demo
lazy from troth.study.deviate import deviate
lazy from troth.study.diff import diff
lazy from troth.study.freeze import freeze
lazy from troth.study.guard import GuardError, guard
lazy from troth.study.init import init
lazy from troth.study.items import items
lazy from troth.study.join import join
lazy from troth.study.keygen import keygen
lazy from troth.study.monitor import monitor, obligations
lazy from troth.study.outcome import Outcome
lazy from troth.study.pack import pack
lazy from troth.study.register import register
lazy from troth.study.rehearse import rehearse
lazy from troth.study.run import run
lazy from troth.study.schema import schema
lazy from troth.study.status import status
lazy from troth.study.unseal import unseal
lazy from troth.study.verify import verify
lazy from troth.study.watch import ObligationError, Watch

__all__ = [
    "Answer",
    "Ask",
    "Finding",
    "GuardError",
    "IntegrityError",
    "ObligationError",
    "Outcome",
    "Run",
    "TrothError",
    "UsageError",
    "Watch",
    "amend",
    "approve",
    "audit",
    "check",
    "demo",
    "deviate",
    "diff",
    "freeze",
    "guard",
    "init",
    "interval",
    "items",
    "join",
    "keygen",
    "monitor",
    "obligations",
    "pack",
    "register",
    "rehearse",
    "run",
    "schema",
    "status",
    "unseal",
    "verify",
]
