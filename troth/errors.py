"""What can go wrong, and the exit code that says so."""

from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from enum import IntEnum


class Exit(IntEnum):
    """The exit codes of every command."""

    DONE = 0
    CRASHED = 1
    USAGE = 2
    INTEGRITY = 3
    VIOLATED = 4
    WAITING = 5
    DEVIATED = 6


@dataclass(frozen=True)
class Finding:
    """One thing that is wrong: its kind, what happened, and the place."""

    code: str
    message: str
    where: str = ""

    def __str__(self) -> str:
        return f"{self.where}: {self.message}" if self.where else self.message


class TrothError(Exception):
    """The root of Troth's errors. It holds one finding or more."""

    exit_code = Exit.CRASHED

    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(map(str, findings)))
        self.findings = findings


class UsageError(TrothError):
    """Bad usage, contract, data, key or model."""

    exit_code = Exit.USAGE


class UpgradeError(UsageError):
    """The record uses something that only a newer Troth knows. It accuses nobody."""

    def __init__(self, what: str, where: str = "") -> None:
        super().__init__(Finding("version", f"a newer Troth wrote this: it uses {what}. Upgrade Troth.", where))


class UnavailableError(UsageError):
    """An evidence file is sealed to others, or is a state that is kept elsewhere. It accuses nobody."""


class IntegrityError(TrothError):
    """The record or a frozen file is altered, or a signer is not trusted."""

    exit_code = Exit.INTEGRITY


class WorkerError(TrothError):
    """Study code raised, ran past a limit, or returned the wrong thing."""


def no_such(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is unknown, and offer the nearest known name or else the choices."""
    choices = list(known)
    if near := get_close_matches(name.lower(), choices, n=1) or get_close_matches(name, choices, n=1):
        return f'no {kind} "{name}". Did you mean "{near[0]}"?'
    if not choices:
        return f'no {kind} "{name}". None is defined here.'
    return f'no {kind} "{name}". Choose from: {listed(choices, 60)}.'


def counted(number: int, noun: str, plural: str = "") -> str:
    """A count with its noun, for messages: "1 cell", "2 cells"."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """The first few names, and a count of the rest."""
    names = list(names)
    more = f", and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more
