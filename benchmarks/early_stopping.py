"""What registered looks cost in errors, and what they save.

    python benchmarks/early_stopping.py simulate [--trials 2000]
    python benchmarks/early_stopping.py model

It prints the tables of docs/early-stopping.md.
"""

import argparse
import itertools
import json
import random
import tempfile
from pathlib import Path

import numpy as np
import workloads
import yaml
from processes import TROTH, timed

import troth
from troth.auditors.statistics.boundaries import Look

Tables = np.ndarray

# Each design's share of the evidence at each look, and the gain that it was planned to find.
DESIGNS = {
    "1 x 1,750, paired pass or fail, 5 looks over items": ((0.2, 0.4, 0.6, 0.8, 1.0), 0.03),
    "10 seeds, a normal number each, looks at 4 and 7": ((0.4, 0.7, 1.0), 1.0),
}
SUBJECT = """
from troth import Ask
def probe(run, state, inputs):
    return [Ask(f"What is {text}?", prefill=run.params["start"].format(text)) for text in inputs]
"""


def simulated(rng: np.random.Generator, design: str, gain: float) -> Tables:
    if "seeds" in design:
        return gain + rng.normal(size=(10, 1))
    return rng.choice([1.0, -1.0, 0.0], (1, 1750), p=[0.1 + gain / 2, 0.1 - gain / 2, 0.8])


def study(table: Tables, shares: tuple[float, ...], planned: float) -> tuple[bool, float]:
    """Whether `gain.low > 0` accepts, and the share used. `gain.high < planned` refutes."""
    for number, share in enumerate(shares, 1):
        seen = table[: round(share * len(table))] if len(table) > 1 else table[:, : round(share * table.size)]
        found = troth.interval(seen, level=1 - 2 * Look(shares, number).tail(0.025))
        if found.low > 0 or found.high < planned:
            break
    return found.low > 0, share


def simulate(trials: int) -> None:
    print("| Design | True gain | Accepts, % | Without looks, % | Evidence used, % |\n|---|--:|--:|--:|--:|")
    for (design, (shares, planned)), times in itertools.product(DESIGNS.items(), (0, 1, 2, 4)):
        rng = np.random.default_rng(times)
        tables = (simulated(rng, design, times * planned) for _ in range(trials // (5 if times else 1)))
        accepts, used, plain = np.mean([(*study(t, shares, planned), troth.interval(t).low > 0) for t in tables], 0)
        gain = f"{times}x the planned" if times else "none"
        print(f"| {design} | {gain} | {100 * accepts:.1f} | {100 * plain:.1f} | {100 * used:.0f} |", flush=True)


def on_a_model(folder: Path) -> None:
    """Does it help a small model to have its answer begin with the sum?"""
    pairs = random.Random(0).sample(list(itertools.product(range(1, 50), repeat=2)), 800)
    rows = "".join(json.dumps({"input": f"{a} + {b}", "expected": a + b}) + "\n" for a, b in pairs)
    contract = {
        "troth": 1,
        "kind": "experiment",
        "name": "sums",
        "model": {"id": workloads.MODEL, "max_new_tokens": 5},
        "data": {"holdout": {"file": "holdout.jsonl", "sealed": True, "public": True}},
        "conditions": {"sum": {"params": {"start": "{} ="}}, "words": {"params": {"start": "The answer is"}}},
        "phases": [{"name": "final", "probe": "holdout"}],
        "score": {"match": "exact", "extract": r"\A\s*(\d+)"},
        "metrics": {"gain": "holdout.sum - holdout.words"},
        "hypotheses": {
            "H1": {"claim": "It helps.", "rules": [{"ACCEPT": "gain.low > 0"}, {"REFUTE": "gain.high < 0.03"}]}
        },
    }
    for key in ("pi", "runner"):
        troth.keygen(folder / key)
    print("| Run | Seconds | Items | Verdict | Gain |\n|---|--:|--:|---|---|")
    for name, keys in {"with looks": {"looks": {"items": [0.25, 0.5, 0.75]}}, "in full": {}}.items():
        (path := folder / name).mkdir()
        for file, text in {
            "contract.yaml": yaml.safe_dump(contract | keys),
            "holdout.jsonl": rows,
            "subject.py": SUBJECT,
        }.items():
            (path / file).write_text(text)
        troth.freeze(path, key=folder / "pi", runner=folder / "runner.pub")
        seconds = timed(*TROTH, "run", path, "--key", folder / "runner").seconds
        audited = troth.audit(path, trust=folder / "pi.pub")
        gain, items = audited.metrics["gain"], len(list(troth.items(path))) // 2
        shown = f"{gain.mean:.3f} ({gain.low:.3f} to {gain.high:.3f})"
        print(f"| {name} | {seconds:.0f} | {items} | {audited.verdicts['H1']} | {shown} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure registered early stopping.")
    parser.add_argument("what", choices=["simulate", "model"])
    parser.add_argument("--trials", type=int, default=2_000, help="with no gain; each gain gets a fifth as many")
    given = parser.parse_args()
    if given.what == "simulate":
        simulate(given.trials)
    else:
        with tempfile.TemporaryDirectory() as folder:
            on_a_model(Path(folder))


if __name__ == "__main__":
    main()
