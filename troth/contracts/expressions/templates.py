"""Repeat an entry whose name holds {variable}, for each value under `for_each`."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence

from troth.contracts.expressions.syntax import NAME
from troth.contracts.expressions.terms import unknown_name
from troth.records.expressions import ExpressionError

COPIES = 1_000

_VARIABLE = re.compile(rf"\{{({NAME.pattern})\}}")

Binding = Mapping[str, str]


def bindings(name: str, for_each: Mapping[str, Sequence[str]]) -> list[Binding]:
    """Each combination of values for the variables in a name. A plain name has one, which is empty."""
    variables = list(dict.fromkeys(_VARIABLE.findall(name)))
    for variable in variables:
        if variable not in for_each:
            raise unknown_name("for_each", "variable under `for_each` named", variable, for_each)
    values = [for_each[variable] for variable in variables]
    if (copies := math.prod(map(len, values))) > COPIES:
        raise ExpressionError(f"this makes {copies:,} copies, over the limit of {COPIES:,}. Use fewer values.")
    return [dict(zip(variables, chosen, strict=True)) for chosen in itertools.product(*values)]


def fill(text: str, binding: Binding) -> str:
    return _VARIABLE.sub(lambda match: binding.get(match[1], match[0]), text)
