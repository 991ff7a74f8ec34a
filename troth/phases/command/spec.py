"""The keys of every phase that runs a study's code: a function of subject.py, or a command in its place."""

from typing import Annotated, Literal

from pydantic import Field

from troth.records.fields import Count, Distinct, Name, StudyPath, only
from troth.records.plan import PhaseSettings
lazy from troth.phases.command.arguments import split_command


def _split(value: object) -> object:
    return split_command(value)


class CodeSettings(PhaseSettings):
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions that run this phase. Without it, all."""
    command: Annotated[tuple[str, ...], only(_split, {"type": ["string", "array"]})] = ()
    """A script to run in place of the subject's function, as in: python train.py --seed {seed} --out {out}."""
    output: Distinct[StudyPath] = ()
    """The files that count, of those that the command leaves in {out}, or else in its working folder."""
    allow: Distinct[Literal["gpu", "network"]] = ()
    """What this phase's cells may use. The network is never allowed near sealed data."""
    ports: Distinct[Annotated[Count, Field(lt=2**16)]] = ()
    """The TCP ports that `network` opens. Without it, 80 and 443."""

    def refuse_conflicts(self) -> None:
        if self.output and not self.command:
            raise ValueError("`output` goes with a `command`")
        if self.ports and "network" not in self.allow:
            raise ValueError("`ports` go with `allow: [network]`")
