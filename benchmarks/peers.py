"""Measure Troth beside its peers, and say which targets are met. docs/speed.md has the method.

python benchmarks/peers.py PEERS_ENVIRONMENT [ROW ...]
"""

import argparse
import hashlib
import json
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import NamedTuple

import workloads
from processes import TROTH, compile_troth, timed

import troth

PROGRAMS = Path(__file__).resolve().parent / "programs"
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_DATASETS_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}
ITEMS, INSPECT_ITEMS, LOG_ROWS, CHAT_TURNS = 100_000, 1_000, 1_000_000, 5


class Row(NamedTuple):
    work: str
    peers: str
    troth: str
    target: str
    is_met: bool


@cache
def model_folder():
    from huggingface_hub import snapshot_download

    return snapshot_download(workloads.MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"])


class Bench:
    """Each row has a folder of its own. Every process is started from this small one, whose peak it would inherit."""

    def __init__(self, peers, folder):
        self.peers, self.folder = peers, folder

    def time(self, *command):
        return timed(*command, folder=self.folder, environment=OFFLINE)

    def troth(self, arguments):
        return self.time(*TROTH, *arguments.split())

    def inside_troth(self, *arguments):
        return json.loads(self.time(sys.executable, PROGRAMS / "with_troth.py", *arguments).printed)

    def peer(self, program, argument):
        """The seconds that it took, and what it reports."""
        if isinstance(argument, dict):
            (self.folder / "job.json").write_text(json.dumps(argument))
            argument = "job.json"
        timing = self.time(self.peers / "bin/python", PROGRAMS / f"{program}.py", argument)
        return timing.seconds, json.loads(timing.printed.splitlines()[-1])

    def finish(self):
        """The timing of the last `troth run`, which is the only one where there is no sign-off."""
        self.troth("freeze study --key pi")
        timing = self.troth("run study --key pi")
        if troth.status(self.folder / "study").status == "waiting":
            self.troth("approve study --key pi --yes")
            timing = self.troth("run study --key pi")
        return timing

    def warm_up(self):
        """So that nobody reads its libraries or the weights from the disk."""
        with Path(model_folder(), "model.safetensors").open("rb") as weights:
            hashlib.file_digest(weights, "sha256")
        self.time(self.peers / "bin/python", "-c", "import inspect_ai, lm_eval.evaluator, lm_eval.models.huggingface")
        self.time(sys.executable, "-c", "import troth.runners.backends.transformers.model")

    def generate(self, prompts, system=None):
        """The timing of `troth run`, and its outputs."""
        terms = {"id": workloads.MODEL, "max_new_tokens": workloads.NEW_TOKENS, "batch_size": workloads.BATCH}
        rows = [{"id": f"{n}", "input": text, "expected": f"secret{n}"} for n, text in enumerate(prompts)]
        workloads.one_cell(
            self.folder,
            rows,
            workloads.ASKING,
            model=terms | {"dtype": "float32"} | ({"system": system} if system else {}),
            guards={"frozen_model": {}, "banned_content": {"from": ["holdout.expected"]}},
        )
        timing = self.finish()
        answers = {item["id"]: item["answer"] for item in troth.items(self.folder / "study")}
        return timing, [answers[row["id"]] for row in rows]


def model_job(prompts, system=None):
    sizes = {"batch": workloads.BATCH, "new_tokens": workloads.NEW_TOKENS}
    return {"model": model_folder(), "prompts": prompts, "system": system, **sizes}


def alike(outputs, bare):
    return sum(own == other for own, other in zip(outputs, bare, strict=True))


def chat(bench):
    """The tools take turns, since a shared machine's speed drifts."""
    bench.warm_up()
    job = model_job(workloads.short_prompts())
    harnesses = {"Inspect AI": "with_inspect", "lm-evaluation-harness": "with_lm_eval"}
    runs = defaultdict(list)
    for turn in range(CHAT_TURNS):
        fresh = Bench(bench.peers, bench.folder / f"{turn}")
        fresh.folder.mkdir()
        for name, program in (harnesses | {"bare loop": "bare_loop"}).items():
            seconds, own = fresh.peer(program, job)
            runs[name].append((seconds, own["outputs"]))
        timing, outputs = fresh.generate(job["prompts"])
        runs["Troth"].append((timing.seconds, outputs))
    bare, times = runs["bare loop"][0][1], {name: [seconds for seconds, _ in own] for name, own in runs.items()}
    fewest_alike = {name: min(alike(outputs, bare) for _, outputs in own) for name, own in runs.items()}
    lead = min(statistics.median(times[name]) for name in harnesses) / statistics.median(times["Troth"])

    def shown(name):
        own = times[name]
        return f"{statistics.median(own):.1f} s ({min(own):.1f} to {max(own):.1f}), {fewest_alike[name]} alike"

    yield Row(
        f"{len(bare)} chat prompts x {workloads.NEW_TOKENS} new tokens, whole process",
        "; ".join(f"{name} {shown(name)}" for name in runs if name != "Troth"),
        f"{shown('Troth')}, {lead:.2f}x",
        "2x the faster harness, with the bare loop's outputs",
        lead >= 2 and fewest_alike["Troth"] == len(bare),
    )


def long(bench):
    job = model_job(workloads.long_prompts(), system="Answer.")
    _, bare = bench.peer("bare_loop", job)
    timing, outputs = bench.generate(job["prompts"], job["system"])
    seconds = float(re.search(r"\[1/1\] .*?: ([\d.]+) s", timing.progress)[1])
    yield Row(
        "The same with long prompts that share nothing, generation",
        f"bare loop {bare['generating']:.1f} s",
        f"{seconds:.1f} s, {alike(outputs, bare['outputs'])} alike",
        "at most 5% slower",
        seconds <= 1.05 * bare["generating"] and outputs == bare["outputs"],
    )


def item(bench):
    few, many = (
        bench.peer("with_inspect", {"model": None, "prompts": [row["input"] for row in workloads.tickets(count)]})[0]
        for count in (1, 1 + INSPECT_ITEMS)
    )
    workloads.one_cell(bench.folder, workloads.tickets(ITEMS))
    milliseconds = 1000 * bench.finish().seconds / ITEMS
    peer = f"Inspect AI {1000 * (many - few) / INSPECT_ITEMS:.1f} ms"
    target = f"0.1 ms, at {ITEMS:,} items"
    yield Row("Cost per item with no model", peer, f"{milliseconds:.3f} ms", target, milliseconds <= 0.1)


def digest(bench):
    own = bench.inside_troth("digest", model_folder(), "weights")
    yield Row(
        "Digest of a model's weights",
        "; ".join(
            f"{name} {own / 1e9:.1f} GB/s" for name, own in bench.peer("with_model_signing", "weights")[1].items()
        ),
        f"{own['speed'] / 1e9:.1f} GB/s, {own['copied'] / 1e6:.0f} MB more memory",
        "4.9 GB/s on live tensors, with no copy",
        own["speed"] >= 4.9e9 and own["copied"] < 1e6,
    )


def monitor(bench):
    own = bench.inside_troth("monitor", bench.folder, LOG_ROWS)
    terms = {"modes": workloads.MODES, "window": workloads.WINDOW_ROWS, "deadline": workloads.DEADLINE}
    _, speeds = bench.peer("with_reelay", {"log": "log.jsonl", "wrong": LOG_ROWS // workloads.WRONG_EVERY, **terms})
    peer = max(speeds.values())
    for work, speed, factor in (("`monitor`, from Parquet", own["parquet"], 10), ("`troth.Watch`", own["live"], 1)):
        shown = f"{round(speed, -3):,.0f} events/s, {speed / peer:.1f}x"
        yield Row(work, f"Reelay {round(peer, -3):,.0f} events/s", shown, f"{factor}x Reelay", speed >= factor * peer)


def audit(bench):
    workloads.starter(bench.folder, workloads.tickets(ITEMS))
    bench.finish()
    timing = bench.troth("audit study --trust pi.pub")
    shown, is_met = f"{timing.seconds:.1f} s, {timing.megabytes:.0f} MB", timing.seconds <= 10
    yield Row(
        f"`audit` of {10 * ITEMS:,} scored items", "", shown, "10 s and 1 GB", is_met and timing.megabytes <= 1000
    )


def start(bench):
    def median(*command):
        return statistics.median(bench.time(*command).seconds for _ in range(5))

    workloads.starter(bench.folder)
    helps = {"Inspect AI": "inspect", "model-signing": "model_signing"}
    peers = "; ".join(f"{name} {median(bench.peers / 'bin' / own, '--help'):.2f} s" for name, own in helps.items())
    seconds = median(*TROTH, "--help")
    yield Row("`--help`", peers, f"{seconds:.2f} s", "0.25 s", seconds <= 0.25)
    checking = median(*TROTH, "check", "study")
    bench.finish()
    for name, seconds in (("check", checking), ("status", median(*TROTH, "status", "study"))):
        yield Row(f"`{name}`", "", f"{seconds:.2f} s", "0.6 s", seconds <= 0.6)


def cell(bench):
    _, bare = bench.peer("bare_loop", model_job([]))
    own = bench.inside_troth("cell", model_folder())
    shown = f"{own['start']:.3f} s; {own['whole']:.2f} s with the model's check at its end"
    peer = f"{bare['loading']:.1f} s to import and load"
    yield Row("Starting a cell that has the model", peer, shown, "0.1 s", own["start"] <= 0.1)


ROWS = {row.__name__: row for row in (chat, long, item, digest, monitor, audit, start, cell)}


def main():
    parser = argparse.ArgumentParser(description="Measure Troth beside its peers. Exits with 1 if a target is missed.")
    parser.add_argument("peers", type=Path, help="a virtual environment with benchmarks/peers.txt installed")
    parser.add_argument("rows", nargs="*", help=f"any of {', '.join(ROWS)}; by default all")
    arguments = parser.parse_args()
    if unknown := set(arguments.rows) - ROWS.keys():
        parser.error(f"no row {min(unknown)}. The rows are {', '.join(ROWS)}.")
    if not (arguments.peers / "bin/inspect").exists():
        parser.error(f"{arguments.peers} is no virtual environment with benchmarks/peers.txt installed.")
    compile_troth()
    print("| Work | Peers | Troth | Target | Met |\n|---|---|---|---|---|")
    are_met = []
    for name in arguments.rows or ROWS:
        with tempfile.TemporaryDirectory() as folder:
            for row in ROWS[name](Bench(arguments.peers.absolute(), Path(folder))):
                print("|", " | ".join([*row[:-1], "yes" if row.is_met else "**no**"]), "|", flush=True)
                are_met.append(row.is_met)
    return int(not all(are_met))


if __name__ == "__main__":
    sys.exit(main())
