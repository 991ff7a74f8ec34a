"""Where a study keeps its files."""

CONTRACT_FILE = "contract.yaml"
LOG_FILE = "ledger/log.jsonl"
SEALED_SUFFIX = ".age"
SEALED_COPY_SUFFIX = ".sealed"
"""Of an evidence file that is encrypted to the PI and the runner."""
LARGE_STATES_FOLDER = "large-states"
FOR_AUDITORS_FOLDER = "for-auditors"
REPORT_FOLDER = "report"
RECORD_FILE = "verdict.json"
REPORT_FILES = ("report.html", "report.md", RECORD_FILE)
FAILURES_FOLDER = f"{REPORT_FOLDER}/failures"
COUNTERSIGNATURES = f"{REPORT_FOLDER}/countersignatures"
# Each stands while the log is ahead of the files beside it, so that a crash in between is not taken for tampering.
# Anyone can plant one, so a study that has one is given no verdict.
WRITING_MARK = "ledger/report.writing"
SEALING_MARK = "ledger/data.sealing"
# Lists the sealed evidence that is written ahead of its entry, which a crash can leave with none.
APPENDING_MARK = "ledger/entry.writing"
