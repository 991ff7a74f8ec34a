import pytest
from forgery import Forger
from imports_kit import RESULTS, frozen, importing


@pytest.fixture
def forger(tmp_path):
    study = frozen(importing(tmp_path))
    study.write("results.csv", RESULTS.replace("T15:", "T07:"))
    assert study.run().expect(0).codes == {"early_run"}
    return Forger(study)


def test_a_deviation_cannot_be_left_out_of_the_report(forger):
    forger.report(lambda record: record.model_copy(update={"deviations": (), "compliance": "clean"}))
    assert forger.study.audit().expect(3).json["verdicts"] == {"H1": "INVALID"}


def test_a_verdict_from_what_is_left_fails_the_audit(forger):
    (body,) = forger.bodies("import")
    body["runs"] = forger.store({"runs": forger.load(body["runs"])["runs"][:-1]})
    forger.sign_report()
    assert "it lacks its import" in forger.study.audit().expect(3).text


def test_a_reading_on_other_terms_fails_the_audit(forger):
    forger.bodies("import")[0]["terms"] = "0" * 64
    forger.sign_report()
    assert "this import is not in the plan" in forger.study.audit().expect(3).text


def test_a_better_run_cannot_be_added_once_every_cell_has_one(tmp_path):
    study = frozen(importing(tmp_path, {"duplicates": "last"}))
    study.write("results.csv", RESULTS)
    head = study.run().expect(0).json["head"]
    forger = Forger(study)
    (read,), (finish,) = forger.bodies("import"), forger.bodies("finish")
    *runs, last = forger.load(read["runs"])["runs"]
    better = last | {"name": "better", "started": last["started"] + 60, "numbers": {"score": [0.8]}}
    forger.insert(len(forger.entries), read | {"runs": forger.store({"runs": [*runs, last, better]})})
    forger.insert(len(forger.entries), dict(finish))
    forger.report()
    assert "was read again" in study.audit("--witness", head).expect(3).text
