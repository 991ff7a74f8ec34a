"""The `conditions:` section of a contract."""

import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from troth.records.fields import Distinct, Name, Settings, Text, Value

SWEEP_SIZE = 1_000

Params = dict[str, JsonValue]


class Swap(Settings):
    tensors: Distinct[Text] = Field(min_length=1)
    """Names, or patterns such as `head.*`."""
    donor: Name
    """The condition whose tensors take their place."""
    next_seed: bool = False
    """Take them from the donor at the next seed of the list, and not at the same one."""


class Condition(Settings):
    params: dict[Text, Value] = Field(default_factory=dict)
    """What the subject sees as `run.params`."""
    sweep: dict[Name, Annotated[tuple[Value, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """Params with several values. The name then stands for one condition for each combination."""
    permute: Distinct[Text] = ()
    """The lessons' fields that move together to other rows. The first is the label, which no row keeps."""
    state_of: Name | None = None
    """The condition whose state this one is probed with. It learns nothing itself."""
    zero: Distinct[Text] = ()
    """The tensors of that state which the referee sets to zero."""
    swap: Swap | None = None
    """The referee replaces these tensors of that state with another condition's."""
    code: Literal["agent", "frozen"] = "agent"
    """`frozen` runs this condition on the code as the PI froze it, whatever the agent edits."""

    def refuse_conflicts(self) -> None:
        if (self.zero or self.swap) and not self.state_of:
            raise ValueError("say whose state is changed, with `state_of: CONDITION`")
        if self.zero and self.swap:
            raise ValueError("give `zero` or `swap`, and make a second condition for the other")
        if self.permute and self.state_of:
            raise ValueError("a condition with `state_of` has no lessons to permute. Remove one of the two")

        if (size := math.prod(map(len, self.sweep.values()))) > SWEEP_SIZE:
            raise ValueError(f"the sweep has {size:,} combinations, over the limit of {SWEEP_SIZE:,}. Split it")
        for param, values in self.sweep.items():
            if param in self.params:
                raise ValueError(f'"{param}" is under both `params` and `sweep`. Keep one')
            if len({json.dumps(value, sort_keys=True) for value in values}) < len(values):
                raise ValueError(f'the sweep lists a value of "{param}" twice. Keep one')
        if len(self.members("")) < size:
            raise ValueError("two combinations of this sweep would get the same name. Make their values differ more")

    def members(self, name: str) -> dict[str, Params]:
        """The conditions that this one stands for, named like `probe_layer_4`."""
        return sweep_members(name, self.params, self.sweep)


def sweep_members(name: str, params: Params, sweep: Mapping[str, Sequence[JsonValue]]) -> dict[str, Params]:
    # Sorted, because the order of a mapping's keys is no part of a contract's identity.
    factors = [
        [(f"_{param}_{_word(value, index)}", param, value) for index, value in enumerate(sweep[param])]
        for param in sorted(sweep)
    ]
    return {
        name + "".join(word for word, _, _ in levels): params | {param: value for _, param, value in levels}
        for levels in itertools.product(*factors)
    }


def _word(value: JsonValue, index: int) -> str:
    """A value as part of a name. One that does not fit goes by its place in the list."""
    text = value if isinstance(value, str) else json.dumps(value).replace("-", "m").replace("+", "")
    return re.sub(r"\W", "_", text) if re.fullmatch(r"[\w./ -]{1,24}", text, re.ASCII) else f"no{index + 1}"
