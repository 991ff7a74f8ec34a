"""The parts of Troth that are timed inside a process, since no command does one of them alone."""

import json
import statistics
import sys
import time
from pathlib import Path
from timeit import repeat

sys.path.insert(0, str(Path(__file__).parents[1]))

import workloads

import troth
from troth.contracts.schema import Limits
from troth.runners.backends.transformers.backend import TransformersBackend

_CLOCK_READER = b"""
import time
def measure(run):
    now = time.monotonic()
    return {"now": now, "width": run.model.config.hidden_size}
"""


def digest(model, copy):
    """Also saves the same bytes as a file, for the peer."""
    from troth.runners.backends.torch_watch.digests import digest_tensors
    from troth.runners.backends.transformers.watched_model import WatchedModel

    network = WatchedModel(Path(model), TransformersBackend(id=model), "cpu").network
    network.save_pretrained(copy)
    tensors = [*network.parameters(), *network.buffers()]
    Path("/proc/self/clear_refs").write_text("5")  # starts this process's peak memory anew
    before = _peak_bytes()
    seconds = min(repeat(lambda: digest_tensors(tensors), number=1, repeat=7))
    return {"speed": sum(tensor.nbytes for tensor in tensors) / seconds, "copied": _peak_bytes() - before}


def _peak_bytes():
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def cell(model):
    from troth.records.cells import Cell
    from troth.runners.workers.pool import Pool
    from troth.runners.workers.preloading import setup_for
    from troth.runners.workers.wire import Job

    code, starts, wholes = {"subject.py": _CLOCK_READER}, [], []
    handler, copy = "troth.phases.measure.worker:measure", TransformersBackend(id=model).worker_model(Path(model))
    pool = Pool(setup_for(Limits(), code, {}, [handler], copy), Limits())
    try:
        pool.self_test()
        for seed in range(7):
            job = Job(
                kind="measure",
                cell=Cell("bench", "only", seed),
                function="subject.py:measure",
                handler=handler,
                has_model=True,
                lends_model=True,
                watch_model=True,
            )
            asked = time.monotonic()
            starts.append(pool.run(job, b"", code).reply.numbers[0]["now"] - asked)
            wholes.append(time.monotonic() - asked)
    finally:
        pool.close()
    return {"start": statistics.median(starts), "whole": statistics.median(wholes)}


def monitor(folder, count):
    contract, log, rows = (
        Path(folder, "contract.yaml"),
        Path(folder, "log.parquet"),
        list(workloads.log_rows(int(count))),
    )
    contract.write_text(workloads.OBLIGATIONS)
    workloads.write_rows(log.with_suffix(".jsonl"), rows)
    workloads.write_parquet(log, rows)
    system, found = workloads.Replaying(rows), {}
    ways = {"parquet": lambda: troth.monitor(contract, log), "live": lambda: workloads.watch(system, contract, rows)}
    for name, way in ways.items():
        if (wrong := way().details["wrong"]["instruction"]) != len(rows) // workloads.WRONG_EVERY:
            sys.exit(f"Troth ({name}) found {wrong} wrong answers.")
        found[name] = len(rows) / min(repeat(way, "import gc; gc.enable()", number=1, repeat=3))
    return found


if __name__ == "__main__":
    print(json.dumps({"digest": digest, "cell": cell, "monitor": monitor}[sys.argv[1]](*sys.argv[2:])))
