"""What `troth check` makes of plug-ins, sound and unsound."""

import pytest
from plugins_kit import FINAL, IMPORT, MODEL, TOY, accuses_nobody, line_of, toy_study
from studies import Study, troth

ALWAYS_RIGHT = """
from troth.plugins import Scorer
class Unit(Scorer):
    def score(self, answer, row):
        return 1
"""


@pytest.mark.parametrize(
    ("keys", "line"),
    [
        ({"score": {"match": "near", "tolerance": "wide"}}, "tolerance: wide"),
        ({"score": {"match": "near", "tolerance": 0}}, "score:"),
        ({"score": {"match": "near", "tolerence": 1}}, "tolerence: 1"),
        ({"score": "neer"}, "score: neer"),
        ({"guards": {"short_prompts": {"characters": "few"}}}, "characters: few"),
        ({"guards": {"short_prompts": {}}}, "short_prompts: {}"),
        ({"guards": {"short_promts": {}}}, "short_promts: {}"),
        ({"model": MODEL | {"factor": 1.5}}, "factor: 1.5"),
        ({"model": MODEL | {"max_new_tokens": 4}}, "max_new_tokens: 4"),
        ({"guards": {"frozen_model": {}}}, "frozen_model: {}"),
        ({"guards": {"fixed_width": {"width": 4}}}, "fixed_width:"),
    ],
)
def test_wrong_settings_are_reported_at_their_line(site, tmp_path, keys, line):
    study = toy_study(tmp_path, **keys)
    result = study.check().expect(2)
    assert result.codes == {"contract"}
    assert {finding["where"] for finding in result.json["findings"]} == {line_of(study, line)}


def test_a_key_of_another_unit_is_not_offered_in_its_own_place(site, tmp_path):
    result = toy_study(tmp_path, model=MODEL | {"max_new_tokens": 4}).check().expect(2)
    assert 'mean "max_new_tokens"' not in result.text


@pytest.mark.parametrize(("need", "model"), [("latents", MODEL), ("tools", MODEL), ("logprobs", None)])
def test_a_guard_that_needs_what_the_back_end_lacks_is_refused(site, tmp_path, need, model):
    site.edit('needs = ("model",)', f'needs = ("{need}",)')
    study = toy_study(tmp_path, model=model)
    (finding,) = study.check().expect(2).json["findings"]
    assert finding["where"] == line_of(study, "short_prompts:")


def test_a_plugin_cannot_take_a_built_in_name(site, tmp_path):
    points = "[troth.scorers]\nexact = other_plugin:Unit\n[troth.guards]\nsealed_answers = troth_toy.units:ShortPrompts"
    site.install_other(points, ALWAYS_RIGHT)
    study = toy_study(tmp_path, score="exact", phases=[FINAL])
    assert study.finish().expect(0).json["metrics"]["gain"]["mean"] == 1
    assert list(study.entries("freeze")[0]["body"]["pins"]["plugins"]) == [TOY]
    taken = toy_study(tmp_path / "taken", guards={"sealed_answers": {"characters": 20}})
    assert taken.check().expect(2).codes == {"contract"}


def test_two_plugins_with_one_name_are_both_named(site, tmp_path):
    site.install_other("[troth.scorers]\nnear = other_plugin:Unit", ALWAYS_RIGHT)
    result = toy_study(tmp_path).check().expect(2)
    assert accuses_nobody(result)
    assert "other-plugin" in result.text


EVERY_GROUP = "".join(
    f"[troth.{kind}s]\nbad = other_plugin:Unit\n" for kind in ("scorer", "guard", "backend", "importer")
)
BROKEN = {
    "raises": (EVERY_GROUP, "raise RuntimeError"),
    "exits": (EVERY_GROUP, "raise SystemExit(0)"),
    "no unit": (EVERY_GROUP, "Unit = 3"),
    "no JSON": (EVERY_GROUP, ALWAYS_RIGHT + "    key: type\n    other: 'Missing'"),
    "metadata": ("[troth.scorers]\nnot an entry point", ""),
}


@pytest.mark.parametrize("fault", BROKEN)
def test_a_broken_plugin_stops_only_the_studies_that_name_it(site, tmp_path, fault):
    site.install_other(*BROKEN[fault])
    toy_study(tmp_path / "toy").freeze().expect(0)
    Study(tmp_path / "plain").check().expect(0)
    assert Study(tmp_path / "typo", sedes=[0]).check().expect(2).codes == {"contract"}
    assert "short_prompts" in troth("schema").expect(0).out
    result = Study(tmp_path / "named", score="bad").check().expect(2)
    assert result.codes == {"contract" if fault == "metadata" else "plugin"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return 2, 10", "return 2, float('inf')"),
        ("return 2, 10", "return 1 / 0"),
        ("if self.tolerance <= 0:", "if self.tolerence <= 0:"),
        ('stage = "before_call"', 'stage = "early"'),
        ('needs = ("model",)', 'needs = "model"'),
        ('counts = "prompts"', 'version = "1.0"'),
        ("    def check(", "    def lint(self, plan):\n        yield 1 / 0\n\n    def check("),
        ("    def check(", "    def lint_data(self, plan, data):\n        return ['wrong']\n\n    def check("),
        ("class Multiplier(ModelBackend)", "class Multiplier(Scorer)"),
        ("def read_pairs(", "read_pairs = 3\n\n\ndef unused("),
    ],
)
def test_an_unsound_unit_is_named_at_check(site, tmp_path, old, new):
    site.edit(old, new)
    result = toy_study(tmp_path, phases=[FINAL, IMPORT]).check()
    assert result.code in (1, 2)
    assert accuses_nobody(result), result.text
