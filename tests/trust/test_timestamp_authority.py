"""RFC 3161 timestamps, from an authority that runs on loopback."""

import shutil
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from forgery import Forger
from studies import Study
from watching import opened_by_runner

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")

CONFIGURATION = """
[req]
distinguished_name = names
[names]
[root]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
[signer]
basicConstraints = critical, CA:false
extendedKeyUsage = critical, timeStamping
[tsa]
default_tsa = authority
[authority]
serial = serial
signer_cert = signer.pem
signer_key = signer.key
signer_digest = sha256
default_policy = 1.2.3.4
digests = sha256, sha512
ess_cert_id_alg = sha256
"""


class Authority(HTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}/"
        self.answer, self.asked = self.stamp, 0
        (folder / "openssl.cnf").write_text(CONFIGURATION)
        self.certify("root")
        self.certify("signer", "-CA", "root.pem", "-CAkey", "root.key")
        self.root = (folder / "root.pem").read_bytes()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def openssl(self, *arguments):
        command = ["openssl", *arguments, "-config", "openssl.cnf"]
        return subprocess.run(command, cwd=self.folder, check=True, capture_output=True).stdout

    def certify(self, name, *issuer):
        key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
        self.openssl(
            "req", "-x509", *key, "-subj", f"/CN=Test {name}", "-extensions", name, "-out", f"{name}.pem", *issuer
        )

    def stamp(self, query):
        (self.folder / "query").write_bytes(query)
        self.last = self.openssl("ts", "-reply", "-queryfile", "query")
        return self.last

    def stop(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.asked += 1
        if (reply := self.server.answer(self.rfile.read(int(self.headers["Content-Length"])))) is not None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(reply)

    def log_message(self, *_):
        pass


@pytest.fixture
def authority(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    server = Authority(tmp_path_factory.mktemp("authority"))
    yield server
    server.stop()


@pytest.fixture
def stamped(tmp_path, authority):
    study = Study(tmp_path, timestamps={"url": authority.url, "certificate": "root.pem"})
    study.write("root.pem", authority.root)
    return study


def test_all_that_the_pi_signs_is_stamped_and_verifies_offline(stamped, authority):
    stamped.freeze().expect(0)
    stamped.edit("contract.yaml", "< 0.3", "< 0.2")
    stamped.amend().expect(0)
    stamped.finish().expect(0)
    notes = stamped.audit().expect(6).json["notes"]
    assert [note.split()[1] for note in notes if "says CN=Test root" in note] == ["freeze", "amendment", "signoff"]
    assert authority.asked == 3


def test_an_authority_under_another_root_freezes_nothing(stamped, authority):
    authority.certify("root")
    stamped.write("root.pem", (authority.folder / "root.pem").read_bytes())
    assert stamped.freeze().expect(2).codes == {"timestamp"}
    assert [path.name for path in (stamped.path / "ledger").iterdir()] in ([], [".lock"])
    assert "double" in stamped.read("data/holdout.jsonl")


@pytest.mark.parametrize("fault", ["hangs up", "empty", "a web page", "refuses", "an earlier answer", "cut short"])
def test_a_failing_authority_signs_nothing_opens_nothing_and_loses_nothing(stamped, authority, fault):
    stamped.freeze().expect(0)
    stamped.run().expect(5)
    replies = {"hangs up": None, "empty": b"", "a web page": b"<html>", "refuses": b"0\x050\x03\x02\x01\x02"}
    reply = (replies | {"an earlier answer": authority.last, "cut short": authority.last[:-40]})[fault]
    authority.answer = lambda _: reply
    assert stamped.approve().expect(2).codes == {"timestamp"}
    assert opened_by_runner(stamped) == []
    stamped.audit().expect(5)
    authority.answer = authority.stamp
    stamped.approve().expect(0)
    assert len(opened_by_runner(stamped)) == 1


def test_a_pi_can_amend_a_dead_authority_out_of_the_plan(stamped, authority):
    stamped.freeze().expect(0)
    authority.answer = lambda _: None
    contract = stamped.read("contract.yaml")
    stamped.write("contract.yaml", contract[: contract.index("timestamps:")])
    stamped.amend().expect(0)
    stamped.finish().expect(0)
    assert "The freeze existed by" in stamped.audit().expect(6).text


@pytest.mark.parametrize("change", [{"time": "2001-01-01T00:00:00Z"}, {"timestamp": None}, {"timestamp": "é"}])
def test_a_freeze_that_the_pi_signs_again_loses_its_stamp(stamped, change):
    stamped.freeze().expect(0)
    forger = Forger(stamped, pi=stamped.pi)
    forger.entries[0] |= change
    forger.sign()
    assert stamped.audit().expect(3).codes == {"timestamp"}
