"""Fix a draft's contract, data, scorers and model: the work that a freeze and an amendment share."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from troth.auditors.guards.base import check_sealed_answers
from troth.contracts.compile import refuse_errors
from troth.contracts.lint.references import under
from troth.errors import Finding, TrothError, UsageError, no_such
from troth.ledger.keys import PublicKey
from troth.ledger.open_source import open_source
from troth.ledger.private_keys import seal
from troth.ledger.sealed_folders import files_in
from troth.ledger.writer import Ledger, LedgerWriter
from troth.records.entries import Amendment, DataPin, Freeze, FrozenCode, Grants, ModelPin, Pins, Reuse
from troth.records.hub_cache import cached_blob
from troth.records.layout import SEALED_SUFFIX, SEALING_MARK
from troth.records.plan import Plan
from troth.registry import BACKENDS, GUARDS, METHODS
from troth.runners.plugin_pins import pin_plugin
from troth.study._shared.code import snapshot_name, subject_code
from troth.study._shared.data_files import open_copies
from troth.study._shared.draft import Draft
from troth.study._shared.folders import pin_folders
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.git_files import keep_whole_in_git
from troth.study._shared.leak_checks import folder_held_by_git, held_by_git
from troth.study._shared.open_copies import copies_in_study
from troth.study._shared.opened_rows import OpenedRows
from troth.study._shared.sealed_folders import Files, by_content, current_files, pin_folder, remove_plain_files
from troth.study._shared.writable import stamp_for
lazy from troth.study._shared.packages import local_packages


def pin(
    draft: Draft, ledger: LedgerWriter, runner: PublicKey, study: FrozenStudy | None = None, baseline: bool = False
) -> tuple[Pins, Grants]:
    """Stores the evidence for the next entry. The study's own files are not touched.

    Code that is frozen already stays as it is, unless `baseline` asks for the folder's.
    """
    plan, earlier = draft.plan, study.history.version.pins if study else None
    already_sealed = {pin.digest: pin.sealed for pin in earlier.data.values() if pin.sealed} if earlier else {}
    draft.require_runnable()
    _refuse_unsealable(draft, already_sealed)
    files = current_files(draft.folder, plan, study)
    reuse = _reuse(draft, ledger, files, study)
    model, studies = _pin_model(draft, earlier.model if earlier else None), _pin_studies(draft)
    folders = pin_folders(draft, ledger, files)
    sealed_folders = {
        name: pin_folder(folder, files[name], ledger, earlier.sealed_folders.get(name) if earlier else None)
        for name, folder in plan.sealed_folders.items()
    }
    data, grants = {}, {}
    for name, spec in plan.data.items():
        rows, content, sealed = draft.data[name], draft.contents[name], None
        if spec.sealed:
            sealed = already_sealed.get(rows.digest) or _seal(content, spec.file, ledger)
            if plan.opener(name) is None and any(phase.data == name for phase in plan.phases.values()):
                grants[rows.digest] = ledger.store(seal(content, runner), "age")
                for key in (folder.key for folder in sealed_folders.values() if folder.data == name):
                    secret = ledger.key.unseal(ledger.stored(str(key.sealed)), key.file)
                    grants[key.digest] = ledger.store(seal(secret, runner), "age")
        generated = ledger.store(content, "gz") if spec.generate and not spec.sealed else None
        data[name] = DataPin(
            file=spec.file,
            digest=rows.digest,
            rows=len(rows.rows),
            sealed=sealed,
            generated=generated,
            table_format=rows.table_format,
            has_file=not spec.generate,
        )
    frozen_code = pin_frozen_code(draft, ledger, None if baseline or not earlier else earlier.frozen_code)
    others = {"model": model, "studies": studies, "folders": folders, "frozen_code": frozen_code, "reuse": reuse}
    copies = tuple(copies_in_study(draft.folder, plan, draft.data))
    return plan_pins(draft, plan, ledger, data=data, sealed_folders=sealed_folders, caveats=copies, **others), grants


def _reuse(
    draft: Draft, ledger: LedgerWriter, files: Mapping[str, Files], study: FrozenStudy | None
) -> dict[str, Reuse]:
    """An amendment does not count what other studies have opened since this one sealed the same file."""
    pins, plan = study.history.version.pins if study else None, draft.plan
    sealed_before = {(name, pin.digest) for name, pin in pins.data.items() if pin.sealed} if pins else set()
    sealed = {name: rows for name, rows in draft.data.items() if plan.data[name].sealed}
    fresh = {n: by_content(plan, n, rows, files) for n, rows in sealed.items() if (n, rows.digest) not in sealed_before}
    found = OpenedRows(ledger.key, ledger.entries).reuse(plan, fresh)
    return found | {
        name: used for name, used in (pins.reuse if pins else {}).items() if name in set(sealed) - set(fresh)
    }


def pin_frozen_code(draft: Draft, ledger: Ledger, earlier: FrozenCode | None) -> FrozenCode | None:
    if earlier or not any(map(draft.plan.has_frozen_code, draft.plan.conditions)):
        return earlier
    try:
        code = subject_code(draft.folder, draft.plan)
    except UsageError as error:
        advice = "A condition has `code: frozen`, so its code must be here at the freeze."
        raise UsageError(*(replace(found, message=f"{found.message} {advice}") for found in error.findings)) from None
    return FrozenCode(snapshot=snapshot_name(code, ledger), packages=local_packages(draft.plan, code))


def plan_pins(draft: Draft, plan: Plan, ledger: Ledger, **pins: Any) -> Pins:
    """Stores the contract, its plan and the PI's code, and joins their pins to the others."""
    return Pins(
        contract=ledger.store(draft.parsed.content, "txt"),
        identity=draft.parsed.identity,
        text_keys=draft.parsed.document.text_keys,
        plan=ledger.store(plan),
        plan_reader=METHODS.newest("plan"),
        files={path: ledger.store(content, "txt") for path, content in draft.files.items()},
        plugins={name: pin_plugin(name)[0] for name in plan.plugins},
        **pins,
    )


def sign_pins(draft: Draft, ledger: LedgerWriter, body: Freeze | Amendment, study: FrozenStudy | None = None) -> None:
    """`settle` must follow."""
    authority = stamp_for(draft.plan, draft.files)
    for name, spec in draft.plan.data.items():
        if cached_blob(ledger.folder.path / spec.file):  # an audit follows no link out of the study
            ledger.folder.write(spec.file, draft.contents[name])
    ledger.folder.write(SEALING_MARK, b"%d" % (len(ledger.entries) + 1))
    files = current_files(draft.folder, draft.plan, study) if body.grants else {}
    opened = (by_content(draft.plan, n, rows, files) for n, rows in draft.data.items() if rows.digest in body.grants)
    try:
        with OpenedRows(ledger.key, ledger.entries).remembering(draft.plan.name, opened):
            ledger.append(body, authority)
    except UsageError:  # raised before anything is written
        ledger.folder.remove(SEALING_MARK)
        raise


def settle(study: FrozenStudy, ledger: LedgerWriter) -> bool:
    """Put the sealed files in place of the plain ones, once the ledger has them. Says whether any was left to do."""
    folder, was_unsettled = ledger.folder, study.is_half_sealed
    keep_whole_in_git(folder)
    for pin in study.data_files:
        if pin.sealed:
            if folder.read(pin.file + SEALED_SUFFIX) != (sealed := study.history.fetch(pin.sealed)):
                folder.write(pin.file + SEALED_SUFFIX, sealed)
            if not study.is_in_the_open(pin) and folder.read(pin.file) == ledger.key.unseal(sealed, pin.file):
                folder.locate(pin.file).unlink()
                folder.remove(pin.file)
                was_unsettled = True
    pins = study.history.version.pins
    for sealed_folder in pins.sealed_folders.values():
        path, archive = sealed_folder.key.file, study.history.fetch(sealed_folder.archive)
        folder.write(path + SEALED_SUFFIX, archive)
        if not study.is_in_the_open(pins.data[sealed_folder.data]):
            was_unsettled |= remove_plain_files(folder, path, files_in(ledger.key.unseal(archive, path)))
    folder.remove(SEALING_MARK)
    return was_unsettled


def answers_in_code(draft: Draft) -> list[str]:
    """A warning for the PI, who can still act on it. At the run it is a violation."""
    try:
        code = subject_code(draft.folder, draft.plan)
    except UsageError:
        return []
    sealed = (name for name in draft.data if draft.plan.data[name].sealed)
    checks = (check_sealed_answers(draft.plan, name, draft.data, code) for name in sealed)
    return [f"{finding} A run of this code would be INVALID." for check in checks for finding in check.findings]


def _seal(content: bytes, file: str, ledger: LedgerWriter) -> str:
    sealed = seal(content, ledger.key.public)
    if ledger.key.unseal(sealed, file) != content:
        raise TrothError(Finding("sealed", "the PI's key does not open what was just sealed. Nothing changed.", file))
    return ledger.store(sealed, "age")


def _refuse_unsealable(draft: Draft, already_sealed: Collection[str]) -> None:
    findings = []
    for name, spec in draft.plan.data.items():
        if name not in draft.data:
            message = f"there is only {spec.file}{SEALED_SUFFIX}, from an earlier freeze. `troth unseal` restores it."
            findings.append(draft.parsed.document.finding(("data", name, "file"), message))
        elif spec.sealed and not (spec.public or spec.generate) and draft.data[name].digest not in already_sealed:
            findings += held_by_git(draft, name)
            for copy in open_copies(draft.folder, spec.file):
                message = (
                    f"{copy} would keep these rows in the open. Keep no such copy, or admit it with `public: true`."
                )
                findings.append(draft.parsed.document.finding(("data", name), message))
    for name, folder in draft.plan.sealed_folders.items():
        if not draft.plan.data[folder.data].public and folder_held_by_git(draft.folder.path, folder.path):
            message = (
                "git history holds some of these files, so sealing them would hide nothing. Use others, or admit it"
            )
            findings.append(
                draft.parsed.document.finding(("folders", name), f"{message} with `public: true` on the data.")
            )
    if findings:
        raise UsageError(*findings)


def _pin_model(draft: Draft, earlier: ModelPin | None) -> ModelPin | None:
    if (plan := draft.plan).model is None:
        return None
    pinned = plan.model.load(BACKENDS).pin(draft.folder.path, plan, earlier)
    for name, guard in plan.guards.items():
        refuse_errors(draft.parsed.document, under(("guards", name), guard.load(GUARDS).lint_model(pinned)))
    return pinned


def _pin_studies(draft: Draft) -> dict[str, str]:
    pins = {}
    for name, dependency in draft.plan.depends_on.items():
        try:
            other = FrozenStudy(open_source(draft.folder.path / dependency.study)).history
            known = other.version.plan.analysis.hypotheses
        except TrothError as error:
            raise UsageError(draft.parsed.document.finding(("depends_on", name, "study"), str(error))) from None
        if dependency.hypothesis not in known:
            message = f"that study has {no_such('hypothesis', dependency.hypothesis, known)}"
            raise UsageError(draft.parsed.document.finding(("depends_on", name, "hypothesis"), message))
        pins[name] = other.entries[0].digest
    return pins
