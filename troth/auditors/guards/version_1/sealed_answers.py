"""Sealed answers are not in the subject's code. This guard is always on, and runs when the data is opened."""

from collections.abc import Mapping

from troth.auditors.scans.answer_keys import answer_pairs
from troth.errors import Finding, counted
from troth.records.canonical import as_text
from troth.records.evidence import SEALED_ANSWERS, Check
from troth.records.plan import Plan
from troth.tables.dataset import DataSet


def search_code(plan: Plan, name: str, data: Mapping[str, DataSet], code: Mapping[str, bytes]) -> Check:
    sealed = data[name]
    shared = (data[other] for other in plan.data[name].overlaps if not plan.data[other].sealed)
    pairs = answer_pairs(code, sealed, {as_text(row["input"]) for other in shared for row in other.rows})
    if not pairs:
        return Check(checked=len(sealed.rows))
    message = (
        f"the code holds {counted(len(pairs), 'sealed answer')} of {name} with their ids or inputs, "
        f"such as that of {sealed.where(pairs[0].row)}."
    )
    return Check(checked=len(sealed.rows), findings=(Finding(SEALED_ANSWERS, message, pairs[0].where),))
