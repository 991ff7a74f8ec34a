"""The sections of a contract that turn scores into verdicts."""

from typing import Annotated, Literal

from pydantic import Field

from troth.contracts.fields import Distinct, Name, Number, Record, Text


class IntervalSpec(Record):
    level: Annotated[Number, Field(gt=0, lt=1)] = 0.95
    over: Distinct[Literal["seeds", "items"]] = Field(("seeds", "items"), min_length=1)


class Hypothesis(Record):
    claim: Text
    rules: tuple[dict[Text, Text], ...] = Field(min_length=1)
    otherwise: Text = "INCONCLUSIVE"


class AnalysisSpec(Record):
    """The keys of a contract that the analysis reads. Changing them never makes a cell run again."""

    interval: IntervalSpec = IntervalSpec()
    metrics: dict[Name, Text] = Field(default_factory=dict)
    hypotheses: dict[Text, Hypothesis] = Field(min_length=1)
