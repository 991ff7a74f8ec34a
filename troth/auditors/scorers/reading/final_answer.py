"""Where a longer reply states its final answer."""

import regex

_CUE = regex.compile(
    r"(?i)####(?= *[-$\d])|"
    r"(?:\b(?:answer|antwort|r[ée]ponse|respuesta|resposta|risposta|jawaban|ответ)\b|答案|答え|정답)[*_ ]*"
    r"(?:(?:is|was|(?:would|should|must|will|seems to|has to) be|ist|est|es|é|è)\b|[:=是为為は은])"
)
_BOXED = regex.compile(r"\\(?:boxed|fbox) ?\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+)\}|<answer>([^<]*)</answer>")
_END_OF_STATEMENT = regex.compile(r"\n|[.!?](?=\s+\p{Lu})|\u3002")
_MOST_STATEMENTS = 20
_LONGEST_STATEMENT = 500

OR = r"(?i:or|oder|ou|или|或者?|还是|または)"
NOT = r"(?i:\bnot|n't|\bnever|\bneither|\bnor|\brather than|\binstead of)"


def final_statements(text: str) -> list[str]:
    """What stands in each box, and after each "the answer is". The last comes first, as it overrules the rest."""
    found = [(box.start(), box[1] or box[2] or "") for box in _BOXED.finditer(text)]
    for cue in _CUE.finditer(text):
        rest = text[cue.end() : cue.end() + _LONGEST_STATEMENT].lstrip(" \t\r\n:*$")
        found.append((cue.start(), _END_OF_STATEMENT.split(rest, maxsplit=1)[0]))
    return [statement for _, statement in sorted(found, reverse=True)[:_MOST_STATEMENTS]]
