"""All that a plug-in imports. Troth itself never imports this module.

A plug-in is a distribution with entry points in one or more of these groups:

    troth.scorers     a subclass of Scorer         score: NAME, or {match: NAME, KEY: VALUE}
    troth.guards      a subclass of Guard          guards: {NAME: {KEY: VALUE}}
    troth.backends    a subclass of ModelBackend   model: {backend: NAME, id: ..., KEY: VALUE}
    troth.importers   a function, an Importer      import: {format: NAME, from: ..., numbers: ...}

The freeze pins its name, version and files. An audit imports it only if the auditor names it with `--plugin`.
"""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from troth.auditors.guards.base import Guard, GuardContext
from troth.auditors.scorers.base import Scorer
from troth.errors import Finding
from troth.phases.imports.importers.base import LoggedRun, flattened
from troth.phases.imports.importers.files import content_of, files_in
from troth.phases.imports.spec import Import
from troth.records.calls import Response, Sent
from troth.records.canonical import digest, sha256
from troth.records.entries import ModelPin
from troth.records.evidence import Check
from troth.records.fields import Problem, Settings
from troth.records.plan import Plan
from troth.runners.backends.base import Likelihood, Model, ModelBackend, ModelError, Request
from troth.tables.dataset import DataSet
from troth.tables.source import Row

Importer = Callable[[Path, Import, Sequence[str]], Iterable[LoggedRun]]
"""Gives the runs in a source, from its path, the contract's `import` keys, and the names of the fields to read."""

__all__ = [
    "Check",
    "DataSet",
    "Finding",
    "Guard",
    "GuardContext",
    "Import",
    "Importer",
    "Likelihood",
    "LoggedRun",
    "Model",
    "ModelBackend",
    "ModelError",
    "ModelPin",
    "Plan",
    "Problem",
    "Request",
    "Response",
    "Row",
    "Scorer",
    "Sent",
    "Settings",
    "content_of",
    "digest",
    "files_in",
    "flattened",
    "sha256",
]
