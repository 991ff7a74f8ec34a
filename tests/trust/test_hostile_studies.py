"""An audit of a hostile folder or zip runs nothing, stays inside the study, and ends quickly with a finding."""

import os
import stat
import time
import zipfile

import pytest
from forgery import Forger
from studies import troth, troth_process
from watching import files_of

from troth.records import limits

READ_FILES = [
    "contract.yaml",
    "data/lessons.jsonl",
    "subject.py",
    "ledger/log.jsonl",
    "report/report.md",
    "report/verdict.json",
    "report/verdict.dsse.json",
    "report/countersignatures/a.dsse.json",
]
ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40))
SECONDS = 5


def refused(study, path=None, code=3):
    started = time.process_time()
    result = troth("audit", path or study.path, "--trust", f"{study.pi}.pub", "--json").expect(code)
    assert time.process_time() - started < SECONDS
    assert result.json["findings"] and "Traceback" not in result.out and len(result.out) < 20_000
    return result.text


@pytest.mark.parametrize("name", READ_FILES)
@pytest.mark.parametrize("kind", ["link", "fifo", "folder", "sparse"])
def test_what_is_not_a_plain_file_of_the_study_is_not_read(finished, tmp_path, name, kind):
    path = finished.path / name
    path.parent.mkdir(exist_ok=True)
    path.touch()
    path.rename(outside := tmp_path / "outside")
    if kind == "sparse":
        path.touch()
        os.truncate(path, limits.FILE_BYTES + 1)
    else:
        {"link": lambda: path.symlink_to(outside), "fifo": lambda: os.mkfifo(path), "folder": path.mkdir}[kind]()
    assert name in refused(finished)


@pytest.mark.parametrize("name", ["ledger", "ledger/evidence", "report", "data"])
def test_a_folder_that_is_a_link_out_of_the_study_is_not_followed(finished, tmp_path, name):
    (finished.path / name).rename(tmp_path / "outside")
    (finished.path / name).symlink_to(tmp_path / "outside")
    assert "a link leads out" in refused(finished)


@pytest.mark.parametrize("name", READ_FILES)
@pytest.mark.parametrize(
    "content",
    [
        lambda: b"[" * 500_000 + b"\n",
        lambda: b"[" + b"[]," * 8_000_000 + b"[]]\n",
        lambda: b"\n" * 30_000_000,
        lambda: b"9" * 500_000 + b"\n",
        lambda: b"\xff\xfe\0\n",
        ALIASES.encode,
        lambda: b"a: !!python/object/apply:os.abort []\n",
    ],
    ids=["deep", "wide", "blank", "digits", "binary", "aliases", "tagged"],
)
def test_content_made_to_exhaust_a_parser_is_refused(finished, name, content):
    finished.write(name, content())
    assert name in refused(finished)


@pytest.mark.parametrize("content", [ALIASES, "[" * 100_000, "a: !!python/name:os.abort"], ids=len)
def test_a_hostile_contract_is_refused_though_it_is_signed(study, content):
    study.freeze().expect(0)
    forger = Forger(study, pi=study.pi)
    forger.bodies("freeze")[0]["pins"]["contract"] = forger.store(content.encode(), "txt")
    forger.sign()
    assert "the frozen plan is invalid" in refused(study)


@pytest.mark.parametrize("path", ["../pi", "/etc/hostname", "a/../../pi", "C:\\pi"])
def test_a_signed_path_cannot_lead_out_of_the_study(finished, path):
    forger = Forger(finished)
    forger.bodies("finish")[0]["record"] = path
    forger.sign()
    assert "not an entry that Troth wrote" in refused(finished)
    forger = Forger(finished, pi=finished.pi)
    del forger.entries[1:]
    forger.bodies("freeze")[0]["pins"]["files"] = {path: forger.store(b"", "txt")}
    forger.sign()
    assert "inside the study" in refused(finished)


def test_no_code_of_the_study_runs_even_from_inside_its_folder(finished, tmp_path):
    trap = f"open({str(tmp_path / 'sprung')!r}, 'w')\n"
    for module in ("sitecustomize", "usercustomize", "yaml", "typer", "numpy", "json", "conftest", "scipy/__init__"):
        finished.write(f"{module}.py", trap)
    audit = ["audit", "--trust", f"{finished.pi}.pub"]
    troth_process(*audit, "--replay", cwd=finished.path).expect(0)
    finished.write("subject.py", trap)
    troth_process(*audit, "--replay", cwd=finished.path).expect(3)
    assert not (tmp_path / "sprung").exists()


def zipped(study, path, *extra, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, content in [*files_of(study.path).items(), *extra]:
            archive.writestr(name, content)
    return path


def link(name):
    member = zipfile.ZipInfo(name)
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize("member", ["../out", "/out", "a/../../out", "..\\out", "C:/out", link("out"), "subject.py"])
def test_a_zip_with_an_escaping_linked_or_doubled_name_is_refused(finished, tmp_path, member):
    assert getattr(member, "filename", member) in refused(finished, zipped(finished, tmp_path / "a.zip", (member, "x")))
    assert {path.name for path in tmp_path.iterdir()} == {"finished", "a.zip"}


def test_a_zip_bomb_is_refused_unread(finished, tmp_path):
    with zipfile.ZipFile(zipped(finished, tmp_path / "a.zip"), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("bomb", b"")
        archive.getinfo("bomb").file_size = 4_000_000_000
    assert "would expand" in refused(finished, tmp_path / "a.zip")
    assert "only stored" in refused(finished, zipped(finished, tmp_path / "b.zip", method=zipfile.ZIP_BZIP2))


def test_a_member_that_understates_its_size_is_not_expanded(finished, tmp_path):
    (finished.path / "contract.yaml").unlink()
    with zipfile.ZipFile(zipped(finished, tmp_path / "a.zip"), "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("contract.yaml", bytes(20 * limits.MB))
        archive.getinfo("contract.yaml").file_size = 100
    assert "damaged in the zip" in refused(finished, tmp_path / "a.zip")


def test_what_is_no_study_is_bad_usage(finished, tmp_path):
    (tmp_path / "cut.zip").write_bytes(zipped(finished, tmp_path / "a.zip").read_bytes()[:5000])
    zipfile.ZipFile(tmp_path / "empty.zip", "w").close()
    os.mkfifo(tmp_path / "fifo")
    for name in ("cut.zip", "empty.zip", "fifo", "absent", "."):
        assert refused(finished, tmp_path / name, code=2)
