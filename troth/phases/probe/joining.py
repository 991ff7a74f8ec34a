"""What stands between a text and a choice that continues it, as a writer would join them.

A replay joins them again, so these rules belong to `before: null`, and other rules need another setting.
"""

import regex

_UNSPACED = (
    r"[\p{Han}\p{scx=Hiragana}\p{scx=Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
    r"\u3000-\u303f\uff00-\uff65]"
)
_OPEN_ENDS = (
    r"\s",
    _UNSPACED,
    r"[\p{Ps}\p{Pi}¿¡]",  # an opening bracket or quotation mark
    r"""(^|[\s\p{Ps}:=,])["'`]""",  # a straight one opens where no word comes before it
    r"(^|[\s\p{Ps}])\p{Sc}",  # a currency sign before its amount
    r"\w[-/]|\S=",
)
_OPEN_END = regex.compile(f"(^|{'|'.join(_OPEN_ENDS)})\\Z")
_ATTACHED = regex.compile(r"[\p{Pe}.,;:!?%]+(?!\w)|['\u2019](s|t|d|m|re|ve|ll)\b")
_UNSPACED_WORD = regex.compile(rf"{_UNSPACED}\S*\Z")
_UNSPACED_START = regex.compile(_UNSPACED)
_ENDING = 40  # characters, which keeps the patterns quick on a long prompt


def without_trailing_spaces(text: str) -> str:
    """A tokenizer puts a space with the word after it, so a model seldom sees a text that ends in one."""
    return text.rstrip(" ") or text


def joint(text: str, choice: str) -> str:
    """What comes between `without_trailing_spaces(text)` and the choice."""
    if spaces := text[len(without_trailing_spaces(text)) :]:
        return spaces
    ending = text[-_ENDING:]
    is_unspaced = _UNSPACED_START.match(choice) and _UNSPACED_WORD.search(ending)
    return "" if is_unspaced or _OPEN_END.search(ending) or _ATTACHED.match(choice) else " "
