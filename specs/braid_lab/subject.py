"""Fly each flight, and hand over the braid's state. The referee lesions or resets it before any question is asked."""

from typing import Any

import flight
import lab
import numpy as np

import troth


def learn(run: troth.Run, rows: list[dict[str, Any]]) -> flight.State:
    states = []
    for plan in sorted((row["input"] for row in rows), key=lambda plan: plan["flight"]):
        braid = flight.Braid()
        for sample in flight.fly(plan, np.random.default_rng([run.seed, plan["flight"]])):
            braid.observe(sample)
        states.append(braid.state)
    return {name: np.stack([state[name] for state in states]) for name in states[0]}


def probe(run: troth.Run, state: flight.State, inputs: list[dict[str, Any]]) -> list[str]:
    answers = []
    for asked in inputs:
        braid = flight.Braid({name: tensors[asked["flight"]] for name, tensors in state.items()})
        for sample in flight.after_fork(np.random.default_rng(run.seed)) if run.phase == "fork" else ():
            braid.observe(sample)
        answers.append(braid.answer(asked["question"]))
    return answers


def measure(run: troth.Run) -> dict[str, float]:
    return lab.results(lab.Settings(**run.params))
