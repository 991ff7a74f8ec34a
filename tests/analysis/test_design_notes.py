"""What `troth check` says of a design."""

import json

import numpy as np
from pytest import approx
from studies import CONTRACT, Study, doubling_rows

from troth import interval

ROWS = {"dev": doubling_rows("d", range(1000, 1200)), "holdout": doubling_rows("h", range(2000, 2100))}
# Each condition gets a share of the items right, and the better one gets right all that the other does and more.
PROBE = """
def probe(run, state, inputs):
    numbers = [int(text.split()[-1]) for text in inputs]
    return [str(2 * n) if n % 100 < run.params["right"] or n % 100 == run.params["luck"] else "?" for n in numbers]
"""


def study(root, rules, control=60, treated=66, otherwise="INCONCLUSIVE", **keys):
    conditions = {"control": {"right": control, "luck": 99}, "treated": {"right": treated, "luck": -1}}
    return Study(
        root,
        rows=ROWS,
        probe=PROBE,
        data={"dev": {"file": "data/dev.jsonl"}, "holdout": CONTRACT["data"]["holdout"]},
        conditions={name: {"params": params} for name, params in conditions.items()},
        phases=[{"name": "develop", "probe": "dev"}, {"name": "final", "probe": "holdout"}],
        hypotheses={"H1": {"claim": "It helps.", "rules": rules, "otherwise": otherwise}},
        **keys,
    )


def test_it_says_first_what_the_verdict_will_not_rule_out(tmp_path):
    planned = study(tmp_path, [{"ACCEPT": "gain.low > 0"}])
    (sentence,) = planned.check().expect(0).json["blind_spots"].values()
    assert sentence in planned.finish().expect(0).json["reasons"]["H1"]
    assert sentence in planned.read("report/report.md")


def test_it_points_out_a_rule_on_bare_means_that_noise_would_pass(tmp_path):
    def chance(rule):
        return study(tmp_path, [{"ACCEPT": rule}]).check().expect(0).json["noise_passes"].get("H1")

    assert chance("gain >= 0.05") == approx(0.26, abs=0.05)  # two binomial shares of 100 items
    assert chance("gain >= 0.25") is chance("gain.low > 0") is chance("holdout.treated > 0.5") is None


def test_a_pilot_gives_the_chance_of_a_verdict_and_the_size_that_makes_it_likely(tmp_path):
    found = study(tmp_path, [{"ACCEPT": "gain.low > 0"}], seeds=[0]).check("--pilot").expect(0).json
    forecast, rng = found["forecast"]["H1"], np.random.default_rng(0)

    def true_chance(items):
        tables = rng.choice([1, -1, 0], (300, items), p=[0.06, 0.01, 0.93])
        return np.mean([interval(table, bounds=(-1, 1)).low > 0 for table in tables])

    ((seeds, items),) = forecast["enough"]
    assert forecast["decisive"] == approx(true_chance(100), abs=0.1)
    assert seeds == 1 and true_chance(items) > 0.72 > true_chance(items // 2)
    assert "ceilings" not in found


def test_the_size_for_one_class_is_that_of_the_whole_data_set(tmp_path):
    rules = [{"ACCEPT": "recall(dev.treated, rare).low > 0.5"}]
    planned = study(tmp_path, rules, seeds=[0])
    rows = [{"input": f"item {n}", "expected": "rare" if n % 4 == 0 else "usual"} for n in range(200)]
    planned.write("data/dev.jsonl", "".join(json.dumps(row) + "\n" for row in rows))
    planned.subject(
        probe="def probe(run, state, inputs): return ['rare' if int(t.split()[-1]) % 5 else '?' for t in inputs]"
    )
    forecast = planned.check("--pilot").expect(0).json["forecast"]["H1"]
    assert forecast["items"] == 200 and forecast["decisive"] > 0.9  # a recall of 0.8 on 50 items


def test_a_pilot_shows_a_baseline_that_leaves_no_room(tmp_path):
    found = study(tmp_path, [{"ACCEPT": "gain.low > 0.1"}], control=94, treated=99).check("--pilot").expect(0).json
    assert found["ceilings"] == {"H1": approx(0.05)}
