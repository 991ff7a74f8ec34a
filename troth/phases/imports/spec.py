"""The terms on which a phase takes results from elsewhere."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import BeforeValidator, Field, field_validator, model_validator

from troth.errors import no_such
from troth.records.fields import Count, Name, Number, Record, Text, Value


def _names_are_fields(value: Any) -> Any:
    names = [value] if isinstance(value, str) else value
    return (
        {name: name for name in names} if isinstance(names, list) and all(map(str.__instancecheck__, names)) else value
    )


class Import(Record):
    source: Text = Field(alias="from")
    """The file or folder that will hold the results, relative to the study."""
    format: Literal["table", "mlflow", "lm_eval", "inspect"] = "table"
    """A table is CSV, JSON or JSON Lines."""
    experiment: Text | None = None
    """The MLflow experiment whose runs are read."""
    task: Text | None = None
    """The task whose results are read from the logs of lm-evaluation-harness or Inspect."""
    numbers: Annotated[dict[Name, Text], Field(min_length=1), BeforeValidator(_names_are_fields)]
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

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, zone: str | None) -> str | None:
        if zone not in (None, "UTC") and zone not in (zones := available_timezones()):
            raise ValueError(no_such("time zone", str(zone), sorted(zones)))
        return zone

    @model_validator(mode="after")
    def _fits_its_format(self) -> Self:
        logs, table = ("lm_eval", "inspect"), ("table",)
        formats = {"experiment": ("mlflow",), "task": logs, "items": (*table, *logs)}
        for key, own in (formats | dict.fromkeys(("run", "started", "timezone"), table)).items():
            if key in self.model_fields_set and self.format not in own:
                raise ValueError(f"`{key}` goes with the format {' or '.join(own)}. Remove it")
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
        return self
