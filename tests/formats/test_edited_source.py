"""Ordinary edits of Troth's own source change new studies, and leave every honest record as it was."""

import pytest
from formats_kit import TESTS, EditedTroth, amending, auditing, freezing, plan_of, released, running
from studies import Study, troth

NO_SIGNOFF = [{"name": "teach", "learn": "lessons"}, {"name": "final", "probe": "holdout"}]
LEVEL = ("contracts/*.py", "level: Level = 0.95", "level: Level = 0.8")
BACKEND = "runners/backends/transformers/*.py"
NEW_COLUMN = """
_columns = ProbeCompiler.columns
ProbeCompiler.columns = lambda *given: _columns(*given) | {"tokens": Column("measured", True)}
"""
NEW_LINT = """
_lint = lint_references
lint_references = lambda *given: [*_lint(*given), Problem(("phases",), "this is now forbidden.")]
"""


def meaning(result):
    return {key: result.json[key] for key in ("exit_code", "verdicts", "metrics", "findings", "not_recomputed")}


@pytest.fixture(scope="module")
def on_model(tmp_path_factory, tiny_model):
    """A study that leaves `batch_size` and `max_new_tokens` to their defaults: as it was frozen, and finished."""
    root = tmp_path_factory.mktemp("on_model")
    guards = {"state_budget": {"parameters": 2000}}
    frozen = Study.on_model(root, tiny_model, guards=guards)
    frozen.edit("contract.yaml", "  max_new_tokens: 4\n", "")
    frozen.freeze().expect(0)
    done = frozen.copy(root / "done")
    done.finish().expect(0)
    return frozen, done


@pytest.fixture(scope="module")
def honest(_finished, on_model):
    """The audit of each honest record, of format 2 and of format 1, with what the unedited code says."""
    audits = [auditing(_finished), auditing(on_model[1])]
    for folder in (TESTS / "releases/recorded/lora", TESTS / "releases/recorded/nicknames"):
        audits.append(["audit", folder / "study.zip", "--trust", folder / "pi.pub"])
    return [(audit, meaning(troth(*audit, "--json").expect(0))) for audit in audits]


def assert_unharmed(edited, honest, *commands):
    """Gives the results of `commands`, which run in the same process."""
    results = edited.run(*(audit for audit, _ in honest), *commands)
    assert [meaning(result.expect(0)) for result in results[: len(honest)]] == [said for _, said in honest]
    return results[len(honest) :]


def test_a_new_column_is_not_asked_of_old_evidence_even_after_an_amendment(tmp_path, honest, study, finished):
    edited = EditedTroth(tmp_path).append("phases/probe/compile.py", NEW_COLUMN)
    cells = finished.entries("cell")
    finished.edit("contract.yaml", "gain.low > 0", "gain.low > 0.1")
    results = assert_unharmed(edited, honest, freezing(study), amending(finished), running(finished))
    assert [result.code for result in results] == [0, 0, 0]
    assert "tokens" in plan_of(study)["phases"]["final"]["columns"]
    assert "tokens" not in plan_of(finished)["phases"]["final"]["columns"]
    assert finished.entries("cell") == cells


def test_a_new_lint_error_stops_new_studies_alone(tmp_path, honest, study):
    edited = EditedTroth(tmp_path).append("contracts/lint/references.py", NEW_LINT)
    frozen, old = Study(tmp_path, "frozen", phases=NO_SIGNOFF, seeds=[0]), released(tmp_path, "signed_off")
    frozen.freeze().expect(0)
    study.check().expect(0)
    new, *continued = assert_unharmed(edited, honest, freezing(study), running(frozen), running(old))
    assert new.expect(2).codes == {"contract"}
    assert [result.expect(0).json["verdicts"] for result in continued] == [{"H1": "ACCEPT"}] * 2


def test_another_default_level_moves_no_old_interval(tmp_path, honest, study):
    (new,) = assert_unharmed(EditedTroth(tmp_path).edit(*LEVEL), honest, freezing(study))
    new.expect(0)
    assert plan_of(study)["analysis"]["settings"]["interval"]["level"] == 0.8


def test_a_renamed_attribute_keeps_every_result(tmp_path, honest):
    edited = EditedTroth(tmp_path).edit(BACKEND, ".max_new_tokens", ".longest")
    edited.edit(
        BACKEND, "max_new_tokens: Count | None = None", 'longest: Count | None = Field(None, alias="max_new_tokens")'
    )
    # No record may show this edit, so its effect is asked of the class, each time that a contract is compiled.
    edited.append(
        "runners/backends/transformers/backend.py",
        "assert TransformersBackend(id='a', max_new_tokens=5).longest == 5\n"
        "assert not hasattr(TransformersBackend(id='a'), 'max_new_tokens')",
    )
    (recompiled,) = assert_unharmed(edited, honest, [*honest[1][0], "--recompile"])
    recompiled.expect(0)


@pytest.mark.parametrize("minor", [0, 1])
def test_an_entry_with_a_new_optional_field_audits_with_the_older_code(tmp_path, minor):
    edited = EditedTroth(tmp_path).edit("records/formats.py", "MINOR = 2, 0", f"MINOR = 2, {minor}")
    start = '    type: Literal["start"] = "start"\n'
    edited.edit("records/entries.py", start, f'{start}    region: str | None = "north"\n')
    edited.append("version.py", 'VERSION = "9.9.9"')
    new, old = Study(tmp_path, phases=NO_SIGNOFF, seeds=[0]), released(tmp_path, "signed_off")
    _, *runs = (result.expect(0) for result in edited.run(freezing(new), running(new), running(old)))
    for study, run in zip((new, old), runs, strict=True):
        entry = study.entries("start")[-1]
        assert (entry["body"]["region"], entry["format"]) == ("north", f"2.{minor}")
        audited = study.audit("--recompile").expect(0).json
        assert (audited["verdicts"], audited["metrics"]) == (run.json["verdicts"], run.json["metrics"])


def test_after_defaults_change_a_frozen_study_goes_on_and_is_amended_as_it_was_meant(tmp_path, on_model):
    edited = EditedTroth(tmp_path).edit(*LEVEL).edit(BACKEND, "batch_size: Count = 32", "batch_size: Count = 3")
    edited.edit(BACKEND, "max_new_tokens: Count | None = None", "max_new_tokens: Count | None = 2")
    frozen, done = on_model
    continued, amended, stated = (s.copy(tmp_path / name) for s, name in [(frozen, "a"), (done, "b"), (done, "c")])
    new, old = Study(tmp_path, "new"), released(tmp_path, "adapter")
    new.write("contract.yaml", frozen.read("contract.yaml").replace("sealed: true", "sealed: false"))
    cells, figures = [study.entries("cell") for study in (amended, old)], old.audit().json["metrics"]
    for study in (amended, old):
        study.write("contract.yaml", study.read("contract.yaml") + "title: Another title\n")
    stated.edit("contract.yaml", "model:\n", "interval: {level: 0.8}\nmodel:\n  max_new_tokens: 2\n")

    commands = [freezing(new), running(continued), amending(stated)]
    commands += [command(study) for study in (amended, old) for command in (amending, running)]
    for result in edited.run(*commands):
        result.expect(0)

    def defaults(study):
        plan = plan_of(study)
        model = plan["model"]["settings"]
        return model["batch_size"], model["max_new_tokens"], plan["analysis"]["settings"]["interval"]["level"]

    assert defaults(new) == (3, 2, 0.8)
    assert continued.items() == done.items()
    assert continued.record["metrics"] == amended.record["metrics"] == done.record["metrics"]
    assert defaults(amended) == (32, None, 0.95)
    assert defaults(old) == (8, 32, 0.95)  # its contract gives the batch size
    assert [study.entries("cell") for study in (amended, old)] == cells
    assert old.audit().expect(6).json["metrics"] == figures
    # What the PI writes out counts, also where it is the new default.
    assert defaults(stated) == (32, 2, 0.8)
    assert plan_of(stated)["model"]["description"] == plan_of(new)["model"]["description"]
