"""From a contract's bytes to its plan, with every error reported at once."""

import copy
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from troth.contracts.lint.references import lint
from troth.contracts.messages import explain
from troth.contracts.schema import Contract
from troth.errors import Finding, UsageError
from troth.phases.obligations.compile import plan_of, study_advice
from troth.phases.obligations.parse import parse_obligations
from troth.records.canonical import digest
from troth.records.fields import Problem
from troth.records.plan import Plan
from troth.records.yaml_reader import Document, Location, read_yaml

CONTRACT_FILE = "contract.yaml"


@dataclass(frozen=True)
class ParsedContract:
    content: bytes
    document: Document
    plan: Plan
    advice: tuple[Finding, ...]

    @property
    def identity(self) -> str:
        """The digest of the parsed form, which comments, indentation and line ends do not change."""
        return digest(self.document.tree)


class ContractError(UsageError):
    """A contract with errors. `remainder` is its valid part, if any, so that its data can be checked as well."""

    remainder: ParsedContract | None = None


def parse_contract(content: bytes, name: str = CONTRACT_FILE) -> ParsedContract:
    document = read_yaml(content, name)
    if not isinstance(document.tree, dict):
        raise UsageError(document.finding((), "expected keys such as `troth: 1`. `troth init` writes an example."))
    if document.tree.get("kind") == "obligations" or ("obligations" in document.tree and "phases" not in document.tree):
        return _obligations_study(content, name)
    problems: list[Problem] = []
    try:
        contract: Contract | None = Contract.model_validate(document.tree)
    except ValidationError as error:
        problems = list(explain(error, Contract))
        contract, dropped = _valid_part(document.tree)
    else:
        dropped = []
    parsed = None
    if contract is not None:
        plan = Plan(contract)
        problems += [problem for problem in lint(plan) if not _follows_from(problem, dropped)]
        advice = tuple(document.finding(at, message) for at, message, is_advice in problems if is_advice)
        parsed = ParsedContract(content, document, plan, advice)
    errors = [(document.line(at), document.finding(at, message)) for at, message, advice in problems if not advice]
    if errors or document.faults or parsed is None:
        in_order = sorted(document.faults + errors, key=lambda fault: fault[0])
        failure = ContractError(*dict.fromkeys(finding for _, finding in in_order))
        failure.remainder = parsed
        raise failure
    return parsed


def _obligations_study(content: bytes, name: str) -> ParsedContract:
    parsed = parse_obligations(content, name)
    advice = dict.fromkeys(parsed.document.finding(at, message) for at, message, _ in study_advice(parsed.contract))
    return ParsedContract(content, parsed.document, plan_of(parsed.contract), tuple(advice))


def _valid_part(tree: dict[str, Any]) -> tuple[Contract | None, list[Location]]:
    """Drop what is invalid until the rest validates, so that its references can still be checked."""
    tree = copy.deepcopy(tree) | {"troth": 1, "kind": "experiment", "name": "unnamed"}
    dropped: list[Location] = []
    while True:
        try:
            return Contract.model_validate(tree), dropped
        except ValidationError as error:
            places = {_existing(tree, details["loc"]) for details in error.errors()}
        # Dropping one phase would renumber the others, and make every table that it fills look unknown.
        if () in places or any(len(place) == 2 and place[0] == "phases" for place in places):
            return None, dropped
        for place in sorted(places, key=lambda place: [(isinstance(part, str), part) for part in place], reverse=True):
            if _existing(tree, place) == place:
                del _at(tree, place[:-1])[place[-1]]
                dropped.append(place)


def _at(tree: Any, location: Location) -> Any:
    for part in location:
        tree = tree[part]
    return tree


def _existing(tree: Any, location: Location) -> Location:
    for depth, part in enumerate(location):
        if not (part in tree if isinstance(tree, dict) else isinstance(tree, list) and part in range(len(tree))):
            return location[:depth]
        tree = tree[part]
    return location


def _follows_from(problem: Problem, dropped: Iterable[Location]) -> bool:
    """Whether a problem may only be the echo of something that was dropped."""
    return any(
        place[:2] == problem.location[:2]
        or (len(place) == 1 and str(place[0]).rstrip("s") in problem.message)
        or (len(place) == 2 and f'"{place[1]}"' in problem.message)
        for place in dropped
    )
