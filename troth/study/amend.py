"""`troth amend`: the PI signs a change to the frozen plan."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from troth.auditors.history import StudyHistory
from troth.auditors.phase import auditors_of
from troth.auditors.violations import final_violations
from troth.errors import Finding, IntegrityError, UsageError, counted
from troth.ledger.keys import KeySource
from troth.ledger.private_keys import PrivateKey
from troth.records.differences import differences
from troth.records.entries import Amendment, Change, Imported, Pins, Unsealing
from troth.runners.data_folders import file_fates
from troth.study._shared.code import subject_code
from troth.study._shared.draft import Draft
from troth.study._shared.folders import listing_of
from troth.study._shared.generate_data import amended_draft
from troth.study._shared.pinning import pin, settle, sign_pins
from troth.study._shared.writable import WritableStudy, open_for_writing
from troth.study.diff import change_text, file_changes
from troth.study.outcome import Outcome, PathArgument

_SHOWN_DIGITS = 12
_MOST_FILES = 30


def amend(
    study: PathArgument = ".",
    *,
    key: KeySource | PrivateKey,
    reason: str,
    baseline: bool = False,
    confirm: Callable[[str], bool] | None = None,
) -> Outcome:
    """Make the contract, data and scorers that are now in the folder the plan. It is reported as a deviation.

    `confirm` is shown the changes, whoever made them, and says whether to sign. Without it, they are signed unseen.
    With `baseline`, the code in the folder takes the place of the frozen code.
    """
    reason = required_reason(reason)
    with open_for_writing(study, key, "PI", "amend") as frozen:
        if cut := list(frozen.cut_tail()):
            raise IntegrityError(*cut)
        if final_violations(frozen.history):
            raise _refusal("a guard was violated, and no amendment takes that back. Start a new study.")
        before = frozen.history.version
        draft = amended_draft(frozen)
        if draft.plan.reveal != before.plan.reveal:
            raise _refusal("`reveal` cannot be amended. `troth unseal` puts sealed data in the open.")
        pins, grants = pin(draft, frozen.ledger, frozen.log.keys["runner"], frozen, baseline)
        found = [*differences(before.document.tree, draft.parsed.document.tree)]
        found += differences(_pinned_files(before.pins), _pinned_files(pins))
        changes = tuple(Change(key=name, old=old, new=new) for name, old, new in found)
        seen = results_seen(frozen.history)
        when = "after results had been" if seen else "before any result was"
        if changes:
            if confirm and not confirm("\n".join(_describe(frozen, draft, pins, changes, when))):
                raise _refusal("nothing was signed. Restore what should not change, and amend again.")
            body = Amendment(pins=pins, grants=grants, reason=reason, changes=changes, results_seen=seen)
            sign_pins(draft, frozen.ledger, body, frozen)
        if not (settle(frozen, frozen.ledger) or changes):
            raise _refusal("nothing differs from the frozen plan. Edit the contract, data or scorer first.")
        return Outcome(
            f"Signed {counted(len(changes), 'change')}, {when} seen.",
            head=frozen.history.head,
            compliance="deviated",
            notes=tuple(map(change_text, changes)),
            next_step="The agent runs `troth run`.",
            details={"changes": [change.model_dump() for change in changes], "results_seen": seen},
        )


def _describe(frozen: WritableStudy, draft: Draft, pins: Pins, changes: tuple[Change, ...], when: str) -> Iterator[str]:
    before = frozen.history.version.pins
    lines = list(map(change_text, changes))
    for name, new in pins.data.items():
        if (old := before.data.get(name)) and old.digest != new.digest:
            is_drawn = draft.plan.data[name].generate
            advice = "All are drawn afresh." if is_drawn else "Read it before you sign."
            lines.append(f"{new.file} had {counted(old.rows, 'row')}, and now has {new.rows:,}. {advice}")
    for name, folder in pins.folders.items():
        was = listing_of(frozen.history, before.folders[name]) if name in before.folders else {}
        fates = [*file_fates(was, json.loads(frozen.ledger.stored(folder.listing))).items()]
        lines += [f"In the folder {name}, {file} {fate}." for file, fate in fates[:_MOST_FILES]]
        lines += [f"{len(fates) - _MOST_FILES:,} more of its files differ."] * (len(fates) > _MOST_FILES)
    readings = frozen.history.all(Imported).values()
    was_read, is_read = (
        {body.phase for body in readings for auditor in auditors_of(plan) if auditor.made_entry(body)}
        for plan in (frozen.history.version.plan, draft.plan)
    )
    lines += [
        f"What {name} has imported no longer counts, nor do the deviations found in it."
        for name in sorted(was_read - is_read)
    ]
    lines += [line for _, patch in file_changes(frozen.history.files(before.files), draft.files) for line in patch]
    if pins.frozen_code and pins.frozen_code != before.frozen_code:
        was_frozen = frozen.history.code(before.frozen_code.snapshot) if before.frozen_code else {}
        lines += [
            line for _, patch in file_changes(was_frozen, subject_code(frozen.folder, draft.plan)) for line in patch
        ]
    yield f"This amends {draft.plan.name}, {when} seen, with all that differs, whoever edited it:"
    yield from ("  " + line.replace("\n", "\\n") for line in lines)


def required_reason(reason: str) -> str:
    if not reason.strip():
        raise _refusal("give a reason. It goes into the ledger and the report.")
    return reason.strip().encode(errors="replace").decode()


def _refusal(message: str) -> UsageError:
    return UsageError(Finding("not_amended", message))


def results_seen(history: StudyHistory) -> bool:
    """Any recorded score counts as seen, since the PI's key opens a sealed one too."""
    scored = any(
        not version.plan.phases[done.cell.phase].makes_state for _, version, done in history.cells_with_plans()
    )
    return scored or bool(history.all(Unsealing) or history.all(Imported))


def _pinned_files(pins: Pins) -> dict[str, Any]:
    digests = {pin.file: pin.digest for pin in pins.data.values()} | pins.files
    digests |= {f"the study {name}": freeze for name, freeze in pins.studies.items()}
    digests |= {f"the files of the folder {name}": pin.listing for name, pin in pins.folders.items()}
    digests |= {f"the files of the folder {name}": pin.digest for name, pin in pins.sealed_folders.items()}
    digests |= {f"the files of the plug-in {name}": pin.digest for name, pin in pins.plugins.items()}
    if code := pins.frozen_code:
        digests |= {"the frozen code": code.snapshot}
        digests |= {f"the frozen code's package {name}": pin.digest for name, pin in code.packages.items()}
    digests |= {"the model's files": pins.model.digest} if pins.model else {}
    return {name: digest[:_SHOWN_DIGITS] for name, digest in digests.items()}
