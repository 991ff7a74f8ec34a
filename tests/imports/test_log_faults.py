"""Logs whose headline number would mislead, and logs that only look damaged."""

import json
import math
import shutil
import zipfile
from pathlib import Path

import pytest
from imports_kit import frozen, importing

from troth.records import limits
from troth.registry import IMPORTERS

RULE = {"H1": {"claim": "It is right.", "rules": [{"ACCEPT": "gain.mean > 0.8"}], "otherwise": "REFUTE"}}


def study_of(root, form, number, seeds=(0,), **terms):
    spec = {"from": "logs", "format": form, "task": "sums", "numbers": {"score": number}} | terms
    contract = {"conditions": {"only": {}}, "metrics": {"gain": "final.only"}, "hypotheses": RULE}
    return importing(root, seeds=list(seeds), phases=[{"name": "final", "import": spec}], **contract)


def outcome(study):
    """The figure, or why the first run was rejected."""
    result = frozen(study).run().json
    reasons = [run["reason"] for run in result["imports"]["final"]["runs"] if run["fate"] == "rejected"]
    return reasons[0] if reasons else result["metrics"]["gain"]["mean"]


def score(value, **more):
    return {"name": "match", "scorer": "match", "metrics": {"accuracy": {"value": value}}} | more


def inspect_log(grades, scores=None, **config):
    """`grades` has a list for each epoch. None stands for a sample that ended in error."""
    samples = [
        {"id": number, "epoch": epoch, "input": f"q{number}", "target": "a"}
        | (
            {"scores": {}, "error": {"message": "timeout"}}
            if grade is None
            else {"scores": {"match": {"value": grade}}}
        )
        for epoch, row in enumerate(grades, 1)
        for number, grade in enumerate(row)
    ]
    dataset = {"samples": len(grades[0]), "sample_ids": list(range(len(grades[0])))}
    setup = {"eval_id": "e", "created": "2020-04-01T10:00:00Z", "task": "sums", "dataset": dataset}
    counts = {"total_samples": len(samples), "completed_samples": sum("error" not in each for each in samples)}
    return {
        "status": "success",
        "eval": setup | {"config": {"epochs": len(grades)} | config},
        "results": counts | {"scores": scores or [score(1.0)]},
        "samples": samples,
    }


def inspected(root, log, number="match.accuracy", suffix="json", **terms):
    study = study_of(root, "inspect", number, **terms)
    study.write(f"logs/a.{suffix}", json.dumps(log))
    if suffix == "eval":
        with zipfile.ZipFile(study.path / "logs/a.eval", "w") as archive:
            archive.writestr("header.json", json.dumps(log | {"samples": None, "reductions": None}))
            archive.writestr("reductions.json", json.dumps(log.get("reductions", [])))
            for index, sample in enumerate(log["samples"]):
                archive.writestr(f"samples/{index}.json", json.dumps(sample))
    return outcome(study)


@pytest.mark.parametrize("suffix", ["json", "eval"])
@pytest.mark.parametrize(
    "terms", [{}, {"number": "match", "items": 10}, {"number": "match", "items": 10, "seed": "epoch", "seeds": [1]}]
)
def test_samples_in_error_reject_the_run_with_the_counts(tmp_path, suffix, terms):
    reason = inspected(tmp_path, inspect_log([["C"] * 4 + [None] * 6]), suffix=suffix, **terms)
    assert "4 of its 10" in reason and "6" in reason


@pytest.mark.parametrize("logged", [0, 2])
def test_samples_that_never_completed_reject_the_run(tmp_path, logged):
    log = inspect_log([["C"] * 8])
    log["samples"], log["results"]["completed_samples"] = log["samples"][:logged], 2
    assert "2 of its 8" in inspected(tmp_path, log)


@pytest.mark.parametrize("counts", [{}, {"scored_samples": 3, "unscored_samples": 1}])
def test_samples_with_no_score_reject_the_run(tmp_path, counts):
    assert "3 of its 4" in inspected(tmp_path, inspect_log([["C", "C", "C", math.nan]], [score(1.0, **counts)]))


def reduced_log(*reducers):
    figures = {"mean": (0.25, [0.5, 0]), "pass_at_2": (0.5, [1, 0])}
    scores = [score(figures[name][0], reducer=name) for name in reducers]
    reductions = [
        {"scorer": "match", "reducer": name}
        | {"samples": [{"sample_id": item, "value": value} for item, value in enumerate(figures[name][1])]}
        for name in reducers
    ]
    return inspect_log([["C", "I"], ["I", "I"]], scores, epochs_reducer=reducers) | {"reductions": reductions}


@pytest.mark.parametrize(("metric", "items"), [(".accuracy", None), ("", 2)])
@pytest.mark.parametrize(
    ("reducers", "name", "expected"),
    [
        (["mean", "pass_at_2"], "match.mean", 0.25),
        (["mean", "pass_at_2"], "match.pass_at_2", 0.5),
        (["pass_at_2"], "match", 0.5),
    ],
)
def test_each_epoch_reducer_has_its_name(tmp_path, metric, items, reducers, name, expected):
    assert inspected(tmp_path, reduced_log(*reducers), name + metric, "eval", items=items) == expected


@pytest.mark.parametrize(("metric", "items"), [(".accuracy", None), ("", 2)])
def test_a_bare_name_is_ambiguous_between_reducers(tmp_path, metric, items):
    reason = inspected(tmp_path, reduced_log("mean", "pass_at_2"), f"match{metric}", items=items)
    assert f"match.mean{metric}" in reason and f"match.pass_at_2{metric}" in reason


def test_two_scorers_with_the_same_key_are_told_apart(tmp_path):
    log = inspect_log([["C"]], [score(0.2, name="safe", scorer="judge"), score(0.9, name="safe", scorer="rules")])
    assert "judge.safe" in inspected(tmp_path, log, "safe.accuracy")
    (tmp_path / "named").mkdir()
    assert inspected(tmp_path / "named", log, "judge.safe.accuracy") == 0.2


def test_grades_are_read_as_inspect_reads_them(tmp_path):
    grades = ["No", "YES", "False", "true", "P", "N", "1.500", True]
    assert inspected(tmp_path, inspect_log([grades]), "match", items=8) == 5 / 8


def test_an_early_log_with_no_ids_is_read(tmp_path):
    log = inspect_log([["C", "I"]], [score(0.5)])
    del log["eval"]["eval_id"], log["eval"]["dataset"]["sample_ids"]
    assert inspected(tmp_path, log) == 0.5


def test_a_log_past_the_limit_is_rejected_with_it(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "EVAL_LOG_BYTES", 99)
    assert "99 bytes" in inspected(tmp_path, inspect_log([["C"]]), suffix="eval")


@pytest.mark.parametrize("form", ["inspect", "table"])
def test_a_study_frozen_with_the_first_importers_reads_its_runs_as_before(tmp_path, monkeypatch, form):
    if form == "inspect":
        study, content = study_of(tmp_path, form, "match.accuracy", seeds=(0, 1)), inspect_log([["C", None]])
        content["eval"]["seed"] = 0
    else:
        study = study_of(tmp_path, form, "score", seeds=(0, 1))
        study.edit("contract.yaml", "    task: sums\n", "")
        content = {"results": [{"seed": seed, "score": 1} for seed in (0, 1)]}
    with monkeypatch.context() as first_release:
        first_release.delitem(IMPORTERS.built_in, f"{form}/2")
        frozen(study)
    study.write("logs/a.json", json.dumps(content))
    runs = study.run().expect(5).json["imports"]["final"]["runs"]
    assert [run["fate"] for run in runs] == ["counted" if form == "inspect" else "rejected"]


def harness_study(root, number, edit, **terms):
    study = study_of(root, "lm_eval", number, **terms)
    (study.path / "logs").mkdir()
    for path in (Path(__file__).parent / "logs/lm_eval/small").glob("*19-37-06*"):
        shutil.copy(path, study.path / "logs")
    (path,) = study.path.glob("logs/results*")
    edit(results := json.loads(path.read_text()))
    results["config"]["random_seed"] = 0
    path.write_text(json.dumps(results))
    return study


@pytest.mark.parametrize("effective", [8, 3])
def test_a_group_counts_only_if_its_tasks_ran_in_full(tmp_path, effective):
    def grouped(results):
        results["results"]["all"], results["group_subtasks"] = {"acc,none": 0.25}, {"all": ["sums"]}
        results["n-samples"]["sums"]["effective"] = effective

    found = outcome(harness_study(tmp_path, "acc", grouped, task="all"))
    assert found == 0.25 if effective == 8 else "only some" in found


def test_a_bare_metric_is_ambiguous_between_filters(tmp_path):
    def filtered(results):
        results["results"]["sums"] = {"acc,strict": 0.25, "acc,loose": 0.75}

    assert "acc,strict or acc,loose" in outcome(harness_study(tmp_path, "acc", filtered))


def test_log_likelihoods_are_not_taken_for_perplexities(tmp_path):
    study = harness_study(tmp_path, "perplexity", lambda results: None, items=8)
    (path,) = study.path.glob("logs/samples*")
    samples = [json.loads(line) | {"metrics": ["perplexity"], "perplexity": -2.3} for line in path.open()]
    path.write_text("\n".join(map(json.dumps, samples)))
    assert "log-likelihoods" in outcome(study)


def test_mlflows_infinity_is_not_finite_and_names_that_differ_in_case_are_ambiguous(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    terms = {"from": "../mlflow.db", "experiment": "Default"}
    study = study_of(tmp_path, "mlflow", "loss", seeds=(0, 1, 2), **terms)
    study.edit("contract.yaml", "    task: sums\n", "")
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    for seed, metrics in enumerate([{"loss": math.inf}, {"loss": -math.inf}, {"loss": 1, "Loss": 2}]):
        run = client.create_run("0", start_time=1_600_000_000_000 + seed).info.run_id
        client.log_param(run, "seed", seed)
        for name, value in metrics.items():
            client.log_metric(run, name, value)
        client.set_terminated(run)
    runs = frozen(study).run().expect(5).json["imports"]["final"]["runs"]
    assert [run["fate"] for run in runs] == ["counted", "counted", "rejected"]
    reading = json.loads(study.read(f"ledger/evidence/{study.entries()[-1]['body']['runs']}"))
    assert [run["numbers"] for run in reading["runs"][:2]] == [{"score": [None]}] * 2
