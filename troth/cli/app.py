"""The `troth` command. Operations are imported when they are called, so that it starts quickly."""

import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from troth.cli.output import show
from troth.cli.tuning import tune_process
from troth.errors import Exit, Finding, TrothError, UsageError
from troth.study.outcome import Outcome, command_line, failure
from troth.version import VERSION

_COMMANDS = {
    "demo": "anyone:demo",
    "init": "anyone:init",
    "keygen": "anyone:keygen",
    "check": "anyone:check",
    "try": "agent:rehearse",
    "freeze": "pi:freeze",
    "run": "agent:run",
    "approve": "pi:approve",
    "amend": "pi:amend",
    "register": "pi:register",
    "deviate": "agent:deviate",
    "unseal": "pi:unseal",
    "join": "anyone:join",
    "status": "anyone:status",
    "audit": "auditor:audit",
    "verify": "auditor:verify",
    "pack": "anyone:pack",
    "items": "anyone:items",
    "diff": "anyone:diff",
    "schema": "anyone:schema",
    "monitor": "anyone:monitor",
}


def build_app(only: str = "") -> typer.Typer:
    """With every command, or with `only` if that is one, which is quicker."""
    app = typer.Typer(
        help="Freeze a pre-registered experiment, run it under guards, and audit the signed verdict.",
        epilog="Exit codes: 0 done, 1 crashed, 2 bad usage, 3 integrity, 4 violation, 5 waiting, 6 deviations (audit).",
        callback=_options,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for name in [only] if only in _COMMANDS else _COMMANDS:
        module, _, function = _COMMANDS[name].partition(":")
        app.command(name)(getattr(import_module(f"troth.cli.commands.{module}"), function))
    return app


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"troth {VERSION}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    pass


def _as_recorded(arguments: Sequence[str]) -> str:
    """A key can be given as text, and must not reach the ledger."""
    words = ["(a key)" if "PRIVATE KEY" in argument else argument for argument in arguments]
    return shlex.join(["troth", *words]).encode(errors="replace").decode()


def invoke(arguments: Sequence[str]) -> int:
    """Run one command, print its outcome, and give its exit code."""
    token = command_line.set(_as_recorded(arguments))
    try:
        words = list(arguments) or ["--help"]
        outcome = build_app(words[0])(words, prog_name="troth", standalone_mode=False)
        if outcome == _INTERRUPTED:
            raise KeyboardInterrupt
    except TrothError as error:
        outcome = failure(error)
    except KeyboardInterrupt, typer.Abort:
        outcome = _crash("interrupted. No finished work was lost: run the command again to resume.")
    except BrokenPipeError:
        return 1
    except OSError as error:
        outcome = _crash(f"{error.strerror or error}. No finished work was lost.", str(error.filename or ""))
    except Exception as error:
        if explain := getattr(error, "format_message", None):  # typer's own errors of usage
            outcome = failure(UsageError(Finding("usage", f"{explain()} See `troth --help`.")))
        else:
            outcome = _crash(f"this is a fault in Troth.\n{traceback.format_exc().rstrip()}")
    finally:
        command_line.reset(token)
    if not isinstance(outcome, Outcome):
        return outcome or 0
    show(outcome, as_json="--json" in arguments)
    return outcome.exit_code


_INTERRUPTED = 130


def _crash(message: str, where: str = "") -> Outcome:
    return failure(TrothError(Finding("crash", message, where)))


def main() -> None:
    tune_process()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        sys.exit(invoke(sys.argv[1:]))
    except BrokenPipeError:  # the reader has gone, as `head` does; a flush at exit would fail again
        os._exit(Exit.CRASHED)
