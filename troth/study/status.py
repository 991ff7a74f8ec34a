"""`troth status`: where a study stands, and whose move it is."""

from dataclasses import replace

from troth.auditors.position import locate
from troth.errors import UsageError
from troth.ledger.log import LOG_FILE
from troth.study.code import snapshot_name, subject_code
from troth.study.draft import read_draft, study_folder
from troth.study.frozen import FrozenStudy
from troth.study.outcome import Outcome, PathArgument, concluded
from troth.study.standing import binding_code, unfinished


def status(study: PathArgument = ".") -> Outcome:
    """This verifies the log and the frozen files. It is no audit: it computes no verdict again, and trusts any key."""
    folder = study_folder(study)
    if not folder.locate(LOG_FILE).exists():
        name = read_draft(folder).plan.contract.name
        next_step = "The agent rehearses with `troth try`. The PI runs `troth freeze`."
        return Outcome(f"{name}: not frozen yet.", status="waiting", next_step=next_step)
    frozen = FrozenStudy(folder)
    frozen.require_intact()
    case, finish = frozen.case, frozen.last_word
    notes = ["A crash left a torn last line in the log. `troth run` repairs it."] if frozen.log.torn else []
    try:
        code = binding_code(frozen) or snapshot_name(subject_code(folder, case.version.plan))
    except UsageError as error:
        code, notes = snapshot_name({}), [*notes, str(error)]
    if finish and finish.code == code and frozen.case.is_reported and not frozen.is_half_reported:
        outcome = replace(concluded(frozen.record(finish), case.head), next_step="An auditor runs `troth audit`.")
    else:
        frozen.load_data()
        outcome = unfinished(case, locate(case, code))
    return replace(outcome, notes=(*outcome.notes, *notes))
