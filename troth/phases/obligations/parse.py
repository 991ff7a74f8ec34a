"""From an obligations contract's bytes to its typed form, with every error reported at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from troth.contracts.messages import explain
from troth.errors import UsageError, no_such
from troth.phases.obligations.spec import SHORT_FORMS, EventSpec, Obligation, ObligationsContract
from troth.records.canonical import digest
from troth.records.fields import Problem, Record
from troth.records.yaml_reader import Document, read_yaml
from troth.systems.values import same

Part = TypeVar("Part", bound=Record)


@dataclass(frozen=True)
class ParsedObligations:
    content: bytes
    document: Document
    contract: ObligationsContract

    @property
    def identity(self) -> str:
        """The digest of the parsed form, with short keys written out."""
        return digest(self.document.tree)


def parse_obligations(content: bytes, name: str = "contract.yaml") -> ParsedObligations:
    document = read_yaml(content, name)
    if not isinstance(document.tree, dict):
        raise UsageError(document.finding((), "expected keys such as `troth: 1` and `kind: obligations`."))
    if document.tree.get("kind") == "experiment":
        raise UsageError(document.finding(("kind",), "this is an experiment. Obligations need `kind: obligations`."))
    problems = write_out_short_forms(document)
    contract = None
    try:
        contract = ObligationsContract.model_validate(document.tree)
    except ValidationError as error:
        problems += explain(error, ObligationsContract)
    problems += _lint(document.tree)
    if contract and any(asset.split("/")[0] in ("ledger", "report") for asset in contract.assets):
        problems.append(Problem(("assets",), "the subject must not read the record. Remove that asset."))
    faults = document.faults + [(document.line(at), document.finding(at, message)) for at, message, _ in problems]
    if faults or contract is None:
        raise UsageError(*dict.fromkeys(finding for _, finding in sorted(faults, key=lambda fault: fault[0])))
    return ParsedObligations(content, document, contract)


def _section(tree: dict[str, Any], key: str) -> dict[str, Any]:
    return section if isinstance(section := tree.get(key), dict) else {}


def write_out_short_forms(document: Document) -> list[Problem]:
    problems = []
    obligations = _section(document.tree, "obligations")
    for name, written in obligations.items():
        if isinstance(written, dict):
            obligations[name] = {SHORT_FORMS.get(key, key): value for key, value in written.items()}
            for short, full in SHORT_FORMS.items():
                if short in written and full in written:
                    message = f"{short} is short for {full}. Keep one of them."
                    problems.append(Problem(("obligations", name, short), message))
                elif short in written:
                    document.lines["obligations", name, full] = document.line(("obligations", name, short))
    return problems


def _valid(model: type[Part], section: dict[str, Any]) -> dict[str, Part]:
    """The entries that validate, so that an error in one does not hide the others' references."""
    valid = {}
    for name, written in section.items():
        try:
            valid[name] = model.model_validate({} if written is None else written)
        except ValidationError:
            continue
    return valid


def _lint(tree: dict[str, Any]) -> Iterator[Problem]:
    named, described = _section(tree, "obligations"), _section(tree, "events")
    events = _valid(EventSpec, described)
    for name in _section(tree, "mechanisms").keys() - named.keys():
        yield Problem(("mechanisms", name), no_such("obligation", name, named))
    if "answer" in described:
        yield Problem(("events", "answer"), '"answer" marks the answers in a log. Give the event another name.')
    for name, obligation in _valid(Obligation, named).items():
        update, reset = obligation.update, obligation.reset
        if reset and reset.event == update.event and reset.conditions.items() <= update.conditions.items():
            yield Problem(("obligations", name, "reset"), "every update would reset too. Name another event.")
        if described and update.event not in described:
            yield Problem(("obligations", name, "update"), no_such("event", update.event, described))
        for key, selector in (("update", update), ("reset", reset)):
            if selector and (event := events.get(selector.event)):
                for field, wanted in selector.conditions.items():
                    if field in event.fields and not any(same(wanted, value) for value in event.fields[field]):
                        message = f"events.{selector.event} never has that {field}. Add the value to its fields."
                        yield Problem(("obligations", name, key), message)
        if event := events.get(update.event):
            yield from _values_fit(name, obligation, event)


def _values_fit(name: str, obligation: Obligation, event: EventSpec) -> Iterator[Problem]:
    fidelity, at = obligation.fidelity, ("events", obligation.update.event, "values")
    update = {"event": obligation.update.event, **obligation.update.conditions}
    kept = [value for value in event.values if not obligation.is_reset_by(update | {"value": value})]
    if event.values and not kept and "value" not in update:
        yield Problem(at, f"each of these resets {name}. Add a value that updates it.")
    for value in kept:
        if fidelity.is_numeric and isinstance(value, str | bool):
            yield Problem(at, f"{name} takes a {fidelity.kind}, and {value!r} is no number. Give a `range`.")
        if fidelity.categories and not any(same(value, category) for category in fidelity.categories):
            yield Problem(at, f"{value!r} is not one of {name}'s modes. Add it there, or remove it here.")
    if fidelity.categories and event.range:
        yield Problem(at[:2], f"{name} lists its modes, so a range cannot feed it. Give `values`.")
