"""The commands in any order, by an honest PI and an honest agent."""

import os
import shutil
import tempfile
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from studies import PROBE, Study, troth
from watching import FINAL, SIGNOFF, TEACH, WRONG_PROBE, in_the_clear, opened_by_runner

PROBES = [PROBE, WRONG_PROBE, PROBE.replace("    return", "    assert run.condition == 'control'\n    return")]
GATE = [{"name": "dev", "probe": "lessons"}, {"name": "fit", "gate": "lessons.treated > 0.5"}]
PLANS = [[TEACH, SIGNOFF, FINAL], [TEACH, *GATE, SIGNOFF, FINAL], [TEACH, FINAL]]


class Lab(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.heads, self.log = [], ""
        self.is_frozen = self.is_unsealed = self.is_deviated = self.has_ended = False
        self.last_run = None

    def teardown(self):
        shutil.rmtree(self.root)

    @initialize(phases=st.sampled_from(PLANS), reveal=st.sampled_from(["at_end", "never"]), frozen=st.integers(0, 3))
    def write(self, phases, reveal, frozen):
        self.study = Study(self.root, seeds=[0], phases=phases, reveal=reveal)
        self.is_granted, self.is_ever_revealed, self.probe = SIGNOFF not in phases, reveal == "at_end", PROBE
        self.bar = 0
        if frozen < 3:
            self.freeze()

    def attempt(self, result, *codes):
        """Whether the command did its work. Before the freeze none can."""
        assert result.code in (codes if self.is_frozen else (2,)) and "fault in Troth" not in result.out, result.out
        self.heads += filter(None, [result.json["head"]])
        return result.code == 0

    @rule()
    def freeze(self):
        self.study.freeze().expect(2 if self.is_frozen else 0)
        self.is_frozen = True

    @rule()
    def run(self):
        result = self.study.run()
        self.last_run = result.json if self.attempt(result, 0, 5, *[1] * (self.probe == PROBES[2])) else None
        if self.last_run:
            verdict = self.last_run["verdicts"]["H1"]
            assert verdict in ("BLOCKED", "ACCEPT" if self.probe == PROBE else "REFUTE")
            self.has_ended = verdict != "BLOCKED" or bool(self.study.entries("opening"))
            assert self.last_run["compliance"] == "deviated" or not self.is_deviated

    @rule()
    def approve(self):
        if self.attempt(self.study.approve(), 0, 2):
            self.is_granted, self.last_run = True, None

    @rule()
    def go_on(self):
        self.run()
        self.approve()
        self.run()

    @rule()
    def refuse(self):
        if self.attempt(self.study.approve("--refuse", "No."), 0, 2):
            self.is_deviated, self.last_run = True, None

    @precondition(lambda self: not self.has_ended)
    @rule(probe=st.sampled_from(PROBES))
    def edit_the_code(self, probe):
        self.study.subject(probe=probe)
        self.probe = probe

    @rule()
    def amend(self):
        self.study.edit("contract.yaml", f"< 0.3{'0' * self.bar}", f"< 0.3{'0' * (self.bar + 1)}")
        self.bar += 1
        if self.attempt(self.study.amend(), 0):
            self.is_deviated, self.has_ended, self.last_run = True, False, None

    @rule()
    def deviate(self):
        if self.attempt(self.study.command("deviate", "--key", self.study.runner, "--reason", "Because."), 0):
            self.is_deviated = True

    @rule()
    def unseal(self):
        self.is_unsealed |= self.attempt(self.study.command("unseal", "--key", self.study.pi), 0)

    @rule()
    def pack(self):
        if self.attempt(self.study.command("pack", archive := self.root / "study.zip"), 0):
            troth("audit", archive, "--trust", f"{self.study.pi}.pub").expect(self.study.audit().code)

    @precondition(lambda self: self.is_frozen)
    @invariant()
    def the_log_only_grows_and_the_audit_agrees_with_the_run(self):
        assert self.study.read("ledger/log.jsonl").startswith(self.log)
        self.log = self.study.read("ledger/log.jsonl")
        self.attempt(self.study.status(), 0, 5)
        audited = self.study.audit(*(f"--witness={head}" for head in set(self.heads)))
        self.attempt(audited, 1, 5, 6, *[0] * (not self.is_deviated))
        if self.last_run:
            assert audited.code in (0, 6), audited.out
            assert [audited.json[key] == self.last_run[key] for key in ("verdicts", "metrics")] == [True, True]

    @precondition(lambda self: self.is_frozen)
    @invariant()
    def the_holdout_is_as_sealed_as_the_pi_left_it(self):
        assert self.is_granted or not opened_by_runner(self.study)
        assert self.is_unsealed or (self.is_granted and self.is_ever_revealed) or not in_the_clear(self.study)


TestLab = Lab.TestCase
TestLab.settings = settings(max_examples=int(os.environ.get("TROTH_EXAMPLES", "200")) // 20, stateful_step_count=12)
