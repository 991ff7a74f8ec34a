"""Kill a study at random moments, and check that it resumes to the same verdict record. Linux only.

python scripts/kill_and_resume.py [--kills 200] [--seed 0]
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from studies import TROTH, Study

# Each victim's depth below the command, and its signal. Ctrl-C reaches no further than the referee.
VICTIMS = {
    "referee": (0, signal.SIGKILL),
    "worker": (2, signal.SIGKILL),
    "Ctrl-C": (0, signal.SIGINT),
    "nursery": (1, signal.SIGKILL),
}
SECONDS_TO_DIE = 10


@dataclass
class Leg:
    """A study as it stands before one `run`, and how long that run takes from its first entry."""

    study: Study
    seconds: float


def start_run(study: Study, scratch: Path) -> subprocess.Popen[bytes]:
    scratch.mkdir()
    return subprocess.Popen(
        [*TROTH, "run", study.path, "--key", study.runner, "--jobs", "2"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell's background job ignores it
    )


def wait_for_first_entry(run: subprocess.Popen[bytes], study: Study, before: Study) -> None:
    """Until then a run only imports and reads, and most kills would be spent on that."""
    while run.poll() is None and study.read("ledger/log.jsonl") == before.read("ledger/log.jsonl"):
        time.sleep(0.002)


def descendants(pid: int, depth: int) -> list[int]:
    if depth == 0:
        return [pid]
    children = (child for child, fields in processes("stat") if int(fields.rpartition(b")")[2].split()[1]) == pid)
    return [found for child in children for found in descendants(child, depth - 1)]


def processes(detail: str) -> Iterator[tuple[int, bytes]]:
    for name in filter(str.isdigit, os.listdir("/proc")):  # noqa: PTH208
        with suppress(OSError):
            if content := Path("/proc", name, detail).read_bytes():
                yield int(name), content


def survivors(scratch: Path) -> list[int]:
    """Every process of a run inherits its TMPDIR, and keeps it when its parent dies."""
    deadline, mark = time.monotonic() + SECONDS_TO_DIE, f"TMPDIR={scratch}".encode()
    while alive := [pid for pid, environment in processes("environ") if mark in environment.split(b"\0")]:
        if time.monotonic() > deadline:
            break
        time.sleep(0.02)
    return alive


def strike(run: subprocess.Popen[bytes], victim: str) -> bool:
    """Says whether the victim was there to be hit."""
    depth, number = VICTIMS[victim]
    while run.poll() is None:
        for pid in descendants(run.pid, depth):
            with suppress(ProcessLookupError):
                os.kill(pid, number)
                return True
    return False


def trial(leg: Leg, victim: str, delay: float, expected: str, root: Path) -> int | None:
    """The audit's exit code after the kill, or None where the run was over first.

    A negative delay counts from the launch, and any other from the first entry.
    """
    study = leg.study.copy(root / "study")
    run = start_run(study, root / "scratch")
    if delay >= 0:
        wait_for_first_entry(run, study, leg.study)
    time.sleep(abs(delay))
    was_hit = strike(run, victim)
    run.wait(SECONDS_TO_DIE * 6)
    if not was_hit:
        return None
    assert not (left := survivors(root / "scratch")), f"processes were left behind: {left}"
    log = study.read("ledger/log.jsonl")
    audited = study.audit()
    assert audited.code in (0, 1, 5) and "fault in Troth" not in audited.out, audited.out
    study.finish().expect(0)
    assert study.read("ledger/log.jsonl").startswith(log[: log.rfind("\n")]), "entries were lost"
    assert len(study.entries("cell")) == 12, "a finished cell was run again"
    assert study.read("report/verdict.json") == expected, "the verdict record differs"
    study.audit().expect(0)
    return audited.code


def undisturbed(root: Path) -> tuple[list[Leg], str]:
    study, legs = Study(root, top="import time; time.sleep(0.03)"), []
    study.freeze().expect(0)
    for name, code in (("teach", 5), ("final", 0)):
        before, run = study.copy(root / name), start_run(study, root / f"{name}.scratch")
        wait_for_first_entry(run, study, before)
        started = time.monotonic()
        assert run.wait() == code
        legs.append(Leg(before, time.monotonic() - started))
        if code == 5:
            study.approve().expect(0)
    return legs, study.read("report/verdict.json")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    chance, victims = random.Random(options.seed), cycle(VICTIMS)
    tally: Counter[tuple[str, int]] = Counter()
    with tempfile.TemporaryDirectory() as root:
        legs, expected = undisturbed(Path(root))
        while tally.total() < options.kills:
            victim, code = next(victims), None
            while code is None:
                leg = chance.choice(legs)
                delay = -chance.random() if chance.random() < 0.1 else leg.seconds * chance.random()
                with tempfile.TemporaryDirectory(dir=root) as folder:
                    try:
                        code = trial(leg, victim, delay, expected, Path(folder))
                    except AssertionError as error:
                        sys.exit(f"{victim}, {delay:.3f} s into {leg.study.path.name}: {error}")
            tally[victim, code] += 1
    for (victim, code), count in sorted(tally.items()):
        print(f"{victim}: {count} left a study that audits as exit {code}")
    print(f"All {tally.total()} kills resumed to the same verdict record.")


if __name__ == "__main__":
    main()
