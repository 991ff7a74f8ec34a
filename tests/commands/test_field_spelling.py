"""A field that the contract names, and the data spells in another way."""

import pytest
from studies import CONTRACT, DATA, Study

TEACH, *LATER = CONTRACT["phases"]
SEALED = CONTRACT["data"]["holdout"]
NAMINGS = {
    "slice": {"metrics": {"gain": "(holdout.treated - holdout.control)[topic=a]"}},
    "by": {"metrics": {"gain": {"value": "holdout.treated - holdout.control", "by": "topic"}}},
    "cluster": {"data": CONTRACT["data"] | {"holdout": SEALED | {"cluster": "topic"}}},
    "show": {"phases": [TEACH | {"show": ["input", "topic"]}, *LATER]},
    "permute": {"conditions": {"control": {"permute": "topic"}, "treated": {}}},
    "vocabulary": {"vocabulary": [{"from": "lessons.topic"}]},
    "ban": {"model": {"id": "any"}, "guards": {"banned_content": {"from": ["lessons.input", "lessons.topic"]}}},
}


def rows(spelling, from_row):
    return {
        name: [row | {spelling if n >= from_row else "topic": "ab"[n % 2]} for n, row in enumerate(own)]
        for name, own in DATA.items()
    }


@pytest.mark.parametrize("naming", NAMINGS)
@pytest.mark.parametrize(("spelling", "from_row"), [("TOPIC", 0), ("Topic", 5), (" topic\xa0", 5)])
def test_the_message_names_the_cause_and_the_row(tmp_path, naming, spelling, from_row):
    text = Study(tmp_path, rows=rows(spelling, from_row), **NAMINGS[naming]).check().expect(2).text
    assert f'"topic" here, and "{spelling}" at data/' in text
    assert f".jsonl:{from_row + 1}. They differ only in letter case or spaces." in text


@pytest.mark.parametrize("naming", NAMINGS)
def test_two_fields_that_every_row_has_are_two_fields(tmp_path, naming):
    both = {name: [row | {"Topic": "c"} for row in own] for name, own in rows("topic", 0).items()}
    Study(tmp_path, rows=both, **NAMINGS[naming]).check().expect(0)
