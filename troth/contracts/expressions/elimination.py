"""Whether linear inequalities have a solution: Fourier-Motzkin elimination, exactly and in whole numbers."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

Weights = tuple[tuple[int, int], ...]
"""Each unknown's number and weight, in order of number."""


class Inequality(NamedTuple):
    """`weights + constant / scale > 0`, or `>= 0`. The weights have no common factor, so parallel ones are equal."""

    weights: Weights
    constant: int
    scale: int
    strict: bool

    def is_tighter_than(self, other: Inequality) -> bool:
        return (self.constant * other.scale, not self.strict) < (other.constant * self.scale, not other.strict)


def inequality(weights: dict[int, int], constant: int, scale: int, strict: bool) -> Inequality:
    factor = math.gcd(*weights.values()) or 1
    common = math.gcd(constant, scale * factor)
    reduced = sorted((unknown, weight // factor) for unknown, weight in weights.items() if weight)
    return Inequality(tuple(reduced), constant // common, scale * factor // common, strict)


def is_feasible(rows: Iterable[Inequality], spend: Callable[[int], None]) -> bool:
    """`spend` is told of the work before it is done, and can raise."""
    tightest: dict[Weights, Inequality] = {}
    while True:
        for row in rows:
            if not row.weights:
                if row.constant < 0 or (row.strict and row.constant == 0):
                    return False
            elif (rival := tightest.setdefault(row.weights, row)) is not row and row.is_tighter_than(rival):
                tightest[row.weights] = row
        if not tightest:
            return True
        spend(len(tightest) // 10)
        sides: dict[int, tuple[list[Inequality], list[Inequality]]] = defaultdict(lambda: ([], []))
        for row in tightest.values():
            for unknown, weight in row.weights:
                sides[unknown][weight < 0].append(row)
        # Unknowns that share no row do not affect each other, so all of the cheapest go in one round.
        costs = {unknown: len(floors) * len(ceilings) for unknown, (floors, ceilings) in sides.items()}
        least, rows = min(costs.values()), []
        for unknown, (floors, ceilings) in sides.items():
            if costs[unknown] == least and all(row.weights in tightest for row in floors + ceilings):
                spend(least)
                rows += [_without(unknown, floor, ceiling) for floor in floors for ceiling in ceilings]
                for row in floors + ceilings:
                    del tightest[row.weights]


def _without(unknown: int, floor: Inequality, ceiling: Inequality) -> Inequality:
    lower, upper = dict(floor.weights), dict(ceiling.weights)
    first, second = -upper[unknown], lower[unknown]
    weights = {term: first * lower.get(term, 0) + second * upper.get(term, 0) for term in lower | upper}
    constant = first * floor.constant * ceiling.scale + second * ceiling.constant * floor.scale
    return inequality(weights, constant, floor.scale * ceiling.scale, floor.strict or ceiling.strict)
