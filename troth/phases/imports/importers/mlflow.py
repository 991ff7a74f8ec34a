"""The runs of one experiment in a local MLflow database, deleted ones too."""

import math
import os
import sqlite3
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

lazy from mlflow.entities import ViewType
lazy from mlflow.exceptions import MlflowException
lazy from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

from troth.phases.imports.importers.base import LoggedRun, flattened, folded, spellings
from troth.phases.imports.importers.files import refusal
from troth.phases.imports.runs import RunStatus
from troth.phases.imports.spec import Import

_STATUSES: dict[str, RunStatus] = {"FINISHED": "finished", "FAILED": "failed", "KILLED": "failed"}


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    for run in _stored_runs(source, spec):
        logged, metrics = _logged(run), run.data.metrics
        # SQL has no infinity, so MLflow stores the largest float in its place.
        infinite = {name: value * math.inf for name, value in metrics.items() if abs(value) == sys.float_info.max}
        logged.rows = [flattened(metrics | infinite, "metrics.")]
        for key in spec.numbers.values():
            fitting = [name for name in metrics if f"metrics.{folded(name)}" in spellings(key)]
            if len(fitting) > 1:
                logged.fault = f'"{key}" could be its metric {" or ".join(sorted(fitting))}. Log only one of them'
        yield logged


def runs_as_stored(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    """`mlflow/1`, for the studies that were frozen with it."""
    return map(_logged, _stored_runs(source, spec))


def _stored_runs(source: Path, spec: Import) -> list[Any]:
    if not source.is_file():
        raise refusal("expected MLflow's SQLite file, mlflow.db. `mlflow migrate-filestore` makes one.", source)
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    with tempfile.TemporaryDirectory() as scratch:
        try:
            # MLflow writes to a database that it opens, so it gets a copy.
            with (
                closing(sqlite3.connect(f"{source.as_uri()}?mode=ro", uri=True)) as original,
                closing(sqlite3.connect(f"{scratch}/copy.db")) as copy,
            ):
                original.execute("select 1 from experiments")
                original.backup(copy)
            return list(_search(scratch, str(spec.experiment)))
        except (sqlite3.Error, MlflowException) as error:
            raise refusal(f"MLflow cannot read this ({error}).", source) from None


def _logged(run: Any) -> LoggedRun:
    info, data = run.info, run.data
    return LoggedRun(
        info.run_id,
        _STATUSES.get(info.status, "unfinished"),
        info.start_time / 1000 if info.start_time else None,
        deleted=info.lifecycle_stage == "deleted",
        fields=flattened({"run_name": info.run_name, "params": data.params, "tags": data.tags}),
        rows=[flattened(data.metrics, "metrics.")],
    )


def _search(folder: str, name: str) -> Iterator[Any]:
    # MlflowClient would make ./mlruns, and keep the copy open.
    store: Any = SqlAlchemyStore(f"sqlite:///{folder}/copy.db", folder)  # type: ignore[no-untyped-call]
    try:
        experiment, token = store.get_experiment_by_name(name), None
        while experiment:
            page = store.search_runs([experiment.experiment_id], "", ViewType.ALL, 1000, ["start_time"], token)
            yield from page
            if not (token := page.token):
                break
    finally:
        store.engine.dispose()
