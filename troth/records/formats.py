"""The version of the stored format, and how a document of any version is read.

An older major version is upgraded in memory. A newer minor version is read for the fields that are known. What cannot
be read that way asks for an upgrade, and is never taken for tampering.
"""

import re

from pydantic import Field, ValidationError
from pydantic_core import from_json

from troth.errors import UpgradeError
from troth.records.fields import Record, dotted
from troth.registry import GUARDS, METHODS, OBSERVATIONS, PHASE_KINDS, SCORERS

MAJOR, MINOR = 2, 0
FORMAT = f"{MAJOR}.{MINOR}"


class Versioned(Record):
    """A document that is stored by itself."""

    format: str = Field(FORMAT, pattern=rf"^{MAJOR}\.[0-9]{{1,9}}$")
    requires: tuple[str, ...] = ()
    """The methods without which a reader would misjudge it, each as `KIND NAME/VERSION`."""

    @property
    def is_newer(self) -> bool:
        return int(self.format.partition(".")[2]) > MINOR


def read_versioned[D: "Versioned"](kind: type[D], content: bytes, where: str) -> D:
    """Raises ValueError if no Troth can have written `content`."""
    document, fault = None, None
    try:
        document = kind.model_validate_json(content)
    except ValidationError as error:
        fault = error
    if document is None or "format" not in document.model_fields_set:
        fields = from_json(content)
        if not isinstance(fields, dict):
            raise ValueError("it is no JSON object")
        if "format" in fields:
            _require_known(fields.get("requires"), where)
            stated = re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", str(fields["format"]))
            if stated and (int(stated[1]), int(stated[2])) > (MAJOR, MINOR):
                raise UpgradeError(f"format {stated[0]}", where)
            raise fault or ValueError("its format cannot be read")
        document = kind.model_validate(METHODS.load("document/1")(kind, fields))
    _require_known(document.requires, where)
    if document.is_newer:  # it may stand in place of one that a guard looks for
        _require_known([f"observation {method}" for method in getattr(document, "observations", ())], where)
    return document


def _require_known(requirements: object, where: str) -> None:
    registries = (PHASE_KINDS, SCORERS, GUARDS, OBSERVATIONS, METHODS)
    known = (f"{registry.kind} {method}" for registry in registries for method in registry.built_in)
    if isinstance(requirements, list | tuple) and (
        unknown := {name for name in requirements if isinstance(name, str)} - set(known)
    ):
        raise UpgradeError(f"the {min(unknown):.100}", where)


def first_fault(error: ValueError) -> str:
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return f"{dotted(first['loc']):.100}: {first['msg']:.200}"
    return str(error)
