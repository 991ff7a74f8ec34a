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
