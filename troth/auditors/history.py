"""A verified ledger with its evidence: all that a judgement rests on."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import BaseModel, RootModel, ValidationError

from troth.contracts.compile import ParsedContract, parse_contract
from troth.contracts.lint.analysis import sliced_fields
from troth.errors import Finding, IntegrityError, UsageError
from troth.records.entries import (
    Amendment,
    Body,
    CellDone,
    Finish,
    Freeze,
    Opening,
    Pins,
    Refusal,
    Signed,
    Signoff,
    Snapshot,
    Unsealing,
)
from troth.records.evidence import CellEvidence
from troth.records.plan import Plan
from troth.tables.dataset import DataSet, as_text

B = TypeVar("B", bound=Body)
M = TypeVar("M", bound=BaseModel)

Fetch = Callable[[str], bytes]
"""Gives the bytes of an evidence file, checked against the digest in its name."""


@dataclass(frozen=True)
class PlanVersion:
    """The plan as the freeze, or one amendment, left it."""

    number: int
    pins: Pins
    parsed: ParsedContract

    @property
    def plan(self) -> Plan:
        return self.parsed.plan


class _Labels(RootModel[list[str]]):
    pass


class StudyHistory:
    def __init__(self, entries: Sequence[Signed], fetch: Fetch, data: Mapping[str, DataSet]) -> None:
        """`entries` may grow, and so may `data`, which holds the data sets that can be read."""
        self.entries = entries
        self.fetch = fetch
        self.data = data
        self._contracts: dict[str, ParsedContract] = {}
        self._evidence: dict[str, CellEvidence] = {}
        self._by_kind: dict[type, tuple[int, dict[int, Any]]] = {}

    def until(self, number: int) -> "StudyHistory":
        """The case as it stood when the log had `number` entries."""
        earlier = StudyHistory(self.entries[:number], self.fetch, self.data)
        earlier._contracts, earlier._evidence = self._contracts, self._evidence
        return earlier

    def all(self, kind: type[B]) -> dict[int, B]:
        """The entries of one kind, by number, oldest first."""
        return dict(self._of_kind(kind))

    def last(self, kind: type[B]) -> B | None:
        return next(reversed(self._of_kind(kind).values()), None)

    def _of_kind(self, kind: type[B]) -> dict[int, B]:
        """Each entry is looked at once, since these are asked for with every cell."""
        read, found = self._by_kind.get(kind, (0, {}))
        new = self.entries[read:]
        found |= {item.entry.number: item.entry.body for item in new if isinstance(item.entry.body, kind)}
        self._by_kind[kind] = read + len(new), found
        return found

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
        return [PlanVersion(number, body.pins, self._contract(body.pins)) for number, body in pinned.items()]

    @property
    def version(self) -> PlanVersion:
        return self.versions[-1]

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
        return {digest: file for finish in self.all(Finish).values() for digest, file in finish.published.items()}

    def load(self, kind: type[M], name: str, content: bytes | None = None) -> M:
        try:
            return kind.model_validate_json(self.fetch(name) if content is None else content)
        except ValidationError as error:
            message = (
                f"this is not the {kind.__name__.lstrip('_')} that the ledger says it is ({error.errors()[0]['msg']})."
            )
            raise IntegrityError(Finding("evidence", message, f"ledger/evidence/{name}")) from None

    def evidence(self, done: CellDone) -> CellEvidence:
        if done.evidence not in self._evidence:
            self._evidence[done.evidence] = self.load(CellEvidence, done.evidence)
        return self._evidence[done.evidence]

    def code(self, snapshot: str) -> dict[str, bytes]:
        return self.files(self.load(Snapshot, snapshot).files)

    def files(self, stored: Mapping[str, str]) -> dict[str, bytes]:
        return {path: self.fetch(name) for path, name in stored.items()}

    def labels(self, version: PlanVersion, name: str) -> dict[str, list[str]] | None:
        """The labels of a data set's items that metrics need. None where the data must first be opened for them."""
        fields, pin = label_fields(version.plan, name), version.pins.data[name]
        if not fields:
            return {}
        if pin.sealed is None:
            held = self.data.get(name)
            return labels_of(version.plan, name, held) if held and held.digest == pin.digest else None
        for opening in reversed(self.all(Opening).values()):
            if opening.digest == pin.digest and set(opening.labels) == fields:
                return self.opened_labels(opening)
        return None

    def opened_labels(self, opening: Opening) -> dict[str, list[str]]:
        return {field: self.load(_Labels, file).root for field, file in opening.labels.items()}

    def _contract(self, pins: Pins) -> ParsedContract:
        if pins.contract not in self._contracts:
            where = f"ledger/evidence/{pins.contract}"
            try:
                parsed = parse_contract(self.fetch(pins.contract))
            except UsageError as error:
                raise IntegrityError(Finding("evidence", f"the frozen contract is invalid: {error}", where)) from None
            if parsed.identity != pins.identity or not _pins_fit(parsed.plan, pins):
                raise IntegrityError(Finding("evidence", "this is not the contract that the ledger pins.", where))
            self._contracts[pins.contract] = parsed
        return self._contracts[pins.contract]


def _pins_fit(plan: Plan, pins: Pins) -> bool:
    """Whether all that the contract names is pinned, which the rest of the audit takes for granted."""
    contract = plan.contract
    return (
        {name: (spec.file, spec.sealed) for name, spec in contract.data.items()}
        == {name: (pin.file, pin.sealed is not None) for name, pin in pins.data.items()}
        and all(
            bool(spec.generate and not spec.sealed) == bool(pins.data[name].drawn)
            for name, spec in contract.data.items()
        )
        and set(contract.depends_on) == set(pins.studies)
        and (contract.model is None) == (pins.model is None)
        and (contract.timestamps is None or contract.timestamps.certificate in pins.files)
    )


def label_fields(plan: Plan, name: str) -> set[str]:
    return sliced_fields(plan).get(name, set()) | set(filter(None, [plan.contract.data[name].cluster]))


def labels_of(plan: Plan, name: str, data: DataSet) -> dict[str, list[str]]:
    """Each item's slices and cluster. Clusters get numbers for names, so that they give away no sealed text."""
    labels = {field: [as_text(row.get(field)) for row in data.rows] for field in sorted(label_fields(plan, name))}
    for field in set(labels) - sliced_fields(plan).get(name, set()):
        numbers = {value: str(number) for number, value in enumerate(dict.fromkeys(labels[field]))}
        labels[field] = [numbers[value] for value in labels[field]]
    return labels
