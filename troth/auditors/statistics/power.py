"""The smallest effect that a plan can detect, from a stated spread or from a pilot."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from troth.auditors.scorers.base import GRADED
from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EvidenceError, Rows
from troth.auditors.statistics.margins import half_width
from troth.auditors.statistics.program import Program
from troth.auditors.statistics.range_bounds import unseen_share
from troth.auditors.statistics.ranges import span
from troth.auditors.statistics.sampling import Components, Part
from troth.auditors.statistics.verdicts import prepare
from troth.records.analysis import IntervalSpec
from troth.records.expressions import BY_CLASS, Apply, Kind, Node, interval_of, tables, walk
from troth.records.plan import Plan
from troth.records.results import Observations, TableKey
from troth.registry import name_of

POWER = 0.8


class Variances(NamedTuple):
    """Of one seed, one item or cluster, and one score."""

    seeds: float
    items: float
    noise: float


class Size(NamedTuple):
    seeds: int
    units: float
    """Items, or equal clusters, in the metric's smallest table. 0 where it has one number for each seed."""
    items: int


def detectable_effects(
    plan: Plan,
    item_counts: Mapping[str, int],
    labels: Mapping[str, Mapping[str, Sequence[str]]],
    pilot: Observations | None,
) -> dict[str, float]:
    """For each metric with a `spread` or pilot scores, the true effect whose interval clears zero 80% of the time."""
    rows = Rows(plan, labels)
    rehearsal = pilot and prepare(plan, standing_in(plan, pilot))[1]
    program = Program(plan, rows.values_of)
    effects = {}
    for name, (metric, node) in program.metrics.items():
        if node.kind is not Kind.FIGURE or any(t.data and t.data not in item_counts for t in tables(node)):
            continue
        with suppress(EvidenceError):
            if metric.spread:
                variances: Variances | None = Variances(*(deviation**2 for deviation in metric.spread))
            else:
                variances = observed_variances(node, rehearsal) if rehearsal else None
            if variances:
                size = planned_size(node, len(plan.seeds), rows, item_counts)
                effect = _detectable(plan, node, variances, size, interval_of(node, program.interval))
                if 0 < effect < math.inf:
                    effects[name] = effect
    return effects


def standing_in(plan: Plan, pilot: Observations) -> Observations:
    """A pilot cannot see sealed data. For a phase that it lacks, the last probe of the same conditions stands in."""
    found, labels = dict(pilot.tables), dict(pilot.labels)
    probes = [phase for phase in plan.written_phases if phase.scores_answers]
    ran = {key.phase for key in pilot.tables}
    for phase in (phase for phase in probes if phase.name not in ran):
        needed = phase.conditions
        donors = [other for other in probes if all(TableKey(other.name, name) in pilot.tables for name in needed)]
        if donors:
            donor = donors[-1]
            found |= {key._replace(phase=phase.name): v for key, v in pilot.tables.items() if key.phase == donor.name}
            labels[str(phase.data)] = pilot.labels.get(str(donor.data), {})
    return replace(pilot, tables=found, labels=labels)


def planned_size(node: Node, seeds: int, rows: Rows, counts: Mapping[str, int]) -> Size:
    # The slice that names a class is not the items that its precision or recall is taken over.
    naming = {
        table for part in walk(node) if isinstance(part, Apply) and part.op in BY_CLASS for table in part.args[2:]
    }
    read = (table for table in tables(node) if table not in naming)
    sets = [rows.select(table.data, table.filters, counts[table.data])[1] for table in read if table.data]
    return Size(seeds, min((s.effective for s in sets), default=0), min((len(s.clusters) for s in sets), default=0))


def observed_variances(node: Node, pilot: Evaluator) -> Variances | None:
    pilot.value(node)
    figure = pilot.figure(node).tangent
    if not (figure and figure.fits_floats):
        return None
    seeds = len(pilot.evidence.seeds)
    units = min((scores.items.effective for scores in figure.weights if scores.items), default=0)
    if units == 1:
        return None
    by_seed, by_item, noise = figure.sampling.components
    return Variances(
        max(by_seed.variance - noise, 0) * seeds, max(by_item.variance - noise, 0) * units, noise * seeds * units
    )


def expected_components(variances: Variances, size: Size, spec: IntervalSpec) -> Components | None:
    """None if there are too few items for an interval."""
    seeds, units, _ = size
    noise = variances.noise / (seeds * max(units, 1))
    by_seed = Part(variances.seeds / seeds + noise, seeds - 1) if seeds > 1 else Part()
    if not units:
        return Components(by_seed, Part(), 0)
    if spec.over == ("seeds",) and seeds > 1:  # no narrower than if every score were a draw of its own
        as_draws = Part(sum(variances) / (seeds * units), seeds * units - 1)
        return Components(max(by_seed, as_draws, key=lambda part: part.reach(spec.tail)), Part(), 0)
    by_item = Part(variances.items / units + noise, units - 1)
    return Components(by_seed if "seeds" in spec.over else Part(), by_item, noise) if units > 1 else None


def allowing_for_range(plan: Plan, node: Node, margin: float, room: float, size: Size, tail: float) -> float:
    """However steady the scores, some items of the worst kind, `room` from the mean, could have been missed."""
    if not size.units or math.isinf(room):
        return margin
    scores = [plan.scores.get(table.column) for table in tables(node)]
    is_graded = any(score and (score.function or name_of(score.method) in GRADED) for score in scores)
    is_graded |= any(isinstance(part, Apply) and part.op in (*BY_CLASS, "auroc") for part in walk(node))
    draws = size.units if is_graded or not margin else size.items
    return max(margin + is_graded * room / draws, room * unseen_share(draws, tail))


def _detectable(plan: Plan, node: Node, variances: Variances, size: Size, spec: IntervalSpec) -> float:
    if (expected := expected_components(variances, size, spec)) is None:
        return math.inf
    effect = half_width(expected, spec.tail) + half_width(expected, 1 - POWER)
    if size.units and -math.inf < (low := span(node).low) < 0:
        margin = effect
        for _ in range(20):  # the room below the mean grows with the effect
            effect = allowing_for_range(plan, node, margin, effect - low, size, spec.tail)
    return effect
