"""How a data file is read, as the freeze records it."""

from pydantic import Field, JsonValue

from troth.records.fields import Method, Record


class TableFormat(Record):
    """Public before a sealed file is opened, so it holds nothing of the rows."""

    method: Method
    """The reader and its version, such as `csv/2`. A released version gives the same rows for ever."""
    settings: dict[str, JsonValue] = Field(default_factory=dict)
    """What was found out about the file, such as its encoding and delimiter."""
