"""The sums behind a mean and a slope, over many ranges of one series at once.

Differences of running totals lose their digits on a long log, and one huge value spoils all that follow. Here a
range's sums hold only its own points, measured from one of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

BLOCK = 512


class Sums(NamedTuple):
    """Groups of points, each measured from its own (t, value)."""

    t: Integers
    value: Floats
    terms: Floats | None = None
    """Σ1, Σdt, Σdv, Σdt², Σdt·dv along the first axis. None where each group is the one point (t, value)."""

    def take(self, index: Integers) -> Sums:
        terms = None if self.terms is None else self.terms.take(index, axis=1, mode="clip")
        return Sums(self.t.take(index, mode="clip"), self.value.take(index, mode="clip"), terms)

    def terms_from(self, t: Integers, value: Floats) -> Floats:
        """The terms, measured from other points."""
        terms = np.empty((5, *self.t.shape))
        dt, dv = np.subtract(self.t, t, out=terms[1]), np.subtract(self.value, value, out=terms[2])
        if self.terms is None:
            terms[0] = 1
            np.multiply(dt, dt, out=terms[3])
            np.multiply(dt, dv, out=terms[4])
            return terms
        n, st, sv, stt, stv = self.terms
        return np.stack([n, st + n * dt, sv + n * dv, stt + dt * (2 * st + n * dt), stv + dt * sv + dv * (st + n * dt)])


def range_terms(groups: Sums, start: Integers, stop: Integers, t: Integers, value: Floats) -> Floats:
    """The terms of groups[start:stop], measured from (t, value).

    Ranges of like length share pivots, and are summed outwards from the one that they hold. The cost is that of the
    groups that they cover between them, however much they overlap.
    """
    terms = np.zeros((5, len(start)))
    length_bits = np.frexp(np.maximum(stop - start, 0))[1]
    for bits in np.unique(length_bits[length_bits > 0]).tolist():
        alike = np.flatnonzero(length_bits == bits)
        pivot = (stop[alike] - 1) >> (bits - 1) << (bits - 1)
        pivots, which = np.unique(pivot, return_inverse=True)
        origin = groups.take(pivots[:, None])
        total = np.zeros((5, len(alike)))
        for count, first, step in ((stop[alike] - pivot, 0, 1), (pivot - start[alike], -1, -1)):
            if count.any():
                outwards = groups.take(pivots[:, None] + first + step * np.arange(count.max()))
                running = outwards.terms_from(origin.t, origin.value)
                total += np.where(count > 0, running.cumsum(axis=2, out=running)[:, which, count - 1], 0)
        terms[:, alike] = Sums(origin.t[which, 0], origin.value[which, 0], total).terms_from(t[alike], value[alike])
    return terms


def point_terms(points: Sums, start: Integers, stop: Integers, t: Integers, value: Floats) -> Floats:
    """As `range_terms`, and quicker where ranges are few: the points between one edge and the next become a group."""
    edges, places = np.unique(np.append(start, stop), return_inverse=True)
    first, last = np.split(places, 2)
    opened = np.bincount(first, minlength=len(edges)) - np.bincount(last, minlength=len(edges))
    # No range reads a group that none covers, so one point can stand for it.
    sizes = np.where(opened.cumsum()[:-1] > 0, np.diff(edges), 1)
    if sizes.sum() <= 4 * len(sizes):
        return range_terms(points, start, stop, t, value)
    origins, offsets = points.take(edges[:-1]), sizes.cumsum() - sizes
    covered = points.take(np.repeat(edges[:-1] - offsets, sizes) + np.arange(sizes.sum()))
    terms = covered.terms_from(np.repeat(origins.t, sizes), np.repeat(origins.value, sizes))
    return range_terms(origins._replace(terms=np.add.reduceat(terms, offsets, axis=1)), first, last, t, value)


def block_sums(t: Integers, value: Floats) -> Sums:
    """One group for each whole block of points."""
    whole = len(t) // BLOCK * BLOCK
    points = Sums(t[:whole].reshape(-1, BLOCK), value[:whole].reshape(-1, BLOCK))
    terms = points.terms_from(points.t[:, :1], points.value[:, :1]).sum(axis=2)
    return Sums(points.t[:, 0].copy(), points.value[:, 0].copy(), terms)


def joined(first: Sums, second: Sums) -> Sums:
    pairs: list[Any] = list(zip(first, second, strict=True))
    return Sums(*(np.concatenate(pair, axis=-1) for pair in pairs))
