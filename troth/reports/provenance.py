"""The sections of a report that say how the result came about, and how far it can be trusted."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from troth.auditors.history import StudyHistory
from troth.errors import counted
from troth.ledger.keys import PublicKey
from troth.records import entries
from troth.records.entries import CellDone, Finish, Machine, Signoff, Snapshot, Start
from troth.records.fields import Record
from troth.reports.blocks import (
    Block,
    Bullets,
    Code,
    Folded,
    Inline,
    Listing,
    Numeral,
    Paragraph,
    Subheading,
    Table,
    Timeline,
)
lazy from troth.reports.model_summary import about_model

_TROUBLE = (entries.Amendment, entries.Refusal, entries.Crash, entries.FallingBack, entries.Deviation)


class _Runs(Record):
    runs: list[Any]


def timeline(history: StudyHistory) -> Iterator[Block]:
    starts = history.all(Start)
    versions = len({start.code for start in starts.values()})
    crashes, openings = len(history.all(entries.Crash)), len(history.all(entries.Opening))
    yield Paragraph(
        f"{counted(len(starts), 'start')} of the referee, {counted(versions, 'version')} of the code, "
        f"{counted(crashes, 'crash', 'crashes')} and {counted(openings, 'opening')} of sealed data. "
        "Times are in UTC, by each signer's own clock."
    )
    rows: list[list[Inline]] = []
    marks = []
    for _, group in groupby(history.entries, lambda item: item.entry.body.type == "cell" or -item.entry.number):
        first, *rest = [item.entry for item in group]
        lines = f"{first.number}\u2013{rest[-1].number}" if rest else str(first.number)
        cells = [entry.body for entry in (first, *rest) if isinstance(entry.body, CellDone)]
        event = _cells(cells) if cells else describe(history, first)
        stamped = " An authority's timestamp covers this entry." if first.timestamp else ""
        rows.append(
            [Numeral(lines), Numeral(first.time.replace("T", " ").rstrip("Z")), first.body.role, event + stamped]
        )
        is_trouble = isinstance(first.body, _TROUBLE) or any(done.violated for done in cells)
        marks.append(f"{'broken' if is_trouble else 'neutral'} {first.body.role.lower()}")
    yield Timeline(Table(["Entry", "Time", "Signer", "Event"], rows), marks)
    yield Subheading("Exact commands")
    commands = groupby(history.entries, lambda item: item.entry.command)
    yield Bullets([Code(command) for command, _ in commands])


def _cells(cells: list[CellDone]) -> str:
    phases = ", ".join(f"{counted(n, 'cell')} of {phase}" for phase, n in Counter(c.cell.phase for c in cells).items())
    broken = "".join(f" {done.cell} broke a guard." for done in cells if done.violated)
    return f"Finished {phases}.{broken}"


def describe(history: StudyHistory, entry: entries.Entry) -> str:
    match body := entry.body:
        case entries.Freeze():
            return "Froze the contract."
        case entries.Amendment():
            return f"Amended {', '.join(change.key for change in body.changes)}. Reason: {body.reason}"
        case Signoff():
            how = "after the terms were shown and confirmed" if body.asked else "automatically, with no question asked"
            opened = f" It opens {', '.join(body.terms.data)}." if body.terms.data else ""
            return f"Signed off {body.terms.phase} for code {body.terms.code[:12]}, {how}.{opened}"
        case entries.Refusal():
            return f"Refused the sign-off {body.terms.phase}: {body.reason}"
        case entries.Unsealing():
            return f"Unsealed {', '.join(body.data)}."
        case Start():
            where = ", on a cluster" * body.cluster
            return (
                f"Started with code {body.code[:12]}{where}.{_since_last_start(history.until(entry.number - 1), body)}"
            )
        case entries.ProbeTest():
            found = "".join(f" {finding}" for finding in body.findings)
            return f"Tried {body.phase} on open inputs, in {counted(len(body.tested), 'condition')}.{found}"
        case entries.Join():
            return f"Joined another copy of the log, which is kept as {body.log[:12]}."
        case entries.Repair():
            return "Took off a last line that a crash had cut short."
        case entries.Opening():
            return f"Opened the sealed data {body.data}." + " The code holds its answers." * bool(body.check.findings)
        case entries.Imported():
            return f"Read {counted(len(history.load(_Runs, body.runs).runs), 'run')} for {body.phase}."
        case entries.Crash():
            return f"Crashed{f' in {body.cell}' if body.cell else ''}: {body.message}"
        case entries.FallingBack():
            return f"Used the registered fallback: {body.reason}"
        case entries.Deviation():
            return f"Declared a deviation: {body.reason}"
        case entries.DependencyResult():
            return f"Read the study {body.name}, which {'passed' if body.record else 'failed'} its audit."
        case Finish():
            return "Wrote the report" + (", and published the sealed data." if body.published else ".")
        case CellDone():
            return _cells([body])


def _since_last_start(before: StudyHistory, start: Start) -> str:
    if (earlier := before.last(Start)) is None:
        return ""
    old, new = (before.load(Snapshot, code).files for code in (earlier.code, start.code))
    changed = sorted(path for path in old | new if old.get(path) != new.get(path))
    stopped = isinstance(before.entries[-1].entry.body, Start | CellDone | entries.Opening) and not changed
    return f" Changed: {', '.join(changed)}." if changed else " The attempt before was interrupted." * stopped


def digests(history: StudyHistory, finish: Finish) -> Iterator[Block]:
    pins, freeze = history.version.pins, history.freeze
    rows: list[list[Inline]] = [
        ["Ledger head", Code(history.head)],
        ["Freeze", Code(history.entries[0].digest)],
        ["Contract (parsed form)", Code(pins.identity)],
        ["Plan", Code(pins.plan.partition(".")[0])],
        ["PI's key", Code(PublicKey(freeze.pi).fingerprint)],
        ["Runner's key", Code(PublicKey(freeze.runner).fingerprint)],
    ]
    for name, pin in pins.data.items():
        rows.append(
            [f"{name}: {pin.file}, {counted(pin.rows, 'row')}{', sealed' * bool(pin.sealed)}", Code(pin.digest)]
        )
    for name, folder in pins.folders.items():
        size = f"{counted(folder.files, 'file')}, {counted(folder.bytes, 'byte')}"
        rows.append([f"The list of the folder {name}: {size}", Code(folder.listing.partition(".")[0])])
    for name, sealed in pins.sealed_folders.items():
        size = f"{counted(sealed.files, 'file')}, {counted(sealed.bytes, 'byte')}"
        rows.append([f"The sealed folder {name}: {size}", Code(sealed.digest)])
    code = history.load(Snapshot, finish.code).files
    rows += [[path, Code(stored.partition(".")[0])] for path, stored in (code | pins.files).items()]
    if frozen := pins.frozen_code:
        files = history.load(Snapshot, frozen.snapshot).files
        rows += [[f"{path}, as the PI froze it", Code(stored.partition(".")[0])] for path, stored in files.items()]
    if (start := history.start_for(finish.code)) and (used := start.packages):
        packages = used.scorers | used.frozen | used.subject
        rows += [[f"The package {name} {pin.version}".strip(), Code(pin.digest)] for name, pin in packages.items()]
    if model := pins.model:
        commit = f" at commit {model.commit}" if model.commit else ""
        rows.append([f"Files of {model.id}{commit}", Code(model.digest)])
    rows += [[f"The plug-in {name} {pin.version}", Code(pin.digest)] for name, pin in pins.plugins.items()]
    yield Table(["What", "Digest"], rows)
    if model and (about := about_model(history.version)):
        yield Paragraph(about)
    yield Subheading("Versions and machines")
    machines = [_machine(start) for start in history.all(Start).values() if not start.cluster]
    for machine, cells in Counter(map(_machine, _cluster_machines(history))).items():
        machines.append(f"On a cluster, {counted(cells, 'cell')}: {machine}")
    yield Bullets(list(dict.fromkeys(machines)) or ["Nothing was run."])
    for what, where in (("the network", _allowed(history, "network")), ("the GPU", _allowed(history, "gpu"))):
        if where:
            yield Paragraph(f"As an exception, the contract opens {what} to the cells of {where}.")
    yield Folded(
        "The frozen contract",
        [Listing(history.version.contract.decode("utf-8-sig", "replace").replace("\r", ""))],
    )


def _allowed(history: StudyHistory, what: str) -> str:
    """Under any version of the plan, since the cells of an earlier one have run too."""
    plans = (history.version_at(number).plan for number in (1, *history.all(entries.Amendment)))
    phases = (phase.name for plan in plans for phase in plan.phases.values() if what in phase.allow)
    return ", ".join(dict.fromkeys(phases))


def _cluster_machines(history: StudyHistory) -> list[Machine]:
    """One for each cell that a cluster ran."""
    return [done.machine for done in history.all(CellDone).values() if done.machine]


def _machine(machine: Start | Machine) -> str:
    where, level = machine.platform, machine.confinement
    versions = ", ".join(f"{name} {version}" for name, version in where.versions.items())
    return (
        f"{where.system}, {where.processor}, model device {where.device}; {versions}. Workers' self-test: "
        f"files {level.files}, network {level.network}, other processes {level.processes}."
        + (f" Speed-ups: {', '.join(machine.speedups)}." if machine.speedups else "")
    )


def limits_of_proof(history: StudyHistory) -> list[str]:
    plan, freeze = history.version.plan, history.freeze
    phases, has_code = plan.phases.values(), plan.has_cells
    trusted = sorted({unit.plugin for unit in (plan.model, *plan.guards.values(), *phases) if unit and unit.plugin})
    starts, signoffs = history.all(Start).values(), history.all(Signoff).values()
    levels = [start.confinement for start in starts] + [machine.confinement for machine in _cluster_machines(history)]
    statements = {
        "This study is self-attested: one key is both the PI's and the runner's, so nobody else stood between the plan "
        "and the result.": freeze.pi == freeze.runner,
        "That the runner recorded what really happened. Whoever holds the runner's key, or can write to the referee's "
        "Python, can sign invented evidence. troth audit --replay tests the answers against the recorded "
        "states.": has_code,
        "That the cluster was honest and private. Its workers ran cells and reported their own platform and "
        "confinement. Whoever controls or can reach its scheduler or a worker could read sealed data, change answers, "
        "and run code in the process that held the runner's key.": any(start.cluster for start in starts),
        "That this was the only attempt. A cut ledger shows only against a head that was published earlier "
        "(troth audit --witness), and another copy of the study does not show at all.": True,
        "That the code does what its author says, or that the plan is a good test of the claim. The guards find known "
        "forms of copying, and not text that was encrypted or paraphrased.": has_code and not plan.analysis.judged_by,
        f"That the plug-in {', '.join(trusted)} is honest. It is trusted code: it ran in the referee, beside the "
        "runner's key and the answers.": bool(trusted),
        "That a person read the code: a sign-off was automated.": any(not signoff.asked for signoff in signoffs),
        "That the PI saw the code: the contract has no sign-off.": has_code
        and not any(phase.waits_for == "signoff" for phase in phases),
        "That the scores match the answers, unless the auditor holds a key: the sealed data and its transcripts were "
        "not published.": any(body.digest not in history.published for body in history.all(entries.Opening).values()),
        "That the subject kept to its arguments: its workers were not fully confined, so it may have read files, kept "
        "lessons or used the network.": not all(level.is_full for level in levels),
        f"What was fetched or sent in {_allowed(history, 'network')}: those cells had the network, through which they "
        "could also pass lessons on. No replay repeats them.": bool(_allowed(history, "network")),
        f"What the folders hold ({', '.join(plan.folders)}): every cell could read them, and no guard searches "
        "them for answers or lessons.": bool(plan.folders),
        "What is in a command's files other than safetensors: the guards see only their bytes, and each byte counts as "
        "a parameter.": any(phase.calls == "command" and phase.makes_state for phase in phases),
        "When the plan was frozen: no timestamp authority was used.": plan.timestamps is None,
    }
    return [statement for statement, applies in statements.items() if applies]
