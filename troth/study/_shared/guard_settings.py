"""What `troth.guard` holds a loop to: the guards of a study's contract, or a few guards alone."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from troth.auditors.guards.banned_content import BannedContent
from troth.auditors.guards.base import Guard
from troth.auditors.guards.frozen_model import FrozenModel
from troth.auditors.scans.bans import Ban
from troth.auditors.scans.state_search import lessons_for
from troth.auditors.scans.traces import Lessons, Reader
from troth.auditors.teaching import vocabulary
from troth.contracts.compile import parse_contract
from troth.contracts.lint.references import named_fields
from troth.contracts.messages import explain
from troth.contracts.resolve import resolve
from troth.contracts.schema import Contract
from troth.contracts.units import Chosen
from troth.errors import Finding, UsageError, no_such
from troth.ledger.sources import Folder
from troth.records import limits
from troth.records.fields import Location, dotted
from troth.records.layout import CONTRACT_FILE
from troth.records.plan import Plan
from troth.records.watched_modules import Allowance
from troth.records.yaml_reader import Document, read_yaml
from troth.registry import GUARDS
from troth.study._shared.data_files import file_of_rows
from troth.study.outcome import PathArgument
from troth.tables.dataset import DataSet, read_data
from troth.tables.source import Row

Rows = Mapping[str, Sequence[Row]]

_ONLY_CONDITION = "loop"
_LESSONS = "lessons"


@dataclass(frozen=True)
class GuardSettings:
    plan: Plan
    condition: str
    guards: dict[str, Guard]
    folder: Path
    rows: Rows

    def banned(self) -> tuple[Ban, list[DataSet]]:
        """With the data sets that it comes from."""
        guard = self.plan.guards["banned_content"].read(BannedContent)
        fields = [source.partition(".") for _, source in named_fields(self.plan)]
        data = {name: self.read(name) for name in dict.fromkeys(name for name, _, _ in fields)}
        for name, _, field in fields:
            if field not in data[name].fields:
                raise usage(f"{name} has " + no_such("field", field, data[name].fields))
        sources = [(source, data[source.partition(".")[0]]) for source in guard.sources]
        return Ban(sources, guard.allow, vocabulary(self.plan, list(self.plan.phases)[-1], data)), [*data.values()]

    def lessons(self, reader: Reader | None) -> Lessons:
        """What the condition learns from. Only no_raw_traces needs any read."""
        plan, owner = self.plan, self.plan.owner(self.condition)
        phases = [
            p
            for p in plan.phases.values()
            if p.makes_state and p.data and (p.cells == "once" or owner in plan.running(p))
        ]
        if "no_raw_traces" not in self.guards or not phases:
            return Lessons(_short_plan({}), ["teach"], {_LESSONS: DataSet("", "", "", [], [])}, None)
        data = {str(p.data): self.read(str(p.data)) for p in phases}
        return lessons_for(plan, [p.name for p in phases], data, reader)

    def read(self, name: str) -> DataSet:
        """The rows that the caller gave, or else the contract's file."""
        if name in self.rows:
            lines = "".join(json.dumps(row, default=_plain) + "\n" for row in self.rows[name])
            return read_data(lines.encode(), f"{name} row", {})
        spec = self.plan.data.get(name)
        file = file_of_rows(Folder(self.folder), spec.file) if spec else ""
        if spec is None or spec.generate or spec.sealed or not (self.folder / file).is_file():
            raise usage(f'the data set "{name}" has no open file to read. Give its rows, as data={{"{name}": rows}}.')
        return read_data((self.folder / file).read_bytes(), file, spec.columns)


def usage(message: str) -> UsageError:
    return UsageError(Finding("guard_settings", message, "troth.guard"))


def read_guard_settings(
    contract: PathArgument | Mapping[str, Any], condition: str | None, only: Collection[str] | None, rows: Rows
) -> GuardSettings:
    plan, folder = (_short_plan(contract), Path()) if isinstance(contract, Mapping) else _from_file(Path(contract))
    if condition is None:
        if len({(tuple(plan.guards_of(name)), allowance_of(plan, name)) for name in plan.conditions}) > 1:
            raise usage(f"the guards differ by condition. Give condition= one of: {', '.join(plan.conditions)}.")
        condition = next(iter(plan.conditions))
    elif condition not in plan.conditions:
        raise usage(no_such("condition", condition, plan.conditions))
    guards = {name: guard.load(GUARDS) for name, guard in plan.guards_of(condition).items()}
    if only is not None:
        names = [only] if isinstance(only, str) else only
        for name in (name for name in names if name not in guards):
            raise usage(no_such("guard", name, guards))
        guards = {name: guards[name] for name in names}
    if not guards:
        raise usage("no guard applies, so nothing would be checked. Add one, such as frozen_model.")
    return GuardSettings(plan, condition, guards, folder, rows)


def _from_file(path: Path) -> tuple[Plan, Path]:
    path = path / CONTRACT_FILE if path.is_dir() else path
    try:
        with path.open("rb") as file:
            content = file.read(limits.CONTRACT_BYTES + 1)
    except OSError as error:
        raise UsageError(Finding("contract", f"cannot read the contract: {error.strerror}.", str(path))) from None
    document = read_yaml(content, path.name)
    if not isinstance(document.tree, dict):
        raise UsageError(document.finding((), "expected a contract, or guards such as `frozen_model: {}`."))
    if "troth" in document.tree:
        return parse_contract(content, path.name).plan, path.parent
    if document.faults:
        raise UsageError(*(finding for _, finding in document.faults))
    return _short_plan(document.tree, document), path.parent


def _short_plan(written: Mapping[str, Any], document: Document | None = None) -> Plan:
    """Guards, bare or under `guards:` beside `data:` and `vocabulary:`, in the least contract that can hold them."""
    tree = dict(written) if "guards" in written else {"guards": dict(written)}
    frozen = tree["guards"].get("frozen_model") if isinstance(tree["guards"], Mapping) else None
    allowed = frozen.get("may_change") if isinstance(frozen, Mapping) else None
    if frozen and isinstance(allowed, Mapping) and allowed.keys() & Allowance.model_fields:
        tree["guards"] = {**tree["guards"], "frozen_model": {**frozen, "may_change": {_ONLY_CONDITION: allowed}}}
    least = {
        "troth": 1,
        "kind": "experiment",
        "name": _ONLY_CONDITION,
        "data": {_LESSONS: {"file": "lessons.jsonl", "sealed": True}},
        "conditions": {_ONLY_CONDITION: {}},
        "phases": [{"name": "teach", "learn": _LESSONS}],
        "hypotheses": {"none": {"claim": "None.", "rules": [{"NONE": "true"}]}},
    }
    try:
        contract = Contract.model_validate(least | tree)
    except ValidationError as error:
        problems = [(_as_written(at, written), message) for at, message, *_ in explain(error, Contract)]
        if document:
            raise UsageError(*(document.finding(at, message) for at, message in problems)) from None
        raise UsageError(*(Finding("contract", message, dotted(at)) for at, message in problems)) from None
    if "conditions" not in tree and (named := _named_conditions(contract.guards)):
        contract = Contract.model_validate(least | tree | {"conditions": {name: {} for name in named}})
    return resolve(contract)


def _as_written(at: Location, written: Mapping[str, Any]) -> Location:
    """Without the keys that `_short_plan` put in."""
    if at[2:4] == ("may_change", _ONLY_CONDITION):
        at = (*at[:3], *at[4:])
    return at if "guards" in written else at[1:]


def _named_conditions(guards: Mapping[str, Chosen[Guard]]) -> list[str]:
    settings = [chosen.settings for chosen in guards.values()]
    watched = (name for guard in settings for name in guard.conditions or ())
    return [*watched, *(name for guard in settings if isinstance(guard, FrozenModel) for name in guard.may_change)]


def allowance_of(plan: Plan, condition: str) -> Allowance | None:
    guard = plan.guards.get("frozen_model")
    return guard.read(FrozenModel).allowance(plan, condition) if guard else None


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    raise usage(f"a row of `data` holds a {type(value).__name__}. Use text, numbers, arrays, lists and dicts.")
