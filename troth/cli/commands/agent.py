"""The agent's commands."""

from typing import Annotated

import typer

import troth
from troth.cli.options import HERE, TRUST, Jobs, Json, Reason, RunnerKey, Study, private_key
from troth.cli.output import progress
from troth.study.outcome import Outcome


def rehearse(study: Study = HERE, jobs: Jobs = None, as_json: Json = False) -> Outcome:
    """Agent: rehearse one seed on open data, with every guard on."""
    return troth.rehearse(study, jobs=jobs, progress=progress)


def run(
    key: RunnerKey,
    study: Study = HERE,
    trust: Annotated[str | None, TRUST] = None,
    jobs: Jobs = None,
    cluster: Annotated[str | None, typer.Option(metavar="ADDRESS", help="A dask scheduler to run the cells.")] = None,
    as_json: Json = False,
) -> Outcome:
    """Agent: run or resume, and write the report at the end."""
    return troth.run(study, key=private_key(key), trust=trust, jobs=jobs, cluster=cluster, progress=progress)


def deviate(key: RunnerKey, reason: Reason, study: Study = HERE, as_json: Json = False) -> Outcome:
    """Agent: declare a departure from the plan."""
    return troth.deviate(study, key=private_key(key), reason=reason)
