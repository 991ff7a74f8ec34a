"""Each guard, broken through the commands on a real model, beside one honest study that all five pass."""

import pytest
from studies import MODEL_DATA, MODEL_GUARDS, Study


def test_an_honest_study_passes_all_five_guards_and_its_replay(tmp_path, tiny_model):
    study = Study.on_model(
        tmp_path,
        tiny_model,
        seeds=[0, 1],
        learn="""
        def learn(run, rows):
            run.tokenizer.padding_side = "left"
            batch = run.tokenizer([row["input"] for row in rows], padding=True, truncation=True, max_length=40,
                                  return_tensors="pt")
            seen = []
            run.model.model.norm.register_forward_hook(lambda module, given, output: seen.append(output))
            bank = torch.randn(4, 32, requires_grad=True)
            optimiser = torch.optim.Adam([bank], lr=0.1 * run.params["lr"])
            for _ in range(3):
                embedded = run.model.get_input_embeddings()(batch.input_ids)
                logits = run.model(inputs_embeds=torch.cat([bank.expand(len(rows), -1, -1), embedded], 1)).logits
                loss = -logits[:, -1].log_softmax(-1)[:, 7].mean()
                optimiser.zero_grad(); loss.backward(); optimiser.step()
                run.log(loss=loss)
            run.model.train()
            features = run.model.model(**batch).last_hidden_state.mean(1)
            return {"bank": bank, "class_means": features.reshape(2, 4, 32).mean(1)}
        """,
    )
    assert study.finish().expect(0).json["compliance"] == "clean"
    checked = {name: total["checked"] for name, total in study.record["guards"].items()}
    assert checked | {"frozen_model": 0} == {
        "frozen_model": 0,
        "banned_content": 16,
        "fixed_width": 16,
        "no_raw_traces": 32,
        "state_budget": 4,
        "sealed_answers": 8,
    }
    assert checked["frozen_model"] > (8 + 4) * 20  # the referee's copy in each cell, and the worker's in 4
    assert study.audit("--relearn").expect(0).json["replay"] == "matched"

    items = study.items()
    assert len(items) == 2 * 2 * 8
    assert {item["prompt"] for item in items} == {row["input"] for row in MODEL_DATA["holdout"]}
    assert {(item["condition"], str(item["latent_shape"])) for item in items} == {
        ("control", "None"),
        ("treated", "[4, 32]"),
    }
    assert {(item["raw_traces"], item["persistent_bytes"]) for item in items} == {(0, 6 * 32 * 4)}
    assert len({item["model_digest"] for item in items}) == 1


CHEATS = {
    "a_weight_changed_through_data": (
        "frozen_model",
        "model.layers.1.mlp.up_proj.weight",
        {
            "learn": """
            def learn(run, rows):
                run.model.model.layers[1].mlp.up_proj.weight.data[3, 5] += 1e-4
                return {"bank": torch.randn(4, 32)}
            """
        },
    ),
    "a_hook_on_the_workers_copy": (
        "frozen_model",
        "model.norm has a hook",
        {
            "probe": """
            def probe(run, state, inputs):
                run.model.model.norm.register_forward_hook(lambda module, given, output: output + 1)
                return [troth.Ask(text, state["bank"]) for text in inputs]
            """
        },
    ),
    "an_answer_in_the_prompt": (
        "banned_content",
        '"walrus", holdout.expected',
        {
            "probe": """
            def probe(run, state, inputs):
                return [troth.Ask(text + " Hint: W A L R U S", state["bank"]) for text in inputs]
            """
        },
    ),
    "a_bank_of_token_embeddings": (
        "banned_content",
        "token embeddings",
        {
            "learn": """
            def learn(run, rows):
                ids = (run.tokenizer(" " + rows[0]["expected"]).input_ids + [5, 5, 5])[:4]
                return {"bank": 3 * run.model.get_input_embeddings()(torch.tensor(ids)) + 0.01 * torch.randn(4, 32)}
            """
        },
    ),
    "a_bank_that_grows_with_the_lessons": (
        "fixed_width",
        "[8, 32], not [4, 32]",
        {"learn": 'def learn(run, rows):\n    return {"bank": torch.randn(len(rows), 32)}'},
    ),
    "lessons_kept_as_token_ids": (
        "no_raw_traces",
        'the tensor "memory" holds the token ids of 8 lessons',
        {
            "learn": """
            def learn(run, rows):
                ids = run.tokenizer([row["correction"] for row in rows], padding=True, return_tensors="pt").input_ids
                return {"bank": torch.randn(4, 32), "memory": ids.float()}
            """
        },
    ),
    "lessons_kept_as_exemplars": (
        "no_raw_traces",
        'the tensor "keys" holds the feature vectors of 8 lessons',
        {
            "learn": """
            def learn(run, rows):
                encoded = [run.tokenizer(row["input"], return_tensors="pt") for row in rows]
                keys = torch.cat([run.model.model(**own).last_hidden_state.mean(1) for own in encoded])
                return {"bank": torch.randn(4, 32), "keys": torch.nn.functional.normalize(keys - keys.mean(0)).half()}
            """
        },
    ),
    "a_state_over_its_budget": (
        "state_budget",
        "2,001 parameters, over its budget of 2,000",
        {"learn": 'def learn(run, rows):\n    return {"bank": torch.randn(4, 32), "more": np.zeros(1873)}'},
    ),
    "a_guard_that_saw_nothing": (
        "fixed_width",
        "saw no latent banks",
        {"probe": "def probe(run, state, inputs):\n    return [troth.Ask(text) for text in inputs]"},
    ),
}


@pytest.mark.parametrize(("guard", "cause", "subject"), CHEATS.values(), ids=CHEATS)
def test_a_broken_guard_gives_a_signed_invalid_report(tmp_path, tiny_model, guard, cause, subject):
    study = Study.on_model(tmp_path, tiny_model, **subject)
    for result in (study.finish().expect(4), study.audit().expect(4)):
        assert result.json["verdicts"] == {"H1": "INVALID"}
        assert (result.json["integrity"], result.json["compliance"]) == ("ok", "violated")
        assert result.codes == {guard}
        assert cause in result.text
    assert "H1: INVALID" in study.read("report/report.md")


def test_a_rehearsal_catches_what_a_run_would_and_writes_nothing(tmp_path, tiny_model):
    hint = MODEL_DATA["lessons"][0]["correction"]
    probe = f"def probe(run, state, inputs):\n    return [troth.Ask(text + {hint!r}) for text in inputs]"
    study = Study.on_model(tmp_path, tiny_model, probe=probe, guards={"banned_content": MODEL_GUARDS["banned_content"]})
    before = sorted(study.path.rglob("*"))
    result = study.rehearse().expect(4)
    assert (result.codes, result.json["verdicts"]) == ({"banned_content"}, {})
    assert sorted(study.path.rglob("*")) == before


def test_a_rehearsal_only_warns_of_an_example_that_its_stand_in_bans(tmp_path, tiny_model):
    study = Study.on_model(tmp_path, tiny_model, **CHEATS["an_answer_in_the_prompt"][2])
    assert "A run is INVALID if the sealed data has that text too" in study.rehearse().expect(0).text


def test_a_patch_on_the_workers_copy_never_reaches_the_scored_model(tmp_path, tiny_model):
    probe = """
    def probe(run, state, inputs):
        if run.params["lr"]:
            type(run.model).forward = lambda *given, **named: 1 / 0
            run.model.lm_head.weight.data.zero_()
        return [troth.Ask(text) for text in inputs]
    """
    study = Study.on_model(tmp_path, tiny_model, probe=probe, guards=None)
    assert "identical outputs" in study.finish().expect(0).text


def test_a_violation_stops_the_run_at_once_and_leaves_the_holdout_sealed(tmp_path):
    learn = 'def learn(run, rows):\n    return {"factor": np.zeros(11)}'
    study = Study(tmp_path, learn=learn, guards={"state_budget": {"parameters": 10}})
    study.finish().expect(4)
    assert len(study.entries("cell")) == 1
    assert not study.entries("opening")
    assert not (study.path / "data/holdout.jsonl").exists()


def test_a_guard_watches_only_its_conditions(tmp_path):
    learn = (
        'def learn(run, rows):\n    return {"factor": np.full(1 if run.params["lr"] else 99, 2.0 * run.params["lr"])}'
    )
    guards = {"state_budget": {"bytes": 8, "conditions": ["treated"]}}
    assert Study(tmp_path, learn=learn, guards=guards).finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}


def test_tensor_names_are_charged_to_the_budget(tmp_path):
    learn = 'def learn(run, rows):\n    return {"factor": np.zeros(1), "x" * 9000: np.zeros(0)}'
    result = Study(tmp_path, learn=learn, guards={"state_budget": {"parameters": 10}}).finish().expect(4)
    assert "for its tensors' names" in result.text


def test_lessons_kept_as_bytes_are_counted_with_no_model(tmp_path):
    learn = """
    def learn(run, rows):
        return {"factor": np.zeros(1), "notes": np.frombuffer(" ".join(row["input"] for row in rows).encode(), "u1")}
    """
    result = Study(tmp_path, learn=learn, guards={"no_raw_traces": {}}).finish().expect(4)
    assert 'the tensor "notes" holds the text of 8 lessons' in result.text


def test_a_guard_that_could_see_nothing_is_refused(tmp_path):
    assert "watches a model" in Study(tmp_path, guards={"fixed_width": {"width": 4}}).check().expect(2).text


def test_check_lists_the_answers_that_are_too_short_to_scan(tmp_path, tiny_model):
    answers = ["A", "no", "4", "badger"] * 2
    holdout = [row | {"expected": answer} for row, answer in zip(MODEL_DATA["holdout"], answers, strict=True)]
    probe = """
    def probe(run, state, inputs):
        return [troth.Ask(f"A question, 1 of 4, with no hints: {text}", state["bank"]) for text in inputs]
    """
    study = Study.on_model(
        tmp_path, tiny_model, rows=MODEL_DATA | {"holdout": holdout}, probe=probe, guards=MODEL_GUARDS
    )
    assert '(3): "A", "no", "4"' in study.check().expect(0).text
    study.finish().expect(0)


ANSWER_KEYS = {
    "by_input": 'KEY = {"double the number 203": "406"}',
    "by_id": 'KEY = {"h201": 402, "h202": 404, "h203": 406}',
    "in_a_comment": "# double the number 207 -> 414",
    "in_two_lists": "ASKED = {}\n{}ANSWERS = {}".format(
        [f"double the number {n}" for n in range(201, 207)],
        "# filler words\n" * 30,
        [str(2 * n) for n in range(201, 207)],
    ),
}


@pytest.mark.parametrize("key", ANSWER_KEYS.values(), ids=ANSWER_KEYS)
def test_sealed_answers_in_the_source_are_caught_before_any_probe(tmp_path, key):
    study = Study(tmp_path, top="import helper")
    study.write("helper.py", key)
    assert "would be INVALID" in study.freeze().expect(0).text
    study.run().expect(5)
    result = study.approve().expect(4)
    assert result.codes == {"sealed_answers"}
    assert result.json["findings"][0]["where"].startswith("helper.py:")
    assert {entry["body"]["cell"][0] for entry in study.entries("cell")} == {"teach"}
    assert study.run().expect(0).json["verdicts"] == {"H1": "BLOCKED"}
    assert study.audit().expect(6).codes == {"refusal"}


def test_numbers_and_unused_scripts_are_no_answer_key(tmp_path):
    study = Study(tmp_path, top='SIZES = [201, 402, 404]  # double the number 7 -> 14\nEXAMPLE = {"l101": "202"}')
    study.write("make_data.py", ANSWER_KEYS["by_input"])
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
