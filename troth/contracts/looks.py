"""The key `looks`: where a study may stop early."""

from collections.abc import Iterator, Mapping
from itertools import pairwise, takewhile
from typing import Annotated

from pydantic import Field

from troth.records.expressions import inferences
from troth.records.fields import Count, Number, Problem, Settings
from troth.records.plan import LooksPlan, PartPlan, PhasePlan, Plan
from troth.records.results import REFUTE
from troth.registry import METHODS
from troth.tables.dataset import DataSet
lazy from troth.auditors.parts import places, rows_in
lazy from troth.contracts.expressions.analysis import CompiledAnalysis
lazy from troth.contracts.phase import compiler_of

_AT = ("looks",)
_MOST = 9
_LEAST_STEP = 0.02


class Looks(Settings):
    """Where the referee looks at the results before the end. It stops if a look decides every hypothesis."""

    items: Annotated[tuple[Annotated[Number, Field(gt=0, lt=1)], ...], Field(max_length=_MOST)] = ()
    """Shares of the last phase's items, as in [0.25, 0.5, 0.75]."""
    seeds: Annotated[tuple[Annotated[Count, Field(ge=2)], ...], Field(max_length=_MOST)] = ()
    """Numbers of seeds, as in [4, 7]."""

    def refuse_conflicts(self) -> None:
        if bool(self.items) == bool(self.seeds):
            raise ValueError("give either `items: [0.25, 0.5, 0.75]` or `seeds: [4, 7]`")


def with_looks(plan: Plan, looks: Looks) -> Plan:
    """Looks over items divide the last phase. Looks over seeds cover all phases after the last decision."""
    phases, last = dict(plan.phases), list(plan.phases.values())[-1]
    shares = _shares(plan, looks)
    if looks.items:
        # A subject's own generator would repeat its draws in each part, which only several seeds would show. But a
        # learned state may be of use under its own seed alone.
        reseeds = len(plan.seeds) == 1 and not any(phase.makes_state for phase in phases.values())
        parts = [_part(last, number, *pair, reseeds) for number, pair in enumerate(pairwise([0, *shares]), 1)]
        phases |= {part.name: part for part in parts}
    else:
        parts = list(takewhile(lambda phase: phase.has_cells, reversed(phases.values())))[::-1]
    planned = LooksPlan(
        method=str(METHODS.newest("obrien_fleming")),
        over="items" if looks.items else "seeds",
        shares=shares,
        phases=tuple(part.name for part in parts),
    )
    return plan.model_copy(update={"phases": phases, "looks": planned})


def _shares(plan: Plan, looks: Looks) -> tuple[float, ...]:
    return (*looks.items, *(count / len(plan.seeds) for count in looks.seeds), 1.0)


def _part(phase: PhasePlan, number: int, start: float, end: float, reseeds: bool) -> PhasePlan:
    """The first keeps the phase's name, by which expressions know the whole."""
    return phase.model_copy(
        update={
            "name": f"{phase.name} (part {number})" if start else phase.name,
            "description": f"{phase.description}, on the items from {start:.0%} to {end:.0%} of a random order",
            "part": PartPlan(of=phase.name, number=number, start=start, end=end, seed_offset=(number - 1) * reseeds),
        }
    )


def lint_looks(analysis: CompiledAnalysis, looks: Looks) -> Iterator[Problem]:
    plan = analysis.plan
    last = list(plan.phases.values())[-1]
    is_shared = any(phase is not last and phase.items == last.items for phase in plan.phases.values())
    swaps_seeds = any(condition.swap and condition.swap.next_seed for condition in plan.conditions.values())
    faults = {
        f"the looks must rise by {_LEAST_STEP:.0%} of the whole or more, and stay below it. The last look, at the end, "
        "is not listed.": any(end - start < _LEAST_STEP - 1e-9 for start, end in pairwise([0, *_shares(plan, looks)])),
        f'looks stop the last phase, and "{last.name}" runs nothing.': not last.has_cells,
        f'looks over items need a plain probe as the last phase, and "{last.name}" is none. Look over seeds.': bool(
            looks.items and last.has_cells and not compiler_of(last.method).runs_in_parts
        ),
        f'another phase scores "{last.items}" too, so it cannot be divided. Look over seeds.': bool(
            looks.items and last.items and is_shared
        ),
        "a fallback, or a swap with the next seed, needs one fixed list of seeds. Look over items.": bool(
            looks.seeds and (plan.fallback or swaps_seeds)
        ),
    }
    yield from (Problem(_AT, message) for message, applies in faults.items() if applies)
    for name, hypothesis in analysis.hypotheses.items():
        first = next((rule for rule in hypothesis.rules if rule.label != REFUTE), hypothesis.rules[0])
        if not inferences(first.node):
            message = f"no look could bear out {name}, since `{first.source.expression}` reads no interval."
            yield Problem(_AT, f"{message} Compare its .low or .high, or remove `looks`.")


def lint_parts(plan: Plan, data: Mapping[str, DataSet]) -> Iterator[Problem]:
    for phase in plan.phases.values():
        if phase.part and (rows := data.get(str(phase.data))):
            cluster = plan.data[str(phase.data)].cluster
            if not rows_in(phase.part, places(rows, cluster)):
                units = "clusters" if cluster else "items"
                yield Problem(_AT, f"{rows.file} has too few {units} for so many looks. Take fewer.")
                return
