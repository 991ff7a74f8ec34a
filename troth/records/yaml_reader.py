"""Read YAML into plain values, with the line of each.

PyYAML only parses. Values are typed here, because its YAML 1.1 rules read `no` as false, `1e-3` as text and `1:10`
as seventy, and because limits have to hold before aliases are expanded.
"""

import math
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from troth.errors import Finding, UsageError
from troth.records import limits
from troth.records.canonical import canonical, digest
from troth.records.fields import Location, dotted

_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9]){0,300})")
_DECIMAL = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,3})?")
_NOT_FINITE = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_WORDS = {"true": True, "false": False, "null": None, "~": None, "": None}
_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


class _Integer(int):
    spelling: str


class _Decimal(float):
    spelling: str


@dataclass
class Document:
    """A YAML file's values, where each stands, and the faults that did not stop the reading."""

    name: str
    tree: Any = None
    lines: dict[Location, int] = field(default_factory=dict)
    faults: list[tuple[int, Finding]] = field(default_factory=list)
    text_keys: tuple[str, ...] = ()
    """The keys at which a number stands for text, so that 1.10 is not 1.1."""

    def keys_read_as_text(self) -> tuple[str, ...]:
        """Known once the tree has been validated."""
        return tuple(dotted(at) for at, number in _numbers(self.tree) if hasattr(number, "is_text"))

    def with_text_keys(self, keys: Collection[str]) -> Document:
        return replace(self, tree=_respelt(self.tree, set(keys)), text_keys=tuple(keys)) if keys else self

    @property
    def identity(self) -> str:
        """The digest of the parsed form, which comments, indentation and line ends do not change."""
        return digest(self.tree)

    def line(self, location: Location) -> int:
        """The line of a value, or of its nearest parent."""
        while location and location not in self.lines:
            location = location[:-1]
        return self.lines.get(location, 1)

    def finding(self, location: Location, message: str, line: int = 0) -> Finding:
        key = dotted(location)
        where = f"{self.name}:{line or self.line(location)}"
        return Finding("contract", f"{key}: {message}" if key else message, where)


def _numbers(value: Any, at: Location = ()) -> Iterator[tuple[Location, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _numbers(item, (*at, key))
    elif isinstance(value, _Integer | _Decimal):
        yield at, value


def _respelt(value: Any, keys: set[str], at: Location = ()) -> Any:
    """A number at one of the keys becomes text, if its canonical form would lose its spelling."""
    if isinstance(value, dict):
        return {key: _respelt(item, keys, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_respelt(item, keys, (*at, index)) for index, item in enumerate(value)]
    is_text = isinstance(value, _Integer | _Decimal) and dotted(at) in keys
    return value.spelling if is_text and canonical(value).decode() != value.spelling else value


def read_yaml(content: bytes, name: str) -> Document:
    document = Document(name)
    if len(content) > limits.CONTRACT_BYTES:
        raise UsageError(document.finding((), f"the file is over the limit of {limits.CONTRACT_BYTES:,} bytes."))
    try:
        _Builder(document, yaml.parse(content, Loader=_PARSER)).build()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        opened = f" ({error.context}, from line {error.context_mark.line + 1})" if error.context_mark else ""
        advice = "Indent with spaces, close each bracket, and quote text that holds a colon."
        if error.context and "flow" in error.context:
            advice = "Close each bracket. Inside {...} or [...], quote text that holds a bracket, a comma or a colon."
        elif error.context and "quoted" in error.context:
            advice = "Close each quote. Put text that holds a backslash in single quotes."
        raise UsageError(document.finding((), f"not valid YAML: {error.problem}{opened}. {advice}", line)) from None
    except yaml.YAMLError as error:
        reason = getattr(error, "reason", error)
        raise UsageError(document.finding((), f"not readable as text ({reason}). Save it as UTF-8.")) from None
    return document


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


class _Builder:
    def __init__(self, document: Document, events: Iterator[yaml.Event]) -> None:
        self.document = document
        self.events = events
        self.anchors: dict[str, tuple[Any, int, int]] = {}  # value, size, height
        self.size = 0
        self.deepest = 0

    def build(self) -> None:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                tree = self.value(next(self.events), ())
                if tree is not None and self.document.tree is not None:
                    raise self.refusal(event, "a second YAML document starts here. Keep one contract to a file.")
                self.document.tree = self.document.tree if tree is None else tree

    def refusal(self, event: yaml.Event, message: str) -> UsageError:
        return UsageError(self.document.finding((), message, _line(event)))

    def fault(self, event: yaml.Event, location: Location, message: str) -> None:
        self.document.faults.append((_line(event), self.document.finding(location, message, _line(event))))

    def grow(self, event: yaml.Event, size: int, depth: int) -> None:
        self.size += size
        self.deepest = max(self.deepest, depth)
        if self.size > limits.CONTRACT_VALUES:
            raise self.refusal(event, f"over the limit of {limits.CONTRACT_VALUES:,} values, aliases expanded.")
        if depth > limits.CONTRACT_DEPTH:
            raise self.refusal(event, f"nested past the limit of {limits.CONTRACT_DEPTH} levels.")

    def value(self, event: Any, location: Location) -> Any:
        self.document.lines.setdefault(location, _line(event))
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise self.refusal(event, f"*{event.anchor} has no finished anchor before it. Quote it if it is text.")
            value, size, height = self.anchors[event.anchor]
            self.grow(event, size, len(location) + height)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise self.refusal(event, f"the tag {event.tag} is not allowed. Write a plain value.")
        size_before, deepest_before, self.deepest = self.size, self.deepest, 0
        # Long text weighs more, or aliases of one long string could fill memory.
        self.grow(event, 1 + len(getattr(event, "value", "")) // 100, len(location))
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else self.plain(event, location)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self.value(item, (*location, index)) for index, item in enumerate(self.children())]
        else:
            value = self.mapping(location)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.size - size_before, self.deepest - len(location))
        self.deepest = max(self.deepest, deepest_before)
        return value

    def children(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            yield event

    def mapping(self, location: Location) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        for key in self.children():
            if not isinstance(key, yaml.ScalarEvent):
                raise self.refusal(key, "a key must be plain text. Quote a value that starts with a bracket.")
            self.grow(key, len(key.value) // 100, 0)
            place = (*location, key.value)
            if key.value in mapping:
                first = self.document.lines[place]
                self.fault(key, place, f"given twice, on lines {first} and {_line(key)}. Keep one.")
            self.document.lines.setdefault(place, _line(key))
            mapping.setdefault(key.value, self.value(next(self.events), place))
        bases = mapping.pop("<<", [])
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise UsageError(self.document.finding((*location, "<<"), "only a mapping can be merged."))
            mapping = base | mapping
        return mapping

    def plain(self, event: yaml.ScalarEvent, location: Location) -> Any:
        text = event.value
        number: _Integer | _Decimal
        if text.lower() in _WORDS:
            return _WORDS[text.lower()]
        if _NOT_FINITE.fullmatch(text):
            self.fault(event, location, f"{text} is not a finite number. Write a real bound.")
            return 0
        if _INTEGER.fullmatch(text):
            number = _Integer(text)
        elif _DECIMAL.fullmatch(text) and math.isfinite(float(text)):
            number = _Decimal(text)
        else:
            return text
        number.spelling = text
        return number
