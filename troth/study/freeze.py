"""`troth freeze`: the PI signs the plan, and sealed data is encrypted."""

import secrets
from collections.abc import Mapping

from troth.auditors.caveats import caveats
from troth.errors import Finding, UsageError, counted, listed
from troth.ledger.keys import KeySource, PublicKey, load_public_key
from troth.ledger.log import Log
from troth.ledger.private_keys import PrivateKey, load_private_key
from troth.ledger.writer import LedgerWriter, exclusive
from troth.records.entries import Freeze
from troth.records.layout import LOG_FILE, SEALED_SUFFIX
from troth.records.plan import Plan
from troth.study._shared.draft import read_draft
from troth.study._shared.frozen import FrozenStudy
from troth.study._shared.generate_data import with_fresh_data
from troth.study._shared.leak_checks import ignored_by_git, key_notes
from troth.study._shared.pinning import answers_in_code, pin, settle, sign_pins
from troth.study._shared.study_folder import study_folder
from troth.study._shared.writable import command_for
from troth.study.outcome import Outcome, PathArgument


def freeze(
    study: PathArgument = ".", *, key: KeySource | PrivateKey, runner: KeySource | PublicKey | None = None
) -> Outcome:
    """Freeze a study with the PI's key. With no `runner`, the same key runs it, and the report says so."""
    folder, pi = study_folder(study), load_private_key(key)
    runner_key = pi.public if runner is None else load_public_key(runner)
    notes = list(key_notes(pi, folder.path))
    draft = None if folder.locate(LOG_FILE).exists() else with_fresh_data(read_draft(folder))
    with exclusive(folder):
        ledger = LedgerWriter(folder, pi, command_for("freeze"), Log())
        is_new = draft is not None and not folder.locate(LOG_FILE).exists()
        if draft and is_new:
            pins, grants = pin(draft, ledger, runner_key)
            nonce = secrets.token_hex(16)
            body = Freeze(pi=pi.public.text, runner=runner_key.text, pins=pins, grants=grants, nonce=nonce)
            sign_pins(draft, ledger, body)
            notes += [*map(str, draft.advice), *answers_in_code(draft)]
        frozen = FrozenStudy(folder)
        # A freeze that was killed before it had sealed the files is finished by running it again.
        is_ours = len(frozen.log.entries) == 1 and frozen.log.keys["PI"] == pi.public
        if not ((is_ours and settle(frozen, ledger)) or is_new):
            message = "this study is frozen already. The PI changes its plan with `troth amend`."
            raise UsageError(Finding("already_frozen", message, str(folder.path)))
    version = frozen.history.version
    specs = version.plan.data
    sealed = [name if spec.generate else spec.file for name, spec in specs.items() if spec.sealed]
    drawn = [f"{name} ({counted(pin.rows, 'row')})" for name, pin in version.pins.data.items() if specs[name].generate]
    notes += [f"Drew {', '.join(drawn)}."] * bool(drawn)
    files = [pin.file + SEALED_SUFFIX * bool(pin.sealed) for pin in frozen.data_files]
    notes += ignored_by_git(folder.path, [*files, *version.pins.files])
    notes += (f"The report will say: {found}" for found in caveats(frozen.history, ""))
    if code := version.pins.frozen_code:
        notes += _about_frozen_code(version.plan, frozen.history.code(code.snapshot))
    if frozen.log.keys["runner"] == pi.public:
        notes.append("No runner was named, so the PI's key runs the study too, and the report will say self-attested.")
    return Outcome(
        f"Froze {version.plan.name}." + (f" Sealed {', '.join(sealed)}." if sealed else ""),
        head=frozen.history.head,
        notes=tuple(notes),
        next_step="The agent runs `troth run`. Publish the head, so that an auditor can ask for it with --witness.",
        details={"contract": version.pins.identity},
    )


def _about_frozen_code(plan: Plan, code: Mapping[str, bytes]) -> list[str]:
    baselines = listed(name for name in plan.conditions if plan.has_frozen_code(name))
    sources = ((path, text.splitlines()) for path, text in code.items() if path.endswith(".py"))
    places = [f"{path}:{n}" for path, lines in sources for n, line in enumerate(lines, 1) if b".condition" in line]
    branches = [f"It reads the condition's name, at {listed(places)}. See that it is fair to {baselines}."]
    return [f"Froze {listed(code)} as your code for {baselines}, whoever wrote it.", *branches * bool(places)]
