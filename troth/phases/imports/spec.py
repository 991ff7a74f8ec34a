"""The terms on which a phase takes results from elsewhere."""

from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import Field

from troth.errors import no_such
from troth.records.fields import Count, Digest, Distinct, Method, Name, Number, Settings, Text, Value, also
from troth.records.plan import PhaseSettings
from troth.registry import IMPORTERS

_NAMES = {"type": ["string", "array"], "items": {"type": "string"}}
_LOGS, _TABLE = ("lm_eval", "inspect"), ("table",)
_FORMATS_OF_KEYS = {"experiment": ("mlflow",), "task": _LOGS, "items": (*_TABLE, *_LOGS)}
_FORMATS_OF_KEYS |= dict.fromkeys(("run", "started", "timezone"), _TABLE)


def _names_are_fields(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    return (
        {name: name for name in names} if isinstance(names, list) and all(map(str.__instancecheck__, names)) else value
    )


class Import(Settings):
    source: Text = Field(alias="from")
    """The file or folder that will hold the results, relative to the study."""
    format: Text = "table"
    """The importer: table (CSV, JSON or JSON Lines), mlflow, lm_eval, inspect, or a plug-in's."""
    experiment: Text | None = None
    """The MLflow experiment whose runs are read."""
    task: Text | None = None
    """The task whose results are read from the logs of lm-evaluation-harness or Inspect."""
    numbers: Annotated[dict[Name, Text], Field(min_length=1), also(_names_are_fields, _NAMES)]
    """The numbers to take: their names, or NAME: FIELD. The one named `score` is the default."""
    ranges: dict[Name, tuple[Number, Number]] = Field(default_factory=dict)
    """The least and greatest value of a number. A run with a value outside them is rejected."""
    items: Count | Name | None = None
    """For a number per item: how many items a run has, or the data set that lists their ids."""
    item: Text | None = None
    """The field that holds an item's id."""
    condition: Text | None = None
    """The field that names a run's condition. Without it, the run's params must fit exactly one."""
    seed: Text = "seed"
    """The field that holds a run's seed."""
    run: Text | None = None
    """The field of a table that tells its runs apart."""
    started: Text = "started"
    """The field of a table that says when a run began."""
    timezone: Text | None = None
    """The zone of start times that state none, such as UTC or Europe/Paris."""
    exclude: dict[Name, Annotated[dict[Text, Value], Field(min_length=1)]] = Field(default_factory=dict)
    """Rules by name. A run is excluded if each field of a rule has that value, or one from that list."""
    duplicates: Literal["first", "last"] | None = None
    """Which of several runs for one cell counts, by start time. Without it, they give no verdict."""

    @property
    def data(self) -> str | None:
        return self.items if isinstance(self.items, str) else None

    def refuse_conflicts(self) -> None:
        if (found := IMPORTERS.find(self.format)) is None:
            raise ValueError(no_such("format", self.format, IMPORTERS.names()))
        if self.timezone not in (None, "UTC") and self.timezone not in (zones := available_timezones()):
            raise ValueError(no_such("time zone", str(self.timezone), sorted(zones)))
        for key, formats in _FORMATS_OF_KEYS.items():
            if key in self.model_fields_set and self.format not in formats and found[1] is None:
                raise ValueError(f"`{key}` goes with the format {' or '.join(formats)}. Remove it")
        if self.format == "mlflow" and not self.experiment:
            raise ValueError("name the MLflow `experiment` whose runs are read")
        if not self.task and (self.format == "lm_eval" or (self.format == "inspect" and not self.items)):
            raise ValueError("name the `task` whose results are read")
        if "://" in self.source:
            raise ValueError("`from` is a path on this machine, such as results.csv or ../mlflow.db")
        if self.item and not self.items:
            raise ValueError("say which `items` a run must have: their count, or a data set that lists them")
        for name, (low, high) in self.ranges.items():
            if name not in self.numbers or low >= high:
                raise ValueError(f"`ranges` gives [least, greatest] for names under `numbers`. Mend {name}")


class ImportSettings(PhaseSettings):
    imports: Import = Field(alias="import")
    """Results that other tools wrote, in place of a call of the subject."""
    conditions: Annotated[Distinct[Name], Field(min_length=1)] | None = None
    """The conditions that run this phase. Without it, all."""


class PlannedImport(ImportSettings):
    importer: Method
    terms: Digest
    """Of all that decides what is read. A reading stands for as long as this does."""
