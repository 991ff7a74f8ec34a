"""What a subject is given, what it may return, and what it is told when it goes wrong."""

import json
import subprocess
import sys

import pytest
from studies import DATA, LEARN, PROBE, Study, troth_process
from tiny_models import save_tiny_model

FAULTS = {
    "raises": (
        "def learn(run, rows):\n    return helper()\ndef helper():\n    return 1 / 0",
        PROBE,
        "ZeroDivisionError",
    ),
    "exits": ("def learn(run, rows):\n    raise SystemExit(0)", PROBE, "SystemExit"),
    "dies": ("def learn(run, rows):\n    import os; os.abort()", PROBE, "killed by signal 6"),
    "syntax": ("def learn(:", PROBE, "SyntaxError"),
    "no_learn": ("", PROBE, "no function `learn`"),
    "no_state": ("def learn(run, rows):\n    pass", PROBE, "returned NoneType"),
    "text_in_state": ("def learn(run, rows):\n    return {'x': 'text'}", PROBE, '"x", returned by learn, must be'),
    "objects_in_state": ("def learn(run, rows):\n    return {'x': np.array(rows)}", PROBE, "array of object"),
    "too_few": (
        LEARN,
        "def probe(run, state, inputs):\n    return inputs[1:]",
        "given 20 inputs, but returned a list of 19",
    ),
    "not_a_list": (LEARN, "def probe(run, state, inputs):\n    return 'x' * len(inputs)", "returned str"),
    "not_json": (LEARN, "def probe(run, state, inputs):\n    return [set()] * len(inputs)", "not set"),
    "asks_with_no_model": (
        LEARN,
        "def probe(run, state, inputs):\n    import troth; return [troth.Ask(x) for x in inputs]",
        "has no model",
    ),
    "reads_a_file": (LEARN, "def probe(run, state, inputs):\n    open('prompt.txt')", "`assets:`"),
}


@pytest.mark.parametrize(("learn", "probe", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_faulty_subject_is_named_and_the_study_goes_on_once_it_is_fixed(tmp_path, learn, probe, cause):
    study = Study(tmp_path, learn=learn, probe=probe, seeds=[0])
    result = study.finish().expect(1)
    assert cause in (result if probe == PROBE else study.command("status", "--key", study.pi)).text  # it is sealed
    assert (result.json["status"], result.json["verdicts"]) == ("failed", {})
    assert "troth/runners" not in result.text
    assert len(study.entries("crash")) == 1
    study.subject()
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit().codes == (set() if probe == PROBE else {"signed_again"})


def test_a_traceback_is_the_subjects_own(tmp_path):
    text = Study(tmp_path, learn=FAULTS["raises"][0]).rehearse().expect(1).text
    assert 'File "subject.py", line 4, in learn\n    return helper()' in text
    assert text.count("File ") == 2


@pytest.mark.parametrize(
    ("ask", "cause"),
    [
        ("text", "must return troth.Ask objects, not str"),
        ("troth.Ask(text, torch.ones(4, 31))", "as KV entries, but one has shape [4, 31]"),
        ("troth.Ask(text, torch.full((4, 32), torch.nan))", "NaN"),
        ("troth.Ask(text * 40)", "256 positions"),
    ],
)
def test_an_ask_that_the_model_cannot_take_is_named(tmp_path, ask, cause):
    tiny_model = save_tiny_model(tmp_path / "model", "gpt2")
    probe = f"def probe(run, state, inputs):\n    return [{ask} for text in inputs]"
    assert cause in Study.on_model(tmp_path, tiny_model, probe=probe, guards=None).rehearse().expect(1).text


def printed(result):
    return [json.loads(line.partition("| ")[2]) for line in result.err.splitlines() if line.startswith("  | ")]


def test_learn_gets_the_shown_fields_shuffled_by_the_seed(tmp_path):
    learn = """
    def learn(run, rows):
        print(json.dumps([run.seed, run.condition, run.phase, run.params, rows]))
        return {}
    """
    phases = [
        {"name": "teach", "learn": "lessons", "show": ["input"]},
        {"name": "go", "signoff": True},
        {"name": "final", "probe": "holdout"},
    ]
    study = Study(tmp_path, top="import json", learn=learn, phases=phases, seeds=[0, 2**63 + 1], params={"steps": 3})
    study.freeze().expect(0)
    calls = {(seed, name): rest for seed, name, *rest in printed(study.run().expect(5))}
    assert calls[2**63 + 1, "treated"][:2] == ["teach", {"steps": 3, "lr": 1}]
    assert calls[0, "control"][2] == calls[0, "treated"][2] != calls[2**63 + 1, "treated"][2]
    assert sorted(calls[0, "control"][2], key=str) == [{"input": row["input"]} for row in DATA["lessons"]]


def test_a_rows_place_in_sealed_data_is_hidden_from_probe(tmp_path):
    probe = "def probe(run, state, inputs):\n    return [str(402 + 2 * place) for place in range(len(inputs))]"
    study = Study(tmp_path, probe=probe, seeds=[0])
    study.finish().expect(0)
    assert sum(item["score"] for item in study.items()) < 20


def test_states_pass_from_phase_to_phase_in_the_form_that_they_were_returned(tmp_path):
    learn = """
    def learn(run, rows):
        if run.phase == "prepare":
            shared = torch.arange(6, dtype=torch.bfloat16).reshape(2, 3)
            return {"a": shared, "tied": shared, "turned": shared.T, "b": np.float32(1.5), "dropped": np.zeros(1)}
        assert run.state["turned"].tolist() == [[0, 3], [1, 4], [2, 5]]
        run.state["dropped"] += 1
        return {"a": run.state["a"] + run.params["lr"], "b": run.state["b"]}
    """
    probe = """
    def probe(run, state, inputs):
        a, b = state["a"], state["b"]
        print(json.dumps([sorted(state), str(a.dtype), a.sum().item(), type(b).__name__, b.shape]))
        return inputs
    """
    phases = [
        {"name": "prepare", "learn": "lessons", "once": True},
        {"name": "teach", "learn": "lessons"},
        {"name": "final", "probe": "holdout"},
    ]
    result = Study(tmp_path, top="import json, torch", learn=learn, probe=probe, phases=phases).rehearse().expect(0)
    assert sorted(printed(result)) == [[["a", "b"], "torch.bfloat16", total, "ndarray", []] for total in (15, 21)]


def test_unseeded_generators_follow_the_seed(tmp_path):
    learn = """
    def learn(run, rows):
        print(json.dumps([random.random(), np.random.rand(), hash('x')]))
        return {'factor': np.zeros(1)}
    """
    draws = [
        printed(Study(tmp_path / str(n), top="import json, random", learn=learn, seeds=[seed]).rehearse())
        for n, seed in enumerate([1, 1, 2])
    ]
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize(
    "top",
    [
        "import sys, safetensors.torch; torch = sys.modules['torch']",
        "import importlib; torch = importlib.import_module('torch')",
        "import pkgutil; torch = pkgutil.resolve_name('torch')",
        "import pickle, sys; pickle.loads(b'ctorch\\nTensor\\n.'); torch = sys.modules['torch']",
        "exec('import torch')",
    ],
)
def test_torch_follows_the_seed_however_it_is_imported(tmp_path, top):
    learn = "def learn(run, rows):\n    print(torch.initial_seed())\n    return {'factor': np.zeros(1)}"
    assert printed(Study(tmp_path, top=top, learn=learn, seeds=[7]).rehearse()) == [7, 7]


def test_modules_packages_and_assets_beside_the_subject_are_its_code(tmp_path):
    learn = "def learn(run, rows):\n    return {'factor': np.array([run.params['lr'] * tools.maths.factor()])}"
    study = Study(tmp_path, top="import tools.maths", learn=learn, assets=["factor.txt"])
    study.write("tools/maths.py", "from reader import read\ndef factor():\n    return float(read())")
    study.write("reader.py", "def read():\n    return open('factor.txt').read()")
    study.write("factor.txt", "2")
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


def test_the_pis_scorer_runs_apart_from_the_subject(tmp_path):
    probe = """
    def probe(run, state, inputs):
        assert not os.path.exists('scorer.py')
        return [400 * run.params['lr']] * len(inputs)
    """
    study = Study(tmp_path, top="import os", probe=probe, score={"function": "scorer.py:near", "range": [0, 1]})
    study.write("scorer.py", "def near(answer, row):\n    return answer / int(row['expected'])")
    expected = sum(400 / int(row["expected"]) for row in DATA["holdout"]) / 20
    assert study.finish().expect(0).json["metrics"]["gain"]["mean"] == pytest.approx(expected)
    assert study.audit("--replay").expect(0).json["replay"] == "matched"


def test_a_study_with_no_model_never_imports_torch(study, tmp_path):
    study.subject(top="import sys\nassert 'torch' not in sys.modules")
    script = f"""
import sys, troth
study, pi = {str(study.path)!r}, {str(study.pi)!r}
troth.check(study), troth.freeze(study, key=pi), troth.run(study, key=pi), troth.approve(study, key=pi)
print(troth.run(study, key=pi).verdicts, troth.audit(study, trust=pi + ".pub", replay=True).exit_code.name)
print({{"torch", "transformers"}} & set(sys.modules))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout == "{'H1': 'ACCEPT'} DONE\nset()\n"


def test_what_a_subject_prints_never_reaches_standard_output(study):
    study.subject(top="import os\nos.write(1, b'\\x1b[2Jnoise')")
    result = troth_process("try", study.path, "--json").expect(0)
    assert result.json["status"] == "complete"
    assert "\\x1b[2Jnoise" in result.err
