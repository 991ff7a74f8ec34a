import subprocess
import sys

import numpy as np
import pytest
import yaml
from analysis_kit import BASE, BLOCKS, DOCS, SHAPES, hypothesis, observed, parsed, refusal, with_phase
from hypothesis import given, settings
from hypothesis import strategies as st

from troth.auditors.statistics.verdicts import analyse, prepare
from troth.contracts.compile import ContractError, parse_contract
from troth.contracts.expressions.analysis import CompiledAnalysis
from troth.contracts.expressions.functions import FUNCTIONS
from troth.contracts.expressions.solver import possible
from troth.contracts.lint.analysis import slices
from troth.contracts.resolve import resolve
from troth.contracts.schema import Contract


@pytest.mark.parametrize(
    "rule",
    [
        "gain.low > 1",
        "gain.low >= 1",
        "holdout.a.mean > 1",
        "holdout.a.grade.mean > 100",
        "gain.low > 0.5 and gain.high < 0.2",
        "gain.low > 0.1 and (holdout.b - holdout.a).low > 0",
        "gain.low > gain.high",
        "0.8 < gain < 0.5",
        "gain - gain > 0",
        "gain / gain > 1",
        "gain > 0.6 and holdout.b > 0.5",
        "abs(gain) < 0",
        "abs(gain) > 0.5 and -0.1 < gain < 0.1",
        "max(holdout.a, holdout.b) < 0.2 and holdout.a > 0.3",
        "seeds(gain > 0) >= 6",
        "seeds(gain > 2) >= 1",
        "equivalent(gain, 0)",
        "any(each(gain, stage).low > 1)",
        "all(each(gain, stage) > 0) and all(each(gain, stage) < 0)",
        "learned(holdout.a, holdout.a) > 0",
        "teach.a.bytes < 0",
        "p(gain > 0) < 0",
        "1 > 2",
    ],
)
def test_a_rule_that_can_never_pass_is_refused(rule):
    assert "can never pass" in refusal(rule)


@pytest.mark.parametrize(
    "rule",
    [
        "holdout.a.low >= 0",
        "gain.mean > -2",
        "gain.high >= gain.mean",
        "gain > 0 or gain <= 0",
        "gain.low < 0.1 or gain.high > 0",
        "not gain > 1",
        "noninferior(gain, 5)",
        "p(gain > 0) < 5",
        "all(each(gain, stage) >= -1)",
    ],
)
def test_a_rule_that_can_never_fail_is_refused(rule):
    assert "can never fail" in refusal(rule)


@pytest.mark.parametrize(
    "rule",
    [
        "gain.mean >= 1",
        "holdout.a.mean > 0",
        "holdout.a.high < 1",
        "holdout.a.real.low > 1000",
        "(holdout.a + holdout.b + holdout.c) / 3 >= 1",
        "holdout.a / holdout.b > 50",
        "gain[stage=1].low > 0.5 and gain[stage=2].high < 0.2",
        "over_seeds(gain).low > 0 and gain.low <= 0",
        "unpaired(holdout.a, holdout.b).low <= 0 and gain.low > 0",
        "any(each(gain, stage).low > 0) and any(each(gain, stage).high < 0)",
        "count(each(gain, stage).low > 0) >= 5",
        "sum(each(holdout.a, stage)) > 3",
        "mean(abs(gain)) > 0.3 and abs(gain) < 0.1",
        "median(holdout.a) == 1 and holdout.a < 0.9",
        "any_seed(gain > 0) and any_seed(gain < 0)",
        " and ".join(f"(gain[k={k}].low > 0 or gain[k={k}].high < 0)" for k in range(40)),
    ],
)
def test_a_sound_rule_passes_with_no_advice(rule):
    assert parsed(rule).advice == ()


NUMBERS = st.recursive(
    st.sampled_from(["gain", "holdout.a", "holdout.b", "gain.low", "gain.high", "holdout.a.low", "0", "0.5", "-1"]),
    lambda inner: st.builds(
        str.format,
        st.sampled_from(["({} + {})", "({} - {})", "({} * {})", "max({}, {})", "min({}, {})", "abs({})"]),
        inner,
        inner,
    ),
    max_leaves=3,
)
RULES = st.recursive(
    st.builds("{} {} {}".format, NUMBERS, st.sampled_from(["<", "<=", ">", ">=", "==", "!="]), NUMBERS),
    lambda inner: st.builds(str.format, st.sampled_from(["({} and {})", "({} or {})", "not ({})"]), inner, inner),
    max_leaves=3,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(RULES, st.lists(st.sampled_from([0, 0.5, 1]), min_size=2, max_size=2))
def test_an_outcome_that_happens_is_never_called_impossible(rule, rates):
    tree = BASE | {"metrics": {"gain": "holdout.a - holdout.b"}, "hypotheses": {"H": hypothesis(rule)}}
    compiled = CompiledAnalysis(resolve(Contract.model_validate(tree)))
    rng = np.random.default_rng(0)
    tables = {name: rng.random((5, 8)) < rate for name, rate in zip("ab", rates, strict=True)}
    program, evaluator = prepare(compiled.plan, observed(tables))
    holds = evaluator.holds(program.hypotheses["H"].rules[0].node)
    assert possible((compiled.hypotheses["H"].rules[0].node, holds))


WORDS = [*FUNCTIONS, "each", "holm", *"()[].,=<>+-*/", "gain", "holdout", "a", "low", "0", "1e308", "and", "not", "'"]
CALLS = st.recursive(
    st.sampled_from(["gain", "holdout.a", "dev.b", "train.a.loss", "0", "1e308", "0.5", "each(gain, k)", "gain > 0"]),
    lambda inner: (
        st.builds(
            lambda f, args: f"{f}({', '.join(args)})",
            st.sampled_from(list(FUNCTIONS)),
            st.lists(inner, min_size=1, max_size=3),
        )
        | st.builds(
            str.format, st.sampled_from(["{} * {}", "{} / {}", "[{}, {}]", "({}).low", "({})[k=1]"]), inner, inner
        )
    ),
    max_leaves=4,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(
    CALLS
    | st.lists(st.sampled_from(WORDS), min_size=1, max_size=8).map(" ".join)
    | st.text(st.characters(codec="utf-8", max_codepoint=0x2FFF), min_size=1)
)
def test_any_text_is_refused_or_can_be_worked_out(text):
    try:
        plan = parsed(metrics={"x": text}).plan
    except ContractError as error:
        assert "metrics.x" in str(error)
        return
    rng = np.random.default_rng(0)
    tables = {name: rng.random((5, 8)) < 0.5 for name in ("a", "b", "develop.b")} | {"train.a.loss": rng.random((5, 1))}
    labels = {data: {"k": list("11112222")} for data in ("holdout", "dev")}
    found = analyse(plan, observed(tables, labels=labels), {})
    assert any(name.startswith("x") for name in found.metrics)
    assert all(m.low is None or m.low <= m.mean <= m.high != m.low for m in found.metrics.values())


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("gian.low > 0", 'no metric "gian". Did you mean "gain"?'),
        ("holdout.aa > 0", 'no condition "aa". Did you mean "a"?'),
        ("holdot.a > 0", 'Did you mean "holdout"?'),
        ("gain.lo > 0", 'Did you mean "low"?'),
        ("holdout.a.men > 0", 'Did you mean "mean"?'),
        ("medain(gain) > 0", 'Did you mean "median"?'),
        ("gain.low", "where a comparison is needed"),
        (0.5, "where a comparison is needed"),
        (True, "`true` never changes"),
        ("gain.low > 0 && gain.high < 1", "Write `and`"),
        ("gain.mean = 0", "Write =="),
        ("gain.low > 5%", "such as 0.05"),
        ("gain.low >", "the expression ends"),
        ("(gain.low > 0", 'expected ")"'),
        ("gain > 1e999", "not a finite number"),
        ("gain / 0 > 1", "always zero"),
        ("gain.low.low > 0", "has no bounds"),
        ("a > 0.5", "as in dev.a"),
        ("teach.a > 0", "as in teach.a.parameters"),
        ("train.a.loss[stage=1] > 0", "no items to slice"),
        ("median(holdout.a - dev.a) > 0", "do not pair up"),
        ("quantile(gain, 90) > 0", "from 0 to 1"),
        ("quantile(gain) > 0", "Write quantile(scores, share)"),
        ("noninferior(gain, -0.02)", "Drop its sign"),
        ("each(gain, stage).low > 0", "any(...) or all(...)"),
        ("any(gain > 0)", "any_seed"),
        ("p(gain.low > 0) < 0.05", "no interval to test"),
        ("holm(main.first) < 0.05", 'no family "main"'),
        ("H and gain > 0", "no verdict rests on another"),
        ("__import__('os')", "expected a name or a number"),
        ("(" * 500 + "gain" + ")" * 500, "limit of 24 levels"),
        ("-" * 500 + "gain", "limit of 24 levels"),
        ("gain" + " - 1" * 500, "limit of 64 levels"),
        ("gain" + " + 1" * 5000, "limit of 4,000 characters"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_gets_one_precise_error(rule, message):
    (line,) = refusal(rule).splitlines()
    assert line.startswith("contract.yaml:1: hypotheses.H.rules[0]: ") and message in line


@pytest.mark.parametrize(
    ("metrics", "message"),
    [
        ({"x": "holdout.a - holdout.a"}, "always 0"),
        ({"x": "y", "y": "x + 1"}, "x uses y uses x"),
        ({"x": "holdout.a > 0"}, "where a number is needed"),
        ({"x": "median(y)", "y": "holdout.a / holdout.b"}, "y is one number"),
        ({"x": "gain", "not": "gain"}, "has a meaning there already"),
        ({"x": "gain", "my-gain": "gain"}, "Use letters, digits and _"),
        ({"x": "gain", "y_{part}": "gain"}, "for_each"),
        ({"x": "m1"} | {f"m{k}": f"m{k + 1}" for k in range(1, 400)} | {"m400": "gain"}, "limit of 64 levels"),
        ({"x": "m1"} | {f"m{k}": f"m{k + 1} + m{k + 1}" for k in range(1, 25)} | {"m25": "gain"}, "50,000 terms"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_faulty_metric_is_refused(metrics, message):
    assert message in refusal("x.low > 0", metrics)


def test_a_broken_metric_is_not_blamed_on_its_users():
    assert len(refusal("y.low > 0", {"x": "holdout.z", "y": "2 * x"}).splitlines()) == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (hypothesis("gain.low > 0", otherwise="ACCEPT"), "give ACCEPT whatever the scores"),
        (hypothesis("gain > 0", "gain <= 0"), "give ACCEPT whatever the scores"),
        (hypothesis("gain.mean > 0", gate="gain.low > 0"), "give ACCEPT whatever the scores"),
        (hypothesis("gain > 0", gate="gain > 1"), "can never pass"),
        (hypothesis({"BLOCKED": "gain < 0.1"}), "under `gate:`"),
        (hypothesis("gain > 0", otherwise="INVALID"), "Troth's own"),
        (hypothesis({"ACCEPT": "gain > 0", "REFUTE": "gain < 0"}), "its own `-`"),
    ],
)
def test_a_hypothesis_must_be_able_to_go_two_ways(entry, message):
    assert message in refusal(hypotheses={"H": entry})


def test_an_unreachable_rule_and_a_dead_clause_are_pointed_out():
    (advice,) = parsed(hypotheses={"H": hypothesis("gain.mean > 0", {"STRONG": "gain.low > 0.1"})}).advice
    assert "rules[1]: `gain.low > 0.1` can never be reached" in advice.message
    assert parsed(hypotheses={"H": hypothesis({"STRONG": "gain.low > 0.1"}, "gain.mean > 0")}).advice == ()
    assert "can never pass" in parsed("gain.low > 0 or gain.low > 5").advice[0].message


def test_a_bound_needs_seeds_or_items():
    assert "can never be known" in refusal("train.a.loss.high < 1", seeds=[0])
    assert parsed("train.a.loss.mean < 1", seeds=[0]).advice == ()


def test_no_rule_rests_on_an_exploratory_figure():
    assert "is exploratory" in refusal("peek.low > 0", exploratory={"peek": "gain"})


def test_data_that_is_probed_twice_needs_its_phase():
    phases = with_phase({"name": "again", "probe": "dev", "conditions": ["a"]})
    assert "Use PHASE.CONDITION: develop.a or again.a" in refusal("dev.a > 0", phases=phases)
    assert parsed("again.a > dev.b", phases=phases).advice == ()


@pytest.mark.parametrize(
    ("phase", "before", "message"),
    [
        ({"gate": "gain > 0"}, "final", 'is filled later, in "final"'),
        ({"calibrate": {"m": "dev.a"}}, "develop", 'is filled later, in "develop"'),
        ({"calibrate": {"m": "gain.mean"}}, None, 'sealed data "holdout"'),
        ({"calibrate": {"gain": "dev.a"}}, "final", "also defined under `metrics`"),
        ({"calibrate": {"a": "dev.a"}}, "final", 'a condition is named "a"'),
        ({"calibrate": {"m": "argmax(dev.a, 0.5)"}}, "final", "chooses a condition"),
        ({"gate": "dev.a >= 0"}, "final", "can never fail"),
    ],
)
def test_gates_and_calibrations_read_only_what_they_may(phase, before, message):
    assert message in refusal(phases=with_phase({"name": "step", **phase}, before))


def test_a_gate_cannot_read_a_later_calibration():
    phases = [{"name": "early", "gate": "m > 0.5"}, *with_phase({"name": "tune", "calibrate": {"m": "dev.a"}})]
    assert '"m" is calibrated later' in refusal(phases=phases)


def test_broken_references_elsewhere_do_not_crash_the_lint():
    phases = [{"name": "final", "probe": "gone", "conditions": ["z"]}, {"name": "t", "calibrate": {"m": "final.a"}}]
    assert 'no data set "gone"' in refusal(phases=phases, matched=[{"conditions": ["a", "y"], "vary": ["k"]}])


def test_a_conclusion_names_real_verdicts():
    assert 'no verdict "ACEPT"' in refusal(conclusions=[{"when": {"H": "ACEPT"}, "say": "Yes."}])
    assert 'no hypothesis "G"' in refusal(conclusions=[{"when": {"G": "ACCEPT"}, "say": "Yes."}])


def test_templates_and_slices_are_listed():
    contract = parse_contract(SHAPES["confirmatory"].encode())
    assert list(contract.plan.analysis.hypotheses) == ["H-recall", "H-transfer", "H-compose"]
    assert slices(contract.analysis)[0] == (("families", "primary", "{task}"), "holdout", "task", "recall")
    contract = parse_contract(SHAPES["components"].encode())
    assert (contract.plan.analysis.sliced_fields, slices(contract.analysis)) == ({"holdout": ("stage",)}, [])


@pytest.mark.parametrize(
    ("b", "keys", "message"),
    [
        ({"lr": 1, "steps": 9}, {}, 'also differ in the param "steps": 1 in a, 9 in b'),
        ({"lr": 1, "steps": True}, {}, 'also differ in the param "steps"'),
        ({"lr": 1, "extra": 0}, {}, "absent in a, 0 in b"),
        ({"lr": 0.0}, {}, 'do not differ in "lr"'),
        ({"lr": 1}, {"phases": with_phase({"name": "more", "learn": "dev", "conditions": ["b"]})}, 'the phase "more"'),
    ],
)
def test_matched_conditions_differ_only_as_declared(b, keys, message):
    match = {"params": {"steps": 1}, "matched": [{"conditions": ["a", "b"], "vary": "lr"}]}
    assert message in refusal(conditions={"a": {"params": {"lr": 0}}, "b": {"params": b}}, **match, **keys)
    assert (
        parsed(conditions={"a": {"params": {"lr": 0}}, "b": {"params": {"lr": 1, "steps": 1.0}}}, **match).advice == ()
    )


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"s": {"sweep": {"k": [1, 1]}}}, "twice"),
        ({"s": {"sweep": {"k": ["a b", "a-b"]}}}, "the same name"),
        ({"s": {"sweep": {"k": [1]}, "params": {"k": 2}}}, "both `params` and `sweep`"),
        ({"s": {"sweep": {"k": [1]}}, "s_k_1": {}}, 'a condition named "s_k_1"'),
        ({"s": {"sweep": {name: list(range(100)) for name in "wxyz"}}}, "over the limit"),
    ],
)
def test_a_sweep_has_distinct_members(conditions, message):
    assert message in refusal(conditions=BASE["conditions"] | conditions)


def test_the_docs_use_only_real_keys_and_name_every_function():
    assert len(SHAPES) == 5
    assert all(parse_contract(shape.encode()).advice == () for shape in SHAPES.values())
    for block in BLOCKS:
        Contract.model_validate(BASE | {"hypotheses": {"H": hypothesis("x")}} | yaml.safe_load(block))
    assert [name for name in FUNCTIONS if f"`{name}(" not in DOCS.read_text()] == []


def test_checking_a_contract_loads_no_numerical_library(study):
    loaded = "[name for name in ('numpy', 'scipy') if name in sys.modules]"
    code = f"import sys, troth; troth.check({str(study.path)!r}); print({loaded})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
