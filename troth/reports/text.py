"""Keep users' and models' text as text: in a terminal, in Markdown and in HTML."""

import re

_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u061c\u200b\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_MARKDOWN_SYNTAX = re.compile(
    r"[\\`*\[\]|~$#{@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|^[-+=](?!\d)|(?<=^\d)[.)](?= )"
)
_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;", "\n": " ↵ ", "\t": " "}
_UNSAFE_IN_CODE = re.compile(r"[`|\n]|<[A-Za-z/!?]|\]\(")


def visible(text: str) -> str:
    """With escapes for the characters that move a cursor, recolour, or reorder what follows."""
    return _HIDDEN.sub(lambda hidden: hidden[0].encode("unicode_escape").decode(), text)


def shortened(text: str, longest: int) -> str:
    """Its start and its end, which is where a prompt or a stream has its question."""
    if len(text) <= longest:
        return text
    head, tail = longest - longest // 3, longest // 3
    return f"{text[:head]} … {text[-tail:]}"


def markdown(text: str) -> str:
    escaped = _MARKDOWN_SYNTAX.sub(lambda syntax: "\\" + syntax[0], visible(text))
    return escaped.translate(str.maketrans(_ENTITIES))


def markdown_code(text: str) -> str:
    return markdown(text) if _UNSAFE_IN_CODE.search(text) or not text.strip() else f"`{visible(text)}`"


def number(value: float | str | None) -> str:
    """Four significant digits, and whole numbers in full."""
    if value is None:
        return "unknown"
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value + 0.0:.4g}"
