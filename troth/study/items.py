"""`troth items`: the articulation audit, a record for every scored item."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from troth.auditors.progress import compute_progress
from troth.errors import Finding, UsageError
from troth.ledger.keys import KeySource, PrivateKey, load_private_key
from troth.ledger.sources import open_source
from troth.phases.imports.matching import ImportSummary
from troth.study._shared.frozen import FrozenStudy
from troth.study.outcome import PathArgument


def items(study: PathArgument = ".", *, key: KeySource | PrivateKey | None = None) -> Iterator[dict[str, Any]]:
    """Each scored item of a finished study, with what stood behind its answer. `key` opens encrypted transcripts."""
    frozen, opener = FrozenStudy(open_source(Path(study))), None if key is None else load_private_key(key)
    if (finish := frozen.latest_finish) is None:
        raise UsageError(Finding("usage", "the study has not finished. `troth status` says why.", str(study)))
    if frozen.history.version.plan.obligations:
        raise UsageError(Finding("usage", "this study has streams, and no items. Read its report.", str(study)))
    frozen.load_data(opener)
    progress = compute_progress(frozen.history, finish.code)
    for account in progress.imports.values():
        yield from _imported(frozen, account)
    for cell, (task, done) in progress.done.items():
        evidence = frozen.history.evidence(done)
        if evidence.answers is None:
            continue
        if (transcript := frozen.transcript(evidence.transcript, opener)) is None:
            raise UsageError(Finding("usage", "this transcript is never revealed. Open it with --key.", str(cell)))
        behind = {
            "raw_traces": task.raw_traces,
            "persistent_bytes": task.state.bytes if task.state else 0,
            "model_digest": evidence.referee_model and evidence.referee_model.after,
        }
        rows = frozen.data[str(frozen.history.version.plan.phases[cell.phase].probe)].rows
        for index, name in enumerate(transcript.ids):
            asked = {"id": name, "input": rows[index]["input"], "expected": rows[index].get("expected")}
            sent = transcript.sent[index].model_dump(mode="json") if transcript.sent else {}
            sent |= {"likelihoods": transcript.likelihoods[index]} if transcript.likelihoods else {}
            numbers = {column: values[index] for column, values in evidence.columns.items()}
            yield numbers | cell._asdict() | {**asked, **sent, **behind, "answer": transcript.answers[index]}


def _imported(frozen: FrozenStudy, account: ImportSummary) -> Iterator[dict[str, Any]]:
    """The ledger has an imported item's id and numbers, and no answer."""
    spec = frozen.history.version.plan.phases[account.phase].imports
    listed = frozen.data[spec.data] if spec and spec.data else None
    rows = dict(zip(listed.ids, listed.rows, strict=True)) if listed else {}
    for cell, run in account.counted.items():
        for index, name in enumerate(run.items or ()):
            asked = {field: rows[name].get(field) for field in ("input", "expected") if name in rows}
            numbers = {column: values[index] for column, values in run.numbers.items()}
            yield numbers | cell._asdict() | {"id": name, **asked, "run": run.name}
