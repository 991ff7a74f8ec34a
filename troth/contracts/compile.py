"""From a contract's bytes to its plan, with every error reported at once."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from troth.contracts.resolve import with_requirements
from troth.errors import Finding, UsageError
from troth.records.contract_text import read_contract_text
from troth.records.fields import Problem, Settings
from troth.records.layout import CONTRACT_FILE
from troth.records.plan import Plan
from troth.records.yaml_reader import Document
from troth.registry import CONTRACT_KINDS

if TYPE_CHECKING:  # a record's class would load a lazy import
    from troth.contracts.expressions.analysis import CompiledAnalysis


@dataclass(frozen=True)
class Compilation:
    """What one kind of contract makes of a document."""

    plan: Plan | None
    """With errors, that of the contract's valid part, if it has one."""
    problems: Sequence[Problem]
    analysis: CompiledAnalysis | None = None
    lacks: Sequence[Problem] = ()
    """What a sound contract still needs before it can be run."""


class ContractKind(NamedTuple):
    keys: type[Settings]
    compile: Callable[[Document], Compilation]


@dataclass(frozen=True)
class ParsedContract:
    content: bytes
    document: Document
    plan: Plan
    analysis: CompiledAnalysis | None
    advice: tuple[Finding, ...]
    lacks: tuple[Finding, ...]

    @property
    def identity(self) -> str:
        return self.document.identity


class ContractError(UsageError):
    """A contract with errors. `remainder` is its valid part, if any, so that its data can be checked as well."""

    remainder: ParsedContract | None = None


def contract_kind(name: str) -> ContractKind:
    return cast(ContractKind, CONTRACT_KINDS.load(str(CONTRACT_KINDS.newest(name))))


def parse_contract(content: bytes, name: str = CONTRACT_FILE) -> ParsedContract:
    document = read_contract_text(content, name)
    tree = document.tree
    # Without phases, a key that is a kind's name says what a contract with no valid `kind` was meant to be.
    meant = [str(tree.get("kind")), *(() if "phases" in tree else tree), "experiment"]
    compiled = contract_kind(next(filter(CONTRACT_KINDS.newest, meant))).compile(document)
    document = document.with_text_keys(document.keys_read_as_text())
    advice = findings_in(document, (problem for problem in compiled.problems if problem.advice))
    lacks, parsed = findings_in(document, compiled.lacks), None
    if compiled.plan:
        parsed = ParsedContract(content, document, with_requirements(compiled.plan), compiled.analysis, advice, lacks)
    try:
        refuse_errors(document, compiled.problems)
    except ContractError as error:
        error.remainder = parsed
        raise
    assert parsed
    return parsed


def findings_in(document: Document, problems: Iterable[Problem]) -> tuple[Finding, ...]:
    return tuple(dict.fromkeys(document.finding(problem.location, problem.message) for problem in problems))


def refuse_errors(document: Document, problems: Iterable[Problem]) -> None:
    """Raises ContractError with each fault of the text, and each problem that is more than advice, by line."""
    errors = [(document.line(p.location), document.finding(p.location, p.message)) for p in problems if not p.advice]
    if in_order := sorted(document.faults + errors, key=lambda fault: fault[0]):
        raise ContractError(*dict.fromkeys(finding for _, finding in in_order))
