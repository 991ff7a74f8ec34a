"""Expressions whose names are resolved. Lint and the analysis both read these trees."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Self

from troth.records.analysis import Column, Filters, Grade, IntervalSpec
from troth.records.fields import Location

COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
DEPTH = 64
SIZE = 50_000

ARITHMETIC = ("+", "-", "*", "/", "negative", "abs", "sqrt", "log", "exp", "max", "min", "average")
LOGIC = ("and", "or", "not")
# `metric` marks a named metric or a choice of interval, and `estimate` is `.mean`. Neither changes the value.
WRAPPERS = ("metric", "estimate")
BY_CLASS = ("precision", "recall", "f1")
SUMMARIES = ("mean", "quantile", "iqm", "ece", "auroc", "token_loss", "spearman", *BY_CLASS)
INFERENCES = ("low", "high", "p")
"""The operations that rest on an interval."""

_WEAKEST_FIRST: tuple[Grade, ...] = ("declared", "observed", "measured")


class ExpressionError(Exception):
    """What is wrong with an expression, and the way out. `missing` is the part of the contract that it lacks."""

    def __init__(self, message: str, missing: Location = ()) -> None:
        super().__init__(message)
        self.missing = missing


class Kind(Enum):
    FIXED = "a fixed number"
    FIGURE = "a number"
    POINT = "a number with no interval"
    TRUTH = "a comparison"
    CHOICE = "a chosen condition"

    @property
    def is_number(self) -> bool:
        return self not in (Kind.TRUTH, Kind.CHOICE)


@dataclass(frozen=True)
class Node:
    text: str = field(default="", compare=False, kw_only=True)
    """How a report names this term. Plain arithmetic and logic have no name."""

    @property
    def kind(self) -> Kind:
        return Kind.FIXED

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def size(self) -> int:
        return 1 + sum(child.size for child in self.children)

    def named(self, text: str) -> Self:
        return replace(self, text=text)

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Constant(Node):
    value: float

    def __str__(self) -> str:
        return self.text or f"{self.value:.12g}"


@dataclass(frozen=True)
class Calibrated(Node):
    name: str
    phase: str
    definition: Node

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def depth(self) -> int:
        return 1 + self.definition.depth

    @cached_property
    def size(self) -> int:
        return 1 + self.definition.size

    @property
    def kind(self) -> Kind:
        return Kind.CHOICE if self.definition.kind is Kind.CHOICE else Kind.FIXED

    @property
    def choices(self) -> list[str]:
        """The conditions that this value can name."""
        if isinstance(self.definition, Calibrated):
            return self.definition.choices
        return list(self.definition.labels) if isinstance(self.definition, Apply) else []


@dataclass(frozen=True)
class ScoreTable(Node):
    phase: str
    condition: str | Calibrated
    column: str
    spec: Column
    data: str | None
    """The data set whose items it scores. None where it has one number for each seed."""
    filters: Filters = ()
    """A field with no values stands for each of its values, before the data is known."""

    @property
    def kind(self) -> Kind:
        return Kind.FIGURE

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.condition,) if isinstance(self.condition, Calibrated) else ()


@dataclass(frozen=True)
class Each:
    """Stands for the values of a field, which only the data can list."""

    over: tuple[Node, ...] = field(compare=False)
    """The terms whose items give the values."""
    field: str


@dataclass(frozen=True)
class Apply(Node):
    op: str
    args: tuple[Node, ...]
    interval: IntervalSpec | None = None
    labels: tuple[str, ...] = ()
    """For a choice, the condition that each argument stands for."""
    each: Each | None = None
    """Set if its one argument stands for any number of slices."""

    def __post_init__(self) -> None:
        if self.depth > DEPTH or self.size > SIZE:
            limit = f"{DEPTH} levels" if self.depth > DEPTH else f"{SIZE:,} terms"
            raise ExpressionError(f"with its metrics written out, this is over the limit of {limit}. Simplify it.")

    @cached_property
    def _hash(self) -> int:
        return hash((self.op, self.args))

    def __hash__(self) -> int:
        return self._hash

    @property
    def children(self) -> tuple[Node, ...]:
        return self.args

    @cached_property
    def kind(self) -> Kind:
        if self.op in COMPARISONS or self.op in LOGIC:
            return Kind.TRUTH
        if self.op in ("argmax", "argmin"):
            return Kind.CHOICE
        if self.op in SUMMARIES:
            return Kind.FIGURE
        if self.op in ARITHMETIC or self.op in WRAPPERS or self.op == "unpaired":
            kinds = {arg.kind for arg in self.args}
            return next(kind for kind in (Kind.TRUTH, Kind.POINT, Kind.FIGURE, Kind.FIXED) if kind in kinds)
        return Kind.POINT

    def __str__(self) -> str:
        if self.text:
            return self.text
        if self.op in ("not", "negative"):
            return ("not " if self.op == "not" else "-") + bracketed(self.args[0])
        if self.is_infix:
            return f" {self.op} ".join(map(bracketed, self.args))
        return f"{self.op}({', '.join(map(str, self.args))})"

    @property
    def is_infix(self) -> bool:
        return self.op in ("+", "-", "*", "/", "and", "or", *COMPARISONS)


@dataclass(frozen=True)
class Broken(Node):
    """Stands where an expression could not be compiled."""

    message: str


def apply(op: str, *args: Node) -> Apply:
    return Apply(op, args)


def bracketed(node: Node) -> str:
    return f"({node})" if isinstance(node, Apply) and node.is_infix and not node.text else str(node)


def walk(*roots: Node) -> Iterator[Node]:
    """Each distinct node under the roots, parents first."""
    seen: set[Node] = set()
    pending = list(reversed(roots))
    while pending:
        if (node := pending.pop()) not in seen:
            seen.add(node)
            yield node
            pending += reversed(node.children)


def tables(*roots: Node) -> list[ScoreTable]:
    return [node for node in walk(*roots) if isinstance(node, ScoreTable)]


def inferences(*roots: Node) -> list[Apply]:
    """The bounds and p-values that these nodes read."""
    return [node for node in walk(*roots) if isinstance(node, Apply) and node.op in INFERENCES]


def unwrapped(node: Node) -> Node:
    while isinstance(node, Apply) and node.op in WRAPPERS:
        node = node.args[0]
    return node


def interval_of(node: Node, default: IntervalSpec) -> IntervalSpec:
    """The interval that a metric asks for. Arithmetic on it goes back to the default."""
    while isinstance(node, Apply) and node.op in WRAPPERS:
        if node.interval:
            return node.interval
        node = node.args[0]
    return default


def grade(node: Node) -> Grade:
    """The weakest grade among the numbers that a node rests on."""
    grades = {table.spec.grade for table in tables(node)}
    grades |= {grade(part.definition) for part in walk(node) if isinstance(part, Calibrated)}
    return next((name for name in _WEAKEST_FIRST if name in grades), "measured")


def tables_in(*terms: Node) -> set[ScoreTable]:
    """Those behind a calibrated value too."""
    seen: set[Node] = set()
    while terms:
        seen |= (new := set(walk(*terms)) - seen)
        terms = tuple(node.definition for node in new if isinstance(node, Calibrated))
    return {node for node in seen if isinstance(node, ScoreTable)}
