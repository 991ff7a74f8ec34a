"""Metrics over a whole data set. Each is worked out for each seed, and the seeds' values are averaged.

An item's influence is how far it pulls its seed's value. The value plus each influence is a table with the metric as
its mean, so the metric pairs with others by seed and item as any score does.
"""

import numpy as np
from numpy.typing import NDArray

from troth.auditors.statistics.evaluator import Evaluator
from troth.auditors.statistics.evidence import UndefinedError, failure
from troth.auditors.statistics.figures import Linear
from troth.auditors.statistics.ranges import Span
from troth.auditors.statistics.sampling import Array, Scores
from troth.records.expressions import Apply, Node, ScoreTable

Classes = NDArray[np.intp]
# Each is a class's hits, over a blend of how often it is expected and how often predicted.
_WEIGHT_OF_EXPECTED = {"recall": 1.0, "f1": 0.5, "precision": 0.0}
_ITEMS_THAT_COULD_BE_MISSED = 3.7  # a sample misses this many, on average, 2.5% of the time


def _figure(scores: Scores, values: Array, influence: Array, reach: Span) -> Linear:
    """`reach` holds the influence of any item that could have been drawn."""
    span = Span(float(values.min()) + reach.low, float(values.max()) + reach.high)
    return Linear(float(values.mean()), {Scores(values[:, None] + influence, scores.items, span): 1.0})


def _pass_fail(evaluator: Evaluator, node: Node, whole: Apply) -> Scores:
    scores = evaluator.scores(node)
    if not np.all((scores.values == 0) | (scores.values == 1)):
        raise failure(f"{node} has scores other than 0 and 1, so it does not say which items are right.", str(whole))
    return scores


def by_class(evaluator: Evaluator, node: Apply) -> Linear:
    """Precision, recall or F1: of one class, or the mean over all that the items expect."""
    scores, (_, predictions, *named) = _pass_fail(evaluator, node.args[0], node), node.args
    assert isinstance(predictions, ScoreTable)
    expected = evaluator.evidence.classes(predictions)
    counted = np.unique(next((evaluator.evidence.classes(t) for t in named if isinstance(t, ScoreTable)), expected))
    if not named and len(counted) < evaluator.evidence.class_count(predictions):
        raise UndefinedError("some class has no item among those that were scored.", str(node))
    # The last place is for an answer of no class, whose number is -1.
    predicted = evaluator.cells(predictions).astype(np.intp)
    size = int(max(expected.max(), predicted.max())) + 2
    blend, items = _WEIGHT_OF_EXPECTED[node.op], len(expected)
    values, influence, low, high = np.empty(len(predicted)), np.empty(predicted.shape), 0.0, 0.0
    for seed, (hits, given) in enumerate(zip(scores.values, predicted % size, strict=True)):
        base = blend * np.bincount(expected, minlength=size) + (1 - blend) * np.bincount(given, minlength=size)
        base = np.where(base > 0, base, 1)
        ratios, pull = np.bincount(expected, hits, size) / base, np.zeros(size)
        pull[counted] = items / base[counted] / len(counted)
        cost = ratios * pull
        values[seed] = ratios[counted].mean()
        influence[seed] = hits * pull[expected] - blend * cost[expected] - (1 - blend) * cost[given]
        # However rare a class is, the items that were missed can take its ratio no further than to 0 or 1.
        most = np.minimum(pull, items / _ITEMS_THAT_COULD_BE_MISSED / len(counted))
        low = min(low, -float(np.max(ratios * most)), float(influence[seed].min()))
        high = max(high, float(np.max((1 - ratios) * most)), float(influence[seed].max()))
    return _figure(scores, values, influence, Span(low, high))


def auroc(evaluator: Evaluator, node: Apply) -> Linear:
    """The chance that a right answer has more confidence than a wrong one. Its influences are DeLong's."""
    scores, confidence = _pass_fail(evaluator, node.args[1], node), evaluator.cells(node.args[0])
    values, influence, low, high = np.empty(len(confidence)), np.empty(confidence.shape), 0.0, 0.0
    for seed, (row, is_right) in enumerate(zip(confidence, scores.values == 1, strict=True)):
        share = float(is_right.mean())
        if share in (0, 1):
            raise UndefinedError(f"in some seed, {node.args[1]} is the same for every item.", str(node))
        beats = _share_below(row[is_right], row[~is_right])
        values[seed] = value = float(beats.mean())
        influence[seed, is_right] = (beats - value) / share
        influence[seed, ~is_right] = (1 - _share_below(row[~is_right], row[is_right]) - value) / (1 - share)
        rarer = min(share, 1 - share)
        low, high = min(low, -value / rarer), max(high, (1 - value) / rarer)
    return _figure(scores, values, influence, Span(low, high))


def _share_below(values: Array, others: Array) -> Array:
    """For each value, the share of `others` below it. A tie counts half."""
    ordered = np.sort(others)
    return (np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")) / (2 * len(ordered))


def token_loss(evaluator: Evaluator, node: Apply) -> Linear:
    """The negative log-likelihood for each token, which is the logarithm of a perplexity."""
    scores = evaluator.scores(node.args[0])
    if scores.values.min() < 0 < scores.values.max():
        raise failure(f"{node.args[0]} has both signs, so it is neither a log-likelihood nor a loss.", str(node))
    losses = np.abs(scores.values)
    tokens = np.broadcast_to(evaluator.cells(node.args[1]), losses.shape)
    if tokens.min() < 0 or not tokens.sum(axis=1).all():
        raise failure(f"{node.args[1]} is negative, or is zero for every item, so it counts no tokens.", str(node))
    values = losses.sum(axis=1) / tokens.sum(axis=1)
    influence = (losses - values[:, None] * tokens) / tokens.mean(axis=1, keepdims=True)
    return _figure(scores, values, influence, Span())
