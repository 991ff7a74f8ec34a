import pytest
from plugins_kit import DEV, FINAL, IMPORT, installed, toy_study, write_runs


@pytest.fixture
def site(tmp_path):
    with installed(tmp_path / "site") as site:
        yield site


@pytest.fixture(scope="session")
def journey(tmp_path_factory):
    """A study with all four of the toy's units, and what each command on its way to a verdict gave."""
    root = tmp_path_factory.mktemp("journey")
    with installed(root / "site"):
        study = toy_study(
            root,
            seeds=[0, 1],
            scores={"strict": {"match": "near", "tolerance": 4}, "same": "exact"},
            phases=[DEV, {"name": "go", "signoff": True}, FINAL, IMPORT],
            metrics={
                "gain": "holdout.treated - holdout.control",
                "strict_gain": "holdout.treated.strict - holdout.control.strict",
                "imported_gain": "outside.treated - outside.control",
            },
        )
        results = {"check": study.check(), "try": study.rehearse(), "freeze": study.freeze(), "wait": study.run()}
        results["approve"] = study.approve()
        write_runs(study)
        results["run"] = study.run()
    return study, results


@pytest.fixture
def done(journey, site, tmp_path):
    """That study, in a copy that a test may spoil, with the toy installed afresh."""
    return journey[0].copy(tmp_path / "done")
