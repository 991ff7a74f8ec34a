"""Small versions of specs/notepad and specs/reward_gate."""

import importlib
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import yaml
from studies import Study

SPECS = Path(__file__).parents[2] / "specs"
RULES = ["mamba", "deltanet", "titans"]


def contract_of(name):
    return yaml.safe_load((SPECS / name / "contract.yaml").read_text())


def small(root, contract, **counts):
    """The study with one seed, and for each data set the count that is given for the last word of its name."""
    for data, source in contract["data"].items():
        source["params"]["count"] = counts[data.split("_")[-1]]
    study = Study(root, rows={}, **(contract | {"seeds": [0]}))
    for module in (SPECS / contract["name"]).glob("*.py"):
        study.write(module.name, module.read_bytes())
    return study


def test_the_rewards_decide_what_the_notepad_keeps_and_every_claim_can_fail(tmp_path):
    swapped = {"recall": {"params": {"reward": "recency"}}, "recency": {"params": {"reward": "recall"}}}
    study = small(tmp_path, contract_of("notepad") | {"conditions": swapped}, lessons=4000, dev=5, test=200)
    study.finish().expect(0)
    audited = study.audit().expect(0).json
    means = {name: figure["mean"] for name, figure in audited["metrics"].items()}
    assert list(audited["verdicts"].values()) == ["REFUTE"] * 6
    assert means["recency_accuracy"] > 0.9 and means["recall_accuracy"] < 0.4
    assert means["recency_writes"] < 4 and means["recall_writes"] > 8
    assert all(title in study.read("report/report.md") for title in ("Write rate by position", "The rule learned"))


CHEAT = """
honest_carry = carry


def blank(run, state):
    return {{"slots": np.zeros({slots}, int)}}


def carry(run, state, carried, events):
    position, category, type_ = np.array(events)[:, 0].T
    pads = honest_carry(run, state, {{"slots": carried["slots"][:, :3] % 19}}, events)["slots"]
    fourth = code(category, type_)[:, None]
    return {{"slots": {slots_after}}}
"""
NOTEPADS = {
    "honest": (3, "pads", None),
    "a fourth slot": (4, "np.hstack([pads, fourth])", "carries 4 numbers"),
    "a fourth slot in mid-stream": (3, "np.hstack([pads, fourth]) if position[0] == 5 else pads", "carries 4 numbers"),
    "packed in mid-stream": (3, "pads + [19, 0, 0] * fourth * (position[0] == 5)", "from 0 to 18"),
    "packed as a fraction": (3, "pads + fourth / 32", "not whole"),
}


@pytest.mark.parametrize("notepad", NOTEPADS)
def test_a_notepad_that_carries_a_fourth_item_is_invalid(tmp_path, notepad):
    slots, slots_after, cause = NOTEPADS[notepad]
    study = small(tmp_path, contract_of("notepad"), lessons=5, dev=5, test=5)
    study.write("subject.py", study.read("subject.py") + CHEAT.format(slots=slots, slots_after=slots_after))
    result = study.finish().expect(4 if cause else 0)
    verdicts = set(result.json["verdicts"].values())
    if cause:
        assert (verdicts, result.codes) == ({"INVALID"}, {"carried_budget"})
        assert cause in result.text
    else:
        assert "INVALID" not in verdicts
        study.audit().expect(0)


def test_a_gate_is_refuted_only_where_its_ceiling_has_learned(tmp_path):
    contract = yaml.safe_load(
        (SPECS / "reward_gate/contract.yaml").read_text().replace("96", "25").replace("384", "26")
    )
    contract["params"]["steps"] = 60
    contract["conditions"]["mamba"]["params"]["steps"] = 0
    contract["conditions"]["titans"]["params"]["noise"] = 1e-9  # every rollout of a group is the same
    for phase in contract["phases"]:
        if phase["name"].startswith("develop"):
            phase["conditions"] = [f"{rule}_signal_reward" for rule in phase["conditions"]]
    study = small(tmp_path, contract, lessons=200, dev=2, test=150)
    study.finish().expect(0)
    verdicts = study.audit().expect(0).json["verdicts"]
    assert verdicts == {"H-mamba": "BLOCKED", "H-deltanet": "ACCEPT", "H-titans": "REFUTE"}


@pytest.fixture
def gates(monkeypatch):
    """The modules of specs/reward_gate."""
    names = ("tasks", "rules", "signals", "subject")
    monkeypatch.syspath_prepend(SPECS / "reward_gate")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield SimpleNamespace(**{name: importlib.import_module(name) for name in names})
    for name in names:
        del sys.modules[name]


def rows_for(gates, rule, seed, count):
    return list((gates.tasks.forgetting if rule == "titans" else gates.tasks.selecting)(seed, [24], count))


def trained(gates, rule, signal, steps):
    torch.manual_seed(0)
    params = {"rule": rule, "signal": signal, "steps": steps, "batch": 32, "lr": 0.1, "rollouts": 16, "noise": 1}
    run = SimpleNamespace(params=params, log=lambda **point: None)
    return run, gates.subject.learn(run, rows_for(gates, rule, 1, 300))


@pytest.mark.parametrize("rule", RULES)
def test_a_reward_trains_the_gate_and_a_shuffled_one_does_not(gates, rule):
    def accuracy(signal):
        (run, state), rows = trained(gates, rule, signal, 150), rows_for(gates, rule, 2, 200)
        carried = {name: torch.stack([own] * len(rows)) for name, own in gates.subject.blank(run, state).items()}
        carried = gates.subject.carry(run, state, carried, [row["input"]["events"] for row in rows])
        answers = gates.subject.answer(run, state, carried, [row["input"]["query"] for row in rows])
        return sum(answer == row["expected"] for answer, row in zip(answers, rows, strict=True)) / len(rows)

    assert accuracy("reward") > 0.85 > 0.75 > accuracy("shuffled")


def steps_taken(gates, monkeypatch, rule, signal):
    """The state and the inputs at each event of one training step."""
    memory, taken = gates.rules.RULES[rule].memory, []

    def step(state, **inputs):
        taken.append((state, inputs))
        return type(memory).step(state, **inputs)

    monkeypatch.setattr(memory, "step", step)
    trained(gates, rule, signal, 1)
    assert len(taken) == 24
    return taken


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("signal", ["reward", "recency", "shuffled", "backprop"])
def test_only_backpropagation_has_a_gradient_through_the_recurrence(gates, monkeypatch, rule, signal):
    taken = steps_taken(gates, monkeypatch, rule, signal)
    in_graph = any(tensor.requires_grad for state, inputs in taken for tensor in (state | inputs).values())
    assert in_graph == (signal == "backprop")


@pytest.mark.parametrize(("rule", "gate"), list(zip(RULES, ["delta", "beta", "alpha"], strict=True)))
def test_the_rollouts_of_a_group_differ_in_the_gate_alone(gates, monkeypatch, rule, gate):
    def differing(tensors):
        groups = {name: own.reshape(32, 16, -1) for name, own in tensors.items() if len(own) > 1}
        return {name for name, own in groups.items() if (own != own[:, :1]).any()}

    taken = steps_taken(gates, monkeypatch, rule, "reward")
    assert differing(taken[0][0]) == set()
    assert all(differing(inputs) == {gate} for _, inputs in taken)


@pytest.mark.parametrize("rule", ["deltanet", "titans"])
def test_each_task_expects_the_latest_note_unless_it_was_wiped(gates, rule):
    for row in rows_for(gates, rule, 3, 200):
        events, query = row["input"]["events"], row["input"]["query"]
        last = [event for event in events if event == ["wipe"] or event[:2] == ["note", query]][-1]
        assert row["expected"] == (gates.tasks.NOTHING if last == ["wipe"] else last[2])
        assert len(events) == row["length"] == 24
