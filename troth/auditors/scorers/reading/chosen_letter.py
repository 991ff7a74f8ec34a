"""The one option, by its letter, that a reply chooses."""

import regex

from troth.auditors.scorers.reading.final_answer import NOT, OR, final_statements
from troth.auditors.scorers.reading.words import LETTER, plain

_AFTER_AN_OPTION = r"(?:is|was|and|or|because|since|as|seems|looks|would|fits|for|but|here)\b"
_CAPITAL = regex.compile(
    rf"""(?xV1)
    (?<!{LETTER}|{LETTER}['.-]|[\\°^])
    (?!I\ (?!(?:is|or|because|since)\b)\p{{Ll}})                      # the pronoun
    (?!(?<=^|[.!?:\n]\s{{0,12}})A\ (?!{_AFTER_AN_OPTION})[\p{{Ll}}\d])        # the article
    [A-Z]
    (?!{LETTER}|['.-]{LETTER}|[+\#])
    """
)
_MARKS = r"[\s*_`\"'$(\[{<>}\])]{0,12}"
_NAMED = rf"{_MARKS}(?i:(?:option|choice|letter) )?{_MARKS}"
_ALONE = regex.compile(rf"{_NAMED}([A-Za-z]){_MARKS}[.!:\u3002]?{_MARKS}")
_OPENING = regex.compile(rf"{_NAMED}([A-Za-z])(?:[*_]*[.,:;)\]\n](?!\p{{L}})|[*_]* [-\u2014(])")
_DENIED_BEFORE = regex.compile(rf"(?<={NOT} {_NAMED})")
_DENIED_AFTER = regex.compile(rf"{_MARKS}(?i:(?:is|was) (?:not|wrong|incorrect|false)|isn't|cannot|can't|does not)\b")
_AFFIRMED = regex.compile(rf"{_MARKS}(?i:is (?:the )?(?:correct|right|best|answer))\b")
_AND_ANOTHER = regex.compile(
    rf"{_MARKS}(?:[,/&]|,? ?(?:{OR}|and)(?: maybe| perhaps)?)?{_NAMED}([A-Za-z])\b(?! \p{{Ll}}|')"
)
_LEAD_IN = regex.compile(rf"is (?:\p{{Ll}}+ ){{0,3}}{_NAMED}")
_LISTED = regex.compile(r"(?m)(?:^|(?<=\s))[*(]{0,4}([A-Z])[.):]")


def chosen_letter(reply: str) -> str | None:
    """In upper case. None if the reply names no option, or several without choosing."""
    text = plain(reply).strip()
    for statement in final_statements(text):
        if found := _ALONE.fullmatch(statement) or _OPENING.match(statement):
            return _unless_hedged(statement, found.start(1))
        # The cue stood before it, so a capital A here does not begin a sentence.
        places = _asserted(statement := f"is {statement}")
        if places and _LEAD_IN.fullmatch(statement[: places[0]]):
            return _unless_hedged(statement, places[0])
    if found := _ALONE.fullmatch(text):
        return found[1].upper()
    if (found := _OPENING.match(text)) and len(set(_LISTED.findall(text))) < 2:
        return _unless_hedged(text, found.start(1))
    places = _asserted(text)
    letters = {text[at] for at in places if _AFFIRMED.match(text, at + 1)} or {text[at] for at in places}
    is_hedged = any(_unless_hedged(text, at) is None for at in places)
    return letters.pop() if len(letters) == 1 and not is_hedged else None


def _asserted(text: str) -> list[int]:
    places = (found.start() for found in _CAPITAL.finditer(text))
    return [at for at in places if not (_DENIED_BEFORE.match(text, at) or _DENIED_AFTER.match(text, at + 1))]


def _unless_hedged(text: str, at: int) -> str | None:
    other = _AND_ANOTHER.match(text, at + 1)
    is_hedged = other and other[1] != text[at] and other[1].isupper() == text[at].isupper()
    return None if is_hedged else text[at].upper()


def option_letter(expected: object) -> str | None:
    """The letter of a right answer that is written as B, b, (B) or B."""
    found = isinstance(expected, str) and _ALONE.fullmatch(plain(expected))
    return found[1].upper() if found else None
