"""What today's methods would make of an old record is a note. Its audit passes as it did."""

import pytest
from formats_kit import plan_of, released

from troth.auditors.guards.state_budget import StateBudget
from troth.auditors.scorers.exact import Exact
from troth.errors import Finding
from troth.records.evidence import Check
from troth.registry import GUARDS, METHODS, SCORERS, version_of

EXACT = SCORERS.newest("exact")
NEXT_EXACT = f"exact/{version_of(EXACT) + 1}"
NEXT_BUDGET = f"state_budget/{version_of(GUARDS.newest('state_budget')) + 1}"
NEXT_SEARCH = f"sealed_answers/{version_of(METHODS.newest('sealed_answers')) + 1}"


class Harsh(Exact):
    def score(self, answer, row):
        return 0


class Broken(Exact):
    def score(self, answer, row):
        raise KeyError("a field that old rows lack")


class Demanding(StateBudget):
    unheard_of: int


class Strict(StateBudget):
    def check(self, context):
        return Check(checked=1, findings=(context.finding("no state is small enough."),))


class Lenient(StateBudget):
    def check(self, context):
        return Check(checked=1)


def suspicious(plan, name, data, code):
    return Check(checked=1, findings=(Finding("sealed_answers", "the code holds a number.", "subject.py:1"),))


def pedantic(history):
    return [Finding("deviation", "The study ran on a Monday.", "ledger")]


@pytest.fixture(params=["format 1", "format 2"])
def record(request, tmp_path):
    return released(tmp_path, "finished") if request.param == "format 1" else request.getfixturevalue("finished")


@pytest.fixture
def release(monkeypatch):
    def register(registry, method, unit):
        monkeypatch.setitem(registry.built_in, method, f"{unit.__module__}:{unit.__name__}")

    return register


def new_notes(study, release, *method, exit_code=0):
    """What a newer method adds to an audit that is otherwise the same."""
    before = study.audit().expect(exit_code).json
    release(*method)
    after = study.audit().expect(exit_code).json
    assert after | {"notes": []} == before | {"notes": []}
    return [note for note in after["notes"] if note not in before["notes"]]


def test_a_newer_scorer_that_would_change_the_verdict_is_a_note(record, release):
    scores, verdict = new_notes(record, release, SCORERS, NEXT_EXACT, Harsh)
    assert NEXT_EXACT in scores
    assert all(word in verdict for word in ("H1", "ACCEPT"))


@pytest.mark.parametrize(
    "method",
    [
        (GUARDS, NEXT_BUDGET, Strict),
        (METHODS, NEXT_SEARCH, suspicious),
        (METHODS, "deviations/3", pedantic),
    ],
    ids=lambda method: method[1],
)
def test_what_a_newer_check_would_find_is_a_note(record, release, method):
    (note,) = new_notes(record, release, *method)
    assert method[1] in note


@pytest.mark.parametrize("method", [(SCORERS, NEXT_EXACT, Exact), (GUARDS, NEXT_BUDGET, StateBudget)])
def test_a_newer_method_that_agrees_adds_nothing(record, release, method):
    assert new_notes(record, release, *method) == []


@pytest.mark.parametrize("method", [(SCORERS, NEXT_EXACT, Broken), (GUARDS, NEXT_BUDGET, Demanding)])
def test_a_newer_method_that_cannot_read_the_record_does_not_fail_it(record, release, method):
    assert len(new_notes(record, release, *method)) == 1


def test_a_newer_guard_that_would_acquit_leaves_the_study_invalid(study, release):
    study.write("contract.yaml", study.read("contract.yaml") + "guards: {state_budget: {bytes: 1}}\n")
    study.finish().expect(4)
    (note,) = new_notes(study, release, GUARDS, NEXT_BUDGET, Lenient, exit_code=4)
    assert NEXT_BUDGET in note


def test_a_new_study_takes_the_newer_method_and_an_amended_one_keeps_its_own(study, finished, release):
    release(SCORERS, NEXT_EXACT, Harsh)
    study.freeze().expect(0)
    finished.edit("contract.yaml", "gain.low > 0", "gain.low > 0.1")
    finished.amend().expect(0)
    assert [plan_of(each)["scores"]["score"]["method"] for each in (study, finished)] == [NEXT_EXACT, EXACT]
    assert finished.run().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
