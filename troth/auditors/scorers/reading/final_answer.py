"""Where a longer reply states its final answer."""

from collections.abc import Iterator

import regex

_CUE = regex.compile(
    r"(?i)####(?= *[-$]*\d[\d,./]*\W*?(?:\n|$))|"
    r"(?:(?<!wrong |incorrect )\b(?:answer|antwort|r[ée]ponse|respuesta|resposta|risposta|jawaban|ответ)\b"
    r"|\b(?:correct|best|right) (?:option|choice)\b|答案|答え|정답)[*_\" ]{0,6}"
    r"(?:(?:is|was|(?:would|should|must|will|seems to|has to) be|ist|lautet|est|es|é|è)\b|[:=是为為は은])"
)
_BOXED = regex.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}|<answer>([^<]*)</answer>")
_LIST = regex.compile(r"(?s)[ *:]*\n\W{0,6}(?:1[.)] .{0,500}?\n\W{0,6}2[.)] |A[.)] .{0,500}?\n\W{0,6}B[.)] )")
"""A cue can also head a walk through the steps or the options."""
_END_OF_STATEMENT = regex.compile(r'\n|[.!?](?=\s+\p{Lu})|\u3002|, *"')
_RETRACTION = regex.compile(
    r"(?i)\bwait,? (?:no|i made|that's (?:wrong|not))|\bi made a mistake|\bcorrection:|\bactually,? (?=it)"
)
_AFTERWARDS = regex.compile(
    r"<\|(?:im_end|endoftext|eot_id|end)\|>|</s>|"
    r"(?<=\S[ \n]{0,4})\n[ *#]{0,6}"
    r"(?:(?:Q|Question|Problem|User|Human|Input|Check|Verification|Verify|To verify|To check|Note)[ \d*]{0,6}:"
    r"|Let me know\b)"
)
_IF = regex.compile(r"(?i)\b(?:if|unless)\b")
_BEFORE_A_BRANCH = regex.compile(r"(?i)\botherwise\b|(?:[,;]|\bor) else\b|\bif not\b|(?:;|\bbut|\bor) if\b")
_AFTER_A_BRANCH = regex.compile(r"(?i)\S+ (?:otherwise|if)\b")
_MOST_STATEMENTS = 20
_LONGEST_STATEMENT = 500

OR = r"(?i:or|oder|ou|или|或者?|还是|または)"
NOT = r"(?i:\bnot|n't|\bnever|\bneither|\bnor|\brather than|\binstead of)"


def is_conditional(text: str, start: int, end: int) -> bool:
    """Whether the stretch between two answers parts them into branches, as in "if x then 4, otherwise 5"."""
    is_parted = _BEFORE_A_BRANCH.search(text, start, end) or _AFTER_A_BRANCH.match(text, end)
    return bool(is_parted and _IF.search(text, max(0, start - _LONGEST_STATEMENT), end))


def own_turn(text: str) -> Iterator[str]:
    """A reply up to where it checks its work or invents the next question, and then, if that is not all, the whole."""
    if (afterwards := _AFTERWARDS.search(text)) and not (
        afterwards[0].lstrip("\n *#").startswith(("Check", "Verif", "To", "Note", "Let"))
        and final_statements(text[afterwards.end() :])
    ):
        yield text[: afterwards.start()].strip()
    yield text


def after_retractions(text: str) -> str:
    return text[max((found.end() for found in _RETRACTION.finditer(text)), default=0) :]


def final_statements(text: str) -> list[str]:
    """What stands in each box, and after each "the answer is". The last comes first, as it overrules the rest."""
    found = [(box.start(), box[1] or box[2] or "") for box in _BOXED.finditer(text)]
    for cue in (cue for cue in _CUE.finditer(text) if not _LIST.match(text, cue.end())):
        rest = text[cue.end() : cue.end() + _LONGEST_STATEMENT].removeprefix("**").lstrip(" \t\r\n:$")
        found.append((cue.start(), _END_OF_STATEMENT.split(rest, maxsplit=1)[0]))
    return [statement for _, statement in sorted(found, reverse=True)[:_MOST_STATEMENTS]]
