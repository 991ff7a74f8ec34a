"""What the trust tests look for in a study's files, and the variations on a study that they share."""

import base64
import os
import subprocess
import zipfile

from forgery import lines_of
from studies import CONTRACT, DATA, PROBE, Study

from troth.errors import IntegrityError
from troth.ledger.private_keys import load_private_key

TEACH, SIGNOFF, FINAL = CONTRACT["phases"]
WRONG_PROBE = PROBE.replace('state["factor"][0]', '1.5 * state["factor"][0]')
SEALED_TEXTS = [row["input"].encode() for row in DATA["holdout"]]


def waiting(root, name="study", **options):
    """A study that has run up to its sign-off."""
    study = Study(root, name, **options)
    study.freeze().expect(0)
    study.run().expect(5)
    return study


def files_of(path):
    if path.is_file():
        with zipfile.ZipFile(path) as archive:
            return {name: archive.read(name) for name in archive.namelist()}
    return {file.relative_to(path).as_posix(): file.read_bytes() for file in sorted(path.rglob("*")) if file.is_file()}


def in_the_clear(study, path=None, texts=SEALED_TEXTS):
    """The files that show sealed text. The log's entries are searched too, which base64 would hide."""
    files = files_of(path or study.path)
    if "ledger/log.jsonl" in files:
        whole = (line for line in lines_of(study) if line.endswith(b"\n"))
        files["ledger/log.jsonl"] = b"".join(base64.b64decode(line.split(b'"')[3]) for line in whole)
    return [name for name, content in files.items() if any(text in content for text in texts)]


def opened_by_runner(study):
    key, opened = load_private_key(study.runner), []
    for name, content in files_of(study.path).items():
        try:
            opened += [key.unseal(content, name)] if content.startswith(b"age-encryption.org") else []
        except IntegrityError:
            continue
    return opened


def git(folder, *arguments):
    alone = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "PATH": os.environ["PATH"]}
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    subprocess.run(["git", *identity, *map(str, arguments)], cwd=folder, env=alone, check=True, capture_output=True)


def commit_all(folder):
    for arguments in (["init"], ["add", "."], ["commit", "-m", "Everything"]):
        git(folder, *arguments)
