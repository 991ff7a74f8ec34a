"""The keys of a contract that a pre-registration has no sentence for. They are listed, so that none is dropped."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from pydantic import BaseModel

from troth.contracts.meanings import meaning_of
from troth.phases.imports.spec import Import
from troth.records.yaml_reader import Location, dotted

_WHOLE = "troth kind name title notes seeds model "
# By model, the fields that registration.py puts in words.
_IN_WORDS = {
    "Contract": _WHOLE + "data params conditions phases score scores guards reveal interval for_each metrics "
    "exploratory families hypotheses conclusions",
    "ObligationsContract": _WHOLE + "obligations signoff",
    "ModelSpec": "id in_place_of max_new_tokens dtype batch_size",
    "DataSpec": "file sealed public cluster",
    "Condition": "params sweep permute state_of zero swap",
    "Swap": "tensors donor next_seed",
    "Phase": "name learn probe measure signoff gate calibrate conditions once show imports",
    "Import": " ".join(Import.model_fields),
    "Score": "match tolerance function",
    "IntervalSpec": "level over",
    "Metric": "value by interval",
    "Hypothesis": "claim gate rules otherwise",
    "Conclusion": "when say",
}
_IN_WORDS["FolderLesson"] = _IN_WORDS["Phase"]
_SHOWN_WHOLE = {"guards", "obligations"}


class Term(NamedTuple):
    key: str
    value: str
    meaning: str


def further_terms(value: object, written: Any, location: Location = ()) -> Iterator[Term]:
    """`value` is the typed form of `written`."""
    if isinstance(value, BaseModel):
        model = type(value)
        names = {field.alias or name: name for name, field in model.model_fields.items()}
        said = _IN_WORDS.get(model.__name__, "").split()
        for key, own in _as_mapping(value, written).items():
            if (name := names.get(key)) not in said:
                meaning = meaning_of(model, name) if name else None
                yield Term(dotted((*location, key)), as_written(own), meaning or "")
            elif location or key not in _SHOWN_WHOLE:
                yield from further_terms(getattr(value, name), own, (*location, key))
    elif isinstance(value, dict) and isinstance(written, dict):
        for key, own in written.items():
            yield from further_terms(value.get(key), own, (*location, key))
    elif isinstance(value, tuple) and isinstance(written, list):
        for index, (item, own) in enumerate(zip(value, written, strict=False)):
            yield from further_terms(item, own, (*location, index))


def _as_mapping(value: BaseModel, written: Any) -> dict[str, Any]:
    """A short form is written out."""
    return written if isinstance(written, dict) else value.model_dump(mode="json", by_alias=True, exclude_unset=True)


def as_written(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
