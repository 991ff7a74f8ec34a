"""Time every command and Python entry point on an input, and on one ten times as large. docs/speed.md has the method.

python benchmarks/commands.py [AXIS ...]
"""

import argparse
import contextlib
import gc
import io
import math
import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import workloads
from processes import compile_troth

import troth
from troth.cli.app import invoke
from troth.errors import Exit

# Ten times the work, with room for sorting and for noise. Below the least time, noise can give any factor.
MOST_GROWTH, LEAST_SECONDS = 15, 0.1
STUDY_STEPS = {
    "check": "check study",
    "try": "try study",
    "freeze": "freeze study --key pi",
    "register": "register study",
    "amend": "amend study --key pi --reason Retitled. --yes",
    "run, to the sign-off": "run study --key pi",
    "approve": "approve study --key pi --yes",
    "run, the holdout": "run study --key pi",
    "status": "status study",
    "items": "items study",
    "pack": "pack study study.zip",
    "diff": "diff study study.zip",
    "audit": "audit study --trust pi.pub",
    "audit --replay": "audit study --trust pi.pub --replay",
    "deviate": "deviate study --key pi --reason Late.",
    "unseal": "unseal study --key pi",
}


def command(arguments, exits=(Exit.DONE, Exit.WAITING, Exit.DEVIATED)):
    printed = io.StringIO()
    with contextlib.redirect_stdout(printed), contextlib.redirect_stderr(printed):
        code = invoke(arguments.split())
    if code not in exits:
        sys.exit(f"troth {arguments} exited with {code}:\n{printed.getvalue()[-3000:]}")


def study_steps():
    for name, arguments in STUDY_STEPS.items():
        if name == "amend":
            contract = Path("study/contract.yaml")
            contract.write_text(contract.read_text().replace("title: ", "title: Amended. "))
        yield f"`{name}`", partial(command, arguments)


def items(size):
    """holdout items"""
    workloads.starter(Path(), workloads.tickets(size))
    for name in ("lessons", "dev"):
        workloads.write_rows(Path(f"study/data/{name}.jsonl"), workloads.tickets(size // 10, name))
    return study_steps()


def cells(size):
    """cells, by more seeds, with a fallback"""
    fallback = {"seeds": [0, 1], "if_seed_exceeds": "1 h"}
    workloads.starter(Path(), seeds=list(range(max(3, size // 6))), fallback=fallback)
    return study_steps()


def conditions(size):
    """conditions, of 6 cells each"""
    named = {"control": {"params": {"lr": 0}}, "treated": {"params": {"lr": 1}}}
    more = {f"c{n}": {"params": {"lr": n}} for n in range(2, size)}
    workloads.starter(Path(), seeds=[0, 1], conditions=named | more)
    return study_steps()


def streams(size):
    """streams of 20 events, with lesions"""
    streamed = {"stream": True, "lesions": {"channels": ["last", "spare"]}}
    tune, final = {"name": "tune", "probe": "dev"} | streamed, {"name": "final", "probe": "holdout"} | streamed
    workloads.starter(
        Path(),
        workloads.streams(size, 20),
        workloads.CARRYING,
        seeds=[0, 1],
        phases=[{"name": "teach", "learn": "lessons"}, tune, {"name": "go", "signoff": True}, final],
        guards={"carried_budget": {"numbers": 2}},
    )
    workloads.write_rows(Path("study/data/dev.jsonl"), workloads.streams(size // 10, 19))
    return study_steps()


def logs(size):
    """log rows"""
    rows, contract = list(workloads.log_rows(size)), Path("contract.yaml")
    contract.write_text(workloads.OBLIGATIONS)
    workloads.write_rows(Path("log.jsonl"), rows)
    workloads.write_parquet("log.parquet", rows)
    for kind, log in (("Parquet", "log.parquet"), ("JSON Lines", "log.jsonl")):
        yield f"`monitor`, {kind}", partial(command, f"monitor {contract} {log}", exits=(Exit.VIOLATED,))
    yield "`troth.Watch`", partial(workloads.watch, workloads.Replaying(rows), contract, rows)


def tables(size):
    """items by 10 seeds"""
    call = partial(troth.interval, np.random.default_rng(0).normal(size=(10, size)))
    # The best counts, since a virtual machine can take longer to supply new memory than the call takes.
    yield from [("`troth.interval`", call)] * 5


def passes(size):
    """forward passes"""
    import torch

    module, given = torch.nn.Linear(256, 256).requires_grad_(False), torch.ones(8, 256)

    def guarded():
        with troth.guard(module, {"guards": {"frozen_model": {}}}):
            for _ in range(size):
                module(given)

    yield "`troth.guard`", guarded


def fixed(_):
    """no input"""
    for arguments in ("init study", "keygen pi", "schema"):
        yield f"`{arguments.split()[0]}`", partial(command, arguments)
    Path("contract.yaml").write_text(workloads.OBLIGATIONS)
    yield "`troth.obligations`", partial(troth.obligations, "contract.yaml")


# Each with its smaller size. A smaller table would fit in the processor's cache, and its larger one would not.
AXES = {items: 10_000, cells: 96, conditions: 5, streams: 500, logs: 100_000, tables: 300_000, passes: 1_000, fixed: 0}


def cpu_seconds():
    """Workers count too, once they have ended."""
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(axis, size):
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for name, step in axis(size):
            gc.collect()
            started = cpu_seconds()
            step()
            seconds[name] = min(cpu_seconds() - started, seconds.get(name, math.inf))
    return seconds


def shown(small, large):
    if large is None:
        return f"{small:.2f}"
    growth = f"{large / small:.1f}x"
    return f"{small:.2f}, {large:.2f}: {f'**{growth}**' if is_too_steep(small, large) else growth}"


def is_too_steep(small, large):
    return large is not None and large > max(MOST_GROWTH * small, LEAST_SECONDS)


def print_tables(found):
    """The axes of a study share a table, and the rest have a row for each step."""

    def sizes(axis):
        return f"{AXES[axis]:,}, {10 * AXES[axis]:,} {axis.__doc__}" if AXES[axis] else axis.__doc__

    if studies := [axis for axis in found if "`check`" in found[axis]]:
        print("| Command |", " | ".join(map(sizes, studies)), f"|\n|---|{'---|' * len(studies)}")
        for name in found[studies[0]]:
            print(f"| {name} |", " | ".join(shown(*found[axis][name]) for axis in studies), "|")
    if others := [axis for axis in found if axis not in studies]:
        print("\n| Command | Input | Seconds and growth |\n|---|---|---|")
        for axis in others:
            for name, pair in found[axis].items():
                print(f"| {name} | {sizes(axis)} | {shown(*pair)} |")


def main():
    named = {axis.__name__: axis for axis in AXES}
    parser = argparse.ArgumentParser(description="Time each command. Exits with 1 if one grows faster than its work.")
    parser.add_argument("axes", nargs="*", help=f"any of {', '.join(named)}; by default all")
    chosen = parser.parse_args().axes or named
    if unknown := set(chosen) - named.keys():
        parser.error(f"no axis {min(unknown)}. The axes are {', '.join(named)}.")
    compile_troth()
    gc.set_threshold(100_000)  # as the `troth` command has it
    found = {}
    for axis in map(named.get, chosen):
        print(f"Timing {axis.__name__}", file=sys.stderr)
        size = AXES[axis]
        measure(axis, size // 10)  # imports would hide the growth
        small, large = measure(axis, size), measure(axis, 10 * size) if size else {}
        found[axis] = {name: (seconds, large.get(name)) for name, seconds in small.items()}
    print_tables(found)
    return int(any(is_too_steep(*pair) for steps in found.values() for pair in steps.values()))


if __name__ == "__main__":
    sys.exit(main())
