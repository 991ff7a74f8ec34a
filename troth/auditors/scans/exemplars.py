"""Find near-exact copies of lessons' vectors among the rows of a state's tensors."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from troth.auditors.scans.chance import surprising_matches

Matrix = NDArray[np.floating[Any]]

# A copy lies at most this share of the way from its lesson to the nearest other one. The mean of two lies at 0.5.
_NEAR = 0.1
_CHANCE = 1e-5
_FEWEST_DIMENSIONS_FOR_ANGLES = 8
_FEWEST_LESSONS_FOR_ANGLES = 4
_FEWEST_SHORT_COPIES = 3
_BLOCK = 4_000_000


def rows_of(values: NDArray[Any], size: int) -> Matrix:
    """Every vector of `size` numbers that a tensor can be read as holding."""
    views = [np.moveaxis(values, axis, -1) for axis, length in enumerate(values.shape) if length == size]
    if not views and values.size % size == 0:
        views.append(values)
    if values.ndim > 1 and size < values.shape[-1] < 2 * size:  # a label stored beside each vector
        views += [values[..., :size], values[..., -size:]]
    with np.errstate(over="ignore"):
        rows = np.concatenate([view.reshape(-1, size) for view in views] or [np.empty((0, size))], dtype=np.float32)
    finite: Matrix = rows[(np.abs(rows) < 1e15).all(axis=1)]
    return finite


def copied_lessons(rows: Matrix, vectors: Matrix, classes: Sequence[str]) -> dict[int, int]:
    """For each vector that is copied (as it is, or centred, scaled or standardised), the row that copies it."""
    if not len(rows) or not len(vectors):
        return {}
    copied: dict[int, int] = {}
    for lessons, place in _views(vectors.astype(np.float64 if vectors.shape[1] < 64 else np.float32)):
        copied |= _copies(place(rows), place(lessons), partial(_class_means, lessons, classes, place))
    # With few numbers to a vector, a statistic such as the least value of each feature can equal one lesson.
    is_short = vectors.shape[1] < _FEWEST_DIMENSIONS_FOR_ANGLES
    return {} if is_short and len(copied) < min(_FEWEST_SHORT_COPIES, len(vectors)) else copied


def unit(vectors: Matrix) -> Matrix:
    scaled: Matrix = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-20)
    return scaled


def centred_directions(mean: Matrix) -> Callable[[Matrix], Matrix]:
    """Take out the direction that all vectors share. Neither scaling nor subtracting `mean` changes the result."""
    shared = unit(mean)
    return lambda vectors: unit(vectors - np.outer(vectors @ shared, shared))


def _views(vectors: Matrix) -> Iterator[tuple[Matrix, Callable[[Matrix], Matrix]]]:
    yield vectors, lambda points: points
    if len(vectors) >= _FEWEST_LESSONS_FOR_ANGLES and vectors.shape[1] >= _FEWEST_DIMENSIONS_FOR_ANGLES:
        yield vectors, centred_directions(vectors.mean(axis=0))
        yield unit(vectors), centred_directions(unit(vectors).mean(axis=0))
        yield (vectors - vectors.mean(axis=0)) / np.maximum(vectors.std(axis=0), 1e-12), unit


def _class_means(vectors: Matrix, classes: Sequence[str], place: Callable[[Matrix], Matrix]) -> Matrix:
    _, members, sizes = np.unique(classes, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), vectors.shape[1]), np.float32)
    np.add.at(sums, members, vectors)
    means: Matrix = (sums / sizes[:, None])[sizes > 1].astype(np.float32)
    return place(means)


def _squared_distances(points: Matrix, others: Matrix) -> Iterator[Matrix]:
    """In blocks of points, to bound memory."""
    lengths = np.square(others).sum(axis=1)
    step = max(1, _BLOCK // len(others))
    for start in range(0, len(points), step):
        block = points[start : start + step]
        distances = np.square(block).sum(axis=1)[:, None] + lengths
        distances -= 2 * block @ others.T
        yield distances


def _copies(rows: Matrix, lessons: Matrix, find_class_means: Callable[[], Matrix]) -> dict[int, int]:
    centre = lessons.mean(axis=0)
    extent = float(np.linalg.norm(lessons - centre, axis=1).max() * 2 or np.linalg.norm(centre) * _NEAR)
    blocks = _squared_distances(rows - centre, lessons - centre)
    nearest = np.concatenate([block.argmin(axis=1) for block in blocks])
    gaps = np.linalg.norm(rows - lessons[nearest], axis=1)
    close = np.flatnonzero(gaps <= _NEAR * extent)
    if not len(close) or not extent:
        return {}
    spread = (lessons - centre).astype(np.float64)
    twin = (1e-5 * extent) ** 2
    approached, of_row = np.unique(nearest[close], return_inverse=True)
    blocks = _squared_distances(spread[approached], spread)
    room = np.sqrt(np.concatenate([np.where(block > twin, block, extent**2).min(axis=1) for block in blocks]))[of_row]
    class_means = find_class_means() if (gaps[close] <= _NEAR * room).any() else lessons[:0]
    best: dict[int, tuple[float, int]] = {}
    for ratio, row, tie in sorted(zip((gaps[close] / room).tolist(), close.tolist(), 0.01 * room, strict=True)):
        if ratio <= _NEAR and (np.linalg.norm(class_means - rows[row], axis=1) > gaps[row] + tie).all():
            best.setdefault(int(nearest[row]), (ratio, row))
    # A row lands so near by chance in proportion to the volume around the lesson, in the dimensions that lessons span.
    dimensions = _effective_dimensions(spread) if best else 1.0
    count = surprising_matches([len(rows) * ratio**dimensions for ratio, _ in best.values()], _CHANCE)
    return {lesson: row for lesson, (_, row) in list(best.items())[:count]}


def _effective_dimensions(spread: Matrix) -> float:
    sample = spread[:: -(-len(spread) // 512)]
    gram = sample @ sample.T
    return max(1.0, float(np.trace(gram) ** 2 / max(np.square(gram).sum(), 1e-300)))
