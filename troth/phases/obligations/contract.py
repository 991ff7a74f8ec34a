"""Read a contract of the kind `obligations`, with every error reported at once."""

from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, ValidationError

from troth.contracts.compile import refuse_errors
from troth.contracts.messages import explain
from troth.contracts.schema import StudyKeys
from troth.errors import UsageError, no_such
from troth.phases.obligations.spec import EventSpec, Mechanism, Obligation, ObligationTerms
from troth.records.contract_text import read_contract_text
from troth.records.fields import Name, Problem, Settings
from troth.records.layout import CONTRACT_FILE
from troth.records.yaml_reader import Document
from troth.systems.values import same


class ObligationsContract(ObligationTerms, StudyKeys):
    kind: Literal["obligations"]
    """`experiment` tests hypotheses. `obligations` tests a system's memory over time."""
    mechanisms: dict[Name, Mechanism] = Field(default_factory=dict)
    """How the system says that it keeps each obligation."""
    signoff: bool = False
    """Have the PI sign off the code before it is tested."""

    @property
    def tests_model(self) -> bool:
        return self.model is not None


def parse_obligations(content: bytes, name: str = CONTRACT_FILE) -> ObligationsContract:
    document = read_contract_text(content, name)
    if document.tree.get("kind") == "experiment":
        raise UsageError(document.finding(("kind",), "this is an experiment. Obligations need `kind: obligations`."))
    contract, problems = read_obligations(document)
    refuse_errors(document, problems)
    assert contract
    return contract


def read_obligations(document: Document) -> tuple[ObligationsContract | None, list[Problem]]:
    problems = list(_lint(document.tree))
    try:
        contract = ObligationsContract.model_validate(document.tree)
    except ValidationError as error:
        return None, [*explain(error, ObligationsContract), *problems]
    if any(asset.split("/")[0] in ("ledger", "report") for asset in contract.assets):
        problems.append(Problem(("assets",), "the subject must not read the record. Remove that asset."))
    if contract.model and contract.model.settings.adapted_conditions != ():
        message = "an adapter is learned, and a study of obligations learns nothing. Remove `adapter`."
        problems.append(Problem(("model",), message))
    return contract, problems


def _section(tree: dict[str, Any], key: str) -> dict[str, Any]:
    return section if isinstance(section := tree.get(key), dict) else {}


def _valid[Section: Settings](model: type[Section], section: dict[str, Any]) -> dict[str, Section]:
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
