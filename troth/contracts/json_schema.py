"""The JSON Schema of a contract as people write it, generated from the typed contract.

A `before` validator lets a value be written in a form other than its type's. A ShortForm says what it takes. Any
other takes anything, so a plug-in's key may be checked too little here, and is never refused wrongly.
"""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from troth.contracts.compile import contract_kind
from troth.contracts.written_keys import as_written_model
from troth.records.fields import JsonSchema, ShortForm
from troth.records.quantities import in_any_case
from troth.registry import CONTRACT_KINDS

# Editors read 64_000 as text, and YAML 1.1 reads 1e-3 so.
_NUMBER_AS_TEXT = r"^\s*[-+]?(\d[\d_]*\.?\d*|\.\d+)([eE][-+]?\d+)?\s*$"
_BOUNDS = {"gt": "exclusiveMinimum", "ge": "minimum", "lt": "exclusiveMaximum", "le": "maximum"}


def _either(*forms: JsonSchema) -> JsonSchema:
    return {"anyOf": list(forms)}


class AsWritten(GenerateJsonSchema):
    """Draft 7, which every editor reads."""

    def generate_inner(self, schema: Any) -> JsonSchema:
        return {_BOUNDS.get(key, key): value for key, value in super().generate_inner(schema).items()}

    def function_before_schema(self, schema: Any) -> JsonSchema:
        reader, typed = schema["function"]["function"], self.generate_inner(schema["schema"])
        return dict(reader.schema(typed)) if isinstance(reader, ShortForm) else _either(typed, {})

    def function_wrap_schema(self, schema: Any) -> JsonSchema:
        return _either(self.generate_inner(schema["schema"]), {})

    def chain_schema(self, schema: Any) -> JsonSchema:
        """An editor's \\w knows only ASCII, so a pattern is not held against other text."""
        patterns = [pattern for step in schema["steps"][1:] if (pattern := step.get("schema", step).get("pattern"))]
        return super().chain_schema(schema) | ({"pattern": rf"{patterns[0]}|[^ -~]"} if patterns else {})

    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> JsonSchema:
        return {}

    def int_schema(self, schema: Any) -> JsonSchema:
        return super().int_schema(schema) | {"type": ["integer", "string"], "pattern": _NUMBER_AS_TEXT}

    def float_schema(self, schema: Any) -> JsonSchema:
        return super().float_schema(schema) | {"type": ["number", "string"], "pattern": _NUMBER_AS_TEXT}

    def bool_schema(self, schema: Any) -> JsonSchema:
        words = in_any_case("true", "false", "yes", "no", "on", "off", "t", "f", "y", "n")
        return {"type": ["boolean", "string", "integer"], "pattern": f"^({words}|0|1)$", "minimum": 0, "maximum": 1}

    def tuple_schema(self, schema: Any) -> JsonSchema:
        return {"items" if key == "prefixItems" else key: value for key, value in super().tuple_schema(schema).items()}

    def dict_schema(self, schema: Any) -> JsonSchema:
        keys, values = (self.generate_inner(schema[f"{part}_schema"]) for part in ("keys", "values"))
        mapping = {"type": "object", "propertyNames": keys, "additionalProperties": values}
        self.update_with_validations(mapping, schema, self.ValidationsMapping.object)
        return mapping

    def default_schema(self, schema: Any) -> JsonSchema:
        """A default is shown only where it is written as it is held, which a quantity is not."""
        written, default = self.generate_inner(schema["schema"]), schema.get("default")
        is_plain = isinstance(default, str | int | float) and "patternErrorMessage" not in written
        return written | {"default": default} if is_plain else written

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: Any) -> JsonSchema:
        written = super().model_schema(schema)
        typed = written["anyOf"][0] if "anyOf" in written else written
        # Beside the short forms, this would refuse every key of the full one.
        if typed is not written and written.pop("additionalProperties", None) is False:
            typed["additionalProperties"] = False
        return written


def contract_schema() -> JsonSchema:
    kinds = {name: as_written_model(contract_kind(name).keys) for name in CONTRACT_KINDS.names()}
    roots, definitions = models_json_schema(
        [(keys, "validation") for keys in kinds.values()], schema_generator=AsWritten
    )
    first, *others = kinds
    by_kind = roots[kinds[first], "validation"]
    for name in others:
        is_named = {"properties": {"kind": {"const": name}}, "required": ["kind"]}
        by_kind = {"if": is_named, "then": roots[kinds[name], "validation"], "else": by_kind}
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A Troth contract",
        "description": "Keys and their forms. `troth check` also tests names, expressions and data.",
        "type": "object",
        "properties": {"kind": {"enum": list(kinds)}},
        **by_kind,
        **definitions,
    }
