"""Arrow, as a stream (which the `datasets` library saves) or as a file (Feather)."""

import io

import polars as pl

from troth.tables import frames
from troth.tables.source import NumberedRows, Settings, TableSource

_FILE_START, _STREAM_START = b"ARROW1", b"\xff\xff\xff\xff"


def read(source: TableSource, settings: Settings) -> NumberedRows:
    content = source.unpacked
    source.check_size(len(content))
    if not content.startswith((_FILE_START, _STREAM_START)):
        raise source.refusal("this is not an Arrow file.")
    with frames.refusing(source, "Arrow"):
        if content.startswith(_FILE_START):
            yield from frames.rows_of(source, pl.scan_ipc(content).collect_batches())
        else:
            yield from frames.rows_of(source, [pl.read_ipc_stream(io.BytesIO(content))])
