"""Build plans and observations without running a study."""

import json
import re
from pathlib import Path

import numpy as np
import pytest

from troth.auditors.statistics.verdicts import analyse
from troth.contracts.compile import ContractError, parse_contract
from troth.records.results import Observations, TableKey

DOCS = Path(__file__).parents[2] / "docs" / "analysis.md"
BLOCKS = re.findall(r"```yaml\n(.*?)```", DOCS.read_text(), re.DOTALL)
SHAPES = {re.search(r"^name: (\w+)", block, re.MULTILINE)[1]: block for block in BLOCKS if block.startswith("troth: 1")}

BASE = {
    "troth": 1,
    "kind": "experiment",
    "name": "kit",
    "seeds": [0, 1, 2, 3, 4],
    "data": {"dev": {"file": "dev.jsonl"}, "holdout": {"file": "holdout.jsonl", "sealed": True}},
    "conditions": {"a": {}, "b": {}, "c": {}},
    "scores": {"real": {"function": "scorer.py:real"}, "grade": {"function": "scorer.py:grade", "range": [0, 100]}},
    "phases": [
        {"name": "teach", "learn": "dev"},
        {"name": "train", "measure": ["loss"]},
        {"name": "develop", "probe": "dev", "numbers": ["confidence"]},
        {"name": "final", "probe": "holdout", "numbers": ["confidence"]},
    ],
}
GAIN = {"gain": "holdout.a - holdout.b"}


def hypothesis(*rules, **keys):
    return {"claim": "It works.", "rules": [{"ACCEPT": r} if not isinstance(r, dict) else r for r in rules], **keys}


def parsed(rule="holdout.a > 0.5", metrics=None, **keys):
    tree = BASE | {"metrics": GAIN | (metrics or {}), "hypotheses": {"H": hypothesis(rule, otherwise="NO")}} | keys
    return parse_contract(json.dumps(tree).encode())


def refusal(*args, **keys):
    with pytest.raises(ContractError) as caught:
        parsed(*args, **keys)
    return str(caught.value)


def with_phase(phase, before="final"):
    place = [other["name"] for other in BASE["phases"]].index(before) if before else len(BASE["phases"])
    return [*BASE["phases"][:place], phase, *BASE["phases"][place:]]


def observed(tables, seeds=5, labels=None, calibrated=None):
    """Keys are `condition`, for the final scores, or `phase.condition[.column]`. One row serves every seed."""
    keyed = {
        TableKey(*(name if "." in name else f"final.{name}").split(".")): np.array(
            values if np.ndim(values) == 2 else [values] * seeds, dtype=float
        )
        for name, values in tables.items()
    }
    return Observations(range(seeds), keyed, labels or {}, calibrated or {})


def judged(tables, *args, labels=None, calibrated=None, overruled=None, **keys):
    plan = parsed(*args, **keys).plan
    return analyse(plan, observed(tables, len(plan.seeds), labels, calibrated), overruled or {})


def verdict(tables, *args, **keys):
    return judged(tables, *args, **keys).hypotheses["H"].verdict


def figure(expression, tables, **keys):
    return judged(tables, metrics={"x": expression}, **keys).metrics["x"]


def right(count, of):
    return [1] * count + [0] * (of - count)


def normal(seed, shape=(5, 40), mean=0):
    return np.random.default_rng(seed).normal(mean, 1, shape)


def symmetric(seed, count=40):
    """Scores with no skew and a mean of 0, on which the default interval is Student's."""
    return np.ravel([(score, -score) for score in normal(seed, count // 2)])


def ends(result):
    return result.low, result.high
