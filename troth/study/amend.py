"""`troth amend`: the PI signs a change to the frozen plan."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from troth.auditors.progress import cells_with_plans, recorded_violations
from troth.errors import Finding, IntegrityError, UsageError, counted
from troth.ledger.keys import KeySource, PrivateKey
from troth.phases.imports.audit import imports_of
from troth.records.canonical import differences
from troth.records.entries import Amendment, Change, Imported, Pins, Unsealing
from troth.runners.data_folders import file_fates
from troth.study._shared.draft import Draft
from troth.study._shared.folders import listing_of
from troth.study._shared.frozen import WritableStudy, open_for_writing
from troth.study._shared.generate_data import amended_draft
from troth.study._shared.pinning import pin, settle, sign_pins
from troth.study.diff import change_text, file_changes
from troth.study.outcome import Outcome, PathArgument

_SHOWN_DIGITS = 12
_MOST_FILES = 30


def amend(
    study: PathArgument = ".", *, key: KeySource | PrivateKey, reason: str, confirm: Callable[[str], bool] | None = None
) -> Outcome:
    """Make the contract, data and scorers that are now in the folder the plan. It is reported as a deviation.

    `confirm` is shown the changes, whoever made them, and says whether to sign. Without it, they are signed unseen.
    """
    reason = required_reason(reason)
    with open_for_writing(study, key, "PI", "amend") as held:
        if cut := list(held.cut_tail()):
            raise IntegrityError(*cut)
        if recorded_violations(held.history):
            raise _refusal("a guard was violated, and no amendment takes that back. Start a new study.")
        before = held.history.version
        draft = amended_draft(held)
        if draft.plan.contract.reveal != before.plan.contract.reveal:
            raise _refusal("`reveal` cannot be amended. `troth unseal` puts sealed data in the open.")
        pins, grants = pin(draft, held.ledger, held.log.keys["runner"], before.pins)
        found = [*differences(before.parsed.document.tree, draft.parsed.document.tree)]
        found += differences(_pinned_files(before.pins), _pinned_files(pins))
        changes = tuple(Change(key=name, old=old, new=new) for name, old, new in found)
        seen = _results_seen(held)
        when = "after results had been" if seen else "before any result was"
        if changes:
            if confirm and not confirm("\n".join(_describe(held, draft, pins, changes, when))):
                raise _refusal("nothing was signed. Restore what should not change, and amend again.")
            body = Amendment(pins=pins, grants=grants, reason=reason, changes=changes, results_seen=seen)
            sign_pins(draft, held.ledger, body)
        if not (settle(held, held.ledger) or changes):
            raise _refusal("nothing differs from the frozen plan. Edit the contract, data or scorer first.")
        return Outcome(
            f"Signed {counted(len(changes), 'change')}, {when} seen.",
            head=held.history.head,
            compliance="deviated",
            notes=tuple(map(change_text, changes)),
            next_step="The agent runs `troth run`.",
            details={"changes": [change.model_dump() for change in changes], "results_seen": seen},
        )


def _describe(held: WritableStudy, draft: Draft, pins: Pins, changes: tuple[Change, ...], when: str) -> Iterator[str]:
    before = held.history.version.pins
    lines = list(map(change_text, changes))
    for name, new in pins.data.items():
        if (old := before.data.get(name)) and old.digest != new.digest:
            is_drawn = draft.plan.contract.data[name].generate
            advice = "All are drawn afresh." if is_drawn else "Read it before you sign."
            lines.append(f"{new.file} had {counted(old.rows, 'row')}, and now has {new.rows:,}. {advice}")
    for name, folder in pins.folders.items():
        was = listing_of(held.history, before.folders[name]) if name in before.folders else {}
        fates = [*file_fates(was, json.loads(held.ledger.stored(folder.listing))).items()]
        lines += [f"In the folder {name}, {file} {fate}." for file, fate in fates[:_MOST_FILES]]
        lines += [f"{len(fates) - _MOST_FILES:,} more of its files differ."] * (len(fates) > _MOST_FILES)
    for phase in held.history.version.plan.contract.phases:
        read, new_phase = imports_of(held.history, held.history.version.plan, phase), draft.plan.phases.get(phase.name)
        if read and not (new_phase and imports_of(held.history, draft.plan, new_phase)):
            lines.append(f"What {phase.name} has imported no longer counts, nor do the deviations found in it.")
    lines += [line for _, patch in file_changes(held.history.files(before.files), draft.files) for line in patch]
    yield f"This amends {draft.plan.contract.name}, {when} seen, with all that differs, whoever edited it:"
    yield from ("  " + line.replace("\n", "\\n") for line in lines)


def required_reason(reason: str) -> str:
    if not reason.strip():
        raise _refusal("give a reason. It goes into the ledger and the report.")
    return reason.strip().encode(errors="replace").decode()


def _refusal(message: str) -> UsageError:
    return UsageError(Finding("usage", message))


def _results_seen(held: WritableStudy) -> bool:
    """Any recorded score counts as seen, since anyone who can read the ledger can read it."""
    scored = any(not version.plan.phases[done.cell.phase].learn for _, version, done in cells_with_plans(held.history))
    return scored or bool(held.history.all(Unsealing) or held.history.all(Imported))


def _pinned_files(pins: Pins) -> dict[str, Any]:
    digests = {pin.file: pin.digest for pin in pins.data.values()} | pins.files
    digests |= {f"the study {name}": freeze for name, freeze in pins.studies.items()}
    digests |= {f"the files of the folder {name}": pin.listing for name, pin in pins.folders.items()}
    digests |= {"the model's files": pins.model.digest} if pins.model else {}
    return {name: digest[:_SHOWN_DIGITS] for name, digest in digests.items()}
