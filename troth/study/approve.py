"""`troth approve`: the PI signs off, or refuses to."""

from collections.abc import Callable, Iterator

from troth.auditors.judge import guard_totals, seed_tables
from troth.auditors.position import Position, locate, observations, sealed_results
from troth.contracts.entries import Opening, Refusal, Signoff, Start, Terms
from troth.errors import Finding, UsageError, counted
from troth.ledger.keys import KeySource, PrivateKey, seal
from troth.reports.text import number
from troth.study.amend import required_reason
from troth.study.code import snapshot_name, subject_code
from troth.study.frozen import Signing, signing
from troth.study.outcome import Outcome, PathArgument
from troth.study.standing import binding_code, rerun_note


def approve(
    study: PathArgument = ".",
    *,
    key: KeySource | PrivateKey,
    refuse: str | None = None,
    confirm: Callable[[str], bool] | None = None,
) -> Outcome:
    """Sign off. With no `confirm` to show the terms to, the sign-off is on record as automatic."""
    reason = None if refuse is None else required_reason(refuse)
    with signing(study, key, "PI", "approve") as held:
        held.require_intact()
        held.load_data()
        case, code = held.case, subject_code(held.folder, held.case.version.plan)
        position = locate(case, snapshot_name(code))
        if (terms := position.terms) is None or position.violations or binding_code(held):
            why = (
                "The study has ended."
                if position.is_over or binding_code(held)
                else "The agent runs `troth run` first."
            )
            message = " ".join(["nothing is waiting for a sign-off.", *rerun_note(case, position), why])
            raise UsageError(Finding("usage", message, str(held.folder.path)))
        shown = list(_describe(held, position, terms, code))
        if reason is None and confirm and not confirm("\n".join(shown)):
            raise UsageError(Finding("usage", "nothing was signed. To put a refusal on record, use --refuse REASON."))
        snapshot_name(code, held.book)
        if reason is not None:
            held.book.append(Refusal(terms=terms, reason=reason), held.stamp)
        else:
            pins = (case.version.pins.data[name] for name in terms.data)
            opened = {pin.digest: held.plain_content(pin, held.key) or b"" for pin in pins}
            runner = held.log.keys["runner"]
            grants = {digest: held.book.store(seal(content, runner), "age") for digest, content in opened.items()}
            held.book.append(Signoff(terms=terms, grants=grants, asked=confirm is not None), held.stamp)
        refused = "With this code, `troth run` ends the study as BLOCKED. With other code, it asks again."
        return Outcome(
            f"{'Refused' if reason else 'Signed off'} {terms.phase}.",
            head=case.head,
            notes=() if confirm or reason else tuple(shown),
            next_step=refused if reason else "The agent runs `troth run`.",
            details={"terms": terms.model_dump(mode="json")},
        )


def _describe(held: Signing, position: Position, terms: Terms, code: dict[str, bytes]) -> Iterator[str]:
    case, version = held.case, held.case.version
    yield f"The sign-off {terms.phase} of {version.plan.contract.name} binds:"
    files = ", ".join(f"{path} ({counted(len(text.splitlines()), 'line')})" for path, text in code.items())
    yield f"  code {terms.code[:12]}: {files}"
    starts = counted(len(case.all(Start)), "start")
    yield f"  {counted(len(terms.cells), 'finished cell')} with their states, from {starts}"
    yield from (f"  {name} = {number(value)}" for name, value in terms.calibrated.items())
    for table in seed_tables(version.plan, observations(case, version, position)):
        if table.column == "score":
            means = {name: [value for value in row if value is not None] for name, row in table.rows.items()}
            scores = (f"{name} {number(sum(row) / len(row) if row else None)}" for name, row in means.items())
            yield f"  scores in {table.phase}: {', '.join(scores)}"
    totals = guard_totals(version.plan, (case.evidence(done) for _, done in position.done.values()))
    yield from (f"  {name} passed on {total.checked:,} {total.unit}" for name, total in totals.items() if total.checked)
    for name in terms.data:
        yield f"It opens {name} ({counted(version.pins.data[name].rows, 'sealed row')}) to the runner."
    if seen := sealed_results(case):
        yield f"Sealed data has been scored already, in {counted(len(seen), 'cell')}. Other code on it is a deviation."
    elif any(opening.code != terms.code for opening in case.all(Opening).values()):
        yield "Sealed data was opened to earlier code. `troth status --key PI` shows any crash on it in full."
