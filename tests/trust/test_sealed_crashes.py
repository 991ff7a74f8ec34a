"""A crash on sealed data tells the agent where, and only the PI what."""

import pytest
from studies import CONTRACT, Study

SECRET = "number_2"
NAMED = "raise type('_'.join(inputs[0].split()), (Exception,), {})"
PHASES = [{"name": "final", "probe": "holdout"}]


def shows_secret(text):
    return SECRET in text.replace(" ", "_")


def public_text(study, *results):
    files = [path.read_text(errors="replace") for path in study.path.glob("ledger/evidence/*")]
    return "\n".join([*files, str(study.entries()), *(result.out + result.err for result in results)])


@pytest.mark.parametrize(
    ("last_words", "place"),
    [
        ("print(inputs); int(inputs[0])", "It raised ValueError. It stopped at subject.py:5."),
        (NAMED, "the cell failed. It stopped at subject.py:5."),
        ("import os; print(f'File \"{inputs[0]}/subject.py\", line 201'); os._exit(1)", "the cell failed.\n"),
    ],
    ids=["a traceback", "an exception's name", "a made-up place"],
)
def test_only_the_pi_reads_a_subjects_last_words(tmp_path, last_words, place):
    study = Study(tmp_path, learn="", probe=f"def probe(run, state, inputs):\n    {last_words}", phases=PHASES)
    run = study.finish().expect(1)
    assert place in run.text and "troth status --key PI" in run.text
    assert not shows_secret(public_text(study, run, study.status().expect(1), study.audit().expect(1)))
    study.command("status", "--key", study.runner).expect(2)
    assert shows_secret(study.command("status", "--key", study.pi).expect(1).text)


def test_a_scripts_crash_and_its_mending_name_the_script(tmp_path):
    phases = [PHASES[0] | {"command": "python predict.py {inputs} {seed}"}]
    study = Study(tmp_path, phases=phases, data={"holdout": CONTRACT["data"]["holdout"]}, seeds=[0, 1])
    study.write(
        "predict.py", "import sys\nfor row in open(sys.argv[1]):\n    print(int(row) if sys.argv[2] == '1' else 0)"
    )
    run = study.finish().expect(1)
    assert "predict.py: it exited with status 1. It raised ValueError. It stopped at predict.py:3." in run.text
    assert not shows_secret(public_text(study, run))
    study.edit("predict.py", "int(row)", "1")
    assert study.finish().expect(0).json["findings"][0]["where"] == "predict.py"
    assert study.audit().expect(6).codes == {"code_changed"}
