"""Parse an expression's text. Names get their meaning in compiler.py."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from troth.records.analysis import Filter, Filters
from troth.records.expressions import COMPARISONS, ExpressionError

LENGTH = 4_000
NESTING = 24


KEYWORDS = ("and", "or", "not", "true", "false")
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")

_TOKEN = re.compile(
    rf"""(?P<number>(?:[0-9]+(?:_[0-9]+)*(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![A-Za-z0-9_]))
    |(?P<name>{NAME.pattern})|(?P<text>"[^"]*"|'[^']*')|(?P<symbol>[<>=!]=|\*\*|=[<>]|[0-9]\w*|\S)""",
    re.VERBOSE,
)
_INSTEAD = {
    "&": "Write `and`.",
    "AND": "Write `and`.",
    "|": "Write `or`, or abs(x).",
    "OR": "Write `or`.",
    "!": "Write `not`.",
    "=": "Write == to compare.",
    "=>": "Write >=.",
    "=<": "Write <=.",
    "\N{GREATER-THAN OR EQUAL TO}": "Write >=.",
    "\N{LESS-THAN OR EQUAL TO}": "Write <=.",
    "\N{MINUS SIGN}": "Write a plain hyphen.",
    "\N{EN DASH}": "Write a plain hyphen.",
    "%": "Write a share, such as 0.05 for 5%.",
    "**": "There are no powers. Multiply, or use sqrt(x).",
    "^": "There are no powers. Multiply, or use sqrt(x).",
    "{": "A {variable} must be listed under `for_each` and be part of this entry's name.",
    "for": "A sweep, a [list] and each(x, field) are already taken member by member, as in any(x.low > 0).",
}


@dataclass(frozen=True)
class Syntax:
    kind: Literal["number", "name", "text", "operator", "attribute", "call", "pick", "slice", "list"]
    text: str = ""
    args: tuple[Syntax, ...] = ()
    filters: Filters = ()


class _Token(NamedTuple):
    kind: str
    text: str
    start: int


def parse(text: str) -> Syntax:
    if len(text) > LENGTH:
        raise ExpressionError(f"the expression is over the limit of {LENGTH:,} characters. Name parts as metrics.")
    parser = _Parser(text)
    syntax = parser.disjunction()
    if parser.next.kind != "end":
        raise parser.unexpected("an operator, or the end")
    return syntax


def _operator(symbol: str, *args: Syntax) -> Syntax:
    return Syntax("operator", symbol, args)


class _Parser:
    """Recursive descent, with one method for each level of precedence, loosest first."""

    def __init__(self, text: str) -> None:
        self.tokens = [_Token(str(match.lastgroup), match.group(), match.start()) for match in _TOKEN.finditer(text)]
        self.tokens.append(_Token("end", "", len(text)))
        self.position = 0
        self.nesting = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.position]

    def take(self, *texts: str) -> str:
        """Step over the next token if it is one of `texts`, and return it."""
        return self.advance() if self.next.text in texts else ""

    def advance(self) -> str:
        self.position += 1
        return self.tokens[self.position - 1].text

    def expect(self, text: str) -> None:
        if not self.take(text):
            raise self.unexpected(f'"{text}"')

    def unexpected(self, wanted: str) -> ExpressionError:
        token = self.next
        found = "the expression ends" if token.kind == "end" else f'found "{token.text}" at character {token.start + 1}'
        return ExpressionError(f"expected {wanted}, but {found}. {_INSTEAD.get(token.text, '')}".rstrip())

    def nested(self, rule: Callable[[], Syntax]) -> Syntax:
        self.nesting += 1
        if self.nesting > NESTING:
            raise ExpressionError(f"nested past the limit of {NESTING} levels. Name parts as metrics.")
        syntax = rule()
        self.nesting -= 1
        return syntax

    def joined(self, word: str, rule: Callable[[], Syntax]) -> Syntax:
        parts = [rule()]
        while self.take(word):
            parts.append(rule())
        return _operator(word, *parts) if parts[1:] else parts[0]

    def disjunction(self) -> Syntax:
        return self.joined("or", lambda: self.joined("and", self.negation))

    def negation(self) -> Syntax:
        return _operator("not", self.nested(self.negation)) if self.take("not") else self.comparison()

    def comparison(self) -> Syntax:
        left, links = self.sum(), []
        while symbol := self.take(*COMPARISONS):
            right = self.sum()
            links.append(_operator(symbol, left, right))
            left = right
        return _operator("and", *links) if links[1:] else links[0] if links else left

    def sum(self) -> Syntax:
        left = self.joined("+", self.product)
        while symbol := self.take("+", "-"):
            left = _operator(symbol, left, self.product())
        return left

    def product(self) -> Syntax:
        left = self.signed()
        while symbol := self.take("*", "/"):
            left = _operator(symbol, left, self.signed())
        return left

    def signed(self) -> Syntax:
        if not (sign := self.take("+", "-")):
            return self.suffixed()
        operand = self.nested(self.signed)
        return operand if sign == "+" else _operator("negative", operand)

    def suffixed(self) -> Syntax:
        syntax = self.atom()
        while opening := self.take(".", "[", "("):
            if opening == ".":
                if self.next.kind != "name":
                    raise self.unexpected("a name after the dot")
                syntax = Syntax("attribute", self.advance(), (syntax,))
            elif opening == "[":
                syntax = Syntax("slice", args=(syntax,), filters=self.filters("]"))
            elif syntax.kind == "name":
                syntax = Syntax("call", syntax.text, self.members(")"))
            else:
                syntax = Syntax("pick", args=(syntax,), filters=self.filters(")"))
        return syntax

    def atom(self) -> Syntax:
        if self.take("("):
            syntax = self.nested(self.disjunction)
            self.expect(")")
            return syntax
        if self.take("["):
            return Syntax("list", args=self.members("]"))
        if self.next.kind == "number":
            if not math.isfinite(float(self.next.text)):
                raise ExpressionError(f"{self.next.text} is not a finite number. Write a real bound.")
            return Syntax("number", self.advance())
        if self.next.kind == "name" and self.next.text not in ("and", "or", "not"):
            return Syntax("name", self.advance())
        raise self.unexpected("a name or a number")

    def argument(self) -> Syntax:
        """Quoted text can only be a whole argument, such as the name of a class."""
        return Syntax("text", self.word()) if self.next.kind == "text" else self.nested(self.disjunction)

    def members(self, closing: str) -> tuple[Syntax, ...]:
        members = [self.nested(self.disjunction)]
        while self.take(",") and self.next.text != closing:
            members.append(self.argument())
        if self.next.text == "=":
            raise ExpressionError("arguments have no names. Give the value alone, or write == to compare.")
        self.expect(closing)
        return tuple(members)

    def filters(self, closing: str) -> Filters:
        filters: list[Filter] = []
        while not filters or self.take(","):
            if self.next.kind not in ("name", "text"):
                raise self.unexpected("a name and its value, as in stage=1")
            field = self.word()
            if not (sign := self.take("=", "==", "!=")):
                raise self.unexpected(f'"=" and a value of {field}')
            several = self.take("[")
            values = [self.word()]
            while several and self.take(","):
                values.append(self.word())
            if several:
                self.expect("]")
            filters.append(Filter(field, tuple(sorted(set(values))), sign == "!="))
        if not self.take(closing):
            raise self.unexpected(f'"{closing}" (quote a value that holds spaces or signs)')
        return tuple(filters)

    def word(self) -> str:
        if self.next.kind == "text":
            return self.advance()[1:-1]
        sign = self.take("-")
        if not self.next.text[:1].isalnum() and self.next.kind not in ("name", "number"):
            raise self.unexpected("a value")
        return sign + self.advance()
