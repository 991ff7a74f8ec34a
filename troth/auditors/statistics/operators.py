"""Arithmetic and comparison on numbers or whole tables, as a reader would do them on paper.

In floating point 0.7 - 0.6 is under 0.1, and 0.1 + 0.2 - 0.3 is not zero. Neither may decide a verdict.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from troth.auditors.statistics.evidence import LARGEST, UndefinedError
from troth.auditors.statistics.sampling import Array
from troth.records.expressions import Apply

# Calibrated values keep ten digits, and must still equal the figure that they came from.
_EQUAL_WITHIN = 1e-9
_CANCELS_WITHIN = 1e-13

_FUNCTIONS: dict[str, Callable[..., Array]] = {
    "*": np.multiply,
    "/": np.divide,
    "negative": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "log": np.log,
    "exp": np.exp,
    "max": lambda *values: reduce(np.maximum, values),
    "min": lambda *values: reduce(np.minimum, values),
    "and": lambda *values: reduce(np.minimum, values),
    "or": lambda *values: reduce(np.maximum, values),
    "not": lambda value: 1 - value,
}
# The signs of `left - right` under which each comparison holds.
_SIGNS = {"<": [-1], "<=": [-1, 0], "==": [0], "!=": [-1, 1], ">=": [0, 1], ">": [1]}


def mean(values: Array) -> float:
    return float(_settled(values.mean(), np.abs(values).mean()))


def _settled(total: Array | np.float64, size: Array | np.float64) -> Array:
    return np.where(np.abs(total) <= _CANCELS_WITHIN * size, 0.0, total)


def order(left: Array, right: Array) -> Array:
    """-1, 0 or 1. Whole numbers, such as sizes in bytes, are compared exactly."""
    close = np.abs(left - right) <= _EQUAL_WITHIN * np.maximum(np.abs(left), np.abs(right))
    whole = (left == np.round(left)) & (right == np.round(right))
    return np.where(close & ~whole, 0.0, np.sign(left - right))


def operate(node: Apply, values: Sequence[Array]) -> Array:
    """The value of an operator's node. A comparison gives 0 or 1."""
    if node.op in _SIGNS:
        return np.isin(order(*values), _SIGNS[node.op]).astype(np.float64)
    if node.op in ("+", "-", "unpaired"):
        terms = values if node.op == "+" else [values[0], -values[1]]
        return _settled(reduce(np.add, terms), reduce(np.add, map(np.abs, terms)))
    if node.op == "/" and np.any(values[1] == 0):
        scope = " for some items" if np.ndim(values[1]) else ""
        raise UndefinedError(f"the denominator {node.args[1]} is zero{scope}, so the ratio has no value.", str(node))
    with np.errstate(all="ignore"):
        result = _FUNCTIONS[node.op](*values)
    if not np.all(np.abs(result) <= LARGEST):
        raise UndefinedError("this has no finite value for the recorded numbers.", str(node))
    return result
