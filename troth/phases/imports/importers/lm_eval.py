"""Runs from lm-evaluation-harness: each results file, with the samples that `--log_samples` wrote beside it."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from troth.phases.imports.importers.base import Fields, LoggedRun, flattened, folded
from troth.phases.imports.importers.files import content_of, files_in
from troth.phases.imports.spec import Import

_STAMP = re.compile(r"_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl?$")
_LIMITED = "it ran on only some of the task's items"

Results = dict[str, Any]


def runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    return _runs(source, spec, _checked_run)


def unchecked_runs(source: Path, spec: Import, wanted: Sequence[str]) -> Iterator[LoggedRun]:
    """`lm_eval/1`, for the studies that were frozen with it."""
    return _runs(source, spec, _run)


def _runs(source: Path, spec: Import, read: Callable[[str, Path, Results, Import], LoggedRun]) -> Iterator[LoggedRun]:
    """A run is named by the stamp that its files share, which moving them does not change."""
    stamped = [(found[1], path) for path in files_in(source, ".json", ".jsonl") if (found := _STAMP.search(path.name))]
    results = [(stamp, path) for stamp, path in stamped if path.suffix == ".json"]
    for stamp, path in sorted(results):
        try:
            yield read(stamp, path, json.loads(content_of(path)), spec)
        except ValueError, LookupError, TypeError, AttributeError:
            yield LoggedRun(stamp, fault="its files are damaged, or lm-evaluation-harness did not write them")
    for stamp in sorted(dict(stamped).keys() - dict(results).keys()):
        yield LoggedRun(stamp, fault="its samples have no results file beside them")


def _checked_run(stamp: str, path: Path, results: Results, spec: Import) -> LoggedRun:
    run, task = _run(stamp, path, results, spec), str(spec.task)
    if task not in results["results"]:
        return run
    # A group has no counts of its own, and `--samples` limits its tasks without setting `limit`.
    if (tasks := _tasks_under(task, results)) != [task]:
        counts = [results.get("n-samples", {}).get(name) for name in tasks]
        if all(counts):
            run.fields["limited"] = any(count["effective"] < count["original"] for count in counts)
        run.fault = _LIMITED if run.fields["limited"] else None
        if spec.items:
            run.fault = f"{task} is a group. Remove `items`, or name one of its tasks: {', '.join(tasks)}"
    scores = results["results"][task]
    for key in spec.numbers.values():
        fitting = [name for name in scores if folded(name.partition(",")[0]) == folded(key)]
        if len(fitting) > 1:
            run.fault = run.fault or f'"{key}" is ambiguous. Name one under `numbers`: {" or ".join(fitting)}'
        if spec.items and folded(key).partition(",")[0] == "perplexity":
            run.fault = "its samples hold log-likelihoods under the name perplexity. Remove `items`"
            run.rows, run.content = [], None
    return run


def _tasks_under(name: str, results: Results) -> list[str]:
    members = results.get("group_subtasks", {}).get(name)
    return [task for member in members for task in _tasks_under(member, results)] if members else [name]


def _run(stamp: str, path: Path, results: Results, spec: Import) -> LoggedRun:
    config, tasks = results["config"], list(results["results"])
    arguments = config.get("model_args") or {}
    if isinstance(arguments, str):
        arguments = dict(pair.split("=", 1) for pair in arguments.split(",") if "=" in pair)
    run = LoggedRun(stamp, started=float(results["date"]), item="doc_id")
    if (task := spec.task) not in tasks:
        run.fault = f"it evaluated {', '.join(tasks)}, and not {task}"
        return run
    counts = results.get("n-samples", {}).get(task)
    is_limited = counts["effective"] < counts["original"] if counts else config.get("limit") is not None
    summary = {"seed": config.get("random_seed"), "limited": is_limited, "model_name": results.get("model_name")}
    run.fields = flattened(results.get("configs", {}).get(task, {}), "config.")
    run.fields |= flattened({"config": config, "model_args": arguments, **summary})
    samples = path.with_name(f"samples_{task}_{stamp}.jsonl")
    if not spec.items:
        run.rows = [_by_metric(results["results"][task])]
        run.fault = _LIMITED if is_limited else None
    elif not samples.exists():
        run.fault = f"it has no samples of {task}. Run it with --log_samples"
    else:
        documents: dict[int, list[dict[str, Any]]] = {}
        for sample in map(json.loads, filter(bytes.strip, content_of(samples).splitlines())):
            documents.setdefault(sample["doc_id"], []).append(sample)
        run.rows = list(map(_item, documents.values()))
        run.content = [[filtered[0].get("doc_hash"), filtered[0].get("target_hash")] for filtered in documents.values()]
    return run


def _item(samples: list[dict[str, Any]]) -> Fields:
    """A document has one sample for each filter."""
    scores = {f"{name},{sample['filter']}": sample[name] for sample in samples for name in sample["metrics"]}
    if len({sample["filter"] for sample in samples}) < len(samples):
        raise ValueError("a document was logged twice")
    return flattened({"doc_id": samples[0]["doc_id"], "doc": samples[0]["doc"]}) | _by_metric(scores)


def _by_metric(scores: dict[str, Any]) -> Fields:
    """`acc,none` is also `acc`, where no other filter gives one."""
    metrics = [name.partition(",")[0] for name in scores]
    alone = {
        metric: value for metric, value in zip(metrics, scores.values(), strict=True) if metrics.count(metric) == 1
    }
    return flattened(scores | alone)
