"""The auditor's commands."""

from pathlib import Path
from typing import Annotated

import typer

import troth
from troth.cli.options import HERE, TRUST, Json, OpeningKey, Record, Witness, private_key
from troth.cli.output import progress
from troth.study.outcome import Outcome


def audit(
    trust: Annotated[str, TRUST],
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
        key=private_key(key) if key else None,
        model=model,
        folders=dict(place.partition("=")[::2] for place in folder or ()),
        countersign=private_key(countersign) if countersign else None,
        progress=progress,
    )


def verify(
    trust: Annotated[str, TRUST], study: Record = HERE, witness: Witness = None, as_json: Json = False
) -> Outcome:
    """Auditor: check signatures, digests and the order of entries, and nothing else."""
    return troth.verify(study, trust=trust, witness=witness or ())
