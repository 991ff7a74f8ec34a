"""A verified ledger with its evidence: all that a judgement rests on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, RootModel

from troth.errors import Finding, IntegrityError, UnavailableError, UpgradeError, UsageError
from troth.records.canonical import as_text
from troth.records.cells import Cell
from troth.records.contract_text import read_contract_text
from troth.records.entries import (
    Amendment,
    Body,
    CellDone,
    Finish,
    Freeze,
    Opening,
    Pins,
    Program,
    Refusal,
    Signed,
    Signoff,
    Snapshot,
    Start,
    Unsealing,
)
from troth.records.evidence import CellEvidence
from troth.records.formats import Versioned, first_fault, read_versioned
from troth.records.plan import PLACE, PhasePlan, Plan
from troth.records.sealed_files import SealedFiles
from troth.records.yaml_reader import Document
from troth.registry import METHODS, REPORT, version_of
from troth.tables.dataset import DataSet
lazy from troth.auditors.parts import part_of, places

Fetch = Callable[[str], bytes]
"""Gives the bytes of an evidence file, checked against the digest in its name. It may raise UnavailableError."""


@dataclass(frozen=True)
class PlanVersion:
    """The plan as the freeze, or one amendment, left it."""

    number: int
    pins: Pins
    plan: Plan
    contract: bytes
    """As the PI wrote it. Nothing is judged by it."""
    document: Document

    def code_of(self, cell: Cell, agents: str) -> str:
        """The snapshot that a cell runs, given the agent's."""
        frozen = self.pins.frozen_code
        return frozen.snapshot if frozen and self.plan.has_frozen_code(cell.condition) else agents


class _Labels(RootModel[list[str]]):
    pass


class StudyHistory:
    def __init__(self, entries: Sequence[Signed], fetch: Fetch, data: Mapping[str, DataSet]) -> None:
        """`entries` may grow, and so may `data`, which holds the data sets that can be read."""
        self.entries = entries
        self.fetch = fetch
        self.data = data
        self.sealed_files = SealedFiles(entries)
        self._versions: dict[int, PlanVersion] = {}
        self._evidence: dict[str, CellEvidence] = {}
        self._by_kind: dict[type, tuple[int, dict[int, Any]]] = {}

    def until(self, number: int) -> StudyHistory:
        """The case as it stood when the log had `number` entries."""
        earlier = StudyHistory(self.entries[:number], self.fetch, self.data)
        earlier._versions, earlier._evidence = self._versions, self._evidence
        return earlier

    def all[B: Body](self, kind: type[B]) -> dict[int, B]:
        """The entries of one kind, by number, oldest first."""
        return dict(self._of_kind(kind))

    def last[B: Body](self, kind: type[B]) -> B | None:
        return next(reversed(self._of_kind(kind).values()), None)

    def _of_kind[B: Body](self, kind: type[B]) -> dict[int, B]:
        """Each entry is looked at once, since these are asked for with every cell."""
        read, found = self._by_kind.get(kind, (0, {}))
        new = self.entries[read:]
        found |= {item.entry.number: item.entry.body for item in new if isinstance(item.entry.body, kind)}
        self._by_kind[kind] = read + len(new), found
        return found

    def cells_with_plans(self) -> list[tuple[int, PlanVersion, CellDone]]:
        """Each recorded cell, with its entry's number and the plan that was in force when it ran."""
        versions = self.versions[::-1]
        return [
            (number, next(version for version in versions if version.number < number), done)
            for number, done in self.all(CellDone).items()
        ]

    def start_for(self, code: str) -> Start | None:
        """The start whose packages count for a snapshot: its own last, or else the last of any."""
        starts = reversed(self._of_kind(Start).values())
        return next((start for start in starts if start.code == code), self.last(Start))

    def program(self, code: str) -> Program:
        start = self.start_for(code)
        return start.program if start and start.code == code else Program(code, None)

    def start_before(self, number: int) -> Start | None:
        """The start that entry `number` belongs to."""
        return next((start for at, start in reversed(self._of_kind(Start).items()) if at < number), None)

    def decision(self, phase: str) -> Signoff | Refusal | None:
        """The PI's latest word on a sign-off."""
        bodies = (item.entry.body for item in reversed(self.entries))
        return next(
            (body for body in bodies if isinstance(body, Signoff | Refusal) and body.terms.phase == phase), None
        )

    @property
    def head(self) -> str:
        return self.entries[-1].digest

    @property
    def is_reported(self) -> bool:
        """Whether nothing has happened since the last report. Unsealing afterwards changes nothing in it."""
        bodies = (item.entry.body for item in reversed(self.entries))
        return isinstance(next((body for body in bodies if not isinstance(body, Unsealing)), None), Finish)

    @property
    def freeze(self) -> Freeze:
        return self.all(Freeze)[1]

    @property
    def versions(self) -> list[PlanVersion]:
        pinned: dict[int, Freeze | Amendment] = {**self.all(Freeze), **self.all(Amendment)}
        return [self._version(number, body.pins) for number, body in pinned.items()]

    @property
    def version(self) -> PlanVersion:
        return self.versions[-1]

    def assume(self, version: PlanVersion) -> None:
        """Take a plan as it is given, and not from the ledger. This is for a rehearsal's."""
        self._versions[version.number] = version

    def version_at(self, number: int) -> PlanVersion:
        """The plan that is in force once entry `number` is written."""
        return next(version for version in reversed(self.versions) if version.number <= number)

    @property
    def grants(self) -> dict[str, str]:
        """The sealed data that the PI has opened to the runner, by digest."""
        bodies = (item.entry.body for item in self.entries)
        granting = (body for body in bodies if isinstance(body, Freeze | Amendment | Signoff))
        return {digest: file for body in granting for digest, file in body.grants.items()}

    @property
    def published(self) -> dict[str, str]:
        bodies: list[Finish | Unsealing] = [*self.all(Finish).values(), *self.all(Unsealing).values()]
        return {digest: file for body in bodies for digest, file in body.published.items()}

    def load[M: BaseModel](self, kind: type[M], name: str, content: bytes | None = None) -> M:
        where, content = f"ledger/evidence/{name}", self.fetch(name) if content is None else content
        try:
            if issubclass(kind, Versioned):
                return read_versioned(kind, content, where)
            return kind.model_validate_json(content)
        except ValueError as error:
            message = f"this is not the {kind.__name__.lstrip('_')} that the ledger says it is ({first_fault(error)})."
            raise IntegrityError(Finding("evidence", message, where)) from None

    def evidence(self, done: CellDone) -> CellEvidence:
        if done.evidence not in self._evidence:
            self._evidence[done.evidence] = self.load(CellEvidence, done.evidence)
        return self._evidence[done.evidence]

    def readable_evidence(self, done: CellDone) -> CellEvidence | None:
        """None until the end, if it has scores on sealed data and no key opens it."""
        try:
            return self.evidence(done)
        except UnavailableError:
            return None

    def code(self, snapshot: str) -> dict[str, bytes]:
        return self.files(self.load(Snapshot, snapshot).files)

    def with_frozen_code(self, code: Mapping[str, bytes]) -> dict[str, bytes]:
        """All that runs on sealed data: the agent's code, and the frozen files that differ from it."""
        frozen = self.code(pin.snapshot) if (pin := self.version.pins.frozen_code) else {}
        return {**code, **{f"frozen/{path}": text for path, text in frozen.items() if code.get(path) != text}}

    def files(self, stored: Mapping[str, str]) -> dict[str, bytes]:
        return {path: self.fetch(name) for path, name in stored.items()}

    def labels(self, version: PlanVersion, name: str) -> dict[str, list[str]] | None:
        """The labels of a data set's items that metrics need. None where the data must first be opened for them."""
        fields, pin = version.plan.label_fields(name), version.pins.data[name]
        if not fields:
            return {}
        if pin.sealed is None:
            held = self.data.get(name)
            return labels_of(version.plan, name, held) if held and held.digest == pin.digest else None
        return self.opened_labels(opening) if (opening := self._opening_for(version, name)) else None

    def lacks_labels(self, version: PlanVersion, name: str) -> bool:
        """As `labels(...) is None`, but it reads nothing that is sealed."""
        if version.pins.data[name].sealed and version.plan.label_fields(name):
            return self._opening_for(version, name) is None
        return self.labels(version, name) is None

    def _opening_for(self, version: PlanVersion, name: str) -> Opening | None:
        wanted = version.pins.data[name].digest, version.plan.label_fields(name)
        openings = reversed(self.all(Opening).values())
        return next((opening for opening in openings if (opening.digest, set(opening.labels)) == wanted), None)

    def opened_labels(self, opening: Opening) -> dict[str, list[str]]:
        return {field: self.load(_Labels, file).root for field, file in opening.labels.items()}

    def _version(self, number: int, pins: Pins) -> PlanVersion:
        if number not in self._versions:
            where, contract = f"ledger/evidence/{pins.plan}", self.fetch(pins.contract)
            try:
                plan: Plan = METHODS.load(pins.plan_reader)(self.fetch(pins.plan), where)
                document = read_contract_text(contract).with_text_keys(pins.text_keys)
            except UpgradeError:
                raise
            except (ValueError, UsageError) as error:
                cause = first_fault(error) if isinstance(error, ValueError) else error
                raise IntegrityError(Finding("evidence", f"the frozen plan is invalid ({cause}).", where)) from None
            if document.faults or document.identity != pins.identity or not _pins_fit(plan, pins):
                raise IntegrityError(Finding("evidence", "this is not the plan that the ledger pins.", where))
            require_report(plan.methods.report, where)
            self._versions[number] = PlanVersion(number, pins, plan, contract, document)
        return self._versions[number]


def require_report(report: str, where: str) -> None:
    if version_of(report) > version_of(REPORT):
        raise UpgradeError(report, where)


def _pins_fit(plan: Plan, pins: Pins) -> bool:
    """Whether all that the contract names is pinned, which the rest of the audit takes for granted."""
    return (
        {name: (spec.file, spec.sealed) for name, spec in plan.data.items()}
        == {name: (pin.file, pin.sealed is not None) for name, pin in pins.data.items()}
        and all(
            bool(spec.generate and not spec.sealed) == bool(pins.data[name].generated)
            for name, spec in plan.data.items()
        )
        and set(plan.depends_on) == set(pins.studies)
        and {name: folder.data for name, folder in plan.sealed_folders.items()}
        == {name: pin.data for name, pin in pins.sealed_folders.items()}
        and set(plan.plugins) == set(pins.plugins)
        and (plan.model is None) == (pins.model is None)
        and (pins.frozen_code is not None or not any(map(plan.has_frozen_code, plan.conditions)))
        and (plan.timestamps is None or plan.timestamps.certificate in pins.files)
    )


def scored_data(plan: Plan, phase: PhasePlan, data: Mapping[str, DataSet]) -> DataSet:
    """The rows that a phase's cells answer."""
    name = str(phase.data)
    return part_of(data[name], plan.data[name].cluster, phase.part) if phase.part else data[name]


def labels_of(plan: Plan, name: str, data: DataSet) -> dict[str, list[str]]:
    """Each item's slices and cluster. Clusters get numbers for names, so that they give away no sealed text."""
    labels = {field: [as_text(row.get(field)) for row in data.rows] for field in sorted(plan.label_fields(name))}
    if PLACE in labels:
        labels[PLACE] = list(map(str, places(data, plan.data[name].cluster)))
    for field in set(labels) - {PLACE} - set(plan.analysis.sliced_fields.get(name, ())):
        numbers = {value: str(number) for number, value in enumerate(dict.fromkeys(labels[field]))}
        labels[field] = [numbers[value] for value in labels[field]]
    return labels
