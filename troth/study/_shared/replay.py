"""`troth audit --replay`: run the recorded code again, and say whether that confirms the record.

A replay reports its own figures. It passes only if those are the record's, and accuses only if no other machine,
timing or randomness explains a difference.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from datetime import date
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from troth.auditors.comparison import mismatches
from troth.auditors.progress import StudyProgress
from troth.errors import Finding, IntegrityError, UsageError, WorkerError, counted, listed
from troth.ledger.private_keys import PrivateKey
from troth.ledger.sources import Folder
from troth.records.entries import CellDone
from troth.runners.cell_permissions import refuse_readable
from troth.runners.data_folders import pinned_folders
from troth.runners.executors.base import RunInputs
from troth.runners.referee import Referee
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.replay_cells import CellReplay, ColumnKey, Gap, has_unpinned_date, without
from troth.study._shared.replay_figures import ReplayedFigures, as_json, resting_on
from troth.study._shared.replay_repeats import declared_columns, random_cells, repeatability
from troth.study.outcome import Outcome, PathArgument, Progress, unconfirmed

# The share of outputs that another processor or library version can change, by the model's type of number.
_SHARE_THAT_HARDWARE_EXPLAINS = {"float32": 0.05, "bfloat16": 0.25, "float16": 0.25}
_MOST_FINDINGS = 10
_LAST_DIGITS = 1e-6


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
        with Referee(replay.completed(replay.inputs(options))) as referee:
            replay.run(referee, options.relearn)
    except WorkerError as error:
        findings = (Finding("replay", f"the replay could not run: {f.message}", f.where) for f in error.findings)
        return unconfirmed(outcome, "its replay crashed", findings), "crashed"
    outcome = replace(outcome, notes=(*outcome.notes, *replay.notes()))
    if replay.cells.networked and not replay.cells.results:
        return _nothing_replayed(outcome, "every cell used the network")
    return replay.judged(outcome)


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
        self.cells = CellReplay(study, study_progress, key, progress)
        self.gaps: list[Gap] = []
        """Without the numbers that are not repeatable."""
        self.unrepeatable: set[ColumnKey] = set()
        self.moved: list[Finding] = []
        self.random: list[Finding] = []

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

    def completed(self, inputs: RunInputs) -> RunInputs:
        """With the states that the replay relearns and, if no date was pinned, the day of the last cell."""
        pins = inputs.pins
        if pins.model and has_unpinned_date(self.plan):
            today = date.fromisoformat(self.history.entries[max(self.history.all(CellDone)) - 1].entry.time[:10])
            pins = pins.model_copy(update={"model": pins.model.model_copy(update={"today": today})})
        return replace(inputs, pins=pins, fetch=self.cells.fetch)

    def run(self, referee: Referee, relearn: bool) -> None:
        """Raises IntegrityError for a difference that nothing honest explains."""
        gaps = self.cells.run(referee, relearn)
        numbers = repeatability(self.cells, referee, gaps)
        self.unrepeatable, self.gaps = numbers.unrepeatable, without(gaps, numbers.unrepeatable)
        self.moved = ReplayedFigures(self.cells, self.unrepeatable).moved() if self.gaps else []
        suspect = self.unexplained([gap for gap in without(self.gaps, numbers.doubtful) if not gap.had_other_inputs])
        random = list(random_cells(self.cells, referee, without(suspect, declared_columns(self.cells))))
        if false := [gap for gap in suspect if all(gap.cell.phase != cell.phase for cell in random)]:
            raise IntegrityError(*_differing(false), *self.moved[:_MOST_FINDINGS])
        message = "two replays differ from each other, so the subject has randomness that `run.seed` does not fix."
        message += " The record can be neither confirmed nor refuted."
        self.random = [Finding("not_reproducible", message, str(cell)) for cell in random]

    def unexplained(self, gaps: list[Gap]) -> list[Gap]:
        here = [gap for gap in gaps if not (gap.is_elsewhere or self.is_only_in_files(gap))]
        # Training on another machine can drift without bound, and so can a number that the subject declares.
        answers = [
            gap
            for gap in without(gaps, declared_columns(self.cells))
            if gap.is_elsewhere and not self.plan.phases[gap.cell.phase].makes_state
        ]
        beyond_rounding = {
            (gap.cell, each.item)
            for gap in answers
            for each in gap.differences
            if any(mismatches(each.recorded, each.replayed, self.cells.rounding(gap.cell.phase, each.field)))
        }
        share = _SHARE_THAT_HARDWARE_EXPLAINS.get(self.cells.dtype, _SHARE_THAT_HARDWARE_EXPLAINS["float32"])
        return here + answers if self.moved and len(beyond_rounding) > share * self.cells.outputs else here

    def is_only_in_files(self, gap: Gap) -> bool:
        """In a command's opaque files, a date makes as much difference as other weights."""
        return all(self.cells.runners[gap.cell.phase].is_opaque(each.item) for each in gap.differences)

    @property
    def not_repeatable(self) -> list[str]:
        return sorted(map(".".join, self.unrepeatable))

    def notes(self) -> Iterator[str]:
        if not self.cells.was_confined:
            yield "The replay's workers were not fully confined on this system."
        if networked := len(self.cells.networked):
            yield f"Not replayed: {counted(networked, 'cell')} with the network, which a replay never opens."
        if self.unrepeatable:
            yield (
                f"Not repeatable, so not confirmed: {listed(self.not_repeatable)}. "
                "The figures and verdicts here use the replay's own values."
            )

    def judged(self, outcome: Outcome) -> tuple[Outcome, str]:
        outcome, changed = self.with_own_figures(outcome)
        outcome, unreplayed = self.without_unreplayed(outcome)
        word = "matched in part" if self.cells.networked or self.study_progress.imports else "matched"
        word = "not comparable" if self.gaps or changed else word
        if self.random:
            return unconfirmed(outcome, "its replay does not repeat", self.random), word
        if unclear := [gap for gap in self.gaps if not gap.is_elsewhere and self.is_only_in_files(gap)]:
            cause = (
                "Troth cannot tell other weights from a date or a log in it. The phase's `output` can leave a log out."
            )
            findings = (Finding("replay", f"{gap.differences[0]}. {cause}", str(gap.cell)) for gap in unclear)
            return unconfirmed(outcome, "its relearned files differ", findings), word
        if changed or self.moved:
            found = [*changed, *self.moved[:_MOST_FINDINGS], *_differing(self.gaps)]
            note = "Another machine or a timing can explain this, and so can a false record. Replay it where it ran."
            outcome = replace(outcome, notes=(*outcome.notes, note))
            return unconfirmed(outcome, "its replay does not confirm it", found), word
        if unreplayed:
            return unconfirmed(outcome, "not all of its figures could be replayed", unreplayed), word
        note = f"The replay of {counted(len(self.cells.results), 'cell')} gave the recorded results."
        note += " That leaves out the numbers that do not repeat." * bool(self.not_repeatable)
        if self.gaps:
            differing = counted(sum(gap.count for gap in self.gaps), "output")
            note = (
                f"The replay is not comparable: {differing} of {self.cells.outputs:,} differ, which another processor "
                "or library version can explain. The verdicts and figures are the same here, but for rounding."
            )
        return replace(outcome, notes=(*outcome.notes, note)), word

    def with_own_figures(self, outcome: Outcome) -> tuple[Outcome, list[Finding]]:
        """Also gives the verdicts and gates that come out otherwise here."""
        recorded, figures = as_json(outcome.metrics), ReplayedFigures(self.cells, self.unrepeatable)
        details = {**outcome.details, "recorded_metrics": recorded, "not_repeatable": self.not_repeatable}
        if not outcome.verdicts or figures.are_as_recorded:
            return replace(outcome, details=details), []
        own = figures.analysis(figures.own)
        changed = {name: new for name, new in own.labels.items() if outcome.verdicts.get(name, new) != new}
        notes = [
            f"{name} is {new['mean']} here, and {recorded[name]['mean']} on record."
            for name, new in as_json(own.metrics).items()
            if name in recorded and any(mismatches(recorded[name]["mean"], new["mean"], self.plan.replay.tolerance))
        ]
        # So that a record which replays gives the same figures on every machine.
        is_same = not (self.gaps or self.unrepeatable or any(mismatches(recorded, as_json(own.metrics), _LAST_DIGITS)))
        metrics = outcome.metrics if is_same else own.metrics
        verdicts = {name: verdict for name, verdict in outcome.verdicts.items() if name not in changed}
        findings = [Finding("replay", f"Here the verdict is {new}.", name) for name, new in changed.items()]
        outcome = replace(outcome, metrics=metrics, verdicts=verdicts, notes=(*outcome.notes, *notes), details=details)
        return outcome, [*findings, *figures.changed_gates()]

    def without_unreplayed(self, outcome: Outcome) -> tuple[Outcome, list[Finding]]:
        """A figure that reads an imported result, or that of a cell with the network, is not the replay's own."""
        phases = {*self.study_progress.imports, *(cell.phase for cell in self.cells.networked)}
        metrics, hypotheses = resting_on(self.plan, phases) if outcome.verdicts else ([], [])
        message = "this rests on results that a replay cannot run again. Audit it without a replay."
        own = {name: metric for name, metric in outcome.metrics.items() if name not in metrics}
        findings = [Finding("not_replayed", message, name) for name in hypotheses]
        notes = [f"Left out, since a replay cannot give them: {listed(metrics)}."] * bool(metrics)
        return replace(outcome, metrics=own, notes=(*outcome.notes, *notes)), findings[:_MOST_FINDINGS]


def _differing(gaps: list[Gap]) -> Iterator[Finding]:
    for gap in islice(gaps, _MOST_FINDINGS):
        message = f"the replay differs from the record in {counted(gap.count, 'output')}: {gap.differences[0]}."
        yield Finding("replay", message, str(gap.cell))
