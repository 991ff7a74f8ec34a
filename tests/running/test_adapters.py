"""A LoRA adapter as the learned state: the subject trains it with peft, and the referee applies it."""

import importlib
import sys
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch
import transformers
from studies import MODEL_DATA, Study, troth
from tiny_models import save_tiny_model

from troth.auditors.tasks import task_for
from troth.errors import UsageError, WorkerError
from troth.ledger.sources import Folder
from troth.records.cells import Cell
from troth.records.tensors import read_tensors
from troth.runners.backends.base import Request
from troth.runners.backends.transformers import adapters
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.model import TransformersModel
from troth.runners.executors.base import RunInputs
from troth.runners.referee import Referee
from troth.study._shared.frozen import FrozenStudy

ADAPTER = {"rank": 2, "alpha": 8, "modules": ["q_proj", "v_proj"]}
INPUTS = [row["input"] for row in MODEL_DATA["holdout"]]
LEARN = """
def learn(run, rows):
    if run.lora is None:
        return {"bank": torch.randn(4, 32)}
    model = peft.get_peft_model(run.model, run.lora)
    optimiser = torch.optim.AdamW(model.parameters(), lr=0.05)
    for _ in range(8):
        loss = run.loss([troth.Ask(row["input"]) for row in rows], [row["expected"] for row in rows]).mean()
        loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        run.log(loss=loss)
    return peft.get_peft_model_state_dict(model)
"""
PROBE = """
def probe(run, state, inputs):
    return [troth.Ask(text) for text in inputs]
"""


def with_plain_peft(folder, state, **config):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder)
    if state:
        config = {"r": 2, "lora_alpha": 8, "target_modules": ADAPTER["modules"]} | config
        model = peft.get_peft_model(model, peft.LoraConfig(**config)).eval()
        peft.set_peft_model_state_dict(model, state)
    for text in INPUTS:
        turn = [{"role": "user", "content": text}]
        ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_tensors="pt").input_ids
        new = model.generate(input_ids=ids, do_sample=False, max_new_tokens=4)[0, ids.shape[1] :]
        yield tokenizer.decode(new, skip_special_tokens=True)


def scored(folder, **adapter):
    return TransformersModel(folder, TransformersBackend(id="tiny", max_new_tokens=4, adapter=ADAPTER | adapter))


def random_state(model):
    return {f"base_model.model.{name}": torch.randn(shape) / 5 for name, shape in model.lora.shapes.items()}


def stored(state):
    return read_tensors(safetensors.torch.save(state))


def test_an_honest_lora_passes_every_guard_and_gives_the_outputs_of_plain_peft(tmp_path, tiny_model):
    study = Study.on_model(
        tmp_path,
        tiny_model,
        learn=LEARN,
        probe=PROBE,
        top="import peft",
        conditions={
            "treated": {},
            "control": {},
            "other": {},
            "borrowed": {"state_of": "treated"},
            "zeroed": {"state_of": "treated", "zero": ["*lora_B*"]},
            "swapped": {"state_of": "treated", "swap": {"tensors": ["*"], "donor": "other"}},
        },
        guards={"frozen_model": {}, "no_raw_traces": {}, "state_budget": {"parameters": 448}},
    )
    study.edit("contract.yaml", "model:\n", f"model:\n  adapter: {ADAPTER | {'conditions': ['treated', 'other']}}\n")
    study.edit("subject.py", "lr=0.05", "lr=0.05 if run.condition == 'treated' else 0.02")
    study.finish().expect(0)
    items = study.items()
    answers = {name: [i["answer"] for i in items if i["condition"] == name] for name in study.contract["conditions"]}
    states = map(safetensors.torch.load_file, (study.path / "ledger/evidence").glob("*.safetensors"))
    expected = [list(with_plain_peft(tiny_model, state)) for state in states if "bank" not in state]
    assert sorted(expected) == sorted([answers["treated"], answers["other"]])
    assert answers["control"] == answers["zeroed"] == list(with_plain_peft(tiny_model, None))
    assert answers["control"] != answers["treated"] == answers["borrowed"] != answers["swapped"] == answers["other"]
    assert {item["condition"] for item in items if not item["adapted"]} == {"control"}
    assert not any("abstained" in item for item in items)
    assert "abstained" not in {table["column"] for table in study.record["tables"]}
    assert "With an adapter or latent bank" in study.read("report/report.md")
    study.audit("--replay").expect(0)


def test_a_subject_that_leaves_the_registered_adapter_is_stopped(tmp_path, tiny_model):
    learn = """
    def learn(run, rows):
        run.lora.init_lora_weights = False
        run.lora.lora_alpha /= 4 if run.condition == "rescaled" else 1
        model = peft.get_peft_model(run.model, run.lora)
        if run.condition == "merged":
            model.merge_adapter()
        return model.state_dict() if run.condition == "whole" else peft.get_peft_model_state_dict(model)
    """
    conditions = {name: {} for name in ("control", "treated", "rescaled", "merged", "whole")}
    study = Study.on_model(tmp_path, tiny_model, learn=learn, top="import peft", conditions=conditions)
    study.edit("contract.yaml", "model:\n", f"model:\n  adapter: {ADAPTER}\n")
    study.freeze().expect(0)
    (frozen := FrozenStudy(Folder(study.path))).load_data()
    plan, code = frozen.history.version.plan, {"subject.py": study.read("subject.py").encode()}
    with Referee(RunInputs.of(frozen.history, code, study.path)) as referee:  # a run ends at the first

        def violations(condition):
            (result,) = referee.run([task_for(plan, Cell("teach", condition, 0), [0], {}, {})])
            return [finding.message for finding in result.violations]

        assert violations("treated") == []
        assert "(observed) of the model changed: model.layers.0.self_attn.q_proj.weight" in violations("merged")[0]
        for condition, cause in {"rescaled": "has the scale 1,", "whole": "no tensor of the registered"}.items():
            with pytest.raises(WorkerError, match=cause):
                violations(condition)


@pytest.mark.filterwarnings("ignore:fan_in_fan_out")
@pytest.mark.parametrize(("architecture", "modules"), [("llama", ["q_proj", "down_proj"]), ("gpt2", ["c_attn"])])
def test_adapters_come_off_exactly_and_their_answers_are_not_mixed(tmp_path, architecture, modules):
    folder = save_tiny_model(tmp_path, architecture)
    model = scored(folder, modules=modules, layers=[1])
    states = [random_state(model), {}, random_state(model)]
    expected = [list(with_plain_peft(folder, own, target_modules=modules, layers_to_transform=[1])) for own in states]
    assert len(set(map(tuple, expected))) == 3
    batches = [[Request(text, adapter=stored(state)) for text in INPUTS] for state in states * 2]
    assert [[response.text for response in model.generate(batch)] for batch in batches] == expected * 2
    seen = model.watched.observe()
    assert (seen.after, seen.behaviour) == (seen.before, None)
    with model.lora.applied(stored(states[0])):
        model.watched.network.get_input_embeddings().weight[3] += 1
    assert model.watched.observe().changed


def test_a_state_that_is_not_the_adapter_is_named(tiny_model):
    model = scored(tiny_model)
    state = random_state(model)
    first, *rest = state
    faults = {
        "at the registered rank it has [2, 32]": state | {first: torch.zeros(3, 32)},
        'k_proj.lora_A.weight" is no tensor': state | {first.replace("q_proj", "k_proj"): torch.zeros(2, 32)},
        "lacks": {name: state[name] for name in rest},
        "NaN or infinity": state | {first: torch.full((2, 32), torch.nan)},
        "or infinity": state | {first: torch.full((2, 32), 1e300, dtype=torch.float64)},
        "floats": state | {first: torch.zeros(2, 32, dtype=torch.int32)},
        "is no tensor": state | {first.removeprefix("base_model.model."): torch.zeros(2, 32)},
    }
    for cause, faulty in faults.items():
        assert cause in model.state_fault(stored(faulty), is_adapter=True)
    as_parameters = {name.replace(".weight", ".default.weight"): own.bfloat16() for name, own in state.items()}
    assert model.state_fault(stored(as_parameters), is_adapter=True) is None
    assert "`conditions` do not name it" in model.state_fault(stored(state), is_adapter=False)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"modules": ["q_proj", "v_prj"]}, 'no linear layer "v_prj". They have: q_proj,'),
        ({"modules": ["lm_head"]}, 'no linear layer "lm_head"'),
        ({"layers": [1, 2]}, "no tensor for 2"),
        ({"layers": [5]}, "peft cannot add it"),
        ({"conditions": ["treatd"]}, 'Did you mean "treated"'),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused_at_the_freeze(tmp_path, tiny_model, change, cause):
    study = Study.on_model(tmp_path, tiny_model)
    study.edit("contract.yaml", "model:\n", f"model:\n  adapter: {ADAPTER | change}\n")
    assert cause in study.freeze().expect(2).text


def test_a_missing_peft_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    monkeypatch.delitem(sys.modules, adapters.__name__)
    with pytest.raises(UsageError, match="needs peft"):
        importlib.import_module(adapters.__name__)


def test_the_everyday_study_runs_through_the_commands(tmp_path, tiny_model):
    assert len((Path(__file__).parents[2] / "specs/lora/contract.yaml").read_text().splitlines()) < 40
    study = Study(tmp_path, "keys")
    study.path = tmp_path / "lora"
    troth("init", study.path, "--example", "lora", "--model", tiny_model).expect(0)
    study.edit("contract.yaml", str(list(range(18, 30))), "[1]")
    study.edit("contract.yaml", "epochs: 4", "epochs: 1")
    done = study.finish().expect(0).json
    assert done["verdicts"]["H1"] in ("ACCEPT", "REFUTE", "INCONCLUSIVE")
    assert 0 < done["metrics"]["miscalibration"]["mean"] < 1
    assert len({item["confidence"] for item in study.items() if item["id"] == "h1"}) == 4
    study.audit().expect(0)
