"""The next step in each state of a study, and whose it is."""

from dataclasses import replace
from typing import Literal, NamedTuple

from troth.auditors.history import StudyHistory
from troth.auditors.progress import StudyProgress
from troth.records.entries import Crash
from troth.study.outcome import Outcome

State = Literal[
    "missing", "invalid", "unfrozen", "ready", "waiting", "crashed", "blocked", "violated", "finished", "altered"
]


class NextStep(NamedTuple):
    state: State
    whose: Literal["PI", "agent", "auditor"]
    step: str

    def after(self, outcome: Outcome) -> Outcome:
        details = {**outcome.details, "state": self.state, "whose_move": self.whose}
        return replace(outcome, next_step=self.step, details=details)


MAKE_A_STUDY = NextStep("missing", "PI", "The PI makes a study with `troth init`, or names the folder that holds one.")
MEND_THE_CONTRACT = NextStep("invalid", "PI", "The PI mends the contract and its data, until `troth check` passes.")
DESCRIBE_EVENTS = NextStep(
    "unfrozen", "PI", "The PI adds `events` to test a system. As it is, `troth monitor` judges a log against it."
)
WRITE_THE_CODE = NextStep("unfrozen", "agent", "The agent writes the code, and rehearses with `troth try`.")
WRITE_THE_BASELINE = NextStep("unfrozen", "PI", "The PI writes the baseline's code, which the freeze will fix.")
FREEZE = NextStep("unfrozen", "PI", "The PI runs `troth freeze`. Until then, the agent can rehearse with `troth try`.")
MEND_THE_CODE = NextStep(
    "ready", "agent", "The agent mends the code, rehearses with `troth try`, and runs `troth run`."
)
RUN = NextStep("ready", "agent", "The agent runs `troth run`.")
RUN_AFTER_OTHERS = NextStep(
    "ready", "agent", "The agent runs `troth run`, once the studies in `depends_on` have finished."
)
IMPORT = NextStep("waiting", "agent", "The agent makes the runs that are missing, and `troth run` reads the source.")
SETTLE_THE_RUNS = NextStep("waiting", "PI", "The PI settles which runs count with `troth amend`.")
SIGN_OFF = NextStep("waiting", "PI", "The PI runs `troth approve`, and then the agent runs `troth run` again.")
MEND_THE_CRASH = NextStep(
    "crashed", "agent", "The agent mends the cause, and runs `troth run`. No finished cell was lost."
)
MEND_THE_BASELINE = NextStep(
    "crashed",
    "PI",
    "That condition runs the frozen code, which no edit reaches. If the fault is in it, the PI mends the code in the "
    "folder and freezes that with `troth amend --baseline`. Otherwise the agent runs `troth run` again.",
)
RUN_TO_SEE = NextStep(
    "ready",
    "agent",
    "The next step depends on sealed scores. `troth run` takes it, and `troth status --key PI` names it.",
)
MEND_THE_VIOLATION = NextStep(
    "violated",
    "agent",
    "The agent mends the code and runs `troth run`, or the PI amends the guard. No sealed data was scored, so the PI "
    "can let the study go on, as a deviation.",
)
RESUME = NextStep("crashed", "agent", "The agent runs `troth run`, which takes up the work that was cut short.")
FINISH_SEALING = NextStep("crashed", "PI", "The PI runs the command that stopped again, to seal the data.")
ANSWER_THE_REFUSAL = NextStep(
    "blocked", "agent", "The agent changes the code and runs `troth run`. With this code, that ends the study BLOCKED."
)
TRY_OTHER_CODE = NextStep(
    "blocked", "agent", "The agent may change the code and run `troth run`, which asks the PI again."
)
REPORT_BLOCKED = NextStep("blocked", "agent", "The agent runs `troth run`, which reports the study as BLOCKED.")
DECIDE_ON_BLOCKED = NextStep(
    "blocked",
    "PI",
    "The PI lets BLOCKED stand for `troth audit`, or has the agent try other code with `troth run`, as a deviation.",
)
AUDIT_BLOCKED = NextStep(
    "blocked", "auditor", "An auditor runs `troth audit`. Sealed data was used, so BLOCKED stands."
)
REPORT_THE_VIOLATION = NextStep("violated", "agent", "The agent runs `troth run`, which reports the violation.")
START_AFRESH = NextStep(
    "violated", "PI", "The PI starts a new study with `troth init`. Nothing takes a violation back."
)
AMEND_OR_START_AFRESH = NextStep(
    "violated", "PI", "The PI reads the report, and changes the plan with `troth amend` or starts a new study."
)
AUDIT = NextStep("finished", "auditor", "An auditor runs `troth audit`.")
RESTORE_OR_AMEND = NextStep(
    "altered", "PI", "The PI has these files restored, or signs the changes with `troth amend`."
)
RESTORE_THE_CODE = NextStep("altered", "agent", "The agent restores the code that ran, from ledger/evidence.")
JOIN_THE_COPIES = NextStep(
    "altered", "agent", "The agent or the PI runs `troth join --key KEY`, which keeps both sides."
)
RESTORE_THE_RECORD = NextStep(
    "altered", "PI", "The PI restores the study from an intact copy, or starts a new one. No command mends a record."
)


def after_crash(history: StudyHistory) -> NextStep:
    crash = history.last(Crash)
    is_frozen = crash and crash.cell and history.version.plan.has_frozen_code(crash.cell.condition)
    return MEND_THE_BASELINE if is_frozen else MEND_THE_CRASH


def for_import(progress: StudyProgress) -> NextStep:
    return IMPORT if any(account.missing for account in progress.imports.values()) else SETTLE_THE_RUNS
