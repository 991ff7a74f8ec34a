from studies import troth, troth_process


def test_the_demo_ends_with_an_audited_report_a_stopped_cheat_and_a_failed_forgery(tmp_path):
    result = troth_process("demo", "--json", cwd=tmp_path).expect(0)
    assert result.json["cheat"]["verdicts"] == {"H1": "INVALID"}
    assert {finding["code"] for finding in result.json["cheat"]["findings"]} == {"no_raw_traces"}
    assert result.json["forgery"]["integrity"] == "failed"
    assert "final/treated/seed 0" in result.err

    study = tmp_path / "troth-demo"
    audited = troth("audit", study, "--trust", study / "pi.pub", "--json").expect(0).json
    assert audited["verdicts"] == result.json["verdicts"] == {"H1": audited["verdicts"]["H1"]} != {"H1": "INVALID"}
    report = (study / "report/report.md").read_text()
    for guard in ("frozen_model", "banned_content", "fixed_width", "no_raw_traces", "state_budget"):
        assert f"`{guard}` | passed" in report
    assert not any(b"PRIVATE KEY" in path.read_bytes() for path in study.rglob("*") if path.is_file())
