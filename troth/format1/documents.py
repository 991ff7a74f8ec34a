"""Entries, evidence, transcripts and verdict records of format 1, as today's fields."""

from collections.abc import Callable
from itertools import zip_longest
from typing import Any

from troth.records.entries import Entry
from troth.records.evidence import CellEvidence, Transcript
from troth.records.formats import Versioned
from troth.records.verdict import VerdictRecord

Fields = dict[str, Any]


def upgrade(kind: type[Versioned], fields: Fields) -> Fields:
    """Raises ValueError if they are not of that format."""
    try:
        return _UPGRADES[kind](fields)
    except (KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"it is of no format that Troth has had: {error!r:.100}") from None


def _entry(entry: Fields) -> Fields:
    if entry.get("troth", 1) != 1:
        raise ValueError("it names no format")
    body = dict(entry["body"])
    match body["type"]:
        case "freeze" | "amendment":
            body["pins"] = _pins(body["pins"])
        case "cell":
            body["cache_key"] = body.pop("basis")
        case "reliance":
            body["type"] = "dependency"
        case "finish":
            body["report"] = "report/1"
    return entry | {"body": body}


def _pins(pins: Fields) -> Fields:
    """It had no plan.json, so the plan is read from the contract."""
    data = {name: _data_pin(name, pin) for name, pin in pins["data"].items()}
    return pins | {"plan": pins["contract"], "plan_reader": "plan/1", "data": data}


def _data_pin(name: str, pin: Fields) -> Fields:
    is_table = pin["file"].lower().removesuffix(".gz").endswith((".csv", ".tsv"))
    # The pin of sealed rows does not say whether they were generated. Those always got this name.
    may_be_generated = bool(pin.get("drawn") or pin["sealed"]) and pin["file"] == f"data/{name}.jsonl.gz"
    return pin | {
        "generated": pin.get("drawn"),
        "has_file": not may_be_generated,
        "table_format": {"method": "csv/1" if is_table else "jsonl/1", "settings": {}},
    }


def _evidence(evidence: Fields) -> Fields:
    referee, worker = evidence.get("referee_model"), evidence.get("worker_model")
    weights = {"referee": referee, "worker": worker, "worker_had_model": evidence.get("worker_had_model", True)}
    observations = {
        "weights/1": weights if referee or worker else None,
        "stream/1": evidence.get("carried"),
        "module/1": evidence.get("module"),
        "obligations/1": {"results": evidence["obligations"]} if evidence.get("obligations") else None,
    }
    return evidence | {"cache_key": evidence["basis"], "observations": _present(observations)}


def _transcript(transcript: Fields) -> Fields:
    responses = [{"likelihoods": weighed} for weighed in transcript.get("likelihoods", ())]
    sent = transcript.get("sent", [])
    responses = responses or [{"text": answer} for answer in (transcript.get("answers", ()) if sent else ())]
    calls = [
        {"item": item, "request": request, "response": response}
        for item, (request, response) in enumerate(zip_longest(sent, responses))
    ]
    observations = {
        "lesions/1": {"answers": transcript["lesioned"]} if transcript.get("lesioned") else None,
        "repeats/1": {"answers": transcript["repeats"]} if transcript.get("repeats") else None,
        "stream_answers/1": transcript.get("played"),
    }
    return transcript | {"calls": calls, "observations": _present(observations)}


def _present(observations: Fields) -> Fields:
    return {method: observed for method, observed in observations.items() if observed is not None}


_UPGRADES: dict[type[Versioned], Callable[[Fields], Fields]] = {
    Entry: _entry,
    CellEvidence: _evidence,
    Transcript: _transcript,
    VerdictRecord: dict,
}
