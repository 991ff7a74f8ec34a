"""`troth check`: every error in a contract and its data, and what the plan can show."""

from typing import Any

from troth.errors import Finding, IntegrityError, UsageError, counted
from troth.records.layout import LOG_FILE
from troth.records.results import Observations
from troth.study._shared.design_notes import DesignNotes
from troth.study._shared.draft import Draft, read_draft
from troth.study._shared.open_copies import copies_in_study
from troth.study._shared.study_folder import study_folder
from troth.study.outcome import Outcome, PathArgument, Progress, quietly
lazy from troth.reports.phase import judged_nouns
lazy from troth.study._shared.frozen import FrozenStudy
lazy from troth.study._shared.generate_data import with_fresh_data
lazy from troth.study._shared.rehearsal import Rehearsal

_PILOT_SEEDS = 3


def check(study: PathArgument = ".", *, pilot: bool = False, progress: Progress = quietly) -> Outcome:
    """Nothing of the study runs, unless `pilot` asks for a rehearsal on three seeds to measure the spread."""
    draft = read_draft(study_folder(study))
    plan = draft.plan
    notes = [str(finding) for finding in draft.advice]
    notes += (f"{found} Remove it before the freeze." for found in copies_in_study(draft.folder, plan, draft.data))
    rows = {name: len(data.rows) for name, data in draft.data.items()}
    next_step = "The agent rehearses with `troth try`. The PI runs `troth freeze`."
    if draft.folder.locate(LOG_FILE).exists():
        next_step = "`troth status` says where the frozen study stands."
        try:
            frozen = FrozenStudy(draft.folder)
            rows = {name: pin.rows for name, pin in frozen.history.version.pins.data.items()} | rows
            notes += [f"Not as frozen: {finding}" for finding in frozen.altered_files()]
        except IntegrityError as error:
            notes.append(f"The ledger does not verify: {error}")
    for name in (name for name in plan.data if name not in draft.data):
        why = "is generated" if plan.data[name].generate else "is sealed"
        notes.append(f"{name} {why}, so its rows were not checked.")
    design: dict[str, Any] = {"detectable": {}}
    if not plan.analysis.judged_by:
        draft = with_fresh_data(draft) if pilot else draft
        rows = {name: len(data.rows) for name, data in draft.data.items()} | rows
        found = DesignNotes(draft, rows, _pilot(draft, progress) if pilot else None)
        notes, design = [*notes, *found.notes()], found.details
    sizes = counted(len(plan.conditions), "condition")
    if plan.analysis.judged_by:
        sizes = counted(len(plan.analysis.hypotheses), *judged_nouns(plan))
    if draft.parsed.lacks:
        next_step = "`troth monitor` judges a log against it."
    cells = counted(plan.cell_count(plan.seeds), "cell")
    return Outcome(
        f"{plan.name}: the contract is sound. {cells} ({sizes}, {counted(len(plan.seeds), 'seed')}).",
        notes=tuple(notes),
        next_step=next_step,
        details={"contract": draft.parsed.identity, "cells": plan.cell_count(plan.seeds), **design},
    )


def _pilot(draft: Draft, progress: Progress) -> Observations:
    rehearsal = Rehearsal(draft, draft.plan.seeds[:_PILOT_SEEDS], progress)
    if violations := rehearsal.run(None):
        raise UsageError(Finding("pilot", "the pilot broke a guard. `troth try` shows how.", violations[0].where))
    return rehearsal.observations()
