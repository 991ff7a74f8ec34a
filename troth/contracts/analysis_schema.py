"""The sections of a contract that turn scores into verdicts."""

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from troth.records.analysis import Axis
from troth.records.fields import Distinct, Name, Number, Settings, Text, also

Level = Annotated[Number, Field(gt=0, lt=1)]
Axes = Annotated[Distinct[Axis], Field(min_length=1)]
StandardDeviation = Annotated[Number, Field(ge=0, le=1e100)]
# YAML reads a bare `true` as a boolean. As text, it reaches the check that can say what is wrong with it.
Expression = Annotated[Text, also(lambda value: str(value).lower() if isinstance(value, bool) else value)]


def _one_rule(rule: dict[str, str]) -> dict[str, str]:
    if len(rule) != 1:
        raise ValueError("a rule is one LABEL: EXPRESSION. Start each with its own `-`, so that their order is fixed")
    return rule


_ONE_KEY = Field(json_schema_extra={"minProperties": 1, "maxProperties": 1})


class IntervalSettings(Settings):
    level: Level = 0.95
    """The two-sided level."""
    over: Axes = ("seeds", "items")
    """What is taken as sampled: seeds, items or both."""


class IntervalChanges(Settings):
    level: Level | None = None
    over: Axes | None = None


class Spread(Settings):
    """The standard deviations that a metric is expected to show, from which the detectable effect follows."""

    seeds: StandardDeviation = 0
    """Between seeds, on the same items."""
    items: StandardDeviation = 0
    """Between items, or between clusters where the data has them."""
    noise: StandardDeviation = 0
    """What is left: drawn afresh for each seed and item."""

    def refuse_conflicts(self) -> None:
        if not (self.seeds or self.items or self.noise):
            raise ValueError("give a standard deviation above zero, as in {seeds: 0.02, items: 0.4}")


class Metric(Settings):
    """A named figure. The expression alone, or a list of them, can stand for the whole mapping."""

    value: Expression
    """An expression over tables of scores, which are named DATA.CONDITION."""
    by: Distinct[Text] = ()
    """Fields of the data. The metric is also given for each value of each."""
    interval: IntervalChanges | None = None
    """The keys of the contract's `interval` that differ for this metric."""
    spread: Spread | None = None
    """The standard deviations that are expected, from which the detectable effect follows."""


def _metric(value: Any) -> Any:
    if isinstance(value, list) and value and all(isinstance(part, str) for part in value):
        value = f"[{', '.join(value)}]"
    return {"value": value} if isinstance(value, str | int | float) else value


Metrics = dict[Text, Annotated[Metric, also(_metric, {"type": ["string", "number", "array"]})]]


class Surface(Settings):
    """A figure for each row and column, with its interval, which the report draws as heat maps. No rule reads it."""

    title: Text | None = None
    value: Expression | Annotated[dict[Text, Expression], Field(min_length=1)]
    """An expression, or a row's label with its expression for each row."""
    rows: Text | None = None
    """A field of the data, or a variable under `for_each`."""
    columns: Annotated[Distinct[Text], Field(min_length=1)]
    """Fields or variables. Each gets a heat map."""
    supported: dict[Text, Number] = Field(default_factory=dict)
    """For a field of numbers such as a delay, a floor. Each row then says how far its lower bounds stay on it."""

    @property
    def expressions(self) -> dict[str, str]:
        return self.value if isinstance(self.value, dict) else {"": self.value}

    def refuse_conflicts(self) -> None:
        if self.rows and isinstance(self.value, dict):
            raise ValueError("the labels under `value` are the rows. Remove `rows`, or give one expression")
        if self.rows in self.columns:
            raise ValueError(f'"{self.rows}" is under both `rows` and `columns`. Keep one')
        for name in (name for name in self.supported if name not in self.columns):
            raise ValueError(f'`supported` names "{name}", which is not under `columns`. Add it there')


class Hypothesis(Settings):
    claim: Text
    """What is claimed, in words."""
    gate: Expression | None = None
    """What must hold before the rules are read. Otherwise the verdict is BLOCKED."""
    rules: tuple[Annotated[dict[Text, Expression], AfterValidator(_one_rule), _ONE_KEY], ...] = Field(min_length=1)
    """LABEL: EXPRESSION, in order. The first that holds gives the verdict."""
    otherwise: Text = "INCONCLUSIVE"
    """The verdict if no rule holds."""


class Conclusion(Settings):
    """A sentence to record if some verdicts come about together."""

    when: dict[Text, Annotated[Distinct[Text], Field(min_length=1)]] = Field(min_length=1)
    """For each hypothesis, the verdicts that count."""
    say: Text
    """The sentence."""


class Match(Settings):
    """Conditions that are alike in all but a declared variable."""

    conditions: Distinct[Name] = Field(min_length=1)
    """The conditions that are alike."""
    vary: Distinct[Text] = Field(min_length=1)
    """The params, or the learn phases, in which they differ."""


class AnalysisSpec(Settings):
    """The keys of a contract that the analysis reads. Changing them never makes a cell run again."""

    interval: IntervalSettings = IntervalSettings()
    """The level of the intervals, and the sources of variation that they cover."""
    for_each: dict[Name, Annotated[Distinct[Text], Field(min_length=1)]] = Field(default_factory=dict)
    """A metric, test, surface or hypothesis with {VARIABLE} in its name is repeated for each of its values."""
    metrics: Metrics = Field(default_factory=dict)
    """Named figures, such as `holdout.treated - holdout.control`. Each has .mean, .low and .high."""
    families: dict[Name, dict[Text, Expression]] = Field(default_factory=dict)
    """Named tests, such as `gain > 0`, whose p-values are corrected together."""
    hypotheses: dict[Text, Hypothesis] = Field(min_length=1)
    """The claims, each with the rules that decide it."""
    correct: Distinct[Text] = ()
    """`all`, or a list of hypotheses. They share one chance of a false result, by Holm's method."""
    conclusions: tuple[Conclusion, ...] = ()
    """Sentences to record if some verdicts come about together."""
    exploratory: Metrics = Field(default_factory=dict)
    """Figures that are reported apart, and that no rule may read."""
    surfaces: dict[Text, Surface] = Field(default_factory=dict)
    """Figures for each row and column, which the report draws as heat maps."""
    matched: tuple[Match, ...] = ()
    """Conditions that must be alike in all but a declared variable."""
