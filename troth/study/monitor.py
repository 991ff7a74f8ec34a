"""`troth monitor`: judge a log's answers against an obligations contract."""

from os import fspath
from pathlib import Path
from typing import Any

from troth.errors import Exit, Finding, UsageError, counted
from troth.phases.obligations.contract import ObligationsContract, parse_obligations
from troth.phases.obligations.evidence import MET, UNCHECKED, VIOLATED
from troth.phases.obligations.logs import read_log
from troth.phases.obligations.monitor.monitor import Monitor
from troth.records import limits
from troth.study.outcome import Outcome, PathArgument


def read_contract(contract: PathArgument) -> ObligationsContract:
    """From a file, or from a study's folder."""
    path = Path(contract) / "contract.yaml" if Path(contract).is_dir() else Path(contract)
    try:
        with path.open("rb") as file:
            return parse_obligations(file.read(limits.CONTRACT_BYTES + 1), str(path))
    except OSError as error:
        raise UsageError(Finding("contract", f"cannot read the contract: {error.strerror}.", str(path))) from None


def obligations(contract: PathArgument) -> dict[str, dict[str, Any]]:
    """A contract's obligations as plain data, to build one of `troth.systems` from."""
    return read_contract(contract).plain_obligations()


def monitor(contract: PathArgument, log: PathArgument, *, allow_untimed: bool = False) -> Outcome:
    """`log` is JSON Lines, a JSON array, CSV, xlsx or Parquet, or "-" for standard input."""
    terms = read_contract(contract)
    judge = Monitor(terms, fspath(log))
    for table in read_log(fspath(log), terms):
        judge.feed(table)
    return outcome_of(judge, terms.name, allow_untimed)


def outcome_of(judge: Monitor, name: str, allow_untimed: bool = False) -> Outcome:
    breaches, unchecked = judge.breaches(), list(judge.unchecked(allow_untimed))
    verdicts = dict.fromkeys(judge.tracks, MET)
    verdicts |= {finding.obligation: UNCHECKED for finding in unchecked}
    verdicts |= {finding.obligation: VIOLATED for finding in breaches}
    counts = {
        count: {obligation: getattr(track, count) for obligation, track in judge.tracks.items()}
        for count in ("checked", "wrong", "late", "untimed")
    }
    reasons = {
        obligation: f"{counted(track.checked, 'answer')}: {track.wrong:,} wrong, {track.late:,} late."
        for obligation, track in judge.tracks.items()
    }
    met = list(verdicts.values()).count(MET)
    is_clean = met == len(verdicts)
    return Outcome(
        f"{name}: {met} of {counted(len(verdicts), 'obligation')} met, over {counted(judge.rows, 'row')}.",
        compliance="violated" if UNCHECKED in verdicts.values() else "clean",
        verdicts=verdicts,
        findings=(*unchecked, *breaches),
        notes=tuple(judge.notes()),
        details={**counts, "rows": judge.rows, "reasons": reasons},
        exit_code=Exit.DONE if is_clean else Exit.VIOLATED,
    )
