"""`troth items`: the articulation audit, a record for every scored item."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from troth.auditors.history import scored_data
from troth.auditors.progress import compute_progress
from troth.auditors.verdicts import counted_cells, idle_columns
from troth.errors import Finding, UsageError
from troth.ledger.keys import KeySource
from troth.ledger.open_source import open_source
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.records.observations import model_digest
from troth.reports.phase import reporters_of
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import PathArgument


def items(study: PathArgument = ".", *, key: KeySource | PrivateKey | None = None) -> Iterator[dict[str, Any]]:
    """Each scored item of a finished study, with what stood behind its answer. `key` opens encrypted transcripts."""
    opener = None if key is None else load_private_key(key)
    frozen = FrozenStudy(open_source(Path(study)), opener)
    is_runner = opener is not None and opener.public == frozen.log.keys["runner"] != frozen.log.keys["PI"]
    if is_runner and frozen.history.version.plan.reveal == "on_request":
        raise UsageError(Finding("key", "the runner's key does not print sealed rows. Ask the PI.", "--key"))
    if (finish := frozen.latest_finish) is None:
        raise UsageError(Finding("not_finished", "the study has not finished. `troth status` says why.", str(study)))
    frozen.load_data(opener)
    progress = compute_progress(frozen.history, finish.code)
    plan = frozen.history.version.plan
    for reporter in reporters_of(plan):
        yield from reporter.items(progress, frozen.data)
    idle = idle_columns(plan, counted_cells(frozen.history, progress).values())
    for cell, (task, done) in progress.done.items():
        evidence = frozen.history.evidence(done)
        if evidence.answers is None:
            continue
        if (transcript := frozen.transcript(evidence.transcript, opener)) is None:
            raise UsageError(Finding("key_needed", "this transcript is sealed. Open it with --key.", str(cell)))
        behind = {
            "raw_traces": task.raw_traces,
            "persistent_bytes": task.state.bytes if task.state else 0,
            "model_digest": model_digest(evidence),
        }
        rows = scored_data(plan, plan.phases[cell.phase], frozen.data).rows
        for index, name in enumerate(transcript.ids):
            asked = {"id": name, "input": rows[index]["input"], "expected": rows[index].get("expected")}
            call = transcript.calls[index] if transcript.calls else None
            sent = call.request.model_dump(mode="json") if call else {}
            sent |= (
                {"likelihoods": call.response.likelihoods}
                if call and call.response and call.response.likelihoods
                else {}
            )
            numbers = {column: values[index] for column, values in evidence.columns.items() if column not in idle}
            place = cell._replace(phase=plan.phases[cell.phase].whole_name)
            yield numbers | place._asdict() | {**asked, **sent, **behind, "answer": transcript.answers[index]}
