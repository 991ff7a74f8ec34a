"""Ordinary OpenSSH keys in, and standard envelopes out."""

import hashlib
import json
import shutil
import subprocess

import pytest
from cryptography.hazmat.primitives.serialization import load_ssh_public_key
from forgery import lines_of
from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import VerificationError
from securesystemslib.signer import SSlibKey
from studies import Study, troth
from watching import in_the_clear

import troth as api

needs_ssh_keygen = pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="needs ssh-keygen")


def ssh_keygen(path, kind="ed25519", passphrase=""):
    subprocess.run(
        ["ssh-keygen", "-q", "-t", kind, "-a", "1", "-N", passphrase, "-C", "A. Name", "-f", path], check=True
    )


def test_securesystemslib_verifies_every_entry_and_the_statement(finished):
    pi, runner = (
        SSlibKey.from_crypto(load_ssh_public_key(key.with_suffix(".pub").read_bytes()))
        for key in (finished.pi, finished.runner)
    )
    for line, entry in zip(lines_of(finished), finished.entries(), strict=True):
        signer, other = (pi, runner) if entry["body"]["type"] in ("freeze", "signoff") else (runner, pi)
        envelope = Envelope.from_dict(json.loads(line))
        assert list(envelope.verify([signer], 1)) == [signer.keyid]
        with pytest.raises(VerificationError):
            envelope.verify([other], 1)
    envelope = Envelope.from_dict(json.loads(finished.read("report/verdict.dsse.json")))
    envelope.verify([runner], 1)
    assert {item["name"]: item["digest"]["sha256"] for item in json.loads(envelope.payload)["subject"]} == {
        name: hashlib.sha256((finished.path / "report" / name).read_bytes()).hexdigest()
        for name in ("report.html", "report.md", "verdict.json")
    }


@needs_ssh_keygen
def test_keys_from_ssh_keygen_sign_and_open_with_a_passphrase_too(tmp_path, monkeypatch):
    ssh_keygen(tmp_path / "pi", passphrase="open sesame")
    ssh_keygen(tmp_path / "runner")
    study = Study(tmp_path)
    monkeypatch.setenv("TROTH_PASSPHRASE", "open sesame")
    study.finish().expect(0)
    study.audit().expect(0)
    listed = subprocess.run(["ssh-keygen", "-lf", tmp_path / "pi.pub"], capture_output=True, text=True, check=True)
    assert listed.stdout.split()[1] in study.read("report/report.md")


def test_a_passphrase_that_is_missing_or_wrong_is_said_to_be(tmp_path, monkeypatch):
    api.keygen(tmp_path / "pi", passphrase="right")
    study = Study(tmp_path)
    assert "has a passphrase" in study.freeze().expect(2).text
    monkeypatch.setenv("TROTH_PASSPHRASE", "wrong")
    assert "passphrase is wrong" in study.freeze().expect(2).text
    monkeypatch.setenv("TROTH_PASSPHRASE", "right")
    study.freeze().expect(0)


def test_keys_come_from_the_environment_or_as_text_and_never_reach_the_record(study, monkeypatch):
    public = study.runner.with_suffix(".pub").read_text()
    monkeypatch.setenv("TROTH_PI_KEY", str(study.pi))
    monkeypatch.setenv("TROTH_RUNNER_KEY", study.runner.read_text().replace("\n", "\r\n"))
    monkeypatch.setenv("TROTH_TRUST", study.pi.with_suffix(".pub").read_text())
    study.command("freeze", "--runner", public).expect(0)
    study.command("run").expect(5)
    study.command("approve", "--yes", f"--key={study.pi.read_text()}").expect(0)
    study.command("run").expect(0)
    study.command("audit").expect(0)
    secrets = [key.read_bytes().splitlines()[3] for key in (study.pi, study.runner)]
    assert in_the_clear(study, texts=secrets) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "cannot read this key"),
        ("study", "cannot read this key"),
        ("pi.pub", "this is a public key"),
        ("study/contract.yaml", "not an OpenSSH private key"),
        ("empty", "not an OpenSSH private key"),
        ("cut", "not an OpenSSH private key"),
        pytest.param("ecdsa", "not an ed25519 key", marks=needs_ssh_keygen),
    ],
)
def test_a_bad_private_key_gets_one_short_line(study, tmp_path, name, message):
    lines = study.pi.read_text().splitlines(keepends=True)
    (tmp_path / "cut").write_text("".join(lines[:3] + lines[-1:]))
    (tmp_path / "empty").touch()
    if name == "ecdsa":
        ssh_keygen(tmp_path / name, "ecdsa")
    refused = troth("freeze", study.path, "--key", tmp_path / name).expect(2)
    assert message in refused.err and refused.err.count("\n") == 1


def test_a_bad_or_wrong_public_key_is_refused(finished):
    assert "this is a private key" in finished.command("audit", "--trust", finished.pi).expect(2).text
    finished.command("audit", "--trust", "ssh-ed25519 AAAA").expect(2)
    finished.command("audit", "--trust", "~no-such-user/pi.pub").expect(2)
    assert finished.command("audit", "--trust", f"{finished.runner}.pub").expect(3).codes == {"untrusted"}
    assert finished.command("run", "--key", finished.pi).expect(3).codes == {"untrusted"}


def test_keygen_keeps_the_key_private_and_overwrites_none(study):
    before = study.pi.read_bytes()
    troth("keygen", study.pi).expect(2)
    assert (study.pi.read_bytes(), study.pi.stat().st_mode & 0o777) == (before, 0o600)
