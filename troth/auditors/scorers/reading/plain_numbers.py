"""Which right answers are numbers to `exact`. The spelling alone decides, so no score depends on another row."""

import re
from typing import Any

lazy from troth.auditors.scorers.reading.numbers import is_code, sole_number

_PLAIN = re.compile(r"-?(?:0|[1-9][0-9]*)(?:\.(?:0|[0-9]*[1-9]))?(?:[eE][-+][0-9]{1,3})?")
"""As a program writes a number: 48000, 2.5, 4.0 or 5e-05, but not 007 or 3.10."""


def is_plain_number(text: str) -> bool:
    return _PLAIN.fullmatch(text) is not None


def is_same_number(given: str, wanted: str) -> bool:
    """Whether `wanted` is a plain number, and `given` is that number in any spelling."""
    # Most wrong answers are a sentence or another plain number, and need no slow reading.
    try:
        if given[:1].isalpha() or float(given) != float(wanted):
            return False
    except ValueError:
        pass
    return is_plain_number(wanted) and have_same_value(given, wanted)


def have_same_value(answer: Any, right: Any) -> bool:
    """The text 007 has none."""
    first, second = (None if is_code(value) else sole_number(value) for value in (answer, right))
    return bool(first and second and first.is_near(second))
