"""The size of report.html and the CPU time to render it, for a study with many cells and one with many items."""

import random
import sys
import tempfile
import time
import zlib
from pathlib import Path

from troth.auditors.progress import compute_progress
from troth.auditors.verdicts import counted_cells
from troth.ledger.open_source import open_source
from troth.reports.pages import render_pages
from troth.study._shared.frozen import FrozenStudy

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from studies import CONTRACT, DATA, Study

# Conditions, items, and numbers in an item's input. Each study has 5 seeds.
SIZES = ((20, 3_000, 400), (2, 100_000, 5))
PROBE = """
def probe(run, state, inputs):
    draws = np.random.default_rng([run.seed, *run.condition.encode()]).integers(-16, 16, len(inputs))
    return [str(max(0, draw)) for draw in draws]
"""


def measure(folder, conditions, items, length):
    draw = random.Random(0)
    rows = [{"input": [n, *draw.choices(range(1000), k=length)], "expected": "0"} for n in range(items)]
    named = CONTRACT["conditions"] | {f"c{n}": {"params": {"lr": n}} for n in range(2, conditions)}
    study = Study(folder, rows=DATA | {"holdout": rows}, probe=PROBE, conditions=named, seeds=list(range(5)))
    study.finish().expect(0)
    frozen = FrozenStudy(open_source(study.path))
    frozen.load_data()
    case, finish = frozen.history, frozen.latest_finish
    position, record = compute_progress(case, finish.code), frozen.record(finish)
    counted_cells(case, position)  # a run or an audit has loaded these by now
    started = time.process_time()
    html = render_pages(case, position, record, finish)["report.html"]
    seconds = time.process_time() - started
    coverage = next(line for line in study.read("report/report.md").splitlines() if line.endswith("no room |"))
    sizes = f"{len(html) // 1000:,} kB | {len(zlib.compress(html)) // 1000:,} kB"
    return f"| {5 * conditions} x {items:,} | {coverage.split(' | ')[3]} | {sizes} | {seconds:.1f} s |"


if __name__ == "__main__":
    print("| Cells x items | Items in the page | Size | Deflated | Rendering |\n|---|---|---|---|---|")
    for size in SIZES:
        with tempfile.TemporaryDirectory() as name:
            print(measure(name, *size))
