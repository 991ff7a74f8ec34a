"""Print an outcome, for a person or as JSON. Text from a study is never taken for markup or control codes."""

import json
import sys

import typer

from troth.errors import Exit
from troth.reports.text import number, visible
from troth.study.outcome import Outcome

_COLOURS = {Exit.DONE: "green", Exit.WAITING: "yellow", Exit.DEVIATED: "yellow"}
_MOST_VIOLATIONS = 50


def progress(line: str) -> None:
    typer.secho(visible(line), err=True, bold=line.startswith("\n== ") or None)


def show(outcome: Outcome, as_json: bool) -> None:
    if as_json:
        sys.stdout.write(json.dumps(outcome.to_json()) + "\n")
        return
    is_error = outcome.exit_code in (Exit.CRASHED, Exit.USAGE, Exit.INTEGRITY)

    def say(line: str, **style: object) -> None:
        typer.echo(typer.style(visible(line), **style), err=is_error)  # type: ignore[arg-type]

    if outcome.summary:
        say(outcome.summary, fg=_COLOURS.get(outcome.exit_code, "red"), bold=True)
    reasons = outcome.details.get("reasons", {})
    for name, verdict in outcome.verdicts.items():
        say(_one_line(f"  {name}: {verdict}"), bold=True)
        if name in reasons and not (verdict == "INVALID" and outcome.findings):
            say(_one_line(f"    {reasons[name]}"))
    for name, metric in outcome.metrics.items():
        interval = "" if metric.low is metric.high is None else f"  [{number(metric.low)}, {number(metric.high)}]"
        say(f"  {name} = {number(metric.mean)}{interval}")
    shown = outcome.findings[: _MOST_VIOLATIONS if outcome.exit_code == Exit.VIOLATED else None]
    for finding in shown:
        kind = "" if outcome.exit_code == Exit.USAGE else f"  [{finding.code}] "
        say(f"{kind}{finding}".replace("\n", "\n    | "))
    if hidden := len(outcome.findings) - len(shown):
        say(f"  And {hidden:,} more, which --json lists.")
    for note in outcome.notes:
        say(_one_line(f"  {note}"))
    if outcome.head:
        say(f"Head: {outcome.head}")
    if outcome.next_step:
        say(f"Next: {outcome.next_step}")


def _one_line(text: str) -> str:
    """So that a study's text cannot pass for a line of Troth's own."""
    return text.replace("\n", "\\n")
