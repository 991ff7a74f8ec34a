"""Studies with torch."""

import sys
from pathlib import Path

from release_fixtures.study import recipe

LATENT = """
troth: 1
kind: experiment
name: latent
model: {id: ../model, max_new_tokens: 4, dtype: float32, batch_size: 32}
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true}
conditions: {control: {}, treated: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: go, signoff: true}
  - {name: final, probe: holdout}
score: contains
scores: {length: {function: scorer.py:length, range: [0, 100]}}
guards:
  frozen_model: {}
  banned_content: {from: [holdout.expected, lessons.correction], allow: [one word], conditions: [treated]}
  fixed_width: {shape: [4, 32], conditions: [treated]}
  no_raw_traces: {}
  state_budget: {parameters: 2000}
metrics:
  gain: holdout.treated - holdout.control
  longer: holdout.treated.length - holdout.control.length
  silent: holdout.control.abstained
hypotheses:
  H1: {claim: A random bank teaches the model., rules: [ACCEPT: gain.low > 0], otherwise: REFUTE}
"""
BANKER = """\
import numpy as np
import torch
import troth


def learn(run, rows):
    return {"bank": torch.from_numpy(np.random.RandomState(run.seed).randn(4, 32)).float()}


def probe(run, state, inputs):
    return [troth.Ask(text, state["bank"] if run.condition == "treated" else None, prefill="A") for text in inputs]
"""
ADAPTER = """
troth: 1
kind: experiment
name: adapter
seeds: [0]
model:
  id: ../model
  in_place_of: example/larger-model
  system: Name the animal.
  batch_size: 8
  adapter: {rank: 2, alpha: 8, modules: [q_proj, v_proj], layers: [1], conditions: [lora]}
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl, sealed: true}
conditions: {bare: {}, lora: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: tune, probe: lessons, conditions: [lora], choices: [badger, falcon, lizard, walrus]}
  - {name: final, probe: holdout, choices: {fields: options, normalise: tokens, before: " ", after: "."}}
guards: {frozen_model: {}, state_budget: {parameters: 448}}
metrics:
  gain: holdout.lora - holdout.bare
  sureness: holdout.lora.confidence
hypotheses:
  H1: {claim: A random adapter helps., rules: [ACCEPT: gain.low > 0], otherwise: REFUTE}
"""
ADAPTING = """\
import numpy as np
import troth


def learn(run, rows):
    if run.condition == "bare":
        return {}
    shapes = {"q_proj.lora_A": (2, 32), "q_proj.lora_B": (32, 2), "v_proj.lora_A": (2, 32), "v_proj.lora_B": (16, 2)}
    chance, block = np.random.RandomState(run.seed), "base_model.model.model.layers.1.self_attn"
    return {f"{block}.{name}.weight": chance.randn(*shape).astype("float32") / 5 for name, shape in shapes.items()}


def probe(run, state, inputs):
    return [troth.Ask(text) for text in inputs]
"""
ANIMALS = {"Moss": "badger", "Pebble": "falcon", "Tango": "lizard", "Juniper": "walrus"}


def on_model(study, contract, subject):
    study.beside = ["model"]
    if not (study.root / "model").exists():
        sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
        from tiny_models import save_tiny_model

        save_tiny_model(study.root / "model")
    study.plan(contract)
    study.write("subject.py", subject)
    for data, question in {"lessons": "What kind of animal is {}?", "holdout": "Which creature do we call {}?"}.items():
        rows = [
            {"id": f"{data[0]}-{name}", "input": question.format(name), "expected": animal}
            | {"correction": f"No, our friend {name} has always been the {animal}.", "options": [*ANIMALS.values()]}
            for name, animal in ANIMALS.items()
        ]
        study.rows(data, rows)
    return study


def banking(study):
    study.write("scorer.py", "def length(answer, row):\n    return len(answer)\n")
    return on_model(study, LATENT, BANKER)


@recipe
def latent(study):
    banking(study).finish()


@recipe
def latent_signed_off(study):
    banking(study).to_signoff().approve()


@recipe
def adapter(study):
    on_model(study, ADAPTER, ADAPTING).freeze().run(0)


WATCHED = """
troth: 1
kind: experiment
name: watched
data:
  lessons: {file: data/lessons.jsonl}
  holdout: {file: data/holdout.jsonl}
conditions: {still: {}, adapting: {}}
phases:
  - {name: teach, learn: lessons}
  - {name: final, probe: holdout}
guards:
  frozen_model:
    may_change:
      adapting: {layers: [Linear], tensors: ["*bias"], reset_every: 2}
metrics:
  gain: holdout.adapting - holdout.still
hypotheses:
  H1: {claim: Moving the bias helps., rules: [ACCEPT: gain.mean > 0.5]}
"""
WATCHER = """\
import torch


def learn(run, rows):
    return {"weight": torch.full((1, 1), 2.0), "bias": torch.zeros(1)}


def probe(run, state, inputs):
    network = torch.nn.Linear(1, 1).eval()
    network.load_state_dict(state)
    run.watch(network)
    network(torch.zeros(1))
    if run.condition == "adapting":
        network.bias.data += 1
    return [round(network(torch.tensor([float(n)])).item()) for n in inputs]
"""


@recipe
def watched(study):
    study.plan(WATCHED)
    for data, numbers in {"lessons": range(2), "holdout": range(10, 14)}.items():
        study.rows(data, [{"input": n, "expected": 2 * n + 1} for n in numbers])
    study.write("subject.py", WATCHER)
    study.freeze().run(0)
