"""Measure `troth monitor`: rows a second of CPU time, peak memory, and how both depend on the window.

    python benchmarks/monitor.py [ROWS] [WORD]

Each case runs three times in a new process, and the least CPU time is shown. WORD picks cases by name.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl

REPEATS = 3
CONTRACT = """
troth: 1
kind: obligations
name: bench
obligations:
  reversal: {d: 20 ms, f: order, u: vibration, r: rolling, l: 20 ms}
  instruction: {d: WINDOW, f: mode, u: {event: command, authorised: true}, r: job_close, l: 50 ms}
  level: {d: WINDOW, f: {mean: 1000}, u: {event: temperature, valid: true}, r: sensor_replaced, l: 100 ms}
  trend: {d: WINDOW, f: {slope: 0.0001}, u: {event: temperature, valid: true}, r: sensor_replaced, l: 100 ms}
"""
OBLIGATIONS = ["reversal", "instruction", "level", "trend"]


def make_log(rows: int, right: bool) -> pl.DataFrame:
    """A row a millisecond: 50% vibration, 40% temperature on a ramp, 9% commands and 1% answers."""
    index = np.arange(rows)
    row, place = pl.col("row"), pl.col("row") % 100
    is_answer, is_vibration, is_command = place == 99, row % 2 == 0, row % 10 == 9
    asked = pl.lit(pl.Series(OBLIGATIONS)).gather(row // 100 % 4)
    answers = [json.dumps(["up", "down"] * 5), "HOLD", "70", "0.01"] if right else ['["up"]', "RUN", "-5000", "7"]
    event = pl.when(is_answer).then(pl.lit("answer")).when(is_vibration).then(pl.lit("vibration"))
    value = pl.when(is_answer).then(pl.lit(pl.Series(answers)).gather(row // 100 % 4))
    value = value.when(is_vibration).then(pl.when(row % 4 == 0).then(pl.lit("up")).otherwise(pl.lit("down")))
    return pl.DataFrame({"row": index, "t": index / 1000}).select(
        "t",
        event=event.when(is_command).then(pl.lit("command")).otherwise(pl.lit("temperature")),
        obligation=pl.when(is_answer).then(asked),
        value=value.when(is_command).then(pl.lit("HOLD")).otherwise((20 + row / 100_000).round(5).cast(pl.String)),
        latency=pl.when(is_answer).then(0.004),
        authorised=pl.when(is_command & ~is_answer).then(True),
        valid=pl.when(~is_command & ~is_vibration).then(True),
    )


def write_json_lines(log: pl.DataFrame, path: Path, epoch: bool = False) -> None:
    t = pl.col("t").cast(pl.Decimal(38, 3)).cast(pl.Decimal(38, 9)) + 1_700_000_000 if epoch else pl.col("t")
    is_word = pl.col("value").str.contains("^[A-Za-z]")
    value = pl.when(is_word).then(pl.format('"{}"', "value")).otherwise("value")
    members = [pl.format('"t": {}', t), pl.format('"value": {}', value)]
    members += [pl.format(f'"{name}": "{{}}"', name) for name in ("event", "obligation")]
    members += [pl.format(f'"{name}": {{}}', name) for name in ("latency", "authorised", "valid")]
    line = "{" + pl.concat_str(members, separator=", ", ignore_nulls=True) + "}"
    log.lazy().select(line).sink_csv(path, include_header=False, quote_style="never")


def write_logs(folder: Path, rows: int) -> None:
    make_log(rows, right=False).write_parquet(folder / "wrong.parquet")
    log = make_log(rows, right=True)
    log.write_parquet(folder / "right.parquet")
    log.write_csv(folder / "right.csv")
    write_json_lines(log, folder / "right.jsonl")
    write_json_lines(log, folder / "epoch.jsonl", epoch=True)


def judge_once(contract: str, log: str) -> None:
    from troth import monitor

    started = time.process_time()
    details = monitor(contract, log).details
    seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"seconds": seconds, "megabytes": peak * 1024 / 1e6, "wrong": sum(details["wrong"].values())}))


def in_new_process(*arguments: object) -> str:
    return subprocess.check_output([sys.executable, __file__, *map(str, arguments)], text=True)


def main(rows: int = 10_000_000, word: str = "") -> None:
    cases = [("right.parquet", window) for window in ("1 s", "12 min", "2 h", "episode")]
    cases += [("wrong.parquet", window) for window in ("1 s", "12 min", "2 h")]
    cases += [(log, "12 min") for log in ("right.jsonl", "epoch.jsonl", "right.csv")]
    print("| Log | Window | Million rows a second | Peak MB | Wrong answers |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        in_new_process("--write", folder, rows)  # a child inherits its parent's peak memory
        for log, window in (case for case in cases if word in " ".join(case)):
            (folder / "contract.yaml").write_text(CONTRACT.replace("WINDOW", window))
            runs = [json.loads(in_new_process("--judge", folder, folder / log)) for _ in range(REPEATS)]
            speed, peak = rows / min(run["seconds"] for run in runs) / 1e6, max(run["megabytes"] for run in runs)
            print(f"| {log} | {window} | {speed:.2f} | {peak:.0f} | {runs[0]['wrong']:,} |", flush=True)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["--write", folder, rows]:
            write_logs(Path(folder), int(rows))
        case ["--judge", contract, log]:
            judge_once(contract, log)
        case [rows, *word]:
            main(int(rows), *word)
        case _:
            main()
