"""One start of the referee: run the cells that may run, and put each on record as it finishes."""

import json
from contextlib import closing
from typing import TYPE_CHECKING

from troth.auditors.case import labels_of
from troth.auditors.fallback import Fallback
from troth.auditors.guards import sealed_answers
from troth.auditors.position import Position, locate
from troth.contracts.entries import CellDone, Crash, FallingBack, Opening, Start
from troth.contracts.schema import Phase
from troth.contracts.state_files import OPAQUE
from troth.errors import Finding, IntegrityError, WorkerError
from troth.ledger.keys import seal
from troth.reports.text import number
from troth.runners.model_files import find_pinned_model
from troth.runners.pool import CellError
from troth.runners.referee import Materials, Referee, Result
from troth.study.code import snapshot_name
from troth.study.crashes import record_crash
from troth.study.exposure import refuse_readable
from troth.study.folders import pinned_folders
from troth.study.frozen import Signing
from troth.study.outcome import Progress

if TYPE_CHECKING:
    from distributed import Client

    from troth.study.cluster.dispatch import Dispatch


class Attempt:
    def __init__(self, held: Signing, code: dict[str, bytes], progress: Progress) -> None:
        self.held, self.case, self.book = held, held.case, held.book
        self.version, self.plan = held.case.version, held.case.version.plan
        self.code, self.snapshot = code, snapshot_name(code)
        self.progress = progress
        self.opened: set[str] = set()
        self.fallback = Fallback(self.case)

    def run(self, position: Position, jobs: int | None, cluster: "str | Client | None" = None) -> Position:
        """Go as far as the plan allows. Raises WorkerError, once the crash is on record."""
        refuse_readable(self.held.folder.path, self.held.key.path)
        with self.referee(jobs) if cluster is None else self.dispatch(position, jobs, cluster) as referee:
            platform, confinement = referee.start()
            code = snapshot_name(self.code, self.book)
            self.book.append(Start(code=code, platform=platform, confinement=confinement, cluster=cluster is not None))
            if not confinement.is_full:
                self.progress(f"Workers are not fully confined on this system: {confinement}")
            while position.stage in ("cells", "open") and position.phase:
                if self.open_data(position.phase) and not self.fall_back():
                    self.run_cells(referee, position)
                position = locate(self.case, self.snapshot)
        return position

    def referee(self, jobs: int | None) -> Referee:
        spec, pin, model = self.plan.contract.model, self.version.pins.model, None
        if spec and pin:
            self.progress(f"Loading {spec.id}")
            model = find_pinned_model(spec, self.held.folder.path, pin)
        scorers = self.case.files(self.version.pins.files)
        folders = pinned_folders(self.case, self.held.folder.path)
        materials = Materials(self.plan, self.code, scorers, self.held.data, model, self.case.fetch, folders=folders)
        return Referee(materials, jobs)

    def dispatch(self, position: Position, jobs: int | None, cluster: "str | Client") -> "Dispatch":
        from troth.study.cluster.dispatch import Dispatch, refuse_network  # dask is optional

        if position.phase:
            refuse_network(self.plan.contract.phases[len(self.plan.before(position.phase.name)) :])
        return Dispatch(cluster, self.held, self.code, jobs, self.progress)

    def open_data(self, phase: Phase) -> bool:
        """Decrypt what the phase may use, and search the code for its answers. Says whether the code is clear."""
        for name in self.plan.open_data(phase.name):
            pin = self.version.pins.data[name]
            if pin.sealed is None or name in self.opened:
                continue
            self.held.load_data(self.held.key, only=name)
            if name not in self.held.data:
                raise IntegrityError(Finding("sealed", "the PI has not opened this data to the runner.", pin.file))
            check = sealed_answers.check(self.plan, name, self.held.data, self.code)
            labels = labels_of(self.plan, name, self.held.data[name])
            stored = {field: self.book.store(json.dumps(values).encode()) for field, values in labels.items()}
            self.book.append(Opening(data=name, digest=pin.digest, code=self.snapshot, check=check, labels=stored))
            self.opened.add(name)
            self.progress(f"Opened the sealed data {name}")
            if check.findings:
                return False
        return True

    def run_cells(self, referee: "Referee | Dispatch", position: Position) -> None:
        try:
            with closing(referee.run(position.pending)) as results:
                for count, result in enumerate(results, 1):
                    self.record(result)
                    self.progress(f"[{count}/{len(position.pending)}] {describe(result, not self.is_sealed(result))}")
                    if result.violations or self.fall_back():
                        return
        except CellError as error:
            shown = record_crash(self.held, error, self.code)
            if not self.fall_back():
                raise shown from None
        except WorkerError as error:
            self.book.append(Crash(cell=None, message=error.findings[0].message.splitlines()[0]))
            raise

    def fall_back(self) -> bool:
        if reason := self.fallback.reason():
            self.book.append(FallingBack(reason=reason))
            self.progress(f"Using the registered fallback: {reason}")
        return reason is not None

    def is_sealed(self, result: Result) -> bool:
        return self.plan.is_sealed(self.plan.phases[result.task.cell.phase])

    def record(self, result: Result) -> None:
        transcript = result.transcript.model_dump_json(exclude_defaults=True).encode()
        if self.plan.contract.reveal == "never" and self.is_sealed(result):
            stored = self.book.store(seal(transcript, *self.held.log.keys.values()), "age")
        else:
            stored = self.book.store(transcript)
        if result.state is not None:
            self.book.store(result.state, "safetensors")
        evidence = self.book.store(result.evidence.model_copy(update={"transcript": stored}))
        self.book.append(
            CellDone(
                cell=result.task.cell,
                basis=result.task.basis,
                code=self.snapshot,
                evidence=evidence,
                seconds=round(result.seconds, 3),
                violated=bool(result.violations),
                machine=result.machine,
            )
        )


def describe(result: Result, is_open: bool) -> str:
    """A line of progress. Scores on sealed data are held back, so that nobody stops a run on seeing them."""
    facts = [f"{result.seconds:.1f} s"]
    scores = [score for score in result.evidence.columns.get("score", ()) if score is not None]
    if result.violations:
        facts.append("broke a guard")
    elif result.evidence.state and any(name.startswith(OPAQUE) for name in result.evidence.state.digests):
        facts.append(f"{result.evidence.state.bytes:,} bytes")
    elif result.evidence.state:
        facts.append(f"{result.evidence.state.parameters:,} parameters")
    elif scores and is_open:
        facts.append(f"score {number(sum(scores) / len(scores))}")
    printed = "".join(f"\n  | {line}" for line in result.printed.splitlines()) if is_open else ""
    return f"{result.task.cell}: {', '.join(facts)}{printed}"
