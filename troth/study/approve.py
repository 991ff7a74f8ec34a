"""`troth approve`: the PI signs off, or refuses to."""

from collections.abc import Callable, Iterator

from troth.auditors.progress import StudyProgress, compute_progress, observations, sealed_results
from troth.auditors.verdicts import guard_totals, seed_tables
from troth.errors import Finding, UsageError, counted
from troth.ledger.keys import KeySource, PrivateKey, seal
from troth.records.entries import Opening, Refusal, Signoff, SignoffScope, Start
from troth.reports.text import number
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.frozen import WritableStudy, open_for_writing
from troth.study._shared.status_summary import binding_code, rerun_note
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
    with open_for_writing(study, key, "PI", "approve") as held:
        held.require_intact()
        held.load_data()
        history, code = held.history, subject_code(held.folder, held.history.version.plan)
        progress = compute_progress(history, snapshot_name(code))
        if (terms := progress.terms) is None or progress.violations or binding_code(held):
            why = (
                "The study has ended."
                if progress.is_over or binding_code(held)
                else "The agent runs `troth run` first."
            )
            message = " ".join(["nothing is waiting for a sign-off.", *rerun_note(history, progress), why])
            raise UsageError(Finding("usage", message, str(held.folder.path)))
        shown = list(_describe(held, progress, terms, code))
        if reason is None and confirm and not confirm("\n".join(shown)):
            raise UsageError(Finding("usage", "nothing was signed. To put a refusal on record, use --refuse REASON."))
        snapshot_name(code, held.ledger)
        if reason is not None:
            held.ledger.append(Refusal(terms=terms, reason=reason), held.stamp)
        else:
            pins = (history.version.pins.data[name] for name in terms.data)
            opened = {pin.digest: held.plain_content(pin, held.key) or b"" for pin in pins}
            runner = held.log.keys["runner"]
            grants = {digest: held.ledger.store(seal(content, runner), "age") for digest, content in opened.items()}
            held.ledger.append(Signoff(terms=terms, grants=grants, asked=confirm is not None), held.stamp)
        refused = "With this code, `troth run` ends the study as BLOCKED. With other code, it asks again."
        return Outcome(
            f"{'Refused' if reason else 'Signed off'} {terms.phase}.",
            head=history.head,
            notes=() if confirm or reason else tuple(shown),
            next_step=refused if reason else "The agent runs `troth run`.",
            details={"terms": terms.model_dump(mode="json")},
        )


def _describe(
    held: WritableStudy, progress: StudyProgress, terms: SignoffScope, code: dict[str, bytes]
) -> Iterator[str]:
    history, version = held.history, held.history.version
    yield f"The sign-off {terms.phase} of {version.plan.contract.name} binds:"
    files = ", ".join(f"{path} ({counted(len(text.splitlines()), 'line')})" for path, text in code.items())
    yield f"  code {terms.code[:12]}: {files}"
    starts = counted(len(history.all(Start)), "start")
    yield f"  {counted(len(terms.cells), 'finished cell')} with their states, from {starts}"
    yield from (f"  {name} = {number(value)}" for name, value in terms.calibrated.items())
    for table in seed_tables(version.plan, observations(history, version, progress)):
        if table.column == "score":
            means = {name: [value for value in row if value is not None] for name, row in table.rows.items()}
            scores = (f"{name} {number(sum(row) / len(row) if row else None)}" for name, row in means.items())
            yield f"  scores in {table.phase}: {', '.join(scores)}"
    totals = guard_totals(version.plan, (history.evidence(done) for _, done in progress.done.values()))
    yield from (f"  {name} passed on {total.checked:,} {total.unit}" for name, total in totals.items() if total.checked)
    for name in terms.data:
        yield f"It opens {name} ({counted(version.pins.data[name].rows, 'sealed row')}) to the runner."
    if seen := sealed_results(history):
        yield f"Sealed data has been scored already, in {counted(len(seen), 'cell')}. Other code on it is a deviation."
    elif any(opening.code != terms.code for opening in history.all(Opening).values()):
        yield "Sealed data was opened to earlier code. `troth status --key PI` shows any crash on it in full."
