"""Limits on untrusted input, each far above real use. docs/record.md lists them for users."""

MB = 1_000_000

CONTRACT_BYTES = 1 * MB
CONTRACT_DEPTH = 32
CONTRACT_VALUES = 100_000  # after aliases are expanded
CELLS = 100_000
CODE_BYTES = 64 * MB
FILE_BYTES = 2_000 * MB  # a data file, a state, or any one evidence file
STATE_BYTES_IN_LEDGER = 20 * MB  # a larger state is kept beside the ledger
TEXT_BYTES = 256 * MB  # the log, a file of the report, or a compressed table once unpacked
TABLE_CELLS = 20_000_000  # rows times columns, in Parquet, Arrow or xlsx
EVAL_LOG_BYTES = 20_000 * MB  # an Inspect log once unpacked, which is read a sample at a time
LINE_BYTES = 32 * MB  # one entry of the log, or one signed statement
ROW_DEPTH = 32
STATE_TENSORS = 10_000
ZIP_MEMBERS = 1_000_000
ZIP_EXPANSION = 200  # times the zip's own size, once past TEXT_BYTES
