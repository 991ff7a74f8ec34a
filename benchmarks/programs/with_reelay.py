"""Reelay on rows that are in memory already, with the obligation written in each way that it can be."""

import json
import sys
import time
from pathlib import Path

import reelay

job = json.loads(Path(sys.argv[1]).read_text())
with Path(job["log"]).open() as file:
    rows = [json.loads(line) for line in file]
# It keeps a field's last value, and needs one type for each field. So a reading gets a field of its own.
for row in rows:
    if row["event"] == "temperature":
        row["reading"] = row.pop("value")
    del row["t"]  # a step is a row, and rows are a millisecond apart


def is_latest(value):
    no_change = "not ({event: command, authorised: true} or {event: job_close})"
    update = f"{{event: command, authorised: true, value: {value}}}"
    return f"({{value: {value}}} and (({no_change}) since[0:{job['window'] - 1}] {update}))"


listed = " or ".join(map(is_latest, job["modes"]))
speeds = {}
for name, right in {"listed modes": listed, "any mode": f"exists[v]. {is_latest('*v')}"}.items():
    pattern = f"{{event: answer}} -> ({{latency <= {job['deadline']}}} and ({right}))"
    for _ in range(3):
        update, started = reelay.discrete_timed_monitor(pattern).update, time.perf_counter()
        wrong = sum(1 for row in rows if (change := update(row)) and not change["value"])
        speeds[name] = max(speeds.get(name, 0), len(rows) / (time.perf_counter() - started))
    if wrong != job["wrong"]:
        sys.exit(f"Reelay ({name}) found {wrong} wrong answers, and the log has {job['wrong']}.")
print(json.dumps(speeds))
