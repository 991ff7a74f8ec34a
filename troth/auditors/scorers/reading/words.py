"""Text as a reader sees it, and its words in any script."""

import unicodedata

import regex

UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u30fc\p{Bopomofo}\p{Yi}\p{Tibetan}\p{Javanese}\p{Balinese}\p{Buginese}"
    r"\p{Line_Break=Complex_Context}]"
)
"""A letter of a script that has no spaces between words. The last class has Thai, Lao, Khmer, Burmese and Tai."""
LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}--\p{{Hangul}}]"
"""One that joins its neighbours into a word. Korean writes particles onto the word, so its letters do not."""

_FRACTIONS = {
    code: " " + unicodedata.normalize("NFKC", chr(code)).replace("\u2044", "/")
    for code in (0xBC, 0xBD, 0xBE, *range(0x2150, 0x215F))
}
_PLAIN_CHARACTERS = {
    **{0xFEE0 + code: chr(code) for code in range(0x21, 0x7F)},  # full-width forms
    **dict.fromkeys((0x2010, 0x2011, 0x2012, 0x2013, 0x2212), "-"),
    **dict.fromkeys((0x2018, 0x2019), "'"),
    **dict.fromkeys((0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF), ""),  # invisible
    0x2044: "/",
    0x66B: ".",
    0x66C: ",",
    **_FRACTIONS,
}
_SUPERSCRIPT = regex.compile("[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_LATEX = [
    (regex.compile(pattern), replacement)
    for pattern, replacement in {
        r"\{,\}|,\\!": ",",
        r"(?<=\d)\\[, ](?=\d{3})": "\u2009",
        r"\\(?:text|math)(?:bf|rm|it)?\{([^{}]*)\}": r"\1",
        r"(?<=\d)(?=\\[dt]?frac)": " ",
        r"\\[dt]?frac(?|\{(-?[\d.,]+)\}\{([\d.,]+)\}|(\d)(\d))": r"\1/\2",
        r"\^\{([-+]?\d+)\}": r"^\1",
        r"\\times|\\cdot": "\u00d7",
        r"\\([$%])": r"\1",
        r"\\[,;!()\[\]]": " ",
    }.items()
]
_JOINED = regex.compile(rf"(?V1)(?<={LETTER})(?={LETTER})|(?=\p{{M}})")
_WORD = regex.compile(rf"(?V1){UNSPACED}\p{{M}}*|[[\p{{L}}\p{{N}}\p{{M}}]--{UNSPACED}]+")


def plain(text: str) -> str:
    """Without differences that are only typography: Unicode's variants of ASCII, and LaTeX's ways to set a number."""
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).translate(_PLAIN_CHARACTERS)
        text = _SUPERSCRIPT.sub(lambda raised: "^" + plain(unicodedata.normalize("NFKC", raised[0])), text)
    for pattern, replacement in _LATEX if "\\" in text or "{" in text else ():
        text = pattern.sub(replacement, text)
    return text


def folded(text: str) -> str:
    """Also without letter case and spacing."""
    # The dot that case folding leaves over the i of a Turkish capital would keep İzmir from izmir.
    return " ".join(unicodedata.normalize("NFKC", plain(text)).casefold().replace("i\u0307", "i").split())


def is_whole(text: str, start: int, end: int) -> bool:
    """Whether a stretch of text begins and ends between words."""
    return not (_JOINED.match(text, start) or _JOINED.match(text, end))


def words_in(text: str) -> list[str]:
    """Runs of letters and digits. In a script with no spaces, each character counts as a word."""
    return _WORD.findall(text)
