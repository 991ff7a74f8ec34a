"""The smallest effect that a plan can detect, from a stated spread or from a pilot."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import EvidenceError, Rows
from troth.auditors.statistics.figures import Linear, Ratio
from troth.auditors.statistics.program import Program
from troth.auditors.statistics.ranges import span
from troth.auditors.statistics.sampling import Components, Part
from troth.auditors.statistics.range_bounds import unseen_share
from troth.auditors.statistics.verdicts import prepare
from troth.records.analysis import IntervalSpec
from troth.records.expressions import Kind, Node, interval_of, tables
from troth.records.plan import Plan
from troth.records.results import Observations, TableKey

POWER = 0.8


class _Variances(NamedTuple):
    """Of one seed, one item or cluster, and one score."""

    seeds: float
    items: float
    noise: float


class _Size(NamedTuple):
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
    rehearsal = pilot and prepare(plan, _standing_in(plan, pilot))[1]
    program = Program(plan, rows.values_of)
    effects = {}
    for name, (metric, node) in program.metrics.items():
        if node.kind is not Kind.FIGURE or any(t.data and t.data not in item_counts for t in tables(node)):
            continue
        with suppress(EvidenceError):
            if metric.spread:
                variances: _Variances | None = _Variances(*(deviation**2 for deviation in metric.spread))
            else:
                variances = _observed(node, rehearsal) if rehearsal else None
            if variances:
                size = _planned(node, len(plan.seeds), rows, item_counts)
                effect = _detectable(plan, node, variances, size, interval_of(node, program.interval))
                if 0 < effect < math.inf:
                    effects[name] = effect
    return effects


def _standing_in(plan: Plan, pilot: Observations) -> Observations:
    """A pilot cannot see sealed data. For a phase that it lacks, the last probe of the same conditions stands in."""
    found, labels = dict(pilot.tables), dict(pilot.labels)
    probes = [phase for phase in plan.phases.values() if phase.scores_answers]
    ran = {key.phase for key in pilot.tables}
    for phase in (phase for phase in probes if phase.name not in ran):
        needed = phase.conditions
        donors = [other for other in probes if all(TableKey(other.name, name) in pilot.tables for name in needed)]
        if donors:
            donor = donors[-1]
            found |= {key._replace(phase=phase.name): v for key, v in pilot.tables.items() if key.phase == donor.name}
            labels[str(phase.data)] = pilot.labels.get(str(donor.data), {})
    return replace(pilot, tables=found, labels=labels)


def _planned(node: Node, seeds: int, rows: Rows, counts: Mapping[str, int]) -> _Size:
    sets = [rows.select(table.data, table.filters, counts[table.data])[1] for table in tables(node) if table.data]
    return _Size(seeds, min((s.effective for s in sets), default=0), min((len(s.clusters) for s in sets), default=0))


def _observed(node: Node, pilot: Evaluator) -> _Variances | None:
    pilot.value(node)
    figure = pilot.figure(node)
    figure = figure.tangent if isinstance(figure, Ratio) else figure
    if not (isinstance(figure, Linear) and figure.fits_floats):
        return None
    seeds = len(pilot.evidence.seeds)
    units = min((scores.items.effective for scores in figure.weights if scores.items), default=0)
    if units == 1:
        return None
    by_seed, by_item, noise = figure.sampling.components
    return _Variances(
        max(by_seed.variance - noise, 0) * seeds, max(by_item.variance - noise, 0) * units, noise * seeds * units
    )


def _detectable(plan: Plan, node: Node, variances: _Variances, size: _Size, spec: IntervalSpec) -> float:
    seeds, units, items = size
    noise = variances.noise / (seeds * max(units, 1))
    by_seed = Part(variances.seeds / seeds + noise, seeds - 1) if seeds > 1 else Part()
    by_item = Part(variances.items / units + noise, units - 1) if units > 1 else Part()
    seeds_only = not units or (spec.over == ("seeds",) and by_seed.variance > 0)
    if seeds_only:
        by_item = Part()
    elif units <= 1:
        return math.inf
    elif "seeds" not in spec.over:
        by_seed = Part()
    expected = Components(by_seed, by_item, noise)
    effect = math.sqrt(expected.reach(spec.tail)) + math.sqrt(expected.reach(1 - POWER))
    pass_fail = all(table.column not in plan.scores or not plan.scores[table.column].function for table in tables(node))
    if not seeds_only and (pass_fail or not effect) and -math.inf < (low := span(node).low) < 0:
        # However steady the scores, some items of the worst kind could have been missed.
        share = unseen_share(items if effect else units, spec.tail)
        effect = max(effect - low / items if effect else 0, -low * share / (1 - share))
    return effect
