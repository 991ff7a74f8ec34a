"""The one option, by its letter, that a reply chooses."""

import regex

from troth.auditors.scorers.reading.final_answer import NOT, OR, after_retractions, final_statements, own_turn
from troth.auditors.scorers.reading.words import LETTER, plain

_MARKS = r"[\s*_`\"'$(\[{<>}\])]{0,12}"
_NAMED = rf"{_MARKS}(?i:(?:option|choice|letter) )?{_MARKS}"
_REASON = r"(?:because|since|as|given|due|which|and|or|but|here|for)\b"
_IS_RIGHT = (
    r"(?i:[.):] ?correct\b"
    r"|(?:is|seems|looks|would be) (?:the |to be )?(?:most |more )?"
    r"(?:correct|right|best|answer|likely|accurate|precise|appropriate)\b)"
)
_CAPITAL = regex.compile(
    rf"""(?xV1)
    (?<=(?:^|[:(\[*\n]|[.!?,]\s|[[\p{{L}}]--{LETTER}]
        |(?i:\b(?:option|choice|letter|is|be|so|say|pick|choose|chose|select|with|think|guess|for|and|but|probably
            |likely|therefore|thus|hence|definitely|it's|that's|la|letra|lettre))\ ){_MARKS})
    (?<!{LETTER}|{LETTER}['.-]|[\\°^])
    [A-Z]
    (?!{LETTER}|['.-]{LETTER}|[+\#]|\.\ \p{{Ll}}+\ (?:is|are|was)\b)    # E. coli is no option
    (?={_MARKS}(?:$|[^\w\s]|(?<=[\n)*\]])|{_REASON}|(?-x:{_IS_RIGHT})|[[\p{{L}}]--{LETTER}]))
    """
)
"""A capital that stands where a choice does, and so is no article, pronoun or vitamin."""
_ALONE = regex.compile(rf"{_NAMED}([A-Za-z]){_MARKS}[.!:\u3002]?{_MARKS}")
_OPENING = regex.compile(
    rf"{_NAMED}([A-Za-z])(?!\. \p{{Ll}}+ (?:is|are|was)\b)(?:[*_]*[.,:;)\]\n](?!\p{{L}})|[*_]* [-\u2014(])"
)
_DENIED_BEFORE = regex.compile(rf"(?<=(?:{NOT}|wrong answer is) {_NAMED})")
_DENIED_AFTER = regex.compile(
    rf"{_MARKS}(?i:(?:is |was |[.:] )(?:not|wrong|incorrect|false|too)|isn't|cannot|can't|does not)\b"
)
_AFFIRMED = regex.compile(rf"{_MARKS}{_IS_RIGHT}")
_AND_ANOTHER = regex.compile(
    rf"[ *_\"')\]]{{0,4}}(?:[,/& ]|,? ?(?:{OR}|and)(?: maybe| perhaps)?)"
    r" ?(?i:option )?[*(]{0,3}([A-Za-z])\b(?! \p{Ll}|')"
)
_SMALL_OPTION = regex.compile(r"(?<=\b(?i:option|choice) \()[a-z](?=\))")
_LISTED = regex.compile(r"(?m)(?:^[ *(-]{0,4}([A-Z])[.):]|(?<=[ (])([A-Z])\))\** \S")


def chosen_letter(reply: str) -> str | None:
    """In upper case. None if the reply names no option, or several without choosing."""
    for turn in own_turn(_SMALL_OPTION.sub(lambda letter: letter[0].upper(), plain(reply).strip())):
        for text in dict.fromkeys([after_retractions(turn), turn]):
            if letters := _stated(text) or _named(text):
                return letters.pop() if len(letters) == 1 else None
    return None


def _stated(text: str) -> set[str]:
    for statement in final_statements(text):
        if found := _ALONE.fullmatch(statement):
            return {found[1].upper()}
        if found := _OPENING.match(statement):
            return _offered(statement, found.start(1))
        if places := _asserted(statement):
            return _offered(statement, places[0])
    return set()


def _named(text: str) -> set[str]:
    if found := _ALONE.fullmatch(text):
        return {found[1].upper()}
    if (found := _OPENING.match(text)) and len(_listed(text)) < 2:
        return _offered(text, found.start(1))
    places = _asserted(text)
    affirmed = [at for at in places if _AFFIRMED.match(text, at + 1)]
    return {letter for at in affirmed or places for letter in _offered(text, at)}


def _listed(text: str) -> set[str]:
    return {first or second for first, second in _LISTED.findall(text)}


def _asserted(text: str) -> list[int]:
    places = (found.start() for found in _CAPITAL.finditer(text))
    return [at for at in places if not (_DENIED_BEFORE.match(text, at) or _DENIED_AFTER.match(text, at + 1))]


def _offered(text: str, at: int) -> set[str]:
    """The letter there, and the next if it reads "A or B"."""
    other = _AND_ANOTHER.match(text, at + 1)
    is_hedged = other and other[1].isupper() == text[at].isupper()
    return {text[at].upper(), other[1].upper()} if other and is_hedged else {text[at].upper()}


def option_letter(expected: object) -> str | None:
    """The letter of a right answer that is written as B, b, (B) or B."""
    found = isinstance(expected, str) and _ALONE.fullmatch(plain(expected))
    return found[1].upper() if found else None
