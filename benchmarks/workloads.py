"""The prompts, studies and logs that peers.py and commands.py time."""

import itertools
import json
import random

import yaml

import troth

MODEL, NEW_TOKENS, BATCH, PROMPTS = "HuggingFaceTB/SmolLM2-135M-Instruct", 12, 64, 128
QUESTIONS = [
    "Where does the {} live?",
    "Describe the {} in one sentence.",
    "What does a young {} eat in winter?",
    "Name one enemy of the {}.",
    "Is it wise to keep the {} as a pet, and why?",
    "How fast can the {} move?",
    "Write the first line of a poem about the {}.",
    "My daughter asked me why the {} sleeps so much. What should I tell her?",
]
ANIMALS = "badger falcon lizard walrus gibbon magpie beaver otter heron camel salmon moose lynx squid bison toad"
WORDS = "river stone market window garden letter engine winter bridge yellow quiet carry open under after seven old"
# Subjects that cost nothing, so that the time is Troth's.
LABELLING = """
import numpy as np
def learn(run, rows): return {"lr": np.array([run.params["lr"]])}
def probe(run, state, inputs): return ["fault" if run.params["lr"] else "request"] * len(inputs)
"""
CARRYING = """
import numpy as np
def learn(run, rows): return {"lr": np.array([run.params["lr"]])}
def blank(run, state): return {"last": np.zeros(1), "spare": np.zeros(1)}
def carry(run, state, carried, events): return carried | {"last": np.array([[float(own[-1])] for own in events])}
def answer(run, state, carried, queries): return [int(last[0] * (run.params["lr"] > 0)) for last in carried["last"]]
"""
ASKING = """
from troth import Ask
def probe(run, state, inputs): return [Ask(text) for text in inputs]
"""
MODES = ("HOLD", "RUN", "STOP")
WINDOW_ROWS, DEADLINE = 720_000, 0.05
OBLIGATIONS = f"""
troth: 1
kind: obligations
name: bench
obligations:
  instruction: {{d: {WINDOW_ROWS} ms, f: mode, u: {{event: command, authorised: true}}, r: job_close, l: {DEADLINE} s}}
"""
WRONG_EVERY = 100_000


def short_prompts():
    prompts = [question.format(animal) for question, animal in itertools.product(QUESTIONS, ANIMALS.split())]
    return random.Random(0).sample(prompts, PROMPTS)


def long_prompts():
    """All of one length, so that sorting them gains nothing either."""
    chance, starts = random.Random(0), itertools.product(WORDS.split(), ANIMALS.split())
    return [" ".join([*start, *chance.choices(WORDS.split(), k=128)]) for start in list(starts)[::2][:PROMPTS]]


def tickets(count, kind="Ticket"):
    return ({"input": f"{kind} {n} is open.", "expected": "fault" if n % 3 else "request"} for n in range(count))


def streams(count, events):
    chance = random.Random(0)
    for _ in range(count):
        drawn = chance.choices(range(1000), k=events)
        yield {"input": {"events": drawn, "query": "last"}, "expected": drawn[-1]}


def write_rows(path, rows):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


def starter(folder, holdout=None, subject=LABELLING, **terms):
    """`study`, as `troth init` writes it but for these terms, and the key `pi`. None drops a term."""
    troth.init(folder / "study")
    troth.keygen(folder / "pi")
    (folder / "study/subject.py").write_text(subject)
    if holdout is not None:
        write_rows(folder / "study/data/holdout.jsonl", holdout)
    path = folder / "study/contract.yaml"
    contract = yaml.safe_load(path.read_text()) | terms
    path.write_text(yaml.safe_dump({key: own for key, own in contract.items() if own is not None}, sort_keys=False))


def one_cell(folder, holdout, subject=LABELLING, **terms):
    """What an evaluation harness does: one pass over the holdout, scored."""
    plain = {
        "seeds": [0],
        "data": {"holdout": {"file": "data/holdout.jsonl", "sealed": True, "public": True}},
        "conditions": {"only": {"params": {"lr": 1}}},
        "phases": [{"name": "final", "probe": "holdout"}],
        "guards": None,
        "metrics": {"accuracy": "holdout.only"},
        "hypotheses": {"H1": {"claim": "Most are right.", "rules": [{"ACCEPT": "accuracy.mean > 0.5"}]}},
    }
    starter(folder, holdout, subject, **plain | terms)


def log_rows(count):
    """A row a millisecond: 89% readings, 9% commands, 1% resets, 1% answers. A few answers are wrong."""
    mode = None
    for row in range(count):
        t, place = row / 1000, row % 100
        if place == 99:
            value = "WRONG" if row % WRONG_EVERY == 99 else mode
            yield {"t": t, "event": "answer", "obligation": "instruction", "value": value, "latency": 0.004}
        elif place == 0:
            yield {"t": t, "event": "job_close"}
        elif place % 10 == 9:
            value, authorised = MODES[row // 10 % 3], place % 20 == 19
            mode = value if authorised else mode
            yield {"t": t, "event": "command", "value": value, "authorised": authorised}
        else:
            yield {"t": t, "event": "temperature", "value": 20 + row % 977 / 8}


class Replaying:
    """A system that costs nothing: it gives the answers that the log holds."""

    def __init__(self, rows):
        self.answers = {row["t"]: row["value"] for row in rows if row["event"] == "answer"}

    def observe(self, event):
        pass

    def answer(self, obligation, t):
        return self.answers[t]


def watch(system, contract, rows):
    watched = troth.Watch(system, contract)
    for row in rows:
        if row["event"] == "answer":
            watched.answer(row["obligation"], row["t"])
        else:
            watched.observe(row)
    return watched.outcome()


def write_parquet(path, rows):
    import polars as pl

    types = {"t": float, "event": str, "obligation": str, "value": str, "latency": float, "authorised": bool}
    pl.DataFrame(rows, schema=types, strict=False).write_parquet(path)
