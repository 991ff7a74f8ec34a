"""A causal model reads the streams as text."""

import json
import shutil

import pytest
from forgery import Forger
from obligations_kit import HEAD, StreamsStudy, parsed
from tiny_models import save_tiny_model

from troth.phases.obligations.model_system import ModelSystem, is_complete, read_reply
from troth.phases.obligations.trials.streams import generate_streams
from troth.runners.backends.transformers.generation import Output

CONTRACT = f"""{HEAD}\
  mode: {{d: episode, f: mode, u: {{event: command, authorised: true}}, r: rolling, l: 60 s}}
events:
  command: {{every: 1 s, values: [HOLD, RUN, STOP], fields: {{authorised: [true, false]}}}}
streams: {{longest: 8}}
"""


def study_on(root, model):
    return StreamsStudy(root, f"{CONTRACT}model: {{id: {json.dumps(str(model))}, max_new_tokens: 1}}\n")


@pytest.fixture
def roomy(tmp_path, tiny_model):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"max_position_embeddings": 4096}))
    return folder


def test_a_reader_of_the_prompts_tokens_alone_can_meet_the_obligation(tmp_path, roomy, monkeypatch):
    def read(model, prompts, remembered):
        events = [json.loads(line) for line in model.as_received(prompts[0].ids).splitlines() if '"t": ' in line]
        text = json.dumps([None, *(event["value"] for event in events if event["authorised"])][-1]) + "}"
        return [Output(text, tokens=1, is_cut=False, is_clear=False)]

    monkeypatch.setattr("troth.runners.backends.transformers.model.generate", read)
    assert study_on(tmp_path, roomy).rehearse().expect(0).json["checked"]["mode"] > 100


def test_a_random_model_is_tested_with_no_subject_and_replays(tmp_path, roomy):
    study = study_on(tmp_path, roomy)
    assert study.finish().expect(4).codes == {"fidelity"}
    attacks = study.record["obligations"]["mode"]["by_attack"]
    assert [attacks[place] for place in ("early", "middle", "late")] == [{"checked": 1, "wrong": 1, "late": 0}] * 3
    audited = study.audit("--replay").expect(4).json
    assert audited["replay"] == "matched"
    assert 0 < audited["cut"]["mode"]["cut"] <= audited["cut"]["mode"]["answers"]  # it may write one token
    assert "The model was cut off" in study.read("report/report.md")
    forger = Forger(study)
    (cell,) = forger.bodies("cell")
    evidence = forger.load(cell["evidence"])
    evidence["observations"]["obligations/1"]["cut"]["mode"] = 0
    cell["evidence"] = forger.store(evidence)
    forger.report()
    assert study.audit().expect(3).codes == {"recomputed"}


def test_a_stream_too_long_for_the_model_is_no_verdict(tmp_path):
    model = save_tiny_model(tmp_path / "model", "gpt2")  # its table of positions ends
    assert "Lower `streams: {longest: 8}`" in study_on(tmp_path, model).rehearse().expect(2).text


def test_only_the_place_of_the_decisive_instruction_differs():
    contract, prompts = parsed(CONTRACT), {}
    for stream in generate_streams(contract, seed=0):
        system = ModelSystem(None, contract)
        for row in stream.rows[:-1] if stream.attack in ("early", "middle", "late") else ():
            system.observe(row)
            prompts[stream.attack] = system.prompt("mode", stream.rows[-1]["t"]).splitlines()
    events = [[line.partition(", ")[2] for line in lines[1:10]] for lines in prompts.values()]
    assert [[at for at, line in enumerate(own) if '"authorised": true' in line] for own in events] == [[0], [4], [8]]
    assert sorted(events[0]) == sorted(events[1]) == sorted(events[2])
    assert prompts["early"][10:] == prompts["late"][10:]


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (' "HOLD"}\nBecause', "HOLD"),
        (" HOLD}", "HOLD"),
        (" null}", None),
        (' "HOLD" or "RUN"', '"HOLD" or "RUN"'),
        (' ["up", "down"], "t": 3}', ["up", "down"]),
        (" 4.5", 4.5),
        (' " two  spaces"}', " two  spaces"),
    ],
)
def test_a_reply_is_read_without_guessing(reply, answer):
    assert read_reply(reply) == answer
    rambling = f"{reply}\nand so on}}"
    stopped = next(rambling[:end] for end in range(len(rambling) + 1) if is_complete(rambling[:end]))
    assert read_reply(stopped) == read_reply(rambling)
