"""Borrowed states, zeroing, swapping, permuted lessons and frozen tensors: all done or checked by the referee."""

import pytest
from studies import Study, troth

from troth.contracts.compile import parse_contract

COLOURS = ["amber", "coral", "indigo", "olive", "sienna", "teal"]
ROWS = {
    "lessons": [{"input": [n, 9], "label": colour, "hint": colour.upper()} for n, colour in enumerate(COLOURS)],
    "holdout": [{"input": [n, copy], "expected": colour} for n, colour in enumerate(COLOURS) for copy in range(3)],
}
LEARN = """
def learn(run, rows):
    if run.phase == "prepare":
        return {"fixed.offset": np.array([1])}
    assert all(row["hint"] == row["label"].upper() for row in rows)
    table = np.zeros(6, int)
    for row in rows:
        table[row["input"][0]] = run.vocabulary.index(row["label"]) + 1
    return run.state | {"head.table": table}
"""
PROBE = """
def probe(run, state, inputs):
    names = [*run.vocabulary, "nothing"]
    return [names[state["head.table"][n] - state["fixed.offset"][0]] for n, _ in inputs]
"""
CONDITIONS = {
    "full": {},
    "twin": {"state_of": "full"},
    "shuffled": {"permute": ["label", "hint"]},
    "zeroed": {"state_of": "full", "zero": ["head.*"]},
    "swapped": {"state_of": "full", "swap": {"tensors": ["head.*"], "donor": "shuffled", "next_seed": True}},
}


def lesion_study(root, learn=LEARN, conditions=CONDITIONS, **contract):
    return Study(
        root,
        rows=ROWS,
        learn=learn,
        probe=PROBE,
        conditions=conditions,
        vocabulary=[{"from": "lessons.label"}],
        phases=[
            {"name": "prepare", "learn": "lessons", "once": True},
            {"name": "teach", "learn": "lessons"},
            {"name": "final", "probe": "holdout"},
        ],
        guards={"frozen_state": {"tensors": ["fixed.*"]}, "state_budget": {"parameters": 7, "conditions": ["swapped"]}},
        metrics={
            "gain": "holdout.full - holdout.zeroed",
            "redirected": "holdout.swapped.as_taught",
            "size": "teach.twin.bytes",
        },
        **contract,
    )


def test_the_referee_lends_zeroes_and_swaps_states(tmp_path):
    study = lesion_study(tmp_path)
    study.rehearse().expect(0)
    metrics = study.finish().expect(0).json["metrics"]
    assert {name: metric["mean"] for name, metric in metrics.items()} == {"gain": 1, "redirected": 1, "size": 56}
    (scores,) = (table["rows"] for table in study.record["tables"] if table["column"] == "score")
    assert scores == {"full": [1] * 3, "twin": [1] * 3, "shuffled": [0] * 3, "zeroed": [0] * 3, "swapped": [0] * 3}

    def answers(condition, seed):
        return [item["answer"] for item in items if (item["condition"], item["seed"]) == (condition, seed)]

    items = study.items()
    assert set(answers("zeroed", 0)) == {"nothing"}
    assert set(answers("shuffled", 0)) == set(COLOURS)
    assert answers("swapped", 2) == answers("shuffled", 0) != answers("shuffled", 2) == answers("swapped", 1)
    assert {entry["body"]["cell"][1] for entry in study.entries("cell") if entry["body"]["cell"][0] == "teach"} == {
        "full",
        "shuffled",
    }
    assert {name: study.record["guards"][name]["checked"] for name in ("frozen_state", "state_budget")} == {
        "frozen_state": 6,
        "state_budget": 7,
    }
    assert "| final/zeroed | zeroed | head.table | fixed.offset |" in study.read("report/report.md")
    assert study.audit("--relearn").expect(0).json["replay"] == "matched"


def test_amending_an_intervention_runs_only_its_cells_again(tmp_path):
    study = lesion_study(tmp_path)
    study.finish().expect(0)
    study.edit("contract.yaml", "next_seed: true", "next_seed: false")
    study.amend().expect(0)
    assert study.status().json["run_again"] == [f"final/swapped/seed {seed}" for seed in range(3)]


def test_a_pattern_that_matches_nothing_stops_the_run(tmp_path):
    study = lesion_study(tmp_path, conditions=CONDITIONS | {"zeroed": {"state_of": "full", "zero": ["heads.*"]}})
    assert (
        '"heads.*" matches no tensor of the state, which has: fixed.offset, head.table' in study.finish().expect(1).text
    )


@pytest.mark.parametrize(("state", "fate"), [('{"fixed.offset": np.array([2])}', "changed"), ("{}", "was dropped")])
def test_a_frozen_tensor_must_come_back_unchanged(tmp_path, state, fate):
    study = lesion_study(tmp_path, learn=LEARN.replace("run.state |", f"{state} |"))
    for result in (study.finish(), study.audit()):
        assert f'the tensor "fixed.offset" {fate}' in result.expect(4).text


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ({"state_of": "ful"}, 'Did you mean "full"?'),
        ({"state_of": "twin"}, "borrows its state too"),
        ({"zero": ["head.*"]}, "state_of"),
        ({"permute": ["labl"]}, 'Did you mean "label"?'),
    ],
)
def test_check_refuses_a_condition_that_cannot_be_made(tmp_path, condition, cause):
    assert cause in lesion_study(tmp_path, conditions=CONDITIONS | {"odd": condition}).check().expect(2).text


def test_conditions_that_differ_in_an_intervention_are_not_matched_unless_it_is_named(tmp_path):
    study = lesion_study(tmp_path, matched=[{"conditions": ["full", "zeroed", "shuffled"], "vary": ["zero"]}])
    assert '"permute"' in study.check().expect(2).text
    study.edit("contract.yaml", "vary:\n", "vary:\n  - permute\n")
    study.check().expect(0)


def test_a_dated_log_is_a_copy_of_the_report_that_the_audit_checks(tmp_path):
    study = Study(tmp_path, log="logs/{date}_doubling.md")
    study.finish().expect(0)
    name = f"logs/{study.entries()[-1]['time'][:10]}_doubling.md"
    assert study.read(name) == study.read("report/report.md")
    study.audit().expect(0)
    study.edit(name, "ACCEPT", "REFUTE")
    assert name in study.audit().expect(3).text


def test_init_can_substitute_a_model(tmp_path):
    troth("init", tmp_path / "study", "--example", "nicknames", "--model", "../my: model").expect(0)
    model = parse_contract((tmp_path / "study/contract.yaml").read_bytes()).plan.model
    assert (model.id, model.in_place_of) == ("../my: model", "HuggingFaceTB/SmolLM2-135M-Instruct")
    troth("init", tmp_path / "plain", "--model", "any").expect(2)
    assert not (tmp_path / "plain").exists()
