"""`table/1`: a source as the first release saw it, with no Parquet, no workbooks and no lists of results in a row.

A study reads its source again at each run, and a run that reads differently counts as changed or vanished.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from troth.phases.imports.importers.base import LoggedRun
from troth.phases.imports.importers.files import files_in
from troth.phases.imports.importers.table import placed_rows, runs_in, table_at
from troth.phases.imports.spec import Import
from troth.tables.formats import describe


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    for path in files_in(source, ".csv", ".tsv", ".json", ".jsonl"):
        table = table_at(path, spec)
        table_format = describe(table)
        if table_format.method == "csv/2":
            table_format = table_format.model_copy(update={"settings": {**table_format.settings, "quoted": True}})
        yield from runs_in(placed_rows(table, table_format), spec, wanted)
