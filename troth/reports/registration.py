"""A frozen plan in words, as Markdown. It reads the plan and the ledger, and never a data file or a result."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from troth.auditors.history import PlanVersion, StudyHistory
from troth.contracts.analysis_schema import AnalysisSpec, IntervalSettings, Metric
from troth.errors import counted
from troth.ledger.keys import PublicKey
from troth.records.entries import Amendment, CellDone, Finish, Imported, Unsealing
from troth.records.plan import PhasePlan, Plan
from troth.reports.further_terms import as_written, further_terms, without_empty
from troth.reports.model_summary import about_model
from troth.reports.phase import judged_nouns
from troth.reports.rule_words import in_words
from troth.reports.text import markdown, markdown_code, visible

Blocks = Iterator[str]
"""Markdown, in which all of a study's text has been through `_text` or `_code`."""


def registration(history: StudyHistory) -> str:
    version = history.version
    plan = version.plan
    # A study whose verdicts come from a phase, and not from rules, has no conditions, guards or metrics to speak of.
    rules = None if plan.analysis.judged_by else AnalysisSpec.from_plan(plan.analysis.settings)
    sections = {
        judged_nouns(plan)[1].capitalize(): _hypotheses(rules) if rules else _claims(plan),
        "Design": _design(version),
        "Data": _data(version),
        "Conditions": _conditions(plan) if rules else (),
        "Procedure": _procedure(plan),
        "Guards": _guards(plan) if rules else (),
        "Analysis": _analysis(plan, rules) if rules else (),
        "The PI's notes": [_bullets(map(_text, plan.notes))],
        "Further terms": _further(version),
        "Amendments": _amendments(history),
        "How to verify": _verification(history),
        "The contract as signed": [_listing(version.contract.decode("utf-8-sig", "replace"))],
    }
    blocks = [f"# Pre-registration: {_text(plan.title or plan.name)}", _standing(history)]
    for title, section in sections.items():
        blocks += [f"## {title}", *content] if (content := list(filter(None, section))) else []
    return "\n\n".join(blocks) + "\n"


def _text(text: str) -> str:
    """Text that begins a line must not begin a list, whatever its number."""
    return re.sub(r"^(\d+)([.)])(?= )", r"\1\\\2", markdown(text.strip()))


def _code(value: object) -> str:
    return markdown_code(as_written(value))


def _codes(values: Iterable[object]) -> str:
    return ", ".join(map(_code, values))


def _settings(settings: Mapping[str, object]) -> str:
    return _codes(f"{key}: {as_written(value)}" for key, value in settings.items())


def _bullets(items: Iterable[str]) -> str:
    return "\n".join(f"- {item}" for item in items)


def _numbered(items: Iterable[str]) -> str:
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([f"| {' | '.join(header)} |", "|" + "---|" * len(header), *lines]) if lines else ""


def _listing(text: str) -> str:
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}yaml\n{visible(text.replace(chr(13) + chr(10), chr(10))).rstrip()}\n{fence}"


def _time(history: StudyHistory, number: int) -> str:
    entry = history.entries[number - 1].entry
    clock = "with an authority's timestamp" if entry.timestamp else "by the PI's own clock"
    return f"{entry.time.replace('T', ' ').rstrip('Z')} UTC ({clock})"


def _standing(history: StudyHistory) -> str:
    amendments, cells = len(history.all(Amendment)), len(history.all(CellDone))
    said = [f"The PI froze the study {_code(history.version.plan.name)} on {_time(history, 1)}."]
    said += [f"This is the plan after {counted(amendments, 'amendment')}, listed below."] * bool(amendments)
    if history.all(Finish):
        said.append("**The study had been run and reported when this document was written.**")
    elif cells:
        said.append(f"**The run had begun when this document was written:** {counted(cells, 'cell')} had finished.")
    elif history.all(Imported):
        said.append("**Results had been imported when this document was written.**")
    else:
        said.append("When this document was written, the study's ledger held no result.")
        said += ["It cannot show runs that other tools had made."] * bool(history.version.plan.has_imports)
    return " ".join([*said, *["**The PI had unsealed the data.**"] * bool(history.all(Unsealing))])


def _condition_for(expression: str) -> str:
    words = in_words(expression)
    return f"{_text(words)} ({_code(expression)})" if words else f"{_code(expression)} holds"


def _hypotheses(contract: AnalysisSpec) -> Blocks:
    if contract.hypotheses:
        yield (
            "For each, the first rule that holds gives the verdict. A figure's bounds are those of its interval, and "
            "its name alone stands for its estimate. If a guard or the evidence fails, the verdict is INVALID."
        )
    for variable, values in contract.for_each.items():
        yield f"Whatever has {_code('{' + variable + '}')} in its name is repeated for each of {_codes(values)}."
    for name, hypothesis in contract.hypotheses.items():
        yield from (f"### {_text(name)}", f"Claim: {_text(hypothesis.claim)}")
        steps = [f"BLOCKED, unless {_condition_for(hypothesis.gate)}."] if hypothesis.gate else []
        rules = (pair for rule in hypothesis.rules for pair in rule.items())
        steps += [f"{_text(label)}, if {_condition_for(expression)}." for label, expression in rules]
        yield _numbered([*steps, f"Otherwise, {_text(hypothesis.otherwise)}."])
    if contract.conclusions:
        yield "### Conclusions drawn in advance"
    for conclusion in contract.conclusions:
        when = (f"{_text(name)} is {' or '.join(map(_text, labels))}" for name, labels in conclusion.when.items())
        yield f"If {' and '.join(when)}: {_text(conclusion.say)}"


def _claims(plan: Plan) -> Blocks:
    yield "Each gets a verdict of its own."
    yield _table(
        ["Name", "Claim"], ([_code(name), _text(planned.claim)] for name, planned in plan.analysis.hypotheses.items())
    )


def _design(version: PlanVersion) -> Blocks:
    plan = version.plan
    conditions = "" if plan.analysis.judged_by else f"{counted(len(plan.conditions), 'condition')} and "
    code = "The code that is tested is no part of this plan: the ledger records it at each run."
    if not plan.has_cells:
        code = "Troth runs none of them, and records no code: other tools declare every result."
    yield (
        f"The study has {conditions}{counted(len(plan.seeds), 'seed')} ({_codes(plan.seeds)}), and runs in "
        f"{counted(plan.cell_count(plan.seeds), 'cell')}. A cell is one phase, for one condition and seed. {code}"
    )
    if (spec := plan.model) and (pin := version.pins.model):
        commit = f" at commit {_code(pin.commit)}" if pin.commit else ""
        in_place = f", in place of {_code(spec.in_place_of)}" if spec.in_place_of else ""
        yield (
            f"The model is {_code(spec.id)}{commit}{in_place}, and has the digest {_code(pin.digest)}. "
            f"{_text(about_model(version))}"
        )


def _data(version: PlanVersion) -> Blocks:
    plan, rows = version.plan, []
    for name, pin in version.pins.data.items():
        spec, opener = plan.data[name], plan.opener(name)
        access = f"Sealed until the sign-off {_code(opener)}." if opener else "Sealed, but open to the runner's key."
        if not any(phase.data == name for phase in plan.phases.values()):
            access = "Sealed, and no phase uses it."
        said = [access if spec.sealed else "Open to the agent."]
        said += ["The PI admits that it could have been read elsewhere."] * spec.public
        said += [f"Items with the same {_code(spec.cluster)} count as one cluster."] if spec.cluster else []
        source = f"drawn by {_code(spec.generate)}, from a seed that is forgotten" if spec.generate else _code(pin.file)
        rows.append([_code(name), source, f"{pin.rows:,}", " ".join(said), _code(pin.digest)])
    yield _table(["Name", "File", "Rows", "Terms", "SHA-256"], rows)
    for name, folder in version.pins.folders.items():
        yield (
            f"The subject can read the folder {_code(name)}, at {_code(plan.folders[name])}. The freeze pins "
            f"its {counted(folder.files, 'file')} ({folder.bytes:,} bytes)."
        )
    for name, sealed in version.pins.sealed_folders.items():
        yield f"The folder {_code(name)} ({counted(sealed.files, 'file')}) is sealed with {_code(sealed.data)}."
    for name in (name for name, pin in version.pins.data.items() if pin.sealed):
        otherwise = "never published" if plan.reveal == "never" else "published only if the PI chooses"
        fate = "published with the report" if plan.publishes(name) else otherwise
        yield f"{_code(name)} is encrypted, and is {fate}."


def _conditions(plan: Plan) -> Blocks:
    yield _bullets(f"{_code(name)}: {_condition(plan, name)}" for name in plan.groups)
    if plan.params:
        yield f"All have {_settings(plan.params)}, unless they give their own value."


def _condition(plan: Plan, name: str) -> str:
    spec, sweep = plan.conditions[plan.groups[name][0]], plan.sweeps.get(name, {})
    params = {
        key: value for key, value in spec.params.items() if key not in sweep and (key, value) not in plan.params.items()
    }
    said = [f"has {_settings(params)}"] if params else []
    said += [f"stands for one condition for each combination of {_settings(sweep)}"] if sweep else []
    said += [f"learns from lessons whose {_codes(spec.permute)} are moved to other rows"] if spec.permute else []
    said += [f"uses the state that {_code(spec.state_of)} learned"] if spec.state_of else []
    said += [f"the referee sets the tensors {_codes(spec.zero)} to zero"] if spec.zero else []
    if swap := spec.swap:
        seed = "next" if swap.next_seed else "same"
        said.append(
            f"the referee takes the tensors {_codes(swap.tensors)} from {_code(swap.donor)}, at the {seed} seed"
        )
    return "; ".join(said or ["has no params of its own"]) + "."


def _procedure(plan: Plan) -> Blocks:
    yield _numbered(f"{_code(phase.name)}: {_phase(plan, phase)}." for phase in plan.phases.values())
    if looks := plan.looks:
        counts = (f"{x:.0%}" if looks.over == "items" else str(round(x * len(plan.seeds))) for x in looks.shares[:-1])
        yield (
            f"The referee looks at the results after {', '.join(counts)} of the {looks.over}, and stops at the first "
            "look that decides every hypothesis. Intervals are widened to O'Brien and Fleming's boundary."
        )


def _phase(plan: Plan, phase: PhasePlan) -> str:
    said = [_meaning(phase.description)]
    said += [f"seeing only the fields {_codes(phase.shown_fields)}"] if phase.shown_fields else []
    said += ["once for all conditions and seeds"] * (phase.cells == "once")
    said += [f"with the use of the {' and the '.join(phase.allow).replace('gpu', 'GPU')}"] if phase.allow else []
    said += [f"at which the study ends as BLOCKED unless {_condition_for(phase.gate)}"] if phase.gate else []
    said += [f"namely {_settings(phase.calibrates)}"] if phase.calibrates else []
    is_partial = phase.conditions and len(phase.conditions) < len(plan.conditions)
    return ", ".join(said + ([f"in {_codes(phase.conditions)} only"] if is_partial else []))


def _guards(plan: Plan) -> Blocks:
    yield "A violation ends the study as INVALID. A guard watches all conditions, unless it names some." * bool(
        plan.guards
    )
    rows = (
        [_code(guard.method), _meaning(guard.description), _settings(without_empty(guard.settings))]
        for guard in plan.guards.values()
    )
    yield _table(["Guard", "Requires", "Settings"], rows) or "The contract names no guard."


def _meaning(meaning: str | None) -> str:
    parts = " ".join((meaning or "").split()).split("`")
    return "".join(markdown_code(part) if index % 2 else markdown(part) for index, part in enumerate(parts))


def _analysis(plan: Plan, contract: AnalysisSpec) -> Blocks:
    if any(phase.scores_answers for phase in plan.phases.values()):
        yield _bullets(
            f"{_code(name)} is by {_code(s.method)}. {_meaning(s.description)}" for name, s in plan.scores.items()
        )
    yield (
        f"Intervals are {_interval(contract.interval)}, by {_code(plan.methods.intervals)}. "
        "In an expression, `DATA.CONDITION` is that condition's scores on that data, for each seed and item."
    )
    if corrected := plan.analysis.corrected:
        yield f"{', '.join(map(_code, corrected))} share one chance of a false result, by Holm's method."
    if any(column.grade == "declared" for phase in plan.phases.values() for column in phase.columns.values()):
        yield (
            "`PHASE.CONDITION.NUMBER` is a declared number, and `PHASE.CONDITION` the one named `score`. "
            "Where a run gives one number, intervals cover the seeds alone."
        )
    for title, metrics in (("Metric", contract.metrics), ("Exploratory, with no verdict", contract.exploratory)):
        rows = ([_code(name), _metric(metric, contract.interval)] for name, metric in metrics.items())
        yield _table([title, "Definition"], rows)
    for name, tests in contract.families.items():
        yield f"The p-values of the family {_code(name)} are corrected together: {_settings(tests)}."


def _interval(interval: IntervalSettings) -> str:
    return f"two-sided at {interval.level * 100:.10g}%, over {' and '.join(interval.over)}"


def _metric(metric: Metric, default: IntervalSettings) -> str:
    said = [_code(metric.value), *([f"also by {_codes(metric.by)}"] if metric.by else [])]
    if changes := metric.interval:
        said.append(f"its interval is {_interval(default.model_copy(update=changes.model_dump(exclude_none=True)))}")
    said += [f"its expected spread is {_settings(metric.spread.written_out())}"] if metric.spread else []
    return "; ".join(said)


def _further(version: PlanVersion) -> Blocks:
    terms = further_terms(version.plan)
    yield _table(["Key", "Value", "Meaning"], ([_code(t.key), _code(t.value), _meaning(t.meaning)] for t in terms))


def _amendments(history: StudyHistory) -> Blocks:
    if not (amendments := history.all(Amendment)):
        yield "None."
    for count, (number, amendment) in enumerate(amendments.items(), 1):
        when = "**after results had been seen**" if amendment.results_seen else "before any result was recorded"
        yield f"Amendment {count} was signed on {_time(history, number)}, {when}. Reason: {_text(amendment.reason)}"
        yield _table(["What", "Was", "Became"], ([_code(c.key), _code(c.old), _code(c.new)] for c in amendment.changes))


def _verification(history: StudyHistory) -> Blocks:
    freeze, pins, heads = history.freeze, history.version.pins, [history.entries[0].digest]
    rows = [["The freeze's head", _code(heads[0])]]
    if history.head not in heads:
        heads.append(history.head)
        rows.append([f"The head when this was written, at entry {len(history.entries)}", _code(history.head)])
    rows += [
        ["The contract, in its parsed form", _code(pins.identity)],
        ["The PI's key", _code(PublicKey(freeze.pi).fingerprint)],
        ["The runner's key", _code(PublicKey(freeze.runner).fingerprint)],
        *([_code(path), _code(stored.partition(".")[0])] for path, stored in pins.files.items()),
        *([f"The list of the folder {_code(name)}", _code(pin.listing[:64])] for name, pin in pins.folders.items()),
        *([f"The plug-in {_code(name)} {_code(pin.version)}", _code(pin.digest)] for name, pin in pins.plugins.items()),
        *([f"The freeze of the study {_code(name)}", _code(digest)] for name, digest in pins.studies.items()),
    ]
    yield _table(["What", "Digest"], rows)
    yield "One key is both the PI's and the runner's, so the study is self-attested." * (freeze.pi == freeze.runner)
    yield (
        "Get the study's folder or zip, and the PI's public key from the PI. This command fails unless the study "
        "grew from the plan above, and lists any later amendment:"
    )
    yield f"```sh\ntroth audit STUDY --trust PI.pub {' '.join(f'--witness {head}' for head in heads)}\n```"
