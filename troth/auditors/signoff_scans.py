from troth.auditors.guards.base import check_sealed_answers


def scan_before_opening(history, progress, code):
    plan = history.version.plan
    return [f for name in progress.terms.data for f in check_sealed_answers(plan, name, history.data, code).findings]
