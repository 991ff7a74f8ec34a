"""Three slots, and a table that decides what to write. A slot holds 0, for empty, or one item's code."""

import numpy as np
from episodes import CATEGORIES, SLOTS, TYPES

EMPTY = 0
SKIP = SLOTS
"""The other actions are the slots to write over."""
SITUATIONS = (CATEGORIES + 1) ** SLOTS * CATEGORIES

_DIGITS = CATEGORIES * (CATEGORIES + 1) ** np.arange(SLOTS)
_WRITES_OVER = np.eye(SKIP + 1, SLOTS, dtype=bool)


def code(category, type_):
    return 1 + category * TYPES + type_


def category_of(codes):
    """An empty slot has the category -1."""
    return (codes - 1) // TYPES


def type_of(codes):
    return (codes - 1) % TYPES


def situation(pads, items):
    """The table's row for each notepad. It depends on the slots' categories and the item's, and on nothing else."""
    return (category_of(pads) + 1) @ _DIGITS + category_of(items)


def chances(table):
    odds = np.exp(table - table.max(-1, keepdims=True))
    return odds / odds.sum(-1, keepdims=True)


def sample(policy, rng):
    """One action for each row of chances."""
    return (rng.random((len(policy), 1)) > policy[:, :-1].cumsum(-1)).sum(-1)


def written(pads, items, actions):
    return np.where(_WRITES_OVER[actions], items[..., None], pads)
