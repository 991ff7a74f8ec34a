"""The `troth` command. Operations are imported when they are called, so that it starts quickly."""

import json
import os
import shlex
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import troth
from troth.cli.output import progress, show
from troth.cli.tuning import tune_process
from troth.errors import Exit, Finding, TrothError, UsageError
from troth.study.outcome import Outcome, command_line, failure
from troth.version import VERSION

if TYPE_CHECKING:
    from troth.ledger.private_keys import PrivateKey

app = typer.Typer(
    help="Freeze a pre-registered experiment, run it under guards, and audit the signed verdict.",
    epilog="Exit codes: 0 done, 1 crashed, 2 bad usage, 3 integrity, 4 violation, 5 waiting, 6 deviations (audit).",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

Study = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder.")]
Record = Annotated[Path, typer.Argument(metavar="DIR", help="The study's folder, or a zip from `troth pack`.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]
Jobs = Annotated[int | None, typer.Option(min=1, metavar="N", help="Cells at a time. By default, one for each core.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It goes into the ledger and the report.")]
PIKey = Annotated[str, typer.Option(metavar="PI", envvar=["TROTH_PI_KEY", "TROTH_KEY"], help="The PI's private key.")]
RunnerKey = Annotated[
    str, typer.Option(metavar="RUNNER", envvar=["TROTH_RUNNER_KEY", "TROTH_KEY"], help="The runner's private key.")
]
OpeningKey = Annotated[str | None, typer.Option(metavar="KEY", help="The PI's or runner's key, for unrevealed data.")]
Witness = Annotated[list[str] | None, typer.Option(metavar="HEAD", help="A head published earlier.")]
_TRUST = typer.Option(metavar="PI.pub", envvar="TROTH_TRUST", help="The public key of the PI whom you trust.")
HERE = Path()


def _version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"troth {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    pass


@app.command()
def demo(
    study: Annotated[Path | None, typer.Argument(metavar="DIR", help="A new folder. By default, troth-demo.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Run a real study from freeze to audit, and catch two cheats."""
    return troth.demo(study, progress=progress)


@app.command()
def init(
    study: Study = HERE,
    example: Annotated[str, typer.Option(metavar="NAME", help="The ready study to copy.")] = "starter",
    model: Annotated[str | None, typer.Option(metavar="ID", help="A hub id or folder, in place of its model.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Write a new study that runs as it is."""
    return troth.init(study, example=example, model=model)


@app.command()
def keygen(
    path: Annotated[Path, typer.Argument(help="Where to write the private key. The public one is PATH.pub.")],
    passphrase: Annotated[bool, typer.Option("--passphrase", help="Ask for a passphrase to protect it.")] = False,
    as_json: Json = False,
) -> Outcome:
    """Make an OpenSSH ed25519 key."""
    secret = typer.prompt("Passphrase", hide_input=True, confirmation_prompt=True, err=True) if passphrase else ""
    return troth.keygen(path, passphrase=secret)


@app.command()
def check(
    study: Study = HERE,
    pilot: Annotated[bool, typer.Option("--pilot", help="Rehearse three seeds, to measure the spread.")] = False,
    as_json: Json = False,
) -> Outcome:
    """List every error in the contract and its data."""
    return troth.check(study, pilot=pilot, progress=progress)


@app.command("try")
def rehearse(study: Study = HERE, jobs: Jobs = None, as_json: Json = False) -> Outcome:
    """Agent: rehearse one seed on open data, with every guard on."""
    return troth.rehearse(study, jobs=jobs, progress=progress)


@app.command()
def freeze(
    key: PIKey,
    study: Study = HERE,
    runner: Annotated[str | None, typer.Option(metavar="RUNNER.pub", help="The runner's public key.")] = None,
    as_json: Json = False,
) -> Outcome:
    """PI: sign the plan, pin the model, and seal the holdout."""
    return troth.freeze(study, key=_private(key), runner=runner)


@app.command()
def run(
    key: RunnerKey,
    study: Study = HERE,
    trust: Annotated[str | None, _TRUST] = None,
    jobs: Jobs = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A dask scheduler to run the cells.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Agent: run or resume, and write the report at the end."""
    return troth.run(study, key=_private(key), trust=trust, jobs=jobs, cluster=cluster, progress=progress)


@app.command()
def approve(
    key: PIKey,
    study: Study = HERE,
    refuse: Annotated[str | None, typer.Option(metavar="REASON", help="Refuse, and put the reason on record.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. The report then calls it automatic.")] = False,
    as_json: Json = False,
) -> Outcome:
    """PI: sign off the code and states, and open the holdout."""
    return troth.approve(study, key=_private(key), refuse=refuse, confirm=None if yes else _confirm)


@app.command()
def amend(
    key: PIKey,
    reason: Reason,
    study: Study = HERE,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Sign whatever differs, without asking.")] = False,
    as_json: Json = False,
) -> Outcome:
    """PI: see what differs from the frozen plan, and sign it."""
    return troth.amend(study, key=_private(key), reason=reason, confirm=None if yes else _confirm)


@app.command()
def register(
    study: Record = HERE,
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A new file. Without it, it is printed.")] = None,
    as_json: Json = False,
) -> Outcome | None:
    """PI: write the frozen plan as a pre-registration, in Markdown."""
    outcome = troth.register(study, file)
    if file or as_json:
        return outcome
    sys.stdout.write(outcome.details["document"])
    return None


@app.command()
def deviate(key: RunnerKey, reason: Reason, study: Study = HERE, as_json: Json = False) -> Outcome:
    """Agent: declare a departure from the plan."""
    return troth.deviate(study, key=_private(key), reason=reason)


@app.command()
def unseal(key: PIKey, study: Study = HERE, as_json: Json = False) -> Outcome:
    """PI: put the sealed data back in the open."""
    return troth.unseal(study, key=_private(key))


@app.command()
def status(
    study: Study = HERE,
    key: Annotated[str | None, typer.Option(metavar="PI", help="The PI's key, to read crashes on sealed data.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Say where the study stands, and whose move it is."""
    return troth.status(study, key=_private(key) if key else None)


@app.command()
def audit(
    trust: Annotated[str, _TRUST],
    study: Record = HERE,
    replay: Annotated[bool, typer.Option("--replay", help="Run the probes again, in confined workers.")] = False,
    relearn: Annotated[bool, typer.Option("--relearn", help="Replay the learn phases as well.")] = False,
    recompile: Annotated[bool, typer.Option("--recompile", help="Check that the contract gives the plan.")] = False,
    plugin: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A plug-in that may be imported.")] = None,
    witness: Witness = None,
    key: OpeningKey = None,
    model: Annotated[Path | None, typer.Option(metavar="DIR", help="Where the model is, for a replay.")] = None,
    folder: Annotated[list[str] | None, typer.Option(metavar="NAME=DIR", help="Where a data folder is.")] = None,
    countersign: Annotated[str | None, typer.Option(metavar="KEY", help="Sign the report if it verifies.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Auditor: verify the record, and compute the verdicts again."""
    return troth.audit(
        study,
        trust=trust,
        witness=witness or (),
        replay=replay,
        relearn=relearn,
        recompile=recompile,
        plugins=plugin or (),
        key=_private(key) if key else None,
        model=model,
        folders=dict(place.partition("=")[::2] for place in folder or ()),
        countersign=_private(countersign) if countersign else None,
        progress=progress,
    )


@app.command()
def verify(
    trust: Annotated[str, _TRUST], study: Record = HERE, witness: Witness = None, as_json: Json = False
) -> Outcome:
    """Auditor: check signatures, digests and the order of entries, and nothing else."""
    return troth.verify(study, trust=trust, witness=witness or ())


@app.command()
def pack(
    paths: Annotated[list[Path], typer.Argument(metavar="[DIR] FILE.zip", help="The study, and the zip to write.")],
    as_json: Json = False,
) -> Outcome:
    """Write one zip that holds all that an audit needs."""
    if len(paths) > 2:
        raise UsageError(Finding("usage", "give the study's folder and one zip."))
    return troth.pack(paths[0] if len(paths) == 2 else HERE, paths[-1])


@app.command()
def items(study: Record = HERE, key: OpeningKey = None, as_json: Json = False) -> Outcome | None:
    """Print the articulation audit of every scored item, as JSON Lines."""
    records = troth.items(study, key=_private(key) if key else None)
    if as_json:
        return Outcome("The articulation audit.", details={"items": list(records)})
    sys.stdout.writelines(json.dumps(record) + "\n" for record in records)
    return None


@app.command()
def diff(
    a: Annotated[Path, typer.Argument(metavar="A", help="A contract, a study's folder, or a zip.")],
    b: Annotated[Path, typer.Argument(metavar="B", help="Another.")],
    as_json: Json = False,
) -> Outcome:
    """Show what differs between two contracts, or two runs."""
    return troth.diff(a, b)


@app.command()
def schema(as_json: Json = False) -> Outcome | None:
    """Print the JSON Schema of a contract, for editors."""
    if as_json:
        return Outcome("The JSON Schema of a contract.", details={"schema": troth.schema()})
    from troth.study.schema import schema_text

    sys.stdout.write(schema_text())
    return None


@app.command()
def monitor(
    contract: Annotated[Path, typer.Argument(metavar="CONTRACT", help="An obligations contract, or its folder.")],
    log: Annotated[str, typer.Argument(metavar="LOG", help="JSON Lines, CSV or Parquet, or - for standard input.")],
    allow_untimed: Annotated[bool, typer.Option("--allow-untimed", help="Accept answers with no latency.")] = False,
    as_json: Json = False,
) -> Outcome:
    """Engineer: judge a log's answers against temporal obligations."""
    return troth.monitor(contract, log, allow_untimed=allow_untimed)


def _private(key: str) -> "PrivateKey":
    from troth.ledger.private_keys import load_private_key

    def ask(name: str) -> str:
        return str(typer.prompt(f"Passphrase for {name}", hide_input=True, err=True)) if sys.stdin.isatty() else ""

    return load_private_key(key, ask)


def _confirm(terms: str) -> bool:
    progress(terms)
    typer.echo("Sign this? [y/N] ", nl=False, err=True)
    if not (answer := sys.stdin.readline()):
        progress("")
        raise UsageError(Finding("not_signed", "nobody answered, so nothing was signed. Use a terminal, or --yes."))
    return answer.strip().lower() in ("y", "yes")


def _as_recorded(arguments: Sequence[str]) -> str:
    """A key can be given as text, and must not reach the ledger."""
    words = ["(a key)" if "PRIVATE KEY" in argument else argument for argument in arguments]
    return shlex.join(["troth", *words]).encode(errors="replace").decode()


def invoke(arguments: Sequence[str]) -> int:
    """Run one command, print its outcome, and give its exit code."""
    token = command_line.set(_as_recorded(arguments))
    try:
        outcome = app(list(arguments) or ["--help"], prog_name="troth", standalone_mode=False)
        if outcome == _INTERRUPTED:
            raise KeyboardInterrupt
    except TrothError as error:
        outcome = failure(error)
    except (KeyboardInterrupt, typer.Abort):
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
