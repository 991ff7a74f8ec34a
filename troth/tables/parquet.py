"""Parquet."""

import polars as pl

from troth.tables import frames
from troth.tables.source import NumberedRows, Settings, TableSource

_BATCH_ROWS = 10_000


def read(source: TableSource, settings: Settings) -> NumberedRows:
    with frames.refusing(source, "Parquet"):
        scan = pl.scan_parquet(source.unpacked)
        source.check_size(cells=scan.select(pl.len()).collect().item() * len(scan.collect_schema()))
        yield from frames.rows_of(source, scan.collect_batches(chunk_size=_BATCH_ROWS))
