"""Arrow, as a stream (which the `datasets` library saves) or as a file (Feather)."""

import os
import subprocess
import sys

import polars as pl

from troth.records import limits
from troth.tables import frames
from troth.tables.source import NumberedRows, Settings, TableSource

# Polars trusts the lengths that an Arrow file states, and a damaged one ends the process. So another process reads
# it, with little memory, and hands over a sound, uncompressed copy.
_REWRITE = f"""
import io, resource, sys, polars as pl
content, copy = sys.stdin.buffer.read(), io.BytesIO()
if sys.platform == "linux":
    resource.setrlimit(resource.RLIMIT_DATA, ({8 * limits.TEXT_BYTES},) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
frame = (pl.read_ipc if content.startswith(b"ARROW1") else pl.read_ipc_stream)(io.BytesIO(content))
frame.write_ipc(copy)
sys.stdout.buffer.write(copy.getbuffer()[: {limits.TEXT_BYTES + 1}])
"""


def read(source: TableSource, settings: Settings) -> NumberedRows:
    source.check_size(len(source.unpacked))
    environment = os.environ | {"POLARS_MAX_THREADS": "1"}
    command = [sys.executable, "-P", "-c", _REWRITE]
    copy = subprocess.run(command, input=source.unpacked, capture_output=True, env=environment, check=False)
    if copy.returncode:
        raise source.refusal(f"this is not a whole Arrow file, or it unpacks to over {limits.TEXT_BYTES:,} bytes.")
    source.check_size(len(copy.stdout))
    with frames.refusing(source, "Arrow"):
        yield from frames.rows_of(source, [pl.read_ipc(copy.stdout)])
