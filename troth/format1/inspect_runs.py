"""`inspect/1`: Inspect's logs as the first release read them, faults included.

A study reads its source again at each run, and a run that reads differently counts as changed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

from troth.phases.imports.importers.base import Fields, LoggedRun, flattened
from troth.phases.imports.importers.files import content_of
from troth.phases.imports.importers.inspect_files import DAMAGE, DAMAGED, Json, load_log, logs_in
from troth.phases.imports.importers.typed import start_time
from troth.phases.imports.runs import RunStatus
from troth.phases.imports.spec import Import
from troth.tables.numbers import NumberColumn

_STATUSES: dict[str, RunStatus] = {"success": "finished", "error": "failed", "cancelled": "failed"}
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0, "yes": 1.0, "no": 0.0}


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    for path in logs_in(source):
        content = content_of(path)
        try:
            yield from _runs(load_log(content, path.suffix), spec)
        except DAMAGE:
            yield LoggedRun(path.stem, "unfinished", fault=DAMAGED)


def _runs(log: Json, spec: Import) -> list[LoggedRun]:
    setup, samples = log["eval"], log.get("samples") or []
    is_limited = len(setup["dataset"].get("sample_ids") or ()) < (setup["dataset"].get("samples") or 0)
    run = LoggedRun(
        setup["eval_id"],
        _STATUSES.get(log.get("status", ""), "unfinished"),
        start_time(setup["created"], None),
        fields=flattened(setup | {"limited": is_limited}),
        item="id",
    )
    if spec.task and spec.task not in (setup["task"], setup["task"].rpartition("/")[2]):
        return [
            LoggedRun(run.name, run.status, run.started, fault=f"it evaluated {setup['task']}, and not {spec.task}")
        ]
    if log.get("invalidated"):
        run.fault = "some of its samples were marked invalid"
    if not spec.items:
        scorers = (log.get("results") or {}).get("scores", [])
        row = {
            f"{scorer['name']}.{name}": metric["value"]
            for scorer in scorers
            for name, metric in scorer["metrics"].items()
        }
        fault = "it ran on only some of the task's items" if is_limited else run.fault
        return [replace(run, rows=[flattened(row)], fault=fault)]
    if spec.seed != "epoch" or not samples:
        return [_with_items(run, samples, setup["config"].get("epochs") or 1)]
    return [
        _with_items(
            replace(run, name=f"{run.name} epoch {epoch}", fields=run.fields | {"epoch": epoch}),
            [sample for sample in samples if sample["epoch"] == epoch],
            epochs=1,
        )
        for epoch in sorted({sample["epoch"] for sample in samples})
    ]


def _with_items(run: LoggedRun, samples: list[Json], epochs: int) -> LoggedRun:
    """An item's number is its mean over the epochs. It has none unless every epoch was scored."""
    by_id: dict[str, list[Json]] = {}
    for sample in samples:
        by_id.setdefault(str(sample["id"]), []).append(sample)
    rows = []
    for first, *others in by_id.values():
        scores = list(map(_scores, [first, *others]))
        row = flattened({"id": first["id"], "metadata": first.get("metadata")}) | dict.fromkeys(scores[0])
        for name in scores[0] if len(scores) == epochs else ():
            values: list[Any] = [scored.get(name) for scored in scores]
            odd = [value for value in values if not isinstance(value, int | float)]
            row[name] = odd[0] if odd else fmean(values)
        rows.append(row)
    content: list[object] = [[_question(epochs[0]["input"]), epochs[0]["target"]] for epochs in by_id.values()]
    return replace(run, rows=rows, content=content)


def _question(asked: Any) -> Any:
    """Without the random id that each message gets."""
    return asked if isinstance(asked, str) else [[message["role"], message["content"]] for message in asked]


def _scores(sample: Json) -> Fields:
    values = flattened({name: score["value"] for name, score in (sample.get("scores") or {}).items()})
    read = NumberColumn([]).read
    return {
        name: _GRADES[score] if isinstance(score, str) and score in _GRADES else read(score)
        for name, score in values.items()
    }
