"""`troth audit --replay`: run the recorded code again, from the recorded states, and compare."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from troth.auditors.comparison import mismatches
from troth.auditors.progress import StudyProgress
from troth.auditors.tasks import Task
from troth.auditors.verdicts import analyse_study
from troth.errors import Finding, IntegrityError, UsageError, WorkerError, counted
from troth.ledger.private_keys import PrivateKey
from troth.ledger.sources import Folder
from troth.records.cells import Cell
from troth.records.entries import CellDone, Platform, Start
from troth.records.evidence import Transcript
from troth.runners.cell_permissions import refuse_readable
from troth.runners.data_folders import pinned_folders
from troth.runners.executors.base import CellResult, RunInputs
from troth.runners.phase import runner_of
from troth.runners.referee import Referee
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import Outcome, PathArgument, Progress, unconfirmed

# The share of outputs that another processor or library version can change, by the model's type of number.
_SHARE_THAT_HARDWARE_EXPLAINS = {"float32": 0.05, "bfloat16": 0.25, "float16": 0.25}
_ROUNDING_ON_OTHER_HARDWARE = 1e-3
_MOST_FINDINGS = 10


@dataclass(frozen=True)
class _Gap:
    task: Task
    differing: int
    beyond_rounding: int
    example: str
    elsewhere: bool
    """Whether it was recorded on another platform than this one, or on a GPU."""
    only_in_files: bool
    """Whether it is all in a command's opaque files, where a date would make as much difference as other weights."""


class ReplayOptions(NamedTuple):
    key: PrivateKey | None
    model: PathArgument | None
    folders: Mapping[str, PathArgument]
    relearn: bool
    plugins: Collection[str]
    progress: Progress


def replay_study(
    study: FrozenStudy, study_progress: StudyProgress, outcome: Outcome, options: ReplayOptions
) -> tuple[Outcome, str]:
    """The outcome as the replay leaves it, and a word for the replay. Call it only on a record that has verified."""
    if not study.history.version.plan.has_cells:
        return _nothing_replayed(outcome, "every result was imported")
    if not study_progress.done:
        return replace(
            outcome, notes=(*outcome.notes, "No cell has finished, so there is nothing to replay.")
        ), "not run"
    replay = _Replay(study, study_progress, options.key, options.progress)
    try:
        with Referee(replay.inputs(options)) as referee:
            gaps = replay.gaps(referee, options.relearn)
            unclear = [gap for gap in gaps if gap.only_in_files and not gap.elsewhere]
            gaps = [gap for gap in gaps if gap not in unclear]
            explained = all(gap.elsewhere for gap in gaps) and replay.is_within_hardware(gaps)
            if gaps and not explained:
                raise IntegrityError(*replay.findings(referee, gaps))
    except WorkerError as error:
        findings = (Finding("replay", f"the replay could not run: {f.message}", f.where) for f in error.findings)
        return unconfirmed(outcome, "its replay crashed", findings), "crashed"
    if not replay.was_confined:
        note = "The replay's workers were not fully confined on this system."
        outcome = replace(outcome, notes=(*outcome.notes, note))
    if unclear:
        cause = "Troth cannot tell other weights from a date or a log in it. The phase's `output` can leave a log out."
        findings = (Finding("replay", f"{gap.example}. {cause}", str(gap.task.cell)) for gap in unclear)
        return unconfirmed(outcome, "its relearned files differ", findings), "not comparable"
    if replay.networked:
        note = f"Not replayed: {counted(replay.networked, 'cell')} with the network, which a replay never opens."
        outcome = replace(outcome, notes=(*outcome.notes, note))
        if not replay.replayed:
            return _nothing_replayed(outcome, "every cell used the network")
    if not gaps:
        note = f"The replay of {counted(len(replay.replayed), 'cell')} gave the recorded results."
        return replace(outcome, notes=(*outcome.notes, note)), "matched in part" if replay.networked else "matched"
    note = (
        f"The replay is not comparable: {counted(sum(gap.differing for gap in gaps), 'output')} of {replay.outputs:,} "
        "differ, which another processor or library version can explain."
    )
    changed = {name: new for name, new in replay.verdicts().items() if outcome.verdicts.get(name, new) != new}
    if changed and (outcome.compliance != "violated" or replay.plan.analysis.judged_by):
        findings = (Finding("replay", f"{note} Here the verdict is {new}.", name) for name, new in changed.items())
        return unconfirmed(outcome, "its replay does not confirm it", findings), "not comparable"
    return replace(outcome, notes=(*outcome.notes, f"{note} The verdicts are the same here.")), "not comparable"


def _nothing_replayed(outcome: Outcome, cause: str) -> tuple[Outcome, str]:
    finding = Finding("nothing_replayed", f"{cause}, so there is nothing to run again. Audit it without a replay.")
    return unconfirmed(outcome, "nothing could be replayed", [finding]), "not run"


class _Replay:
    def __init__(
        self, study: FrozenStudy, study_progress: StudyProgress, key: PrivateKey | None, progress: Progress
    ) -> None:
        self.study, self.history, self.study_progress, self.key, self.progress = (
            study,
            study.history,
            study_progress,
            key,
            progress,
        )
        self.version, self.plan = study.history.version, study.history.version.plan
        self.runners = {name: runner_of(self.plan, phase) for name, phase in self.plan.phases.items()}
        self.replayed: dict[Cell, CellResult] = {}
        self.outputs = self.networked = 0
        self.was_confined = False

    def inputs(self, options: ReplayOptions) -> RunInputs:
        source, pins = self.study.source, self.version.pins
        for name in (name for name in pins.plugins if name not in options.plugins):
            message = f"a replay runs the plug-in {name}. If you trust its code, add --plugin {name}."
            raise UsageError(Finding("plugin", message, "--replay"))
        refuse_readable(source.path, self.key.path if self.key else None)
        for cell in self.study_progress.done:
            for name in (name for name in self.plan.open_data(cell.phase) if name not in self.study.data):
                message = (
                    "this data stays sealed, so a replay needs a key that opens it: --key with the PI's, or with "
                    "your own on a zip from `troth pack --key PI --for YOUR.pub`."
                )
                raise UsageError(Finding("key_needed", message, pins.data[name].file))
        beside = source.path if isinstance(source, Folder) else source.path.parent
        elsewhere = {name: Path(path) for name, path in options.folders.items()}
        found = pinned_folders(self.plan, pins, self.history.fetch, beside, elsewhere)
        code = self.history.code(self.study_progress.code)
        model = Path(options.model) if options.model else None
        places = {"model_folder": model, "folders": found, "unseal_folder": self.study.folder_files}
        return RunInputs.of(self.history, code, beside, purpose="replay", **places)

    def gaps(self, referee: Referee, relearn: bool) -> list[_Gap]:
        machine = referee.start()
        here, self.was_confined = machine.platform, machine.confinement.is_full
        for cell, (_, done) in self.study_progress.done.items():
            referee.runners[cell.phase].check_state(self.history.evidence(done), referee)
        tasks = [
            task
            for task, _ in self.study_progress.done.values()
            if relearn or not self.plan.phases[task.cell.phase].makes_state
        ]
        offline = [task for task in tasks if "network" not in self.plan.phases[task.cell.phase].allow]
        tasks, self.networked = offline, len(tasks) - len(offline)
        gaps: list[_Gap] = []
        with closing(referee.run(tasks)) as results:
            for result in results:
                self.replayed[result.task.cell] = result
                self.progress(f"[{len(self.replayed)}/{len(tasks)}] replayed {result.task.cell}")
                gaps += self.compare(result, here)
        return sorted(gaps, key=lambda gap: tasks.index(gap.task))

    def compare(self, result: CellResult, here: Platform) -> Iterator[_Gap]:
        done = self.study_progress.done[result.task.cell][1]
        evidence = self.history.evidence(done)
        if bool(result.violations) != done.violated:
            what = result.violations[0].message if result.violations else "the recorded violation does not happen."
            raise IntegrityError(Finding("replay", f"a guard gives another result: {what}", str(done.cell)))
        state = self.history.fetch(evidence.state.file) if evidence.state else None
        runner = self.runners[done.cell.phase]
        recorded = runner.outputs(evidence, self.study.transcript(evidence.transcript, self.key) or Transcript(), state)
        fresh = runner.outputs(result.evidence, result.transcript, result.state)
        self.outputs += len(recorded)
        coarsely = {at for at, _, _ in mismatches(recorded, fresh, _ROUNDING_ON_OTHER_HARDWARE)}
        differing = list(mismatches(recorded, fresh, self.plan.replay.tolerance))
        coarse_only = [(name,) for name in runner.coarse_outputs]
        differing = [gap for gap in differing if gap[0][1:] not in coarse_only or gap[0] in coarsely]
        if differing:
            (item, *field), old, new = differing[0]
            example = f"{item} has the {field[0] if field else 'output'} {old!r:.80} on record, and {new!r:.80} here"
            coarse = {at[0] for at in coarsely}
            count = len({at[0] for at, _, _ in differing})
            elsewhere = self.platform_of(done) != here or "gpu" in self.plan.phases[done.cell.phase].allow
            only_in_files = all(runner.is_opaque(str(at[0])) for at, _, _ in differing)
            yield _Gap(result.task, count, len(coarse), example, elsewhere, only_in_files)

    def platform_of(self, done: CellDone) -> Platform:
        if done.machine:
            return done.machine.platform
        number = next(number for number, body in self.history.all(CellDone).items() if body is done)
        return [start for before, start in self.history.all(Start).items() if before < number][-1].platform

    def is_within_hardware(self, gaps: list[_Gap]) -> bool:
        dtype = self.version.pins.model and self.version.pins.model.dtype
        share = _SHARE_THAT_HARDWARE_EXPLAINS.get(dtype or "", _SHARE_THAT_HARDWARE_EXPLAINS["float32"])
        # Relearning on another machine can drift without bound, since each step builds on the last.
        counted_gaps = (gap for gap in gaps if not self.plan.phases[gap.task.cell.phase].makes_state)
        return sum(gap.beyond_rounding for gap in counted_gaps) <= share * self.outputs

    def findings(self, referee: Referee, gaps: list[_Gap]) -> Iterator[Finding]:
        first = self.replayed[gaps[0].task.cell]
        (again,) = referee.run([first.task])
        runner = self.runners[first.task.cell.phase]
        runs = [runner.outputs(result.evidence, result.transcript, result.state) for result in (first, again)]
        if any(mismatches(runs[0], runs[1], self.plan.replay.tolerance)):
            message = "two replays differ from each other, so the subject has randomness that `run.seed` does not fix."
            yield Finding(
                "not_reproducible", f"{message} The record can be neither confirmed nor refuted.", str(first.task.cell)
            )
            return
        for gap in gaps[:_MOST_FINDINGS]:
            message = f"the replay differs from the record in {counted(gap.differing, 'output')}: {gap.example}."
            yield Finding("replay", message, str(gap.task.cell))

    def verdicts(self) -> dict[str, str]:
        progress = self.study_progress
        cells = {
            cell: self.runners[cell.phase].confirmed(self.history.evidence(progress.done[cell][1]), result.evidence)
            for cell, result in self.replayed.items()
        }
        analysis = analyse_study(self.history, self.version, progress, cells)
        return {name: result.verdict for name, result in analysis.hypotheses.items()}
