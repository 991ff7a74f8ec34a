"""Several hypotheses: the chance that some false one passes, and Holm's correction for it."""

import math
from collections.abc import Callable, Mapping

from troth.auditors.statistics.program import Decision
from troth.records.expressions import Apply, Constant, Node, inferences, walk
from troth.records.results import HypothesisResult


def step_down(
    family: Mapping[str, Decision], size: int, decide: Callable[[Decision, int], HypothesisResult]
) -> dict[str, HypothesisResult]:
    """Each that passes leaves its share of the tail to the rest. `size` also counts those that cannot be judged."""
    results: dict[str, HypothesisResult] = {}
    waiting = dict(family)
    while True:
        results |= {name: decide(decision, size) for name, decision in waiting.items()}
        passed = [name for name, decision in waiting.items() if decision.passes_with(results[name].verdict)]
        if not passed:
            return results
        waiting, size = {name: waiting[name] for name in waiting if name not in passed}, size - len(passed)


def chance_note(uncorrected: Mapping[str, Decision]) -> str | None:
    """For those whose claim rests on an interval."""
    claims = (decision.supporting.node for decision in uncorrected.values() if decision.supporting)
    tails = [tail for claim in claims if (tail := _tail(claim))]
    if len(tails) < 2:
        return None
    return (
        f"{len(tails)} hypotheses rest on intervals that are not corrected. If all were false and their tests "
        f"independent, at least one would pass up to {1 - math.prod(1 - tail for tail in tails):.0%} of the time."
    )


def _tail(claim: Node) -> float:
    """The chance that a false claim passes. 0 if it reads no interval, or is corrected by `holm`."""
    nodes = [node for node in walk(claim) if isinstance(node, Apply)]
    if any(node.op == "holm" for node in nodes):
        return 0
    for node in nodes:
        test, limit = node.args[0], node.args[-1]
        if node.op in ("<", "<=") and isinstance(test, Apply) and test.op == "p" and isinstance(limit, Constant):
            return min(max(limit.value, 0), 1)
    return max((node.interval.tail for node in inferences(claim) if node.interval), default=0)
