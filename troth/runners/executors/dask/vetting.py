"""Check what a worker sent back as an audit would, before the runner's key signs it."""

from collections.abc import Iterator

from troth.auditors.history import StudyHistory
from troth.auditors.recompute import Recomputation, shape_faults
from troth.errors import Finding, WorkerError
from troth.records.canonical import stored_name
from troth.runners.executors.base import CellResult


class Vetting:
    def __init__(self, history: StudyHistory) -> None:
        self._history, self._version = history, history.version
        self._fresh: dict[str, bytes] = {}
        self._recheck = Recomputation(
            StudyHistory(history.entries, self._fetch, history.data), lambda _: None, same_wording=True, plugins=()
        )

    def require_sound(self, result: CellResult, worker: str) -> None:
        cell, plan = result.task.cell, self._version.plan
        if fault := next(self._faults(result), None):
            cause = "" if plan.sealed_sources(plan.phases[cell.phase]) else f"\n{fault}"  # it can name a score
            message = f"a worker's result for {cell} failed its check, and was not kept.{cause}"
            raise WorkerError(Finding("cluster", message, f"the worker {worker}"))

    def _fetch(self, name: str) -> bytes:
        return self._fresh[name] if name in self._fresh else self._history.fetch(name)

    def _faults(self, result: CellResult) -> Iterator[str]:
        task, evidence = result.task, result.evidence
        for fault in shape_faults(self._version, task.cell, task.cache_key, bool(result.violations), evidence):
            yield f"its evidence {fault}."
        self._fresh = {} if result.state is None else {stored_name(result.state, "safetensors"): result.state}
        if list(self._fresh) != ([evidence.state.file] if evidence.state else []):
            yield "its state is not the one that its evidence names."
        if result.seconds < 0:
            yield "its time is negative."
        yield from self._recheck.cell(task, evidence, result.transcript)
