"""The JSON Schema of a contract as people write it, generated from the typed contract.

A `before` validator lets a value be written in a form other than its type's. `_FORMS` says what each one takes. One
that is not listed takes anything, so a new key may be checked too little here, and is never refused wrongly.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, get_args

from pydantic import ValidationError
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from troth.contracts.analysis_schema import Expression
from troth.contracts.meanings import meaning_of
from troth.contracts.schema import Contract, Score
from troth.phases.obligations.spec import SHORT_FORMS, Obligation, ObligationsContract
from troth.records import quantities

Schema = dict[str, Any]

_SCALAR = {"type": ["string", "number", "boolean"]}
# Editors read 64_000 as text, and YAML 1.1 reads 1e-3 so.
_NUMBER_AS_TEXT = r"^\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


def _either(*forms: Schema) -> Schema:
    return {"anyOf": list(forms)}


def _in_any_case(*words: str) -> str:
    return "|".join("".join(f"[{letter.lower()}{letter.upper()}]" for letter in word) for word in words)


def _quantity(names: dict[str, int], example: str) -> Schema:
    pattern = rf"^\s*\d+(\.\d+)?\s*({_in_any_case(*names)})\s*$"
    return {"type": "string", "pattern": pattern, "patternErrorMessage": f"Say the unit, as in {example}."}


def _mapping(properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _score_words(mapping: Schema) -> Schema:
    words = []
    for word in (*get_args(get_args(Score.model_fields["match"].annotation)[0]), *Score.model_fields):
        with suppress(ValidationError):
            Score.model_validate(word)
            words.append(word)
    return _either(mapping, {"enum": words}, {"type": "string", "pattern": r"\.py:\w+$"})


_TIME = _quantity(quantities.TIME_UNITS, "15 min")
_TOLERANCE = {"type": ["number", "string"], "exclusiveMinimum": 0, "pattern": _NUMBER_AS_TEXT}
_FIDELITY = _either(
    {"enum": ["order", "mode", "verbatim"]},
    _mapping(
        {"mean": _TOLERANCE, "slope": _TOLERANCE, "mode": {"type": ["array", "null"], "items": _SCALAR}}
        | {"order": {"type": "null"}, "verbatim": {"type": "null"}}
    )
    | {"minProperties": 1, "maxProperties": 1},
)
_SELECTOR = {"type": ["string", "object"], "required": ["event"], "additionalProperties": _SCALAR}

_FORMS: dict[str, Callable[[Schema], Schema]] = {
    "spelling": lambda text: text | {"type": ["string", "number"]},
    "_not_boolean": lambda number: number,
    "_plain": lambda _: {},
    "_scalar": lambda _: _SCALAR,
    "_empty_is_mapping": lambda mapping: _either(mapping, {"type": "null"}),
    "_one_is_list": lambda many: _either(many, {"type": "string", "allOf": [many.get("items") or {}]}),
    "_arguments": lambda _: {"type": ["string", "array"]},
    "_names_are_fields": lambda mapping: _either(mapping, {"type": ["string", "array"], "items": {"type": "string"}}),
    "nanoseconds": lambda _: _TIME,
    "byte_count": lambda _: _quantity(quantities.SIZE_UNITS, "4 GB"),
    "period": lambda _: _quantity(quantities.RATE_UNITS, "20 Hz"),
    "_in_bytes": lambda size: _either(size, {"type": ["integer", "string"], "pattern": _NUMBER_AS_TEXT}),
    "Word._from_text": lambda mapping: _either(mapping, {"type": ["string", "number"]}),
    "Choices._from_list": lambda mapping: _either(mapping, {"type": "array", "items": _SCALAR, "minItems": 2}),
    "Score._from_word": _score_words,
    "Metric._from_expression": lambda mapping: _either(mapping, {"type": ["string", "number", "array"]}),
    "_duration": lambda _: _either(_TIME, {"const": "episode"}),
    "_span": lambda _: _TIME,
    "_fidelity": lambda _: _FIDELITY,
    "_selector": lambda _: _SELECTOR,
    "Obligation.<lambda>": lambda _: _either({"const": "rolling"}, _SELECTOR),
}
_CHECKS: dict[str, Schema] = {
    "_name": {"pattern": r"^[A-Za-z_]\w{0,99}$"},
    "_one_rule": {"minProperties": 1, "maxProperties": 1},
}


class AsWritten(GenerateJsonSchema):
    """Draft 7, which every editor reads."""

    def generate_inner(self, schema: Any) -> Schema:
        return {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}

    def function_before_schema(self, schema: Any) -> Schema:
        reader, typed = schema["function"]["function"], self.generate_inner(schema["schema"])
        if reader is get_args(Expression)[-1].func:
            return typed
        form = _FORMS.get(getattr(reader, "__qualname__", ""))
        return dict(form(typed)) if form else _either(typed, {})

    def function_wrap_schema(self, schema: Any) -> Schema:
        return _either(self.generate_inner(schema["schema"]), {})

    def function_after_schema(self, schema: Any) -> Schema:
        checker = getattr(schema["function"]["function"], "__qualname__", "")
        return self.generate_inner(schema["schema"]) | _CHECKS.get(checker, {})

    def chain_schema(self, schema: Any) -> Schema:
        """An editor's \\w knows only ASCII, so a pattern is not held against other text."""
        patterns = [pattern for step in schema["steps"][1:] if (pattern := step.get("schema", step).get("pattern"))]
        return super().chain_schema(schema) | ({"pattern": rf"{patterns[0]}|[^ -~]"} if patterns else {})

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {}

    def int_schema(self, schema: Any) -> Schema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": _NUMBER_AS_TEXT}

    def float_schema(self, schema: Any) -> Schema:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": _NUMBER_AS_TEXT}

    def bool_schema(self, schema: Any) -> Schema:
        words = _in_any_case("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")
        return {"type": ["boolean", "string", "integer"], "pattern": f"^({words}|0|1)$", "minimum": 0, "maximum": 1}

    def tuple_schema(self, schema: Any) -> Schema:
        return {"items" if key == "prefixItems" else key: value for key, value in super().tuple_schema(schema).items()}

    def dict_schema(self, schema: Any) -> Schema:
        keys, values = (self.generate_inner(schema[f"{part}_schema"]) for part in ("keys", "values"))
        mapping = {"type": "object", "propertyNames": keys, "additionalProperties": values}
        self.update_with_validations(mapping, schema, self.ValidationsMapping.object)
        return mapping

    def default_schema(self, schema: Any) -> Schema:
        """A default is shown only where it is written as it is held, which a quantity is not."""
        written, default = self.generate_inner(schema["schema"]), schema.get("default")
        is_plain = isinstance(default, str | int | float) and "patternErrorMessage" not in written
        return written | {"default": default} if is_plain else written

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> Schema:
        model, written = schema["cls"], super().model_schema(schema)
        typed = written["anyOf"][0] if "anyOf" in written else written
        # Beside the short forms, this would refuse every key of the full one.
        if typed is not written and written.pop("additionalProperties", None) is False:
            typed["additionalProperties"] = False
        for name, field in model.model_fields.items():
            if (meaning := meaning_of(model, name)) and (key := field.alias or name) in typed.get("properties", ()):
                typed["properties"][key] = typed["properties"][key] | {"description": meaning}
        if model is Obligation:
            typed["properties"] |= {short: typed["properties"][full] for short, full in SHORT_FORMS.items()}
            typed["required"] = [key for key in typed["required"] if key not in SHORT_FORMS.values()]
            typed["allOf"] = [{"oneOf": [{"required": [key]} for key in pair]} for pair in SHORT_FORMS.items()]
        return written


def contract_schema() -> Schema:
    roots, definitions = models_json_schema(
        [(Contract, "validation"), (ObligationsContract, "validation")], schema_generator=AsWritten
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Troth contract",
        "description": "Keys and their forms. `troth check` also tests names, expressions and data.",
        "type": "object",
        "properties": {"kind": {"enum": ["experiment", "obligations"]}},
        "if": {"properties": {"kind": {"const": "obligations"}}, "required": ["kind"]},
        "then": roots[ObligationsContract, "validation"],
        "else": roots[Contract, "validation"],
        **definitions,
    }
