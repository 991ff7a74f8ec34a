"""Where a study keeps its files."""

CONTRACT_FILE = "contract.yaml"
LOG_FILE = "ledger/log.jsonl"
SEALED_SUFFIX = ".age"
REPORT_FOLDER = "report"
RECORD_FILE = "verdict.json"
REPORT_FILES = ("report.html", "report.md", RECORD_FILE)
FAILURES_FOLDER = f"{REPORT_FOLDER}/failures"
COUNTERSIGNATURES = f"{REPORT_FOLDER}/countersignatures"
# Each stands while the log is ahead of the files beside it, so that a crash in between is not taken for tampering.
# Anyone can plant one, so a study that has one is given no verdict.
WRITING_MARK = "ledger/report.writing"
SEALING_MARK = "ledger/data.sealing"
