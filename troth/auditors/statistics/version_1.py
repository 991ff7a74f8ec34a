"""`seeds_and_items/1`, where it differs from today's method. It is released, and never changes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.figures import Figure
from troth.auditors.statistics.nonlinear import combined
from troth.auditors.statistics.range_bounds import beta_margin, unseen_share
from troth.auditors.statistics.sampling import Basis, Block, Components, IntervalMethod, Margins, Part, Sampling
from troth.auditors.statistics.summaries import calibration_error, interquartile_figure
from troth.records.expressions import Apply, Node


class Method1(IntervalMethod):
    """A t interval over seeds and items, and a beta bound for scores that take few values."""

    def margins(self, sampling: Sampling, tail: float) -> Margins:
        scored = [block for block in sampling.blocks if block.items]
        if not scored or ("items" not in self.over and sampling.seeds_vary):
            half = math.sqrt(sampling.components.seeds.reach(tail)) if sampling.seeds_vary else 0
            return Margins(half, half, frozenset([Basis.SEEDS] if sampling.seeds_vary else []))
        with_seeds = self.counts_seeds(sampling)

        def counted(components: Components) -> Components:
            return components if with_seeds else components._replace(seeds=Part())

        reach = [counted(sampling.components).reach(tail)] * 2
        basis = {Basis.SEEDS} if with_seeds and sampling.seeds_vary else set()
        for block in scored:
            block_components = counted(block.components)
            for side, least in enumerate(_least_margins(block, tail, block_components)):
                reach[side] += max(least * least - block_components.reach(tail), 0)
            basis.add(block.basis)
        return Margins(math.sqrt(reach[0]), math.sqrt(reach[1]), frozenset(basis))


def _is_coarse(block: Block) -> bool:
    if not (math.isfinite(block.span.low) or math.isfinite(block.span.high)):
        return False
    tables = (scores.values for scores, _ in block.terms)
    if all(np.all((table == table.min()) | (table == table.max())) for table in tables):
        return True
    centred = block.table - block.mean
    middle = np.partition(centred, centred.size // 2, axis=None)[centred.size // 2]
    return bool(2 * np.count_nonzero(np.abs(centred - middle) <= block.rounding) >= centred.size)


def _least_margins(block: Block, tail: float, components: Components) -> Sequence[float]:
    """The margins that the range demands, where a t interval would be too sure of itself."""
    assert block.items
    if block.needs_exact_bound:
        return [unseen_share(block.items.effective, tail) * room for room in block.rooms]
    if not _is_coarse(block):
        return 0, 0
    size = len(block.items.clusters)
    share = block.steady_share * unseen_share(size, tail)
    count = min(block.cell_variance / components.variance + 1, block.cells) if components.variance else block.cells
    if block.is_proportion and components.reach(tail):
        count *= min(Part(components.variance, size - 1).reach(tail) / components.reach(tail), 1)
    widths = block.seen.high - block.span.low, block.span.high - block.seen.low
    return [
        max(share * room, beta_margin(room, width, block.cell_variance, count, tail)) if 0 < room < math.inf else 0
        for room, width in zip(block.rooms, widths, strict=True)
    ]


class Evaluator1(Evaluator):
    interval_method = Method1
    refutes_on_weak_evidence = True

    def require_sound(self, rules: Iterable[Node]) -> None:
        """A ratio with no value fails a hypothesis, even in a rule that is not reached."""
        for rule in rules:
            self.value(rule)

    def operands(self, node: Apply) -> list[float | None]:
        return [self.value(arg) for arg in node.args]

    def arithmetic(self, op: str, operands: Sequence[Figure]) -> Figure:
        """What is neither a sum nor a ratio loses its pairing."""
        return combined(op, operands)

    def summary(self, node: Apply) -> Figure:
        if node.op == "iqm":
            return interquartile_figure(self.scores(node.args[0]), keeps_range=True)
        if node.op == "ece":
            return replace(calibration_error(self, node), pools_seeds=True)
        return super().summary(node)
