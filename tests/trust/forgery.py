"""A dishonest holder of the runner's key, who rewrites a record and signs it all again."""

import json

from troth.auditors.progress import compute_progress
from troth.auditors.verdicts import judge
from troth.ledger.envelopes import Envelope
from troth.ledger.log import ENTRY_TYPE
from troth.ledger.private_keys import load_private_key
from troth.ledger.sources import Folder
from troth.ledger.statement import STATEMENT_FILE, STATEMENT_TYPE, statement
from troth.records.canonical import sha256
from troth.records.entries import Finish
from troth.records.layout import REPORT_FILES
from troth.reports.pages import render_pages
from troth.study._shared.frozen import FrozenStudy

BY_PI = {"freeze", "amendment", "signoff", "refusal", "unsealing"}


def lines_of(study):
    return (study.path / "ledger/log.jsonl").read_bytes().splitlines(keepends=True)


def write_lines(study, lines):
    study.write("ledger/log.jsonl", b"".join(lines))


class Forger:
    """Edit `entries`, which are plain dicts, and then call `sign` or `report`."""

    def __init__(self, study, pi=None):
        """With the key `pi`, the PI is in on it, as in a self-attested study."""
        self.study = study
        self.runner = load_private_key(study.runner)
        self.pi = load_private_key(pi) if pi else self.runner
        self.entries = study.entries()
        self._originals = list(zip(study.entries(), lines_of(study), strict=True))

    def bodies(self, kind):
        return [entry["body"] for entry in self.entries if entry["body"]["type"] == kind]

    def cells(self, phase, condition=None):
        return [
            body for body in self.bodies("cell") if body["cell"][0] == phase and condition in (None, body["cell"][1])
        ]

    def place(self, body):
        return next(index for index, entry in enumerate(self.entries) if entry["body"] is body)

    def drop(self, *bodies):
        for body in bodies:
            del self.entries[self.place(body)]

    def insert(self, index, body):
        self.entries.insert(index, self.entries[-1] | {"files": [], "body": body})

    def load(self, name):
        return json.loads(self.study.read(f"ledger/evidence/{name}"))

    def store(self, value, suffix="json"):
        content = value if isinstance(value, bytes) else json.dumps(value).encode()
        name = f"{sha256(content)}.{suffix}"
        self.study.write(f"ledger/evidence/{name}", content)
        return name

    def rewrite(self, cell, **fields):
        cell["evidence"] = self.store(self.load(cell["evidence"]) | fields)

    def sign(self):
        """Chain and sign the log. An entry that has not changed keeps its line, and so the PI's signature."""
        lines, previous = [], None
        for number, entry in enumerate(self.entries, 1):
            entry.update(number=number, previous=previous)
            key = self.pi if entry["body"].get("type") in tuple(BY_PI) else self.runner
            line = next((line for original, line in self._originals if original == entry), None)
            lines.append(line or Envelope.sign(ENTRY_TYPE, json.dumps(entry).encode(), key).line())
            previous = sha256(Envelope.parse(lines[-1]).payload)
        write_lines(self.study, lines)
        return self

    def sign_report(self):
        """Sign the log, and the report's files as they lie."""
        self.sign()
        heads = [sha256(Envelope.parse(line).payload) for line in lines_of(self.study)]
        files = {name: (self.study.path / "report" / name).read_bytes() for name in REPORT_FILES}
        payload = statement(files, "verdict", {"freeze": heads[0], "head": heads[-1], "entries": len(heads)})
        self.study.write(STATEMENT_FILE, Envelope.sign(STATEMENT_TYPE, payload, self.runner).line())

    def report(self, change=lambda record: record):
        """Judge the forged evidence with Troth's own code, and render and sign a report that agrees with it."""
        finish = self.bodies("finish")[-1]
        case = self.sign()._case()
        position = compute_progress(case, finish["code"])
        record = change(judge(case, position))
        content = record.model_dump_json(indent=1).encode() + b"\n"
        finish["record"] = self.store(content)
        case = self.sign()._case()
        for name, page in (render_pages(case, position, record, case.last(Finish)) | {"verdict.json": content}).items():
            self.study.write(f"report/{name}", page)
        self.sign_report()

    def _case(self):
        frozen = FrozenStudy(Folder(self.study.path))
        frozen.load_data(self.runner)
        return frozen.history
