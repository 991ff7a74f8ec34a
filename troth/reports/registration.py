"""A frozen plan in words, as Markdown. It reads the contract and the ledger, and never a data file or a result."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from troth.auditors.history import PlanVersion, StudyHistory
from troth.contracts.analysis_schema import IntervalSpec, Metric
from troth.contracts.condition_schema import Condition
from troth.contracts.guard_schema import Guards
from troth.contracts.meanings import meaning_of
from troth.contracts.schema import Phase, Score
from troth.errors import counted
from troth.ledger.keys import PublicKey
from troth.phases.obligations.wording import claim
from troth.records.entries import Amendment, CellDone, Finish, Imported, Unsealing
from troth.records.plan import Plan
from troth.reports.answering import how_it_answers
from troth.reports.further_terms import as_written, further_terms
from troth.reports.rule_words import in_words
from troth.reports.text import markdown, markdown_code, visible

Blocks = Iterator[str]
"""Markdown, in which all of a study's text has been through `_text` or `_code`."""


def registration(history: StudyHistory) -> str:
    version = history.version
    plan, contract = version.plan, version.plan.contract
    sections = {
        "Hypotheses": _hypotheses(plan),
        "Obligations": _obligations(version),
        "Design": _design(version),
        "Data": _data(version),
        "Conditions": () if plan.obligations else _conditions(plan),
        "Procedure": _procedure(plan),
        "Guards": () if plan.obligations else _guards(version),
        "Analysis": () if plan.obligations else _analysis(plan),
        "The PI's notes": [_bullets(map(_text, contract.notes))],
        "Further terms": _further(version),
        "Amendments": _amendments(history),
        "How to verify": _verification(history),
        "The contract as signed": [_listing(version.parsed.content.decode("utf-8-sig", "replace"))],
    }
    blocks = [f"# Pre-registration: {_text(contract.title or contract.name)}", _standing(history)]
    for title, section in sections.items():
        blocks += [f"## {title}", *own] if (own := list(filter(None, section))) else []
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
    said = [f"The PI froze the study {_code(history.version.plan.contract.name)} on {_time(history, 1)}."]
    said += [f"This is the plan after {counted(amendments, 'amendment')}, listed below."] * bool(amendments)
    if history.all(Finish):
        said.append("**The study had been run and reported when this document was written.**")
    elif cells:
        said.append(f"**The run had begun when this document was written:** {counted(cells, 'cell')} had finished.")
    elif history.all(Imported):
        said.append("**Results had been imported when this document was written.**")
    else:
        said.append("When this document was written, the study's ledger held no result.")
        said += ["It cannot show runs that other tools had made."] * bool(history.version.plan.imported_conditions)
    return " ".join([*said, *["**The PI had unsealed the data.**"] * bool(history.all(Unsealing))])


def _condition_for(expression: str) -> str:
    words = in_words(expression)
    return f"{_text(words)} ({_code(expression)})" if words else f"{_code(expression)} holds"


def _hypotheses(plan: Plan) -> Blocks:
    contract = plan.contract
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


def _obligations(version: PlanVersion) -> Blocks:
    if terms := version.plan.obligations:
        written = version.parsed.document.tree["obligations"]
        yield "Each gets a verdict of its own, from streams of events that the referee plays to the system."
        rows = ([_code(name), _text(claim(own)), _settings(written[name])] for name, own in terms.obligations.items())
        yield _table(["Obligation", "Claim", "Terms"], rows)


def _design(version: PlanVersion) -> Blocks:
    plan, contract = version.plan, version.plan.contract
    conditions = "" if plan.obligations else f"{counted(len(plan.params), 'condition')} and "
    code = "The code that is tested is no part of this plan: the ledger records it at each run."
    if plan.only_imports:
        code = "Troth runs none of them, and records no code: other tools declare every result."
    yield (
        f"The study has {conditions}{counted(len(contract.seeds), 'seed')} ({_codes(contract.seeds)}), and runs in "
        f"{counted(plan.cell_count, 'cell')}. A cell is one phase, for one condition and seed. {code}"
    )
    if (spec := contract.model) and (pin := version.pins.model):
        commit = f" at commit {_code(pin.commit)}" if pin.commit else ""
        in_place = f", in place of {_code(spec.in_place_of)}" if spec.in_place_of else ""
        yield (
            f"The model is {_code(spec.id)}{commit}{in_place}. It has {pin.parameters:,} parameters, and its files "
            f"have the digest {_code(pin.digest)}. It runs in {spec.dtype}, in batches of {spec.batch_size}. "
            f"{how_it_answers(plan)}"
        )


def _data(version: PlanVersion) -> Blocks:
    plan, rows = version.plan, []
    for name, pin in version.pins.data.items():
        spec, opener = plan.contract.data[name], plan.opener(name)
        access = f"Sealed until the sign-off {_code(opener)}." if opener else "Sealed, but open to the runner's key."
        if not any(phase.data == name for phase in plan.contract.phases):
            access = "Sealed, and no phase uses it."
        said = [access if spec.sealed else "Open to the agent."]
        said += ["The PI admits that it could have been read elsewhere."] * spec.public
        said += [f"Items with the same {_code(spec.cluster)} count as one cluster."] if spec.cluster else []
        source = f"drawn by {_code(spec.generate)}, from a seed that is forgotten" if spec.generate else _code(pin.file)
        rows.append([_code(name), source, f"{pin.rows:,}", " ".join(said), _code(pin.digest)])
    yield _table(["Name", "File", "Rows", "Terms", "SHA-256"], rows)
    for name, folder in version.pins.folders.items():
        yield (
            f"The subject can read the folder {_code(name)}, at {_code(plan.contract.folders[name])}. The freeze pins "
            f"its {counted(folder.files, 'file')} ({folder.bytes:,} bytes)."
        )
    if any(pin.sealed for pin in version.pins.data.values()):
        is_published = plan.contract.reveal == "at_end"
        yield f"Sealed data is encrypted, and is {'published with the report' if is_published else 'never published'}."


def _conditions(plan: Plan) -> Blocks:
    yield _bullets(f"{_code(name)}: {_condition(spec)}" for name, spec in plan.contract.conditions.items())
    if plan.contract.params:
        yield f"All have {_settings(plan.contract.params)}, unless they give their own value."


def _condition(spec: Condition) -> str:
    said = [f"has {_settings(spec.params)}"] if spec.params else []
    said += [f"stands for one condition for each combination of {_settings(spec.sweep)}"] if spec.sweep else []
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
    yield _numbered(f"{_code(phase.name)}: {_phase(phase)}." for phase in plan.contract.phases)


def _phase(phase: Phase) -> str:
    said = ["the referee plays each seed's streams to the system"] if phase.obligations else []
    said += [f"the subject learns from {_code(phase.learn)}"] if phase.learn else []
    said += [f"seeing only the fields {_codes(phase.show)}"] if phase.show else []
    said += ["once for all conditions and seeds"] * phase.once
    given = "the events and then the query of each stream in" if phase.stream else "the inputs of"
    said += [f"the subject is given {given} {_code(phase.probe)}, and the referee scores"] if phase.probe else []
    said += [f"the subject declares {_codes(phase.measure)}, which nobody checks"] if phase.measure else []
    said += [f"with the use of the {' and the '.join(phase.allow).replace('gpu', 'GPU')}"] if phase.allow else []
    if spec := phase.imports:
        terms = spec.model_dump(mode="json", by_alias=True, exclude_defaults=True)
        said.append(f"results that other tools declare are imported, on these terms: {_settings(terms)}")
    said += ["the run waits until the PI signs off the code and all that it has learned"] * phase.signoff
    said += [f"the study ends as BLOCKED unless {_condition_for(phase.gate)}"] if phase.gate else []
    said += [f"values are fixed for what follows: {_settings(phase.calibrate)}"] if phase.calibrate else []
    said = said or ["see the further terms below"]
    return ", ".join(said + ([f"in {_codes(phase.conditions)} only"] if phase.conditions else []))


def _guards(version: PlanVersion) -> Blocks:
    written = version.parsed.document.tree.get("guards") or {}
    names = {field.alias or name: name for name, field in Guards.model_fields.items()}
    yield "A violation ends the study as INVALID. A guard watches all conditions, unless it names some." * bool(written)
    rows = (
        [
            _code(key),
            _meaning(meaning_of(Guards, names[key])),
            _settings(own) if isinstance(own, dict) else _code(own or {}),
        ]
        for key, own in written.items()
    )
    yield _table(["Guard", "Requires", "Settings"], rows) or "The contract names no guard."


def _meaning(meaning: str | None) -> str:
    parts = " ".join((meaning or "").split()).split("`")
    return "".join(markdown_code(part) if index % 2 else markdown(part) for index, part in enumerate(parts))


def _analysis(plan: Plan) -> Blocks:
    contract = plan.contract
    if any(phase.probe for phase in contract.phases):
        yield _bullets(f"{_code(name)} {_score(score)}." for name, score in plan.scores.items())
    yield (
        f"Intervals are {_interval(contract.interval)}. In an expression, `DATA.CONDITION` is that condition's scores "
        "on that data, for each seed and item."
    )
    if any(phase.measure or phase.imports for phase in contract.phases):
        yield (
            "`PHASE.CONDITION.NUMBER` is a declared number, and `PHASE.CONDITION` the one named `score`. "
            "Where a run gives one number, intervals cover the seeds alone."
        )
    for title, metrics in (("Metric", contract.metrics), ("Exploratory, with no verdict", contract.exploratory)):
        rows = ([_code(name), _metric(metric, contract.interval)] for name, metric in metrics.items())
        yield _table([title, "Definition"], rows)
    for name, tests in contract.families.items():
        yield f"The p-values of the family {_code(name)} are corrected together: {_settings(tests)}."


def _score(score: Score) -> str:
    if score.function:
        return f"is what the PI's function {_code(score.function)} gives"
    if score.tolerance is not None:
        return f"is 1 where the answer is a number within {score.tolerance} of the expected one, and otherwise 0"
    if verb := {"exact": "equals", "contains": "contains"}.get(str(score.match)):
        return f"is 1 where the answer {verb} the expected one, and otherwise 0"
    return f"is given by {_settings(score.model_dump(mode='json', by_alias=True, exclude_unset=True))}"


def _interval(interval: IntervalSpec) -> str:
    return f"two-sided at {interval.level * 100:.10g}%, over {' and '.join(interval.over)}"


def _metric(metric: Metric, default: IntervalSpec) -> str:
    said = [_code(metric.value), *([f"also by {_codes(metric.by)}"] if metric.by else [])]
    if own := metric.interval:
        said.append(f"its interval is {_interval(default.model_copy(update=own.model_dump(exclude_unset=True)))}")
    return "; ".join(said)


def _further(version: PlanVersion) -> Blocks:
    terms = further_terms(version.plan.obligations or version.plan.contract, version.parsed.document.tree)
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
        *([f"The freeze of the study {_code(name)}", _code(digest)] for name, digest in pins.studies.items()),
    ]
    yield _table(["What", "Digest"], rows)
    yield "One key is both the PI's and the runner's, so the study is self-attested." * (freeze.pi == freeze.runner)
    yield (
        "Get the study's folder or zip, and the PI's public key from the PI. This command fails unless the study "
        "grew from the plan above, and lists any later amendment:"
    )
    yield f"```sh\ntroth audit STUDY --trust PI.pub {' '.join(f'--witness {head}' for head in heads)}\n```"
