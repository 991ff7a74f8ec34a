"""The commands that belong to no one role."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

import troth
from troth.cli.options import (
    HERE,
    Json,
    OpeningKey,
    Record,
    Study,
    private_key,
)
from troth.cli.output import progress
from troth.errors import Finding, UsageError
from troth.study.outcome import Outcome
lazy from troth.study.schema import schema_text


def demo(
    study: Annotated[Path | None, typer.Argument(metavar="DIR", help="A new folder. By default, troth-demo.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Run a real study from freeze to audit, and catch two cheats."""
    return troth.demo(study, progress=progress)


def init(
    study: Study = HERE,
    example: Annotated[str, typer.Option(metavar="NAME", help="The ready study to copy.")] = "starter",
    model: Annotated[str | None, typer.Option(metavar="ID", help="A hub id or folder, in place of its model.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Write a new study that runs as it is."""
    return troth.init(study, example=example, model=model)


def keygen(
    path: Annotated[Path, typer.Argument(help="Where to write the private key. The public one is PATH.pub.")],
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Ask for a passphrase to protect it.")] = False,
    as_json: Json = False,
) -> Outcome:
    """Make an OpenSSH ed25519 key."""
    secret = typer.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True) if passphrase else ""
    return troth.keygen(path, passphrase=secret)


def check(
    study: Study = HERE,
    pilot: Annotated[bool, typer.Option("--pilot", help="Rehearse three seeds, to measure the spread.")] = False,
    as_json: Json = False,
) -> Outcome:
    """List every error in the contract and its data."""
    return troth.check(study, pilot=pilot, progress=progress)


def status(
    study: Study = HERE,
    key: Annotated[str | None, typer.Option(metavar="PI", help="The PI's key, to read crashes on sealed data.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Say where the study stands, and whose move it is."""
    return troth.status(study, key=private_key(key) if key else None)


def join(
    key: Annotated[str, typer.Option("--key", envvar="TROTH_KEY", metavar="KEY", help="The PI's or the runner's key.")],
    study: Study = HERE,
    other: Annotated[Path | None, typer.Argument(metavar="OTHER", help="The other copy, unless git merged it.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Make one log of two copies that have each gone on."""
    return troth.join(study, other, key=private_key(key))


def pack(
    paths: Annotated[list[Path], typer.Argument(metavar="[DIR] FILE.zip", help="The study, and the zip to write.")],
    key: Annotated[str | None, typer.Option(metavar="PI", help="The PI's key, for --for.")] = None,
    auditor: Annotated[str | None, typer.Option("--for", metavar="KEY.pub", help="Open sealed data to them.")] = None,
    states: Annotated[bool, typer.Option("--states", help="Add the large states, which a replay needs.")] = False,
    as_json: Json = False,
) -> Outcome:
    """Write one zip that holds all that an audit needs."""
    if len(paths) > 2:
        raise UsageError(Finding("usage", "give the study's folder and one zip."))
    study, pi = paths[0] if len(paths) == 2 else HERE, private_key(key) if key else None
    return troth.pack(study, paths[-1], key=pi, auditor=auditor, states=states)


def items(study: Record = HERE, key: OpeningKey = None, as_json: Json = False) -> Outcome | None:
    """Print the articulation audit of every scored item, as JSON Lines."""
    records = troth.items(study, key=private_key(key) if key else None)
    if as_json:
        return Outcome("The articulation audit.", details={"items": list(records)})
    sys.stdout.writelines(json.dumps(record) + "\n" for record in records)
    return None


def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A contract, a study's folder, or a zip.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    as_json: Json = False,
) -> Outcome:
    """Show what differs between two contracts, or two runs."""
    return troth.diff(a, b)


def schema(as_json: Json = False) -> Outcome | None:
    """Print the JSON Schema of a contract, for editors."""
    if as_json:
        return Outcome("The JSON Schema of a contract.", details={"schema": troth.schema()})
    sys.stdout.write(schema_text())
    return None


def monitor(
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="An obligations contract, or its folder.")],
    log: Annotated[str, typer.Argument(metavar="LOG", help="JSON, CSV, xlsx or Parquet, or - for standard input.")],
    allow_untimed: Annotated[bool, typer.Option("--allow-untimed", help="Accept answers with no latency.")] = False,
    as_json: Json = False,
) -> Outcome:
    """Engineer: judge a log's answers against temporal obligations."""
    return troth.monitor(contract, log, allow_untimed=allow_untimed)
