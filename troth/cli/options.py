"""The arguments and prompts that commands share."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from troth.cli.output import progress
from troth.errors import Finding, UsageError
lazy from troth.ledger.private_keys import PrivateKey, load_private_key

Study = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]
Record = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder, or a zip from `troth pack`.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cells at a time. By default, one for each core.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It goes into the ledger and the report.")]
PIKey = Annotated[str, typer.Option(metavar="PI", envvar=["TROTH_PI_KEY", "TROTH_KEY"], help="The PI's private key.")]
RunnerKey = Annotated[
    str, typer.Option(metavar="RUNNER", envvar=["TROTH_RUNNER_KEY", "TROTH_KEY"], help="The runner's private key.")
]
OpeningKey = Annotated[str | None, typer.Option(metavar="KEY", help="A key that opens the sealed data.")]
Witness = Annotated[list[str] | None, typer.Option(metavar="HEAD", help="A head published earlier.")]
TRUST = typer.Option(metavar="PI.pub", envvar="TROTH_TRUST", help="The public key of the PI whom you trust.")
HERE = Path()


def private_key(key: str) -> PrivateKey:
    def ask(name: str) -> str:
        return str(typer.prompt(f"Passphrase for {name}", hide_input=True, err=True)) if sys.stdin.isatty() else ""

    return load_private_key(key, ask)


def confirm_in_terminal(terms: str) -> bool:
    progress(terms)
    typer.echo("Sign this? [y/N] ", nl=False, err=True)
    if not (answer := sys.stdin.readline()):
        progress("")
        raise UsageError(Finding("not_signed", "nobody answered, so nothing was signed. Use a terminal, or --yes."))
    return answer.strip().lower() in ("y", "yes")
