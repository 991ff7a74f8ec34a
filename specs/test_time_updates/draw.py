"""The PI's generators: drawn letters, and sums of digits."""

from hashlib import sha256

import numpy as np

SIDE = 12
# Pen strokes through a 3 x 3 grid, numbered as on a telephone. No letter is a turn of itself or of another.
STROKES = {
    "A": ["7139", "46"],
    "E": ["3179", "45"],
    "F": ["317", "45"],
    "G": ["317965"],
    "J": ["3974"],
    "K": ["17", "349"],
    "P": ["71364"],
    "R": ["713649"],
    "T": ["13", "28"],
    "Y": ["153", "58"],
}
PIXELS = np.stack(np.meshgrid(*[np.linspace(-1.7, 1.7, SIDE)] * 2), -1)
SHIFTS = {
    "none": lambda image, chance: image,
    "noise": lambda image, chance: image + chance.normal(0, 0.35, image.shape),
    "fog": lambda image, chance: 0.55 * image + 0.25 + PIXELS @ chance.normal(0, 0.04, 2),
}


def letters(seed, count, shift="none"):
    """An image is a hexadecimal digit for each pixel, row by row."""
    chance = np.random.default_rng(seed)
    for letter in chance.choice(list(STROKES), count):
        image = SHIFTS[shift](_drawn(STROKES[letter], chance), chance)
        levels = (15 * image.clip(0, 1)).round().astype(int)
        yield {"input": "".join(f"{level:x}" for level in levels.flat), "expected": str(letter)}


def _drawn(strokes, chance):
    grid = np.array([(x, y) for y in (-1, 0, 1) for x in (-0.75, 0, 0.75)]) + chance.normal(0, 0.12, (9, 2))
    grid = grid @ (np.eye(2) + chance.normal(0, 0.12, (2, 2))) + chance.normal(0, 0.15, 2)
    distance = np.full((SIDE, SIDE), np.inf)
    for stroke in strokes:
        points = grid[[int(key) - 1 for key in stroke]]
        for start, line in zip(points, np.diff(points, axis=0), strict=False):
            along = ((PIXELS - start) @ line / (line @ line)).clip(0, 1)
            distance = np.minimum(distance, np.linalg.norm(PIXELS - start - along[..., None] * line, axis=-1))
    return np.exp(-((distance / chance.uniform(0.18, 0.28)) ** 2))


def worked_sums(seed, count, digits, slips):
    """Running totals, modulo 10, by a teacher who at some steps writes any digit and goes on from there."""
    chance = np.random.default_rng(seed)
    for terms in chance.integers(10, size=(count, digits)).tolist():
        totals = terms[:1]
        for term in terms[1:]:
            totals.append(int(chance.integers(10)) if chance.random() < slips else (totals[-1] + term) % 10)
        yield {"input": "+".join(map(str, terms)), "expected": str(totals[-1]), "totals": totals}


def sums(seed, count, digits, half):
    """Distinct sums, modulo 10. The two halves, 0 and 1, share none."""
    every = ("+".join(f"{number:0{digits}}") for number in range(10**digits))
    own = [text for text in every if sha256(text.encode()).digest()[0] % 2 == half]
    for text in np.random.default_rng(seed).choice(own, count, replace=False):
        yield {"input": str(text), "expected": str(sum(map(int, text.split("+"))) % 10)}
