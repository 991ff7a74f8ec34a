"""`troth-light` is the same package without the model libraries, and says what to install if it needs one."""

import json
import subprocess
import sys
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from studies import Study

from troth.libraries import MODEL_LIBRARIES
from troth.version import VERSION

REPOSITORY = Path(__file__).parents[1]
KEYS = ("--key", "pi", "--runner", "runner.pub")


def built(source, folder):
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source]
    subprocess.run(command, check=True)
    (wheel,) = folder.glob("*.whl")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder / "site")
    return folder / "site"


@pytest.fixture(scope="module")
def light(tmp_path_factory):
    return built(REPOSITORY / "packaging" / "light", tmp_path_factory.mktemp("light"))


@pytest.fixture(scope="module")
def complete(tmp_path_factory):
    return built(REPOSITORY, tmp_path_factory.mktemp("complete"))


def distribution(site):
    (found,) = metadata.distributions(path=[str(site)])
    return found


def requirements(found, extras=()):
    return {
        requirement
        for requirement in map(Requirement, found.requires or ())
        if not requirement.marker or any(requirement.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    }


@pytest.fixture(scope="module")
def libraries(light, tmp_path_factory):
    """Links to the installed libraries that the light wheel asks for, and to no others."""
    folder, waiting, seen = tmp_path_factory.mktemp("libraries"), requirements(distribution(light)), set()
    while waiting := waiting - seen:
        seen.add(requirement := waiting.pop())
        library = metadata.distribution(requirement.name)
        waiting |= requirements(library, requirement.extras)
        for name in {file.parts[0] for file in library.files} - {"..", *(link.name for link in folder.iterdir())}:
            (folder / name).symlink_to(library.locate_file(name))
    return folder


@pytest.fixture
def python(light, libraries, tmp_path):
    def run(*arguments):
        environment = {"PYTHONPATH": f"{light}:{libraries}", "HOME": str(tmp_path)}
        command = [sys.executable, "-S", "-B", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)

    return run


@pytest.fixture
def troth(python):
    def run(*arguments, exit_code=0):
        done = python("-m", "troth", *arguments, "--json")
        assert done.returncode == exit_code, done.stdout + done.stderr
        assert "Traceback" not in done.stdout + done.stderr
        return json.loads(done.stdout)

    return run


def recorded(name):
    folder = REPOSITORY / "specs" / name / "recorded"
    return folder / "study.zip", "--trust", folder / "pi.pub"


def codes(outcome):
    return [finding["code"] for finding in outcome["findings"]]


def test_both_wheels_hold_the_same_files(light, complete):
    def files(site):
        return {path.relative_to(site): path.read_bytes() for path in site.glob("troth/**/*") if path.is_file()}

    assert files(light) == files(complete)
    assert {Path("troth/py.typed"), Path("troth/specs/lora/contract.yaml")} <= set(files(light))
    assert not [path for path in files(light) if {"recorded", "__pycache__"} & set(path.parts)]
    assert [path.read_bytes() for path in light.rglob("LICENSE")] == [(REPOSITORY / "LICENSE").read_bytes()]


def test_the_light_wheel_lacks_only_the_model_libraries(light, complete):
    light, complete = distribution(light), distribution(complete)
    assert (light.name, light.version, complete.version) == ("troth-light", VERSION, VERSION)
    for field in ("Requires-Python", "License-Expression"):
        assert light.metadata[field] == complete.metadata[field]
    assert light.read_text("entry_points.txt") == complete.read_text("entry_points.txt")
    extras = light.metadata.get_all("Provides-Extra")
    assert set(complete.metadata.get_all("Provides-Extra")) - set(extras) == {"dev", "lora"}
    assert requirements(light, extras) < requirements(complete, extras)
    left_out = requirements(complete, extras) - requirements(light, extras)
    assert {requirement.name.replace("-", "_") for requirement in left_out} == set(MODEL_LIBRARIES)


def test_the_starter_goes_from_init_to_replay(troth, python, tmp_path):
    assert python("-m", "troth", "--version").stdout.split() == ["troth", VERSION]
    troth("init", "study")
    troth("keygen", "pi")
    troth("keygen", "runner")
    troth("try", "study")
    troth("freeze", "study", *KEYS)
    troth("run", "study", "--key", "runner", exit_code=5)
    troth("approve", "study", "--key", "pi", "--yes")
    verdicts = troth("run", "study", "--key", "runner")["verdicts"]
    assert troth("audit", "study", "--trust", "pi.pub", "--replay")["verdicts"] == verdicts == {"H1": "ACCEPT"}
    assert f"troth {VERSION}" in (tmp_path / "study" / "report" / "report.md").read_text()


@pytest.mark.parametrize("name", ["lora", "pump"])
def test_a_recorded_study_passes_a_plain_audit(troth, name):
    assert troth("audit", *recorded(name))["verdicts"]


def test_a_study_with_a_model_is_refused_before_anything_is_written(troth, tmp_path):
    troth("init", "study", "--example", "nicknames")
    troth("keygen", "pi")
    troth("keygen", "runner")
    for command in (["try", "study"], ["freeze", "study", *KEYS], ["audit", *recorded("nicknames"), "--replay"]):
        assert codes(troth(*command, exit_code=2)) == ["missing_library"]
    assert not list((tmp_path / "study" / "ledger").glob("*.jsonl"))


def test_a_study_that_was_frozen_with_a_model_elsewhere_does_not_run(troth, tmp_path, tiny_model):
    study = Study.on_model(tmp_path / "frozen", tiny_model)
    study.freeze().expect(0)
    assert codes(troth("run", study.path, "--key", study.runner, exit_code=2)) == ["missing_library"]


def test_a_subject_that_imports_torch_is_told_what_to_install(troth, tmp_path):
    troth("init", "study")
    (tmp_path / "study" / "subject.py").write_text("import torch\ndef learn(run, rows): ...\ndef probe(*_): ...\n")
    (finding,) = troth("try", "study", exit_code=1)["findings"]
    assert "troth-light" in finding["message"]


@pytest.mark.parametrize("statement", ["troth.guard", "import troth.memories"])
def test_a_python_name_that_needs_torch_raises_a_usage_error(python, statement):
    handler = "except troth.UsageError as error: print(error.findings[0].code, error.name)"
    assert python("-c", f"import troth\ntry: {statement}\n{handler}").stdout.split() == ["missing_library", "torch"]
