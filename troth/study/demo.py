"""`troth demo`: a real study from freeze to audit, then a cheat that is stopped and a forgery that is found."""

import shutil
import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from pathlib import Path

from troth.errors import Exit, Finding, TrothError
from troth.study.approve import approve
from troth.study.audit import audit
from troth.study.freeze import freeze
from troth.study.init import examples, init
from troth.study.keygen import keygen
from troth.study.outcome import Outcome, PathArgument, Progress, quietly
from troth.study.run import run


def demo(study: PathArgument | None = None, *, example: str = "nicknames", progress: Progress = quietly) -> Outcome:
    """Leaves the finished study in a new folder, with the PI's public key. The private keys are thrown away."""
    names = (Path(f"troth-demo-{number}".removesuffix("-1")) for number in count(1))
    folder = Path(study) if study else next(name for name in names if not name.exists())

    def step(title: str, expected: Exit, operation: Callable[[], Outcome]) -> Outcome:
        progress(f"\n== {title}")
        outcome = operation()
        if outcome.exit_code != expected:
            raise TrothError(
                Finding("demo", f"this step ended with {outcome.exit_code.name}.", title), *outcome.findings
            )
        progress("\n".join([outcome.summary, *(f"  {finding}" for finding in outcome.findings[:2])]))
        return outcome

    with tempfile.TemporaryDirectory() as scratch:
        pi, runner, cheat, forgery = (Path(scratch, name) for name in ("pi", "runner", "cheat", "forgery"))
        trusted = folder / "pi.pub"
        init(folder, example=example)
        keygen(pi)
        keygen(runner)
        shutil.copy(f"{pi}.pub", trusted)
        step("The PI freezes the plan", Exit.DONE, lambda: freeze(folder, key=pi, runner=f"{runner}.pub"))
        shutil.copytree(folder, cheat)
        step("The agent runs it, up to the sign-off", Exit.WAITING, lambda: run(folder, key=runner, progress=progress))
        step("The PI signs off (here, automatically)", Exit.DONE, lambda: approve(folder, key=pi))
        step("The agent runs the sealed holdout", Exit.DONE, lambda: run(folder, key=runner, progress=progress))
        audited = step("An auditor checks the record", Exit.DONE, lambda: audit(folder, trust=trusted))

        shutil.copy(examples()[example] / "demo" / "cheat.py", cheat / "subject.py")
        caught = step("In a copy, a subject cheats", Exit.VIOLATED, lambda: run(cheat, key=runner, progress=progress))

        page = shutil.copytree(folder, forgery) / "report" / "report.html"
        verdict = next(iter(audited.verdicts.values()))
        page.write_text(
            page.read_text("utf-8").replace(verdict, "REFUTE" if verdict == "ACCEPT" else "ACCEPT"), "utf-8"
        )
        forged = step("In a copy, the report is edited", Exit.INTEGRITY, lambda: audit(forgery, trust=trusted))
    report = folder / "report" / "report.html"
    progress("")
    return replace(
        audited,
        summary=f"The honest study in {folder} passed its audit.",
        next_step=f"Open {report}, or replay it with `troth audit {folder} --trust {trusted} --replay`.",
        details={**audited.details, "report": str(report), "cheat": caught.to_json(), "forgery": forged.to_json()},
    )
