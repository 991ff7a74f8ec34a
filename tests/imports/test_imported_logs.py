"""Logs that the tools wrote themselves. scripts/make_eval_logs.py says what each run knows."""

import importlib
import io
import shutil
import zipfile
from compression import zstd
from pathlib import Path
from types import SimpleNamespace

import pytest
from imports_kit import INSPECT, LM_EVAL, MLFLOW, fates, frozen, gain, importing

from troth.phases.imports.importers import mlflow
from troth.phases.imports.importers.inspect_files import DAMAGE, load_log

LOGS = Path(__file__).parent / "logs"
SIZES = {"lm_eval": {"small": {}, "large": {}}}
SIZES["inspect"] = {size: {"params": {"model": f"mockllm/{size}"}} for size in ("small", "large")}


def on_logs(root, example, seeds=(0, 1), **terms):
    form, metrics = example["import"]["format"], {"gain": "final.large - final.small"}
    study = importing(root, example["import"] | terms, seeds=list(seeds), conditions=SIZES[form], metrics=metrics)
    shutil.copytree(LOGS / form, study.path / "logs")
    return frozen(study)


def by_seed(study):
    return study.record["tables"][0]["rows"]


@pytest.mark.parametrize("items", [8, None])
def test_lm_eval(tmp_path, items):
    study = on_logs(tmp_path, LM_EVAL, items=items)
    assert fates(study.run().expect(0)) == ["excluded", *["counted"] * 4]
    assert by_seed(study) == {"small": [2 / 8, 3 / 8], "large": [7 / 8, 8 / 8]}
    assert study.audit().json["integrity"] == "ok"


def test_a_limited_run_never_counts(tmp_path):
    result = on_logs(tmp_path, LM_EVAL, exclude=None).run().expect(0)
    assert "it has 3 items, and the plan has 8" in result.text and "replaced_run" in result.codes


def test_other_documents_under_the_same_numbers_do_not_pair(tmp_path):
    study = on_logs(tmp_path, LM_EVAL)
    samples = max(study.path.glob("logs/large/samples*"))
    samples.write_text(samples.read_text().replace('"doc_hash": "', '"doc_hash": "0'))
    assert "other questions or answers under the same ids" in study.run().expect(5).text


def test_samples_whose_results_were_removed_show(tmp_path):
    study = on_logs(tmp_path, LM_EVAL)
    max(study.path.glob("logs/large/results*")).unlink()
    assert "its samples have no results file" in study.run().expect(5).text


@pytest.mark.parametrize("terms", [{}, {"items": None, "numbers": {"score": "match.accuracy"}}])
def test_inspect_in_both_forms_averages_epochs(tmp_path, terms):
    study = on_logs(tmp_path, INSPECT, **terms)
    result = study.run().expect(0)
    assert sorted(fates(result)) == [*["counted"] * 4, "excluded", "rejected"] and "rejected: it failed" in result.text
    assert by_seed(study) == {"small": [1.5 / 8, 2.5 / 8], "large": [6.5 / 8, 7.5 / 8]}
    assert study.audit().json["integrity"] == "ok"


def test_inspects_epochs_can_be_the_seeds(tmp_path):
    exclude = INSPECT["import"]["exclude"] | {"second": {"seed": 1}}
    study = on_logs(tmp_path, INSPECT, seeds=(1, 2), seed="epoch", exclude=exclude)
    study.run().expect(0)
    assert by_seed(study) == {"small": [2 / 8, 1 / 8], "large": [7 / 8, 6 / 8]}


def test_a_damaged_log_shows(tmp_path):
    study = on_logs(tmp_path, INSPECT)
    whole = min(study.path.glob("logs/*.eval")).read_bytes()
    study.write("logs/cut.eval", whole[:900])
    study.write("logs/garbled.eval", whole.replace(b"\x28\xb5\x2f\xfd", b"junk"))  # the start of each Zstandard frame
    text = study.rehearse().expect(0).text
    assert "cut is rejected: the file is damaged" in text and "garbled is rejected: the file is damaged" in text


def test_a_member_in_several_zstandard_frames_is_read_whole(monkeypatch):
    frames = SimpleNamespace(compress=lambda data: zstd.compress(data[:5]) + zstd.compress(data[5:]), flush=bytes)
    monkeypatch.setattr(zipfile, "_get_compressor", lambda *_: frames)  # as Inspect does
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_ZSTANDARD) as archive:
        archive.writestr("header.json", '{"status": "success"}')
    assert load_log(file.getvalue(), ".eval")["status"] == "success"
    with pytest.raises(DAMAGE):
        load_log(file.getvalue().replace(b"success", b"started"), ".eval")


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    study = importing(tmp_path, MLFLOW["import"])
    (tmp_path / "mlflow.db").touch()
    monkeypatch.setattr(mlflow, "runs", lambda *_: importlib.import_module("absent"))
    assert "troth[mlflow]" in study.rehearse().expect(2).text


def test_a_log_that_was_read_half_written_is_no_deviation(tmp_path):
    study = on_logs(tmp_path, INSPECT)
    (log,) = study.path.glob("logs/*.json")
    whole = log.read_bytes()
    log.write_bytes(whole[:900])
    study.run().expect(5)
    log.write_bytes(whole)
    assert not study.run().expect(0).codes & {"vanished_run", "changed_run", "replaced_run"}


def test_mlflow_counts_a_deleted_run_and_shows_failed_and_unfinished_ones(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.chdir(tmp_path)
    from mlflow import MlflowClient

    study = frozen(importing(tmp_path, MLFLOW["import"] | {"duplicates": "first"}, seeds=[0, 1]))
    client = MlflowClient(f"sqlite:///{tmp_path}/mlflow.db")
    experiment = client.create_experiment("warmup")

    def log(hour, warmup, seed, accuracy, status="FINISHED", within=experiment):
        run = client.create_run(within, start_time=1_600_000_000_000 + hour * 3_600_000).info.run_id
        for name, value in {"warmup": warmup, "seed": seed, "token": "hunter2"}.items():
            client.log_param(run, name, value)
        for step, value in enumerate([0.1, accuracy] if accuracy else []):
            client.log_metric(run, "accuracy", value, step=step)
        if status:
            client.set_terminated(run, status)
        return run

    log(0, 0, 0, None, "FAILED"), log(1, 0, 0, 0.70), log(2, 0, 1, 0.72), log(3, 500, 0, 0.80)
    client.delete_run(log(4, 500, 1, 0.60))
    log(5, 500, 1, 0.90), log(6, 500, 1, None, None), log(7, 500, 1, 0.99, within="0")
    before = (tmp_path / "mlflow.db").read_bytes()
    result = study.run().expect(0)
    assert fates(result) == ["rejected", *["counted"] * 4, "excluded", "rejected"]
    assert gain(result) == pytest.approx(-0.01) and "marked deleted" in study.read("report/report.md")
    assert (tmp_path / "mlflow.db").read_bytes() == before
    assert not any(b"hunter2" in path.read_bytes() for path in study.path.glob("ledger/evidence/*"))
    study.audit().expect(0)
