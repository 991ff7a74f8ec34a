"""The PI's commands."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import troth
from troth.cli.options import HERE, Json, PIKey, Reason, Record, Study, confirm_in_terminal, private_key
from troth.study.outcome import Outcome


def freeze(
    key: PIKey,
    study: Study = HERE,
    runner: Annotated[str | None, typer.Option(metavar="RUNNER.pub", help="The runner's public key.")] = None,
    as_json: Json = False,
) -> Outcome:
    """PI: sign the plan, pin the model, and seal the holdout."""
    return troth.freeze(study, key=private_key(key), runner=runner)


def approve(
    key: PIKey,
    study: Study = HERE,
    refuse: Annotated[str | None, typer.Option(metavar="REASON", help="Refuse, and put the reason on record.")] = None,
    publish: Annotated[bool, typer.Option("--publish", help="Publish the data that this opens, at the end.")] = False,
    overrule: Annotated[str | None, typer.Option(metavar="REASON", help="Sign whatever the scans find.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. The report then calls it automatic.")] = False,
    as_json: Json = False,
) -> Outcome:
    """PI: sign off the code and states, and open the holdout."""
    confirm = None if yes else confirm_in_terminal
    return troth.approve(
        study, key=private_key(key), refuse=refuse, publish=publish, overrule=overrule, confirm=confirm
    )


def amend(
    key: PIKey,
    reason: Reason,
    study: Study = HERE,
    baseline: Annotated[bool, typer.Option("--baseline", help="Freeze the folder's code for `code: frozen`.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Sign whatever differs, without asking.")] = False,
    as_json: Json = False,
) -> Outcome:
    """PI: see what differs from the frozen plan, and sign it."""
    confirm = None if yes else confirm_in_terminal
    return troth.amend(study, key=private_key(key), reason=reason, baseline=baseline, confirm=confirm)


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


def unseal(key: PIKey, study: Study = HERE, as_json: Json = False) -> Outcome:
    """PI: put the sealed data back in the open."""
    return troth.unseal(study, key=private_key(key))
