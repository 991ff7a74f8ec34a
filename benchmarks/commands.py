"""Time each command as a whole process, on the starter study with a small holdout and with a large one."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import troth

HOLDOUT_ROWS = (100, 100_000)
STEPS = {
    "--help": "--help",
    "check": "check study",
    "freeze": "freeze study --key pi",
    "run, to the sign-off": "run study --key pi",
    "approve": "approve study --key pi --yes",
    "run, the holdout": "run study --key pi",
    "status": "status study",
    "audit": "audit study --trust pi.pub",
}
# A subject that costs nothing, so that the time is Troth's.
SUBJECT = """
import numpy as np
def learn(run, rows): return {"lr": np.array([run.params["lr"]])}
def probe(run, state, inputs): return ["fault" if state["lr"][0] else "request"] * len(inputs)
"""


def measure(rows):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        troth.init(folder / "study")
        troth.keygen(folder / "pi")
        (folder / "study/subject.py").write_text(SUBJECT)
        lines = (
            json.dumps({"input": f"Ticket {n} is open.", "expected": "fault" if n % 3 else "request"})
            for n in range(rows)
        )
        (folder / "study/data/holdout.jsonl").write_text("\n".join(lines))
        for arguments in STEPS.values():
            started = time.perf_counter()
            command = [sys.executable, "-m", "troth", *arguments.split()]
            process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if os.waitstatus_to_exitcode(status) not in (0, 5):
                sys.exit(f"troth {arguments} failed")
            yield f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss // 1000} MB"


if __name__ == "__main__":
    columns = [list(measure(rows)) for rows in HOLDOUT_ROWS]
    print("| Command |", " | ".join(f"{10 * rows:,} holdout scores" for rows in HOLDOUT_ROWS), "|\n|---|---|---|")
    for row in zip(STEPS, *columns, strict=True):
        print("|", " | ".join(row), "|")
