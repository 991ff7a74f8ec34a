"""The `conditions:` section of a contract."""

from collections.abc import Mapping

from pydantic import Field, JsonValue

from troth.contracts.fields import Record, Text, Value


class Condition(Record):
    params: dict[Text, Value] = Field(default_factory=dict)
    """What the subject sees as `run.params`."""


def expand(conditions: Mapping[str, Condition]) -> dict[str, dict[str, dict[str, JsonValue]]]:
    """For each name in the contract, the conditions that it stands for, with their params."""
    return {name: {name: condition.params} for name, condition in conditions.items()}
