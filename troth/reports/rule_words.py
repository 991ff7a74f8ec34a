"""A rule's expression in words, where it is a list of plain tests. Anything else is left to speak for itself."""

import re

_RELATIONS = {
    ">=": "is at least",
    "<=": "is at most",
    ">": "is above",
    "<": "is below",
    "==": "equals",
    "!=": "differs from",
}
_PARTS = {"low": "the lower bound of", "high": "the upper bound of", "mean": "the estimate of"}
_TESTS = {
    "equivalent": "the whole interval of {} lies within ±{}",
    "noninferior": "the lower bound of {} is above minus {}",
}
_NAME = r"[A-Za-z_{](?:[\w.{}]|\[\w+=\w+\])*"
_OPERAND = rf"(-?\d[\d.]*(?:e-?\d+)?|over_(?:seeds|items)\({_NAME}\)(?:\.(?:low|high|mean))?|{_NAME})"
_COMPARISON = re.compile(rf"{_OPERAND}\s*({'|'.join(_RELATIONS)})\s*{_OPERAND}")
_TEST = re.compile(rf"({'|'.join(_TESTS)})\({_OPERAND},\s*{_OPERAND}\)")


def in_words(expression: str) -> str | None:
    """As in "the lower bound of gain is above 0"."""
    pieces = re.split(r" (and|or) ", " ".join(expression.split()))
    if len(joints := set(pieces[1::2])) > 1:  # words have no precedence
        return None
    clauses = []
    for piece in pieces[::2]:
        if found := _COMPARISON.fullmatch(piece):
            clauses.append(f"{_operand(found[1])} {_RELATIONS[found[2]]} {_operand(found[3])}")
        elif found := _TEST.fullmatch(piece):
            clauses.append(_TESTS[found[1]].format(_operand(found[2]), _operand(found[3])))
        else:
            return None
    return f", {''.join(joints)} ".join(clauses)


def _operand(text: str) -> str:
    text = re.sub(r"^over_(seeds|items)\((.*)\)", r"\2 (over \1 alone)", text)
    name, _, part = text.rpartition(".")
    return f"{_PARTS[part]} {name}" if name and part in _PARTS else text
