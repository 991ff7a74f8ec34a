"""Ordinary methods, written as people write them, run in a worker and raise no alarm."""

import random
import sys

import pytest
from studies import CONTRACT, Study

K_MEANS = """
import numpy as np
from sklearn.cluster import KMeans
centres = KMeans(2, n_init=1, random_state=0).fit(np.arange(20.0).reshape(10, 2)).cluster_centers_
print(f"spread={centres.std()}")
"""
CHAIN = """
def learn(run, rows):
    table = {}
    for row in rows:
        words = f"{row['input']} {row['expected']}".split()
        for at in range(3, len(words)):
            counts = table.setdefault(KEY(words[at - 3 : at]), {})
            counts[words[at]] = counts.get(words[at], 0) + 1
    return {"table": np.frombuffer(STORED, np.uint8)}
"""
WORDS = [
    ["yesterday", "afterwards", "sometimes", "meanwhile"],
    ["our", "their", "another"],
    ["teacher", "neighbour", "electrician", "grandmother"],
    ["walked", "whistled", "hesitated", "wandered"],
    ["inside", "beside", "towards"],
    ["the", "that"],
]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines workers")
@pytest.mark.parametrize("as_a_script", [False, True])
def test_scikit_learn_runs_in_a_worker_without_a_warning(tmp_path, as_a_script):
    measure = {"name": "fit", "measure": ["spread"]} | ({"command": "python fit.py"} if as_a_script else {})
    top = "def measure(run):\n    import fit\n    return {'spread': fit.centres.std()}"
    study = Study(
        tmp_path,
        top=top,
        phases=[measure, *CONTRACT["phases"]],
        conditions={"treated": {"params": {"lr": 1}}},
        metrics={"gain": "holdout.treated"},
    )
    study.write("fit.py", K_MEANS)
    assert "Warning" not in study.rehearse().expect(0).err


@pytest.mark.parametrize(
    ("key", "stored", "exit_code"),
    [
        ("' '.join", "json.dumps(table).encode()", 0),
        ("' '.join", "pickle.dumps(table)", 0),
        ("tuple", "repr(table).encode()", 0),
        ("' '.join", "json.dumps({row['input']: 1 for row in rows}).encode()", 4),
    ],
    ids=["as JSON", "pickled", "with tuples", "whole lessons as keys"],
)
def test_a_markov_chain_is_no_raw_trace(tmp_path, key, stored, exit_code):
    chance = random.Random(0)
    sentences = list(dict.fromkeys(" ".join(map(chance.choice, WORDS)) for _ in range(90)))
    rows = [{"input": sentence, "expected": chance.choice(["garden", "kitchen"])} for sentence in sentences]
    study = Study(
        tmp_path,
        rows={"lessons": rows[:60], "holdout": rows[60:]},
        top="import json, pickle",
        learn=CHAIN.replace("KEY", key).replace("STORED", stored),
        probe="def probe(run, state, inputs):\n    return ['garden'] * len(inputs)",
        guards={"no_raw_traces": {}},
    )
    study.rehearse().expect(exit_code)
