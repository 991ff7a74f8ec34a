import csv
import io
import json
import subprocess
import sys
from unittest.mock import patch

import polars as pl
import pytest
from imports_kit import CONTRACT, FROZEN_AT, RESULTS, fates, frozen, gain, importing
from studies import CONTRACT as DOUBLING
from studies import Study, troth

from troth import amend

LAST = "500,2,2020-03-01T15:00:00Z,0.79,\n"
RERUN = "500,2,2020-03-01T16:00:00Z,0.82,\n"


def run_on(root, results, terms=(), **contract):
    study = frozen(importing(root, terms, **contract))
    study.write(dict(terms).get("from", "results.csv"), results)
    return study, study.run()


def test_the_manuals_study_gets_a_verdict_that_an_audit_recomputes_from_the_ledger_alone(tmp_path):
    study = frozen(importing(tmp_path))
    checked = study.check().expect(0).json
    assert checked["notes"] == [f"H1: {checked['blind_spots']['H1']}"]
    assert "Waiting for results in results.csv" in study.run().expect(5).text
    study.write(
        "results.csv",
        RESULTS.replace("purpose\n", "purpose,token\n").replace(",\n", ",,hunter2\n").replace("smoke", "smoke,"),
    )
    assert fates(study.rehearse().expect(0)) == ["excluded", *["counted"] * 6]
    assert not study.entries("import")
    result = study.run().expect(0)
    assert (result.json["verdicts"], gain(result)) == ({"H1": "ACCEPT"}, pytest.approx(0.08))
    assert study.record["metrics"]["gain"]["grade"] == "declared"
    report = study.read("report/report.md")
    assert "Excluded by the rule smoke" in report and "That the numbers of final are true" in report
    assert not any(b"hunter2" in path.read_bytes() for path in study.path.glob("[lr]e[dp]*/**/*.*"))
    assert "results.csv" in study.command("register").expect(0).out
    (study.path / "results.csv").unlink()
    assert study.audit("--replay").expect(1).codes == {"nothing_replayed"}
    troth("pack", study.path, tmp_path / "study.zip").expect(0)
    barred = "import sys; sys.modules.update(torch=None, mlflow=None); from troth.cli.app import main; main()"
    audit = [sys.executable, "-c", barred, "audit", tmp_path / "study.zip", "--trust", f"{study.pi}.pub"]
    assert "H1: ACCEPT" in subprocess.run(audit, capture_output=True, text=True, check=True).stdout


def test_a_missing_cell_gives_no_verdict_until_its_run_comes(tmp_path):
    study, result = run_on(tmp_path, RESULTS.replace("0.79", ""))
    assert not result.expect(5).json["verdicts"] and 'no value for "accuracy"' in result.text
    assert "No run counts for final/treated/seed 2" in study.status().text
    study.run().expect(5), study.audit().expect(5)
    study.write("results.csv", RESULTS)
    assert study.run().expect(0).json["compliance"] == "clean"
    assert len(study.entries("import")) == 2


def test_removing_the_worse_of_two_runs_settles_nothing(tmp_path):
    study, result = run_on(tmp_path, RESULTS + RERUN)
    assert "final/treated/seed 2 has 2 runs" in result.expect(5).text
    assert study.status().expect(5).json["whose_move"] == "PI"
    study.write("results.csv", RESULTS.replace(LAST, RERUN))
    assert study.run().expect(5).codes == {"vanished_run"}
    study.edit("contract.yaml", "    from:", "    duplicates: first\n    from:")
    assert study.amend().expect(0).json["results_seen"]
    assert gain(study.run().expect(0)) == pytest.approx(0.08)
    assert study.audit().expect(6).codes == {"vanished_run", "amendment"}


@pytest.mark.parametrize(("rule", "expected"), [("first", 0.08), ("last", 0.09)])
def test_a_registered_rule_chooses_by_start_time(tmp_path, rule, expected):
    _, result = run_on(tmp_path, RESULTS.replace(LAST, RERUN + LAST), {"duplicates": rule})
    assert (gain(result.expect(0)), result.json["compliance"]) == (pytest.approx(expected), "clean")


def test_a_run_that_is_edited_counts_as_it_was_first_read(tmp_path):
    study, _ = run_on(tmp_path, RESULTS.replace(LAST, ""))
    study.write("results.csv", RESULTS.replace("0.78", "0.99"))
    assert gain(study.run().expect(0)) == pytest.approx(0.08)
    assert study.audit().expect(6).codes == {"changed_run"}


@pytest.mark.parametrize(
    ("start", "terms", "codes"),
    [
        ("2020-03-01T07:59:59Z", {}, {"early_run"}),
        ("2020-03-01T08:30:00+01:00", {}, {"early_run"}),
        ("2020-03-01 08:30", {"timezone": "Europe/Paris"}, {"early_run"}),
        ("2020-03-01 03:30", {"timezone": "America/New_York"}, set()),
        ("1583049599000", {}, {"early_run"}),
        ("1583049601", {}, set()),
        ("", {}, {"untimed_run"}),
        ("2999-03-01T00:00:00Z", {}, {"untimed_run"}),
    ],
)
def test_a_run_must_be_shown_to_follow_the_freeze(tmp_path, start, terms, codes):
    study, result = run_on(tmp_path, RESULTS.replace("2020-03-01T15:00:00Z", start), terms)
    assert result.expect(0).codes == codes
    study.audit().expect(6 if codes else 0)


def test_a_rejected_run_with_numbers_is_a_deviation_unless_a_rule_excludes_it(tmp_path):
    results = RESULTS.replace("purpose", "status").replace("smoke", "killed")
    assert run_on(tmp_path, results)[1].expect(0).codes == {"replaced_run"}
    (tmp_path / "ruled").mkdir()
    assert not run_on(tmp_path / "ruled", results, {"exclude": {"lost": {"status": "failed"}}})[1].expect(0).codes


def test_a_row_that_was_pasted_twice_counts_once(tmp_path):
    _, result = run_on(tmp_path, RESULTS + LAST)
    assert (fates(result.expect(0))[-2:], result.codes) == (["counted", "rejected"], set())


def test_nan_is_not_dropped(tmp_path):
    assert run_on(tmp_path, RESULTS.replace("0.79", "NaN"))[1].expect(4).json["verdicts"] == {"H1": "INVALID"}


def test_runs_outside_the_plan_are_rejected_with_the_reason(tmp_path):
    study = importing(tmp_path, {"condition": "arm", "ranges": {"score": [0, 1]}})
    rows = [
        "treated,0,0,0.9",
        "other,0,0,0.9",
        "control,0,7,0.9",
        "control,0,1,90",
        "control,0,2,n/a",
        "Control,0.0,0.0,1",
    ]
    study.write("results.csv", "\n".join(["arm,warmup,seed,accuracy", *rows]))
    assert [run["reason"] for run in study.rehearse().expect(0).json["imports"]["final"]["runs"]] == [
        "its warmup is 0, and treated has 500",
        'its arm "other" is not one condition of this phase',
        "its seed 7 is not in the plan",
        "its score 90 is outside the range 0 to 1",
        'it has "n/a" for "accuracy", which is no number',
        "",
    ]


ROWS = list(csv.DictReader(io.StringIO(RESULTS)))
NESTED = [row | {"warmup": None, "config": {"warmup": int(row["warmup"])}} for row in ROWS]
REPORT = {
    "accuracy": 0.5,
    "arms": [{"warmup": 0, "seeds": []}, {"warmup": 500, "seeds": []}],
}
for row in ROWS:
    REPORT["arms"][row["warmup"] == "500"]["seeds"].append({key: row[key] for key in row if key != "warmup"})


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (
            "results.csv",
            "\ufeffResults\r\n\r\n" + RESULTS.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        ),
        (
            "results.tsv",
            RESULTS.replace(",", "\t").replace("0.", "").replace("\t\n", " %\t\n").replace("12\ts", "12%\ts"),
        ),
        ("results.json", json.dumps(ROWS, indent=2)),
        ("results.jsonl", "\n".join(map(json.dumps, NESTED))),
        ("results.json", json.dumps(REPORT, indent=2)),
    ],
    ids=["european", "percent", "array", "nested", "report"],
)
def test_files_as_people_save_them_give_the_same_figure(tmp_path, file, content):
    _, result = run_on(tmp_path, content, {"from": file})
    assert (gain(result.expect(0)), result.codes) == (pytest.approx(0.08), set())


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("0.79", '"1,234"', 'results.csv:8: "1,234" may have a decimal mark'),
        ("0.79", "79%", "has no percent sign"),
        ("0.79", "0,79", "results.csv:8: 6 values"),
        ("15:00:00Z", "15:00:00", "states no time zone"),
        ("2020-03-01T15:00:00Z", "03/01/2020 15:00", "the day or the month first"),
        ("accuracy", "acc", "no header has all the columns"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(tmp_path, old, new, cause):
    study = importing(tmp_path)
    study.write("results.csv", RESULTS.replace(old, new))
    assert cause in study.rehearse().expect(2).text


@pytest.mark.parametrize(("file", "write"), [("r.parquet", "write_parquet"), ("r.xlsx", "write_excel")])
def test_parquet_and_workbooks_give_the_same_figure(tmp_path, file, write):
    study = frozen(importing(tmp_path, {"from": file}))
    getattr(pl.read_csv(RESULTS.encode()), write)(study.path / file)
    assert gain(study.run().expect(0)) == pytest.approx(0.08)


def test_a_link_is_not_followed(tmp_path):
    study = importing(tmp_path, {"from": "results"})
    (study.path / "results").mkdir()
    (study.path / "results/run.json").symlink_to(study.pi)
    assert "not read through a link" in study.rehearse().expect(2).text


def item_rows(rename=str):
    """The treated condition gains 0.1 on each of the hard items, and its rows come in the other order."""
    rows = [(0, seed, f"q{n}", n / 10) for seed in range(3) for n in range(6)]
    rows += [(500, seed, rename(item), score + 0.1 * (score < 0.3)) for _, seed, item, score in rows[::-1]]
    return "warmup,seed,item,accuracy,started\n" + "".join(f"{','.join(map(str, row))},1583060000\n" for row in rows)


def test_items_pair_by_id_and_slice_by_the_data_set(tmp_path):
    rows = {"test": [{"id": f"q{n}", "input": "?", "level": "hard" if n < 3 else "easy"} for n in range(6)]}
    metrics = {"gain": {"value": "test.treated - test.control", "by": "level"}}
    data = {"test": {"file": "data/test.jsonl"}}
    study, result = run_on(tmp_path, item_rows(), {"items": "test"}, rows=rows, data=data, metrics=metrics)
    means = {name: own["mean"] for name, own in result.expect(0).json["metrics"].items()}
    assert means == pytest.approx({"gain": 0.05, "gain[level=hard]": 0.1, "gain[level=easy]": 0})
    study.audit().expect(0)


def test_other_items_do_not_pair(tmp_path):
    _, result = run_on(tmp_path, item_rows(lambda item: item.replace("q5", "q9")), {"items": 6})
    assert "has other items than" in result.expect(5).text


def test_an_import_can_gate_the_subjects_phases(tmp_path):
    first = [CONTRACT["phases"][0] | {"name": "pilot"}, {"name": "enough", "gate": "pilot.treated.mean > 0.7"}]
    conditions = {"control": {"params": {"lr": 0, "warmup": 0}}, "treated": {"params": {"lr": 1, "warmup": 500}}}
    study = frozen(Study(tmp_path, seeds=[0], conditions=conditions, phases=first + DOUBLING["phases"]))
    study.write(
        "results.csv", RESULTS.replace("warmup,", "lr,warmup,").replace("\n0,", "\n0,0,").replace("\n5", "\n1,5")
    )
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert study.audit("--replay").expect(0).json["replay"] == "matched"


@pytest.mark.parametrize(
    ("terms", "contract", "cause"),
    [
        ({"format": "mlflow"}, {}, "name the MLflow `experiment`"),
        ({"from": "http://tracker/"}, {}, "a path on this machine"),
        ({"timezone": "Europe/Pari"}, {}, 'Did you mean "Europe/Paris"'),
        ({"items": "test"}, {}, 'no data set "test"'),
        ({}, {"conditions": {"control": {}, "treated": {}}}, "no param tells control from treated"),
        ({"items": 6}, {"metrics": {"gain": "final.treated[a=1] - final.control[a=1]"}}, "name a data set"),
    ],
)
def test_check_refuses_terms_that_cannot_work(tmp_path, terms, contract, cause):
    assert cause in importing(tmp_path, terms, **contract).check().expect(2).text


def test_a_rule_amended_after_an_import_is_reported_under_both(tmp_path):
    study, _ = run_on(tmp_path, RESULTS)
    study.edit("contract.yaml", "gain.low > 0", "gain.low > 0.5")
    study.amend().expect(0)
    study.write("results.csv", RESULTS.replace("0.7", "0.1"))
    assert gain(study.run().expect(0)) == pytest.approx(0.08)
    assert [study.record["verdicts"], study.record["earlier"][0]["verdicts"]] == [
        {"H1": "INCONCLUSIVE"},
        {"H1": "ACCEPT"},
    ]
    study.audit().expect(6)


def test_a_sign_off_can_stand_before_an_import(tmp_path):
    study, result = run_on(tmp_path, RESULTS, phases=[{"name": "go", "signoff": True}, *CONTRACT["phases"]])
    assert "sign off go" in result.expect(5).text and not study.entries("import")
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    assert "6 runs began before the sign-off go" in study.audit().expect(6).text


def test_runs_that_follow_the_sign_off_are_clean(tmp_path):
    study = frozen(importing(tmp_path, phases=[{"name": "go", "signoff": True}, *CONTRACT["phases"]]))
    with patch("troth.ledger.writer.datetime") as clock:
        clock.now.return_value = FROZEN_AT
        study.approve().expect(0)
    study.write("results.csv", RESULTS)
    assert study.run().expect(0).json["compliance"] == "clean"


BAD_RUN = "r9,500,2,2020-03-01T14:30:00Z,0.31,,{}\n"


def with_run_and_status(results):
    header, *rows = results.splitlines()
    return f"run,{header},status\n" + "".join(f"r{number},{row},\n" for number, row in enumerate(rows))


@pytest.mark.parametrize("status", ["running", "failed"])
@pytest.mark.parametrize("edit", [("0.31,", "0.31,smoke"), ("500,2", "500,7"), ("0.31", "")], ids=str)
def test_a_run_that_showed_a_bad_number_cannot_be_disowned(tmp_path, status, edit):
    bad_run = BAD_RUN.format(status)
    study, _ = run_on(tmp_path, with_run_and_status(RESULTS.replace(LAST, "")) + bad_run, {"run": "run"})
    study.write("results.csv", with_run_and_status(RESULTS) + bad_run.replace(*edit))
    assert study.run().expect(0).codes == {"changed_run"}


def test_a_run_may_fail_into_a_registered_rule(tmp_path):
    terms = {"run": "run", "exclude": {"smoke": {"purpose": "smoke"}, "crashed": {"status": "failed"}}}
    study, _ = run_on(tmp_path, with_run_and_status(RESULTS.replace(LAST, "")) + BAD_RUN.format("running"), terms)
    study.write("results.csv", with_run_and_status(RESULTS) + BAD_RUN.format("failed"))
    assert study.run().expect(0).json["compliance"] == "clean"


def test_an_amendment_that_follows_the_runs_does_not_pass_for_a_blind_one(tmp_path):
    study = frozen(importing(tmp_path))
    study.write("results.csv", RESULTS)
    study.edit("contract.yaml", "gain.low > 0", "gain > 0")
    study.amend().expect(0)
    assert "6 runs began before amendment 1" in study.run().expect(0).text


def test_register_diff_and_amend_know_of_imported_runs(tmp_path):
    study = frozen(importing(tmp_path))
    other = study.copy(tmp_path / "other")
    for own, accuracy in ((study, "0.78"), (other, "0.99")):
        own.write("results.csv", RESULTS.replace(LAST, "").replace("0.78", accuracy))
        own.run().expect(5)
    document = troth("register", study.path).out
    assert "Results had been imported" in document and "equals the expected one" not in document
    assert "score: 0.78 → 0.99" in troth("diff", study.path, other.path).expect(0).out
    study.edit("contract.yaml", "results.csv", "better.csv")
    shown = []
    amend(study.path, key=study.pi, reason="A typo.", confirm=lambda terms: shown.append(terms) or True)
    assert "What final has imported no longer counts" in shown[0]


def test_items_prints_imported_items(tmp_path):
    rows = "".join(f"{warmup},{item},{warmup / 1000 + item}\n" for warmup in (0, 500) for item in (2, 1))
    study, _ = run_on(tmp_path, "warmup,id,accuracy\n" + rows, {"items": 2}, seeds=[0])
    found = [(item["condition"], item["id"], item["score"]) for item in study.items()]
    assert found == [("control", "2", 2), ("control", "1", 1), ("treated", "2", 2.5), ("treated", "1", 1.5)]
