"""Compile a contract of the kind `experiment`."""

import copy
from collections.abc import Iterable
from typing import Any

from pydantic import ValidationError

from troth.contracts.compile import Compilation, ContractKind
from troth.contracts.expressions.analysis import CompiledAnalysis
from troth.contracts.lint.analysis import lint_analysis
from troth.contracts.lint.conditions import lint_conditions
from troth.contracts.lint.references import lint_references
from troth.contracts.looks import lint_looks, with_looks
from troth.contracts.messages import explain
from troth.contracts.resolve import resolve
from troth.contracts.schema import Contract
from troth.records import limits
from troth.records.fields import Location, Problem
from troth.records.yaml_reader import Document


def compile_experiment(document: Document) -> Compilation:
    problems: list[Problem] = []
    dropped: list[Location] = []
    try:
        contract: Contract | None = Contract.model_validate(document.tree)
    except ValidationError as error:
        problems = list(explain(error, Contract))
        contract, dropped = _valid_part(document.tree)
    if contract is None:
        return Compilation(None, problems)
    plan = resolve(contract)
    if (cells := plan.cell_count(plan.seeds)) > limits.CELLS:
        message = f"the plan has {cells:,} cells, over the limit of {limits.CELLS:,}. Split it."
        return Compilation(None, [*problems, Problem(("phases",), message)])
    analysis = CompiledAnalysis(plan)
    found = (*lint_references(contract, analysis.plan), *lint_conditions(analysis), *lint_analysis(analysis))
    found += tuple(lint_looks(analysis, contract.looks) if contract.looks and not analysis.problems else ())
    problems += [problem for problem in found if not _follows_from(problem, dropped)]
    has_looks = contract.looks and all(problem.advice for problem in problems)
    plan = with_looks(analysis.plan, contract.looks) if contract.looks and has_looks else analysis.plan
    return Compilation(plan, problems, analysis)


EXPERIMENT = ContractKind(Contract, compile_experiment)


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
        or (len(place) == 1 and place == problem.missing[:1])
        or (len(place) == 2 and place[1:] == problem.missing[1:])
        for place in dropped
    )
