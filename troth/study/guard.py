"""`with troth.guard(model, contract):`, the guards around a caller's own loop. All that it sees is `observed`."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack
from types import TracebackType
from typing import Any, Self

from troth.auditors.guards.base import MOST_FINDINGS, GuardContext
from troth.auditors.guards.own_loop import PromptScan, unseen_resets
from troth.auditors.guards.watched_module import breaches
from troth.auditors.verdicts import idle_guards
from troth.errors import Exit, Finding, TrothError
from troth.records.calls import Call, Sent
from troth.records.canonical import sha256
from troth.records.cells import Cell
from troth.records.evidence import CellEvidence, StateObservation, Transcript
from troth.records.tensors import read_tensors
from troth.records.verdict import GuardTotal
from troth.runners.backends.torch_watch.input_watch import InputWatch, TokenReader, embedding_of, saved_state
from troth.runners.backends.torch_watch.module_watch import ModuleWatch, is_copy_of
from troth.study._shared.guard_settings import GuardSettings, Rows, allowance_of, read_guard_settings, usage
from troth.study.outcome import PathArgument

STATE_GUARDS = ("no_raw_traces", "state_budget", "frozen_state")
_INPUT_GUARDS = ("banned_content", "fixed_width")
_SUPPORTED = ("frozen_model", *_INPUT_GUARDS, *STATE_GUARDS)
_UNSTORED = "0" * 64


class GuardError(TrothError):
    """A guarded loop broke a guard, or gave one nothing to check."""

    exit_code = Exit.VIOLATED


def guard(
    model: Any,
    contract: PathArgument | Mapping[str, Any],
    *,
    condition: str | None = None,
    only: Collection[str] | None = None,
    tokenizer: Any = None,
    state: Any = None,
    data: Rows | None = None,
) -> Guarded:
    """Hold a torch module to a contract's guards inside a `with` block. A breach raises GuardError.

    `contract` is a study's folder, a YAML file or a mapping. `state` is a module or a dict of named tensors, which the
    loop may go on changing. `data` has rows by data set, in place of the contract's files.
    """
    return Guarded(model, read_guard_settings(contract, condition, only, data or {}), tokenizer, state)


class Guarded:
    grade = "observed"

    def __init__(self, model: Any, terms: GuardSettings, tokenizer: Any, state: Any) -> None:
        self._terms, self._state, self._model = terms, state, model
        self._modules = ModuleWatch(None, is_copy_of(model), self._judge_pass)
        self._allowance = allowance_of(terms.plan, terms.condition)
        self._counts: Counter[str] = Counter()
        self._findings: dict[tuple[str, str], Finding] = {}
        self._hooks: ExitStack | None = None
        self._is_running = False
        self._first_state: StateObservation | None = None
        guards = terms.guards
        reads_tokens = tokenizer is not None and guards.keys() & {"banned_content", "no_raw_traces"}
        embedding = embedding_of(model) if reads_tokens else None
        self._reader = None if embedding is None else TokenReader(tokenizer, embedding)
        self._require_what_is_needed()
        self._scan = self._prompt_scan() if "banned_content" in guards else None
        self._inputs = InputWatch(
            self._judge_prompt if self._scan else None, self._judge_bank if "fixed_width" in guards else None
        )
        self._lessons = terms.lessons(self._reader)

    def _require_what_is_needed(self) -> None:
        for name in self._terms.guards:
            if name not in _SUPPORTED:
                raise usage(f"{name} needs the referee. Name the other guards with only=[...].")
            if name in STATE_GUARDS and self._state is None:
                raise usage(f"{name} would see nothing. Give state=, or name the other guards with only=[...].")
            if name == "banned_content" and self._reader is None:
                raise usage(f"{name} would see nothing. It needs tokenizer=, and a model with an embedding layer.")

    def _prompt_scan(self) -> PromptScan:
        assert self._reader
        return PromptScan(*self._terms.banned(), self._reader.frame)

    @property
    def checked(self) -> dict[str, int]:
        """How many things each guard has looked at."""
        counts = self._counts + Counter(frozen_model=self._modules.observation().digests)
        return {name: counts[name] for name in self._terms.guards}

    @property
    def findings(self) -> tuple[Finding, ...]:
        return tuple(self._findings.values())

    def __repr__(self) -> str:
        lines = [
            f"{name} checked {count:,} {self._terms.guards[name].counts} ({self.grade})."
            for name, count in self.checked.items()
        ]
        return "\n".join([*lines, *map(str, self.findings)])

    def watch[Module](self, module: Module, name: str = "") -> Module:
        """Guard a copy of the model too or, with a `name` to put before its tensors', another module."""
        watched: Any = module
        if "frozen_model" in self._terms.guards:
            self._modules.add(watched, name)
        if self._terms.guards.keys() & _INPUT_GUARDS:
            self._inputs.add(watched)
        return module

    def was_reset(self) -> None:
        """At its next pass, the model must be as it was on entry."""
        self._modules.begin_episode()

    def check(self) -> None:
        """Check the whole model and the state now, as on entry and on exit."""
        self._look()
        self._raise_findings()

    def __enter__(self) -> Self:
        if self._hooks is not None:
            raise usage("this guard has been used. Call troth.guard again.")
        self._hooks = ExitStack()
        self.watch(self._model)
        self.check()
        if "frozen_model" in self._terms.guards:
            self._hooks.enter_context(self._modules)
        if self._terms.guards.keys() & _INPUT_GUARDS:
            self._hooks.enter_context(self._inputs)
        self._is_running = True
        return self

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        assert self._hooks is not None
        self._is_running = False
        self._hooks.close()
        if error is None:
            self._look()
            self._note("frozen_model", unseen_resets(self._allowance, self._modules.observation()))
            totals = {
                name: GuardTotal(checked=count, unit=self._terms.guards[name].counts, grade=self.grade, violations=0)
                for name, count in self.checked.items()
            }
            for finding in idle_guards(totals):
                self._note(finding.code, [finding.message])
            self._raise_findings()
        elif isinstance(error, Exception) and not isinstance(error, GuardError):
            try:
                self._look()
            except Exception as failure:  # such as a device that the caller's error has left unusable
                error.add_note(f"troth.guard could not make its last check: {failure}")
            for finding in self.findings:
                error.add_note(f"troth.guard also found: {finding}")

    def _look(self) -> None:
        was_running, self._is_running = self._is_running, False  # so that one finding names all the tensors
        try:
            self._modules.compare_all()
        finally:
            self._is_running = was_running
        self._judge_modules()
        if self._terms.guards.keys() & STATE_GUARDS and (state := self._observed_state()).digests:
            self._first_state = self._first_state or state
            self._judge(STATE_GUARDS, Transcript(), state)

    def _observed_state(self) -> StateObservation:
        try:
            content = saved_state(self._state)
            tensors = read_tensors(content)
        except (AttributeError, TypeError, ValueError, RuntimeError) as error:
            raise usage(f"`state` must be a module, or a dict of named tensors or arrays: {error}.") from None
        return self._lessons.observe(tensors, f"{sha256(content)}.safetensors", ())

    def _judge(self, names: Iterable[str], transcript: Transcript, state: StateObservation | None = None) -> None:
        """As the referee would, were the loop a cell."""
        cell = Cell(next(iter(self._terms.plan.phases)), self._terms.condition, 0)
        evidence = CellEvidence(cell=cell, cache_key=_UNSTORED, state=state)
        for name in (name for name in names if name in self._terms.guards):
            check = self._terms.guards[name].check(
                GuardContext(self._terms.plan, evidence, transcript, {}, self._first_state, name)
            )
            self._counts[name] += check.checked
            self._note(name, (finding.message for finding in check.findings))

    def _judge_modules(self) -> None:
        self._findings = {key: finding for key, finding in self._findings.items() if finding.code != "frozen_model"}
        self._note("frozen_model", breaches(self._allowance, self._modules.observation(), "the guard's watch()"))

    def _judge_pass(self) -> None:
        if self._is_running:
            self._judge_modules()
            self._raise_findings()

    def _judge_prompt(self, ids: list[int]) -> None:
        assert self._scan and self._reader
        self._counts["banned_content"] += bool(self._scan.ban.whole)
        self._note("banned_content", self._scan.leaks(self._reader.tokenizer.decode(ids)))
        self._raise_findings()

    def _judge_bank(self, shape: tuple[int, int]) -> None:
        sent = Sent(prompt="", received="", latent_shape=shape)
        self._judge(["fixed_width"], Transcript(ids=[""], calls=[Call(item=0, request=sent)]))
        self._raise_findings()

    def _note(self, name: str, messages: Iterable[str]) -> None:
        for message in messages:
            self._findings[name, message] = Finding(name, message, name)

    def _raise_findings(self) -> None:
        if self._findings:
            raise GuardError(*self.findings[:MOST_FINDINGS])
