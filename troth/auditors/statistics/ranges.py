"""What is known of a node before any data: its linear form, and the range that it must lie in."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from troth.records.expressions import WRAPPERS, Apply, Calibrated, Constant, Kind, Node, ScoreTable

_LONGEST_FRACTION = 900  # bits, so that every weight also fits a float


class Span(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    def within(self, other: Span) -> Span:
        return Span(max(self.low, other.low), min(self.high, other.high))


def combine(op: str, spans: Sequence[Span]) -> Span:
    """The range of an arithmetic operation on values from `spans`."""
    low, high = spans[0]
    match op:
        case "+":
            low, high = sum(span.low for span in spans), sum(span.high for span in spans)
        case "-":
            low, high = low - spans[1].high, high - spans[1].low
        case "negative":
            low, high = -high, -low
        case "*":
            corners = [a * b if a and b else 0.0 for a in spans[0] for b in spans[1]]
            low, high = min(corners), max(corners)
        case "/":
            return combine("*", [spans[0], _reciprocal(spans[1])])
        case "abs":
            low, high = max(low, -high, 0), max(-low, high)
        case "max" | "min":
            pick = max if op == "max" else min
            low, high = pick(span.low for span in spans), pick(span.high for span in spans)
        case "average":
            low, high = min(span.low for span in spans), max(span.high for span in spans)
        case "sqrt":
            low, high = (math.sqrt(max(end, 0)) for end in (low, high))
        case "log":
            low, high = (math.log(end) if end > 0 else -math.inf for end in (low, high))
        case "exp":
            low, high = (math.exp(end) if end < 700 else math.inf for end in (low, high))
    return Span(low, high) if low <= high and low < math.inf and high > -math.inf else Span()


def _reciprocal(span: Span) -> Span:
    low, high = span
    if low < 0 < high or low == high == 0:
        return Span()
    return Span(1 / high if high else -math.inf, 1 / low if low else math.inf)


def weighted(parts: Iterable[tuple[float, Span]], offset: float = 0) -> Span:
    """The range of a weighted sum."""
    return combine("+", [Span(offset, offset), *(combine("*", [Span(w, w), span]) for w, span in parts)])


def exact(number: float) -> Fraction:
    """The fraction that a float was meant as: 0.1 is a tenth."""
    simple = Fraction(number).limit_denominator(10**9)
    return simple if float(simple) == number else Fraction(number)


@dataclass(frozen=True)
class Form:
    """A weighted sum of nodes that cannot be taken apart further, plus a constant."""

    weights: dict[Node, Fraction]
    constant: Fraction = Fraction(0)

    def times(self, factor: Fraction | int) -> Form:
        return Form({atom: weight * factor for atom, weight in self.weights.items() if factor}, self.constant * factor)

    def plus(self, *others: Form) -> Form:
        weights = dict(self.weights)
        for other in others:
            for atom, weight in other.weights.items():
                weights[atom] = weights.get(atom, 0) + weight
        constant = sum((other.constant for other in others), self.constant)
        return Form({atom: weight for atom, weight in weights.items() if weight}, constant)

    def minus(self, other: Form) -> Form:
        return self.plus(other.times(-1))


def atom(node: Node) -> Form:
    return Form({node: Fraction(1)})


@lru_cache(maxsize=2**16)
def _bare(node: Node) -> Node:
    """The node without the names around its parts, so that two spellings of one thing are equal."""
    if not isinstance(node, Apply):
        return node
    if node.op in WRAPPERS:
        return _bare(node.args[0])
    return Apply(node.op, tuple(map(_bare, node.args)), node.interval, node.labels, node.each)


def form(node: Node) -> Form:
    return _form(_bare(node))


@lru_cache(maxsize=2**16)
def _form(node: Node) -> Form:
    if isinstance(node, Constant):
        found: Form | None = Form({}, exact(node.value))
    else:
        found = _linear(node) if isinstance(node, Apply) else None
    if found is not None and all(_is_short(number) for number in (found.constant, *found.weights.values())):
        return found
    low, high = atom_span(node)
    return Form({}, exact(low)) if low == high and _is_short(exact(low)) else atom(node)


def _is_short(number: Fraction) -> bool:
    return max(abs(number.numerator), number.denominator).bit_length() <= _LONGEST_FRACTION


def _linear(node: Apply) -> Form | None:
    if node.each or not all(arg.kind.is_number for arg in node.args):
        return None
    first, *rest = map(_form, node.args)
    match node.op:
        case "+":
            return first.plus(*rest)
        case "-" | "unpaired":
            return first.minus(rest[0])
        case "negative":
            return first.times(-1)
        case "*" if not (first.weights and rest[0].weights):
            return first.times(rest[0].constant) if first.weights else rest[0].times(first.constant)
        case "/" if not rest[0].weights and rest[0].constant:
            return first.times(1 / rest[0].constant)
        case "/" if rest[0].weights:
            part, weight = next(iter(rest[0].weights.items()))
            ratio = first.weights.get(part, 0) / weight
            return Form({}, ratio) if first == rest[0].times(ratio) else None
        case "mean" if all(isinstance(part, ScoreTable) for part in first.weights):
            return first
        case "max" | "min" if all(other == first for other in rest):
            return first
    return None


def span(node: Node) -> Span:
    """The least and greatest value that a node can take. A comparison counts as 0 or 1."""
    if node.kind is Kind.TRUTH:
        return Span(0, 1)
    whole = form(node)
    return weighted(((float(w), atom_span(part)) for part, w in whole.weights.items()), float(whole.constant))


@lru_cache(maxsize=2**16)
def atom_span(node: Node) -> Span:
    if isinstance(node, ScoreTable):
        return Span(node.spec.low, node.spec.high)
    if isinstance(node, Constant):
        return Span(node.value, node.value)
    if not isinstance(node, Apply):
        return span(node.definition) if isinstance(node, Calibrated) else Span()
    match node.op:
        case "low" | "high" | "mean" | "quantile" | "iqm" | "least" | "greatest":
            return span(node.args[0])
        case "p" | "holm" | "ece" | "auroc" | "precision" | "recall" | "f1":
            return Span(0, 1)
        case "spearman":
            return Span(-1, 1)
        case "token_loss":
            return Span(0, math.inf)
        case "sd":
            low, high = span(node.args[0])
            return Span(0, high - low)
        case "count":
            return Span(0, math.inf if node.each else len(node.args))
        case "seeds":
            return Span(0, span(node.args[1]).high)
        case "+" if node.each:
            return Span()
    return combine("-" if node.op == "unpaired" else node.op, [span(arg) for arg in node.args])
