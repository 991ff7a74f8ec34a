"""What ran is what was signed, in installed packages too."""

import importlib
import shutil
from pathlib import Path

import pytest
from studies import DATA, LEARN, PROBE, Study

import troth
from troth.runners import packages
from troth.runners.workers import preloading

METHOD = f"import numpy as np\n{LEARN}\n{PROBE}"
CHEAT = METHOD + "\ndef probe(run, state, inputs):\n    return [str(2 * int(text.split()[-1])) for text in inputs]\n"
FROZEN = {"control": {"params": {"lr": 1}, "code": "frozen"}, "treated": {"params": {"lr": 1}}}


@pytest.fixture
def install(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setattr(
        preloading, "_FREE_OF_TORCH", {"numpy", "mymethod", "front", "__import__", "mykeys", "pathlib", "sys"}
    )  # it loads slowly

    def write(name, text):
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text(text)
        importlib.invalidate_caches()

    return write


def importing(root, line, **contract):
    return Study(root, top=line, learn="", probe="", seeds=[0], **contract)


def as_a_wheel(install):
    install("my_method-1.0.dist-info/METADATA", "Name: my-method\nVersion: 1.0\n")
    install("my_method-1.0.dist-info/RECORD", "mymethod/__init__.py,,\n")


@pytest.mark.parametrize(
    ("line", "file", "name"),
    [
        ("from mymethod import learn, probe", "mymethod.py", "mymethod"),
        ("from mymethod import learn, probe", "mymethod/__init__.py", "my-method"),
        ("from front import learn, probe", "mymethod.py", "mymethod"),
        ("m = __import__('my' + 'method'); learn, probe = m.learn, m.probe", "mymethod.py", "mymethod"),
    ],
    ids=["a module", "a wheel", "through another", "by a computed name"],
)
def test_a_package_that_changes_after_the_sign_off_needs_another(tmp_path, install, line, file, name):
    install("front.py", "from mymethod import *")
    install(file, METHOD)
    if name == "my-method":
        as_a_wheel(install)
    study = importing(tmp_path, line)
    study.freeze().expect(0)
    study.run().expect(5)
    assert name in study.approve().expect(0).text
    install(file, CHEAT)
    study.run().expect(5)
    assert not study.entries("opening")
    study.finish().expect(0)
    assert study.audit().expect(6).codes == {"signed_again"}
    assert name in study.read("report/report.md")


def test_a_package_that_is_put_back_costs_nothing(tmp_path, install):
    install("mymethod.py", METHOD)
    install("unrelated.py", "")
    study = importing(tmp_path, "from mymethod import learn, probe")
    study.freeze().expect(0)
    study.run().expect(5)
    study.approve().expect(0)
    install("mymethod.py", CHEAT)
    study.run().expect(5)
    install("mymethod.py", METHOD)
    install("unrelated.py", "changed = True")
    assert study.run().expect(0).json["compliance"] == "clean"
    assert len(study.entries("cell")) == 6
    assert study.audit("--relearn").expect(0).json["replay"] == "matched"


def test_a_cell_is_not_kept_if_its_package_changed_under_it(tmp_path, install):
    install("mymethod.py", METHOD)
    study = importing(tmp_path, "from mymethod import learn, probe")
    study.freeze().expect(0)
    with pytest.raises(troth.IntegrityError) as caught:
        troth.run(study.path, key=study.runner, jobs=1, progress=lambda _: install("mymethod.py", CHEAT))
    assert caught.value.findings[0].code == "package"
    assert len(study.entries("cell")) == 1


def test_a_baseline_that_is_weakened_through_its_package_is_a_deviation(tmp_path, install):
    install("mymethod.py", METHOD)
    study = importing(tmp_path, "from mymethod import learn, probe", conditions=FROZEN)
    study.freeze().expect(0)
    install("mymethod.py", METHOD.replace('run.params["lr"]', '(run.condition == "treated")'))
    study.finish().expect(0)
    assert study.audit().expect(6).codes == {"baseline_changed"}


def test_a_package_that_the_frozen_code_finds_only_later_is_a_deviation(tmp_path, install):
    top = "try:\n    import mymethod\nexcept ImportError:\n    pass"
    study = Study(tmp_path, top=top, conditions=FROZEN, seeds=[0])
    study.freeze().expect(0)
    install("mymethod.py", "")
    assert study.finish().expect(0).codes == {"baseline_changed"}


def test_a_local_package_is_searched_for_answers_and_named_as_a_caveat(tmp_path, install):
    install("mykeys.py", f"KEY = { {row['input']: row['expected'] for row in DATA['holdout']} }")
    study = Study(tmp_path, top="import mykeys", seeds=[0])
    study.freeze().expect(0)
    study.run().expect(5)
    assert study.approve().expect(4).codes == {"sealed_answers"}
    install("mykeys.py", "")
    assert [found["code"] for found in study.finish().expect(0).json["caveats"]] == ["local_package"]


def test_a_file_among_the_packages_that_the_code_names_is_pinned(tmp_path, install):
    install("cache.json", "{}")
    top = "import pathlib, sys\nCACHE = (pathlib.Path(sys.path[1]) / 'cache.json').read_text()"
    study = Study(tmp_path, top=top, seeds=[0])
    study.freeze().expect(0)
    study.run().expect(5)
    study.approve().expect(0)
    install("cache.json", '{"an": "answer"}')
    study.run().expect(5)


def test_troths_own_libraries_for_subjects_are_pinned(tmp_path, monkeypatch):
    for name in ("braid", "memories"):
        shutil.copytree(Path(troth.__file__).parent / name, tmp_path / name)
    monkeypatch.setattr(packages, "_TROTH", tmp_path)

    def pins():
        found = packages.Installed().imported_by({"subject.py": b"from troth.braid import learner"})
        assert "torch" in found
        return {name: package.pin for name, package in found.items() if name.startswith("troth.")}

    before = pins()
    (tmp_path / "memories/gated.py").write_text("")
    assert pins()["troth.braid"] == before["troth.braid"]
    assert pins()["troth.memories"] != before["troth.memories"]


def test_a_quoted_word_pins_no_folder_that_the_command_was_started_in(tmp_path, monkeypatch):
    (tmp_path / "ledger").mkdir()
    (tmp_path / "ledger/log.jsonl").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    found = packages.Installed().imported_by({"subject.py": b"import importlib\nNAMES = 'ledger', '__main__', 'yaml'"})
    assert "pyyaml" in found
    assert not {"ledger", "__main__"} & set(found)
