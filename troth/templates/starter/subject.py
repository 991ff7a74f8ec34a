"""Logistic regression on hashed letter trigrams."""

import zlib

import numpy as np

LABELS = ["request", "fault"]
BUCKETS = 512


def features(text):
    counts = np.zeros(BUCKETS)
    for start in range(len(text) - 2):
        counts[zlib.crc32(text[start : start + 3].lower().encode()) % BUCKETS] += 1
    return counts / max(np.linalg.norm(counts), 1)


def learn(run, rows):
    """Gets the lessons, shuffled by the seed. Only the named arrays that it returns survive."""
    weights = np.random.default_rng(run.seed).normal(0, 0.01, BUCKETS)
    for _ in range(10):
        errors = []
        for row in rows:
            x = features(row["input"])
            errors.append(LABELS.index(row["expected"]) - 1 / (1 + np.exp(-x @ weights)))
            weights += run.params["lr"] * errors[-1] * x
        run.log(error=np.abs(errors).mean())
    return {"weights": weights}


def probe(run, state, inputs):
    """Runs in a new process, with the inputs alone. Returns one answer for each."""
    return [LABELS[int(features(text) @ state["weights"] > 0)] for text in inputs]
