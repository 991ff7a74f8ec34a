"""`troth schema`: the JSON Schema of a contract, for editors."""

import json
from typing import Any

from troth.contracts.json_schema import contract_schema

SCHEMA_FILE = "contract.schema.json"


def schema() -> dict[str, Any]:
    """The JSON Schema of both kinds of contract. It knows keys and their forms, and `check` knows the rest."""
    return contract_schema()


def schema_text() -> str:
    return json.dumps(contract_schema(), indent=1) + "\n"
