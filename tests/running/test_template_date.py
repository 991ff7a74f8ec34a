"""A chat template that prints the date gives the same prompts on every day."""

import shutil
from datetime import UTC, date, datetime

import pytest
from studies import Study
from tiny_models import CHAT_TEMPLATE
from transformers import AutoTokenizer
from transformers.utils import chat_template_utils

from troth.ledger import writer
from troth.registry import Registry
from troth.runners.backends.transformers import backend
from troth.runners.backends.transformers.template_date import with_date

# As in Llama 3.2.
DATED = """{%- if not date_string is defined %}
    {%- if strftime_now is defined %}
        {%- set date_string = strftime_now("%d %b %Y") %}
    {%- else %}
        {%- set date_string = "26 Jul 2024" %}
    {%- endif %}
{%- endif %}
{{- "Today Date: " + date_string + "\\n" }}"""

PROBE = """
def probe(run, state, inputs):
    turn = [{"role": "user", "content": "?"}]
    own = run.tokenizer.apply_chat_template(turn, tokenize=False)
    assert "03 Feb 2031" in own and "03 Feb 2031" in run.tokenizer.decode(run.encode("?"))
    return [troth.Ask(text) for text in inputs]
"""


def clock_at(*day):
    class Clock(datetime):
        @classmethod
        def now(cls, tz=None):
            return datetime(*day, tzinfo=UTC)

    return Clock


@pytest.fixture
def dated_model(tmp_path, tiny_model):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "chat_template.jinja").write_text(DATED + CHAT_TEMPLATE)
    return folder


def test_the_day_of_the_freeze_holds_for_the_run_an_amendment_and_a_replay(tmp_path, dated_model, monkeypatch):
    study = Study.on_model(tmp_path, dated_model, probe=PROBE, guards={"frozen_model": {}}, reveal="at_end")
    monkeypatch.setattr(backend, "datetime", clock_at(2031, 2, 3))
    study.freeze().expect(0)
    for module in (backend, chat_template_utils):
        monkeypatch.setattr(module, "datetime", clock_at(2031, 2, 4))
    study.finish().expect(0)
    cells = study.entries("cell")
    assert any("Today Date: 03 Feb 2031" in file.read_text() for file in study.path.glob("ledger/evidence/*.json"))

    study.edit("contract.yaml", "gain.high < 0.3", "gain.high < 0.2")
    study.amend().expect(0)
    study.finish().expect(0)
    assert study.entries("amendment")[0]["body"]["pins"]["model"]["today"] == "2031-02-03"
    assert study.entries("cell") == cells
    assert study.audit("--replay").expect(6).json["replay"] == "matched"


def test_a_model_that_asks_for_no_date_has_none_pinned(tmp_path, tiny_model):
    study = Study.on_model(tmp_path, tiny_model)
    study.freeze().expect(0)
    assert "today" not in study.entries("freeze")[0]["body"]["pins"]["model"]


def test_a_study_on_the_first_back_end_replays_with_the_day_of_its_last_cell(tmp_path, dated_model, monkeypatch):
    newest = Registry.newest
    first = {"transformers": "transformers/1"}
    monkeypatch.setattr(Registry, "newest", lambda registry, name: first.get(name) or newest(registry, name))
    study = Study.on_model(tmp_path, dated_model, guards={"frozen_model": {}}, reveal="at_end")
    for module in (writer, chat_template_utils):
        monkeypatch.setattr(module, "datetime", clock_at(2031, 2, 3))
    study.finish().expect(0)
    assert "today" not in study.entries("freeze")[0]["body"]["pins"]["model"]
    monkeypatch.setattr(chat_template_utils, "datetime", clock_at(2031, 7, 14))
    assert study.audit("--replay").expect(0).json["replay"] == "matched"


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%A, %B %-d, %Y", "%H:%M 100%% %%d"])
def test_the_stopped_clock_prints_what_the_real_one_would(tiny_model, form):
    tokenizer, today = AutoTokenizer.from_pretrained(tiny_model), date(2031, 2, 3)
    tokenizer.chat_template = with_date({"default": "\n{{ strftime_now(form) }}"}, today)
    text = tokenizer.apply_chat_template([{"role": "user", "content": "?"}], tokenize=False, form=form)
    assert text == f"\n{today.strftime(form)}"
