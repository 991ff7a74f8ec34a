"""A data set whose inputs are streams."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

from troth.records.canonical import as_text
from troth.tables.dataset import DataSet

Events = list[Any]

_KEYS = {"trunk", "events", "query"}


def stream_fault(value: Any) -> str | None:
    """Why an input cannot be played as a stream."""
    if not isinstance(value, dict) or not {"events", "query"} <= set(value):
        return 'is no stream. Write its input as {"events": [...], "query": ...}'
    if unknown := sorted(set(value) - _KEYS):
        return f'has "{unknown[0]}" in its input, which no worker would get. Put it in the events or the query'
    if not (isinstance(value["events"], list) and isinstance(value.get("trunk", []), list)):
        return "has events that are not a list"
    return None if value["events"] or value.get("trunk") else "has no events"


class StreamRows:
    """Each distinct trunk and stream once, in an order that tells nothing of the file's."""

    def __init__(self, data: DataSet, order: list[int]) -> None:
        self.trunks: list[Events] = []
        self.branches: list[Events] = []
        self.trunk_of: list[int] = []
        """For each stream, the trunk that its branch grows from."""
        self.of_row = [0] * len(order)
        trunks: dict[str, int] = {}
        streams: dict[tuple[int, str], int] = {}
        for index in order:
            stream = data.rows[index]["input"]
            trunk = trunks.setdefault(json.dumps(stream.get("trunk", [])), len(trunks))
            if trunk == len(self.trunks):
                self.trunks.append(stream.get("trunk", []))
            self.of_row[index] = streams.setdefault((trunk, json.dumps(stream["events"])), len(streams))
            if len(streams) > len(self.branches):
                self.branches.append(stream["events"])
                self.trunk_of.append(trunk)

    @property
    def whole(self) -> Iterator[Events]:
        return (self.trunks[trunk] + branch for trunk, branch in zip(self.trunk_of, self.branches, strict=True))

    def peers(self, data: DataSet, fields: Sequence[str]) -> list[tuple[int, ...]]:
        """For each row, the streams of all the rows that agree with it in these fields, its own included."""
        labels = [tuple(as_text(row.get(field)) for field in fields) for row in data.rows]
        groups: dict[tuple[str, ...], dict[int, None]] = defaultdict(dict)
        for label, stream in zip(labels, self.of_row, strict=True):
            groups[label][stream] = None
        streams = {label: tuple(group) for label, group in groups.items()}
        return [streams[label] for label in labels]


@lru_cache(maxsize=4)
def streams_of(data: DataSet) -> StreamRows:
    return StreamRows(data, data.secret_order)
