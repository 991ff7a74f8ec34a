"""A plug-in that fails in a run is named, and nothing is lost or held against the agent."""

import pytest
from plugins_kit import DEV, FINAL, IMPORT, ROWS, TOY, accuses_nobody, toy_study, write_runs

SCORE = "return 10 - 8 * min(1, distance / self.tolerance)"
CHECK = "return Check(checked=len(context.requests), findings=findings)"
GENERATE = "return [Response(text=str(self.product(request))) for request in requests]"
FAULTS = {
    "scorer raises": (SCORE, "return 1 / 0"),
    "score out of range": (SCORE, "return 11"),
    "score not a number": (SCORE, "return float('nan')"),
    "guard raises": (CHECK, "return 1 / 0"),
    "guard gives no check": (CHECK, "return True"),
    "model raises": (GENERATE, "raise OSError('no answer')"),
    "model gives plain text": (GENERATE, "return ['2' for _ in requests]"),
    "model gives too few": (GENERATE, "return []"),
    "model does not open": ("return Multiplying(self.factor)", "return 1 / 0"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_stops_the_run_and_leaves_a_sound_record(site, tmp_path, fault):
    site.edit(*FAULTS[fault])
    study = toy_study(tmp_path)
    result = study.finish().expect(1)
    assert accuses_nobody(result), result.text
    assert not study.entries("cell")
    audit = study.audit().json
    assert (audit["integrity"], audit["compliance"], audit["verdicts"]) == ("ok", "clean", {})


def test_a_rehearsal_names_the_plugin_too(site, tmp_path):
    site.edit(*FAULTS["guard raises"])
    assert accuses_nobody(toy_study(tmp_path).rehearse().expect(1))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (SCORE, "return {}[row['input']]"),
        (SCORE, "return int(row['expected'])"),
        (CHECK, "return {}[context.data['holdout'].rows[0]['input']]"),
    ],
)
def test_a_fault_on_sealed_data_shows_that_data_only_to_the_pi(site, tmp_path, old, new):
    site.edit(old, new)
    study = toy_study(tmp_path, phases=[FINAL])
    result = study.finish().expect(1)
    assert accuses_nobody(result)
    secrets = [row[field] for row in ROWS["holdout"] for field in ("input", "expected")]
    public = result.text + study.entries("crash")[0]["body"]["message"]
    assert not any(secret in public for secret in secrets)
    assert any(secret in study.command("status", "--key", study.pi).text for secret in secrets)


def test_a_run_resumes_after_a_passing_fault_with_its_finished_cells(site, tmp_path):
    outage = tmp_path / "outage"
    site.edit(GENERATE, f"assert len(requests) == 4 or not __import__('os').path.exists({str(outage)!r}); {GENERATE}")
    outage.touch()
    study = toy_study(tmp_path, score="exact", phases=[DEV, FINAL])
    assert accuses_nobody(study.finish().expect(1))
    assert len(study.entries("cell")) == 2
    outage.unlink()
    assert study.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert len(study.entries("cell")) == 4
    study.audit("--plugin", TOY).expect(0)


@pytest.mark.parametrize("new", ["raise ModelError('unreachable')", "return None"])
def test_a_back_end_that_cannot_pin_stops_the_freeze(site, tmp_path, new):
    site.edit("    ModelPin,", "    ModelError,\n    ModelPin,")
    site.edit("return ModelPin(id=self.id, digest=digest(self.factor))", new)
    study = toy_study(tmp_path)
    assert accuses_nobody(study.freeze().expect(1))
    assert not (study.path / "ledger/log.jsonl").exists()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('float(fields["accuracy"])', 'fields["acuracy"]'),
        ('float(fields["accuracy"])', '__import__("no_such_library")'),
        ('started=float(fields["started"])', 'started=1000 * float(fields["started"])'),
        ("yield LoggedRun(path.stem, ", "yield dict("),
    ],
)
def test_an_importers_fault_puts_no_reading_on_record(site, tmp_path, old, new):
    site.edit(old, new)
    contract = {"seeds": [0, 1], "data": None, "model": None, "score": None, "guards": None, "phases": [IMPORT]}
    study = toy_study(tmp_path, rows={}, metrics={"gain": "outside.treated - outside.control"}, **contract)
    study.freeze().expect(0)
    write_runs(study)
    assert accuses_nobody(study.rehearse().expect(1))
    assert accuses_nobody(study.run().expect(1))
    assert len(study.entries()) == 1
