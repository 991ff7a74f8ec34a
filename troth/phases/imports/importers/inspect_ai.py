"""Runs from Inspect AI: one for each log, or for each of its epochs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from troth.phases.imports.importers.base import LoggedRun, flattened, folded
from troth.phases.imports.importers.files import content_of
from troth.phases.imports.importers.inspect_files import DAMAGE, DAMAGED, Json, TooLargeError, load_log, logs_in
from troth.phases.imports.importers.inspect_scores import (
    Metric,
    by_reducer,
    mean_scores,
    metrics_by_name,
    reduced_scores,
)
from troth.phases.imports.importers.typed import start_time
from troth.phases.imports.runs import RunStatus
from troth.phases.imports.spec import Import

_STATUSES: dict[str, RunStatus] = {"success": "finished", "error": "failed", "cancelled": "failed"}


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    for path in logs_in(source):
        content = content_of(path)
        try:
            log = load_log(content, path.suffix.lower(), with_reductions=bool(spec.items))
            yield from _InspectLog(log, spec).runs()
        except DAMAGE as error:
            yield LoggedRun(path.stem, "unfinished", fault=str(error) if isinstance(error, TooLargeError) else DAMAGED)


class _InspectLog:
    def __init__(self, log: Json, spec: Import) -> None:
        self.log, self.spec, self.setup = log, spec, log["eval"]
        self.config, self.results = self.setup.get("config") or {}, log.get("results") or {}
        self.samples: list[Json] = log.get("samples") or []
        self.epochs: int = self.config.get("epochs") or 1
        listed = len(self.setup["dataset"].get("sample_ids") or ()) * self.epochs
        self.planned: int = max(self.results.get("total_samples") or 0, listed)
        """Samples, each counted once for each epoch."""

    def runs(self) -> list[LoggedRun]:
        setup, spec = self.setup, self.spec
        # Inspect derives a missing id from these three.
        name = setup.get("eval_id") or " ".join(filter(None, map(setup.get, ("run_id", "task_id", "created"))))
        run = LoggedRun(name, _STATUSES.get(self.log.get("status", ""), "unfinished"), item="id")
        with suppress(ValueError):  # early logs state no time zone
            run.started = start_time(setup["created"], None)
        if spec.task and spec.task not in (setup["task"], setup["task"].rpartition("/")[2]):
            return [replace(run, fault=f"it evaluated {setup['task']}, and not {spec.task}")]
        run.fields = flattened(setup | {"limited": self._is_limited()})
        run.fault = "some of its samples were marked invalid" if self.log.get("invalidated") else None
        if spec.items and spec.seed == "epoch" and self.samples:
            return [self._epoch(run, epoch) for epoch in sorted({sample["epoch"] for sample in self.samples})]
        completed = self.results.get("completed_samples")
        run.fault = run.fault or _shortfall(self.samples, self.planned, completed)
        return [self._reduced(run) if spec.items else self._summary(run)]

    def _is_limited(self) -> bool:
        if self.planned and (size := self.setup["dataset"].get("samples")):
            return bool(self.planned < size * self.epochs)
        return self.config.get("limit") is not None or self.config.get("sample_id") is not None

    def _summary(self, run: LoggedRun) -> LoggedRun:
        metrics = metrics_by_name(self.results)
        faults = [run.fault, "it ran on only some of the task's items" if run.fields["limited"] else None]
        for key in self.spec.numbers.values():
            fitting = metrics.get(folded(key), [])
            if len(fitting) > 1:
                faults.append(_ambiguous(key, [metric.full_name for metric in fitting]))
            faults += map(self._unscored, fitting)
        row = {name: fitting[0].value for name, fitting in metrics.items() if len(fitting) == 1}
        return replace(run, rows=[row], fault=next(filter(None, faults), None))

    def _unscored(self, metric: Metric) -> str | None:
        """Inspect leaves a sample with no score out of its metrics."""
        scorer, scored = metric.score.get("scorer"), metric.score.get("scored_samples")
        items = self.planned // self.epochs
        if scored is not None and scored < (total := max(items, scored + (metric.score.get("unscored_samples") or 0))):
            return f"{scorer} scored only {scored:,} of its {total:,} samples"
        values = [
            (sample["scores"] or {}).get(scorer, {}).get("value") for sample in self.samples if "scores" in sample
        ]
        values = [value.get(metric.score["name"], value) if isinstance(value, dict) else value for value in values]
        count = sum(value is not None and not (isinstance(value, float) and math.isnan(value)) for value in values)
        return f"{scorer} scored only {count:,} of its {len(values):,} samples" if 0 < count < len(values) else None

    def _epoch(self, run: LoggedRun, epoch: int) -> LoggedRun:
        samples = [sample for sample in self.samples if sample["epoch"] == epoch]
        run = replace(run, name=f"{run.name} epoch {epoch}", fields=run.fields | {"epoch": epoch})
        run.fault = run.fault or _shortfall(samples, self.planned // self.epochs, None)
        items = _by_item(samples)
        return _with_items(run, items, [mean_scores(item, epochs=1) for item in items])

    def _reduced(self, run: LoggedRun) -> LoggedRun:
        reducers: list[str] = self.config.get("epochs_reducer") or ["mean"]
        reduced = reduced_scores(self.log.get("reductions") or self.results.get("sample_reductions") or ())
        items, rows = _by_item(self.samples), []
        for item in items:
            scores = {reducer: reduced.get((str(item[0]["id"]), reducer), {}) for reducer in reducers}
            rows.append(by_reducer(mean_scores(item, self.epochs), scores))
        for key in self.spec.numbers.values() if rows and len(reducers) > 1 else ():
            if f"{folded(key)}.mean" in rows[0]:
                run.fault = run.fault or _ambiguous(key, [f"{key}.{reducer}" for reducer in reducers])
        return _with_items(run, items, rows)


def _shortfall(samples: list[Json], planned: int, completed: int | None) -> str | None:
    """Inspect can call a run a success, and compute its metrics from the samples that did complete."""
    errors, planned = sum(bool(sample.get("error")) for sample in samples), max(planned, len(samples))
    counts = [planned, *([len(samples) - errors] if samples else []), *([] if completed is None else [completed])]
    if min(counts) == planned:
        return None
    return f"only {min(counts):,} of its {planned:,} samples completed" + f", and {errors:,} ended in error" * bool(
        errors
    )


def _ambiguous(key: str, names: list[str]) -> str:
    return f'"{key}" is ambiguous. Name one under `numbers`: {", ".join(names)}'


def _by_item(samples: list[Json]) -> list[list[Json]]:
    items: dict[str, list[Json]] = {}
    for sample in samples:
        items.setdefault(str(sample["id"]), []).append(sample)
    return list(items.values())


def _with_items(run: LoggedRun, items: list[list[Json]], scores: list[Json]) -> LoggedRun:
    labels = [flattened({"id": first["id"], "metadata": first.get("metadata")}) for first, *_ in items]
    content: list[object] = [[_question(first["input"]), first["target"]] for first, *_ in items]
    return replace(run, rows=[label | row for label, row in zip(labels, scores, strict=True)], content=content)


def _question(asked: Any) -> Any:
    """Without the random id that each message gets."""
    return asked if isinstance(asked, str) else [[message["role"], message["content"]] for message in asked]
