"""Sealed answers are not in the subject's code. This guard is always on, and runs when the data is opened."""

from collections.abc import Mapping

from troth.auditors.scans.textbook_tables import answer_key
from troth.errors import Finding, counted
from troth.records.canonical import as_text
from troth.records.evidence import SEALED_ANSWERS, Check
from troth.records.plan import Plan
from troth.tables.dataset import DataSet


def search_code(plan: Plan, name: str, data: Mapping[str, DataSet], code: Mapping[str, bytes]) -> Check:
    sealed = data[name]
    public = {other: data[other] for other, spec in plan.data.items() if not spec.sealed and other in data}
    shared = {
        as_text(row["input"]) for other in plan.data[name].overlaps if other in public for row in data[other].rows
    }
    if not (pairs := answer_key(code, sealed, public.values(), shared)):
        return Check(checked=len(sealed.rows))
    message = (
        f"the code holds {counted(len(pairs), 'sealed answer')} of {name} with their ids or inputs, "
        f"such as that of {sealed.where(pairs[0].row)}."
    )
    return Check(checked=len(sealed.rows), findings=(Finding(SEALED_ANSWERS, message, pairs[0].where),))
