"""`troth approve`: the PI signs off, or refuses to."""

from collections.abc import Callable, Iterator

from troth.auditors.progress import StudyProgress, compute_progress, observations, sealed_results
from troth.auditors.verdicts import guard_totals, seed_means
from troth.errors import Finding, UsageError, counted
from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey, seal
from troth.records.entries import Opening, Refusal, Signoff, SignoffScope, Start
from troth.reports.text import number
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.status_summary import rerun_note
from troth.study._shared.writable import WritableStudy, open_for_writing
from troth.study.amend import required_reason
from troth.study.outcome import Outcome, PathArgument


def approve(
    study: PathArgument = ".",
    *,
    key: KeySource | PrivateKey,
    refuse: str | None = None,
    confirm: Callable[[str], bool] | None = None,
) -> Outcome:
    """Sign off. With no `confirm` to show the terms to, the sign-off is on record as automatic."""
    reason = None if refuse is None else required_reason(refuse)
    with open_for_writing(study, key, "PI", "approve") as frozen:
        frozen.require_intact()
        frozen.load_data()
        history, code = frozen.history, subject_code(frozen.folder, frozen.history.version.plan)
        progress = compute_progress(history, snapshot_name(code))
        if (terms := progress.terms) is None or progress.violations or frozen.binding_code():
            why = (
                "The study has ended."
                if progress.is_over or frozen.binding_code()
                else "The agent runs `troth run` first."
            )
            message = " ".join(["nothing is waiting for a sign-off.", *rerun_note(history, progress), why])
            raise UsageError(Finding("nothing_waiting", message, str(frozen.folder.path)))
        shown = list(_describe(frozen, progress, terms, code))
        if reason is None and confirm and not confirm("\n".join(shown)):
            raise UsageError(
                Finding("not_signed", "nothing was signed. To put a refusal on record, use --refuse REASON.")
            )
        snapshot_name(code, frozen.ledger)
        if reason is not None:
            frozen.ledger.append(Refusal(terms=terms, reason=reason), frozen.stamp)
        else:
            pins = (history.version.pins.data[name] for name in terms.data)
            opened = {pin.digest: frozen.plain_content(pin, frozen.key) or b"" for pin in pins}
            runner = frozen.log.keys["runner"]
            grants = {digest: frozen.ledger.store(seal(content, runner), "age") for digest, content in opened.items()}
            frozen.ledger.append(Signoff(terms=terms, grants=grants, asked=confirm is not None), frozen.stamp)
        refused = "With this code, `troth run` ends the study as BLOCKED. With other code, it asks again."
        return Outcome(
            f"{'Refused' if reason else 'Signed off'} {terms.phase}.",
            head=history.head,
            notes=() if confirm or reason else tuple(shown),
            next_step=refused if reason else "The agent runs `troth run`.",
            details={"terms": terms.model_dump(mode="json")},
        )


def _describe(
    frozen: WritableStudy, progress: StudyProgress, terms: SignoffScope, code: dict[str, bytes]
) -> Iterator[str]:
    history, version = frozen.history, frozen.history.version
    yield f'Sign-off "{terms.phase}" for study "{version.plan.name}" covers:'
    files = ", ".join(f"{path} ({counted(len(text.splitlines()), 'line')})" for path, text in code.items())
    yield f"  code {terms.code[:12]}: {files}"
    starts = counted(len(history.all(Start)), "start")
    yield f"  {counted(len(terms.cells), 'finished cell')} with their states, from {starts}"
    yield from (f"  {name} = {number(value)}" for name, value in terms.calibrated.items())
    for table in seed_means(version.plan, observations(history, version, progress)):
        if table.column == "score":
            means = {name: [value for value in row if value is not None] for name, row in table.rows.items()}
            scores = (f"{name} {number(sum(row) / len(row) if row else None)}" for name, row in means.items())
            yield f"  scores in {table.phase}: {', '.join(scores)}"
    totals = guard_totals(version.plan, [history.evidence(done) for _, done in progress.done.values()])
    yield from (f"  {name} passed on {total.checked:,} {total.unit}" for name, total in totals.items() if total.checked)
    for name in terms.data:
        yield f"It opens {name} ({counted(version.pins.data[name].rows, 'sealed row')}) to the runner."
    if seen := sealed_results(history):
        yield f"Sealed data has been scored already, in {counted(len(seen), 'cell')}. Other code on it is a deviation."
    elif any(opening.code != terms.code for opening in history.all(Opening).values()):
        yield "Sealed data was opened to earlier code. `troth status --key PI` shows any crash on it in full."
