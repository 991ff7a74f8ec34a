"""Generation measures the model and not the set-up: answers may finish, and those that are cut are counted."""

import json
import shutil
from itertools import pairwise

import pytest
import tokenizers
import torch
import transformers
from forgery import Forger
from studies import Study
from tiny_models import save_tiny_model

from troth import Ask
from troth.format1.transformers_backend import TransformersBackend1
from troth.runners.backends.base import ContextError, Request
from troth.runners.backends.transformers.backend import TransformersBackend
from troth.runners.backends.transformers.rules import LONGEST_ANSWER, Rules
from troth.runners.backends.transformers.training import Loss
from troth.runners.backends.transformers.watched_model import WatchedModel

STEPS = [f"step{number}" for number in range(40)]
SPECIAL = ["<unk>", "<eos>", "<eot>", "<bot>"]
WORDS = [*SPECIAL, "count", "capital", "loop", "Oslo", "user", *STEPS]
FOLLOWING = dict(pairwise(["count", *STEPS, "<eos>"])) | dict(pairwise(["capital", "Oslo", "<eos>"])) | {"loop": "loop"}
TURNS = "{% for turn in messages %}{{ turn.content }} <eot>{% endfor %}{% if add_generation_prompt %}<bot>{% endif %}"
ASK = "def probe(run, state, inputs):\n    return [troth.Ask(text) for text in inputs]"


def save_chain_model(folder, following=FOLLOWING, *, eos="<eos>", template=None, context=64, **generation):
    """A model whose next word depends on the last one alone."""
    ids = {word: number for number, word in enumerate(WORDS)}
    backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(ids, unk_token="<unk>"))
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(SPECIAL)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token=eos, unk_token="<unk>")
    tokenizer.chat_template = template
    tokenizer.save_pretrained(folder)
    shape = {"hidden_size": 64, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=len(ids), max_position_embeddings=context, eos_token_id=1, **shape)
    model = transformers.LlamaForCausalLM(config).requires_grad_(False)
    for weight in (weight for weight in model.parameters() if weight.ndim == 2):
        weight.zero_()
    model.model.embed_tokens.weight.copy_(torch.eye(len(ids), 64))
    for word, after in following.items():
        model.lm_head.weight[ids[after], ids[word]] = 1
    model.generation_config.update(**generation)
    model.save_pretrained(folder)
    return folder


def answers(folder, prompts, backend=TransformersBackend, **settings):
    responses = backend(id="tiny", **settings).open(folder).generate(list(map(Request, prompts)))
    return [(response.text, response.cut) for response in responses]


def plain_study(root, rows, model, *, sealed=False, probe=ASK, choices=None, **contract):
    defaults = {
        "seeds": [0],
        "data": {"test": {"file": "data/test.jsonl", "sealed": sealed}},
        "conditions": {"plain": {}},
        "phases": [{"name": "final", "probe": "test", "choices": choices}],
        "metrics": {"right": "test.plain"},
        "hypotheses": {"H1": {"claim": "Right.", "rules": [{"ACCEPT": "right.mean > 0.9"}], "otherwise": "REFUTE"}},
    }
    return Study(root, rows={"test": rows}, probe=probe, top="import troth", model=model, **defaults | contract)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    return save_chain_model(tmp_path_factory.mktemp("chain"))


@pytest.mark.parametrize("generation", [{}, {"repetition_penalty": 1.01}], ids=["greedy", "by_transformers"])
def test_each_answer_may_finish_or_fill_the_room_that_its_own_prompt_leaves(tmp_path, generation):
    folder = save_chain_model(tmp_path, **generation)
    assert answers(folder, ["count", "capital", "user " * 59 + "count", "user " * 62 + "capital", "loop"]) == [
        (" ".join(STEPS), False),
        ("Oslo", False),
        (" ".join(STEPS[:4]), True),
        ("Oslo", True),
        (" ".join(["loop"] * 63), True),
    ]


def test_a_model_that_never_ends_is_cut_at_the_stated_limit(tmp_path):
    ((text, is_cut),) = answers(save_chain_model(tmp_path, context=10**6), ["loop"])
    assert (len(text.split()), is_cut) == (LONGEST_ANSWER, True)
    assert f"{LONGEST_ANSWER:,}" in TransformersBackend.model_fields["max_new_tokens"].description


@pytest.mark.parametrize("generation", [{}, {"cache_implementation": "static"}], ids=["greedy", "static_cache"])
def test_a_short_answer_takes_no_room_for_a_long_one(tmp_path, generation):
    model, caches = TransformersBackend(id="tiny").open(save_chain_model(tmp_path, context=10**6, **generation)), []
    model.watched.network.register_forward_hook(lambda _, __, output: caches.append(output.cache))
    model.generate([Request("capital")])
    assert len(caches) == 2
    assert caches[-1].layers[0].keys.untyped_storage().nbytes() < 32 * 64 * 4  # places x hidden size x bytes


def test_an_end_that_is_forced_at_the_limit_is_a_cut(tmp_path):
    folder = save_chain_model(tmp_path, forced_eos_token_id=1)
    assert answers(folder, ["count", "capital"], max_new_tokens=3) == [("step0 step1", True), ("Oslo", False)]


@pytest.mark.parametrize("generation", [{}, {"repetition_penalty": 1.01}], ids=["greedy", "by_transformers"])
def test_a_reply_that_is_complete_is_not_continued(tmp_path, generation):
    model = TransformersBackend(id="tiny").open(save_chain_model(tmp_path, **generation))
    (response,) = model.generate([Request("count", is_timed=True, is_complete=lambda text: "step1" in text)])
    assert response.text == "step0 step1"


def test_cut_answers_are_counted_beside_each_verdict_that_they_enter(tmp_path, chain):
    rows = [{"input": "count", "expected": " ".join(STEPS), "kind": "long"}]
    rows += [{"input": "capital", "expected": "Oslo", "kind": "short"}, {"input": "loop", "expected": "?", "kind": "x"}]
    metrics = {"all": "test.plain", "ending": "test.plain[kind=long]"}
    claims = {
        name: {"claim": "Right.", "rules": [{"ACCEPT": f"{name}.mean > 0.9"}], "otherwise": "REFUTE"}
        for name in ("all", "ending")
    }
    claims["both"] = claims["all"] | {"gate": "ending.mean > 0"}
    study = plain_study(tmp_path, rows, {"id": str(chain)}, seeds=[0, 1], metrics=metrics, hypotheses=claims)
    assert "1 of 3 answers" in study.rehearse().expect(0).text
    result = study.finish().expect(0).json
    assert result["verdicts"] == {"all": "REFUTE", "ending": "ACCEPT", "both": "REFUTE"}
    counts = {"all": {"cut": 2, "answers": 6}, "ending": {"cut": 0, "answers": 2}, "both": {"cut": 2, "answers": 6}}
    assert result["cut"] == {name: each["cut"] for name, each in study.record["hypotheses"].items()} == counts
    assert [name for name, reason in result["reasons"].items() if "2 of the 6" in reason] == ["all", "both"]
    assert [study.read(f"report/report.{kind}").count("2 of the 6") for kind in ("md", "html")] == [2, 2]
    assert [item["cut"] for item in study.items()] == [0, 0, 1] * 2

    assert not any("abstained" in item for item in study.items())
    assert [table["column"] for table in study.record["tables"]] == ["score", "cut"]
    assert "abstained" not in study.read("report/report.md")

    assert study.audit().expect(0).json["cut"] == counts
    forger = Forger(study)
    cell = forger.cells("final")[0]
    forger.rewrite(cell, columns=forger.load(cell["evidence"])["columns"] | {"cut": [0.0] * 3})
    forger.report()
    assert study.audit().expect(3).codes == {"recomputed"}


def test_a_number_of_the_studys_cannot_take_the_name_cut(tmp_path):
    study = plain_study(tmp_path, [{"input": "a", "expected": "b"}], {"id": "./m"}, scores={"cut": "contains"})
    assert study.check().expect(2).codes == {"contract"}


@pytest.mark.parametrize("generation", [{}, {"repetition_penalty": 1.01}], ids=["greedy", "by_transformers"])
@pytest.mark.parametrize("eos", ["<eot>", "<eos>"], ids=["the_tokenizers", "only_the_templates"])
def test_an_answer_stops_at_the_end_of_its_turn(tmp_path, eos, generation):

    following = dict(pairwise(["<bot>", "Oslo", "<eot>", "user", "<eos>"]))
    folder = save_chain_model(tmp_path, following, eos=eos, template=TURNS, **generation)
    assert answers(folder, ["capital"]) == [("Oslo", False)]
    assert answers(folder, ["capital"], TransformersBackend1, max_new_tokens=32) == [("Oslo user", False)]


@pytest.mark.parametrize("sealed", [False, True])
def test_a_prompt_past_a_rotary_context_is_refused_by_its_line(tmp_path, chain, sealed):
    rows = [{"id": f"secret{count}", "input": "secret " * count, "expected": "Oslo"} for count in (1, 77, 2)]
    study = plain_study(tmp_path, rows, {"id": str(chain)}, sealed=sealed)
    result = study.finish().expect(1)
    assert (result.codes, result.json["verdicts"]) == ({"crash"}, {})
    assert "data/test.jsonl:2" in result.text and "secret" not in result.out
    assert ("77" in result.text) != sealed


def test_a_stated_limit_and_a_choice_must_fit_too(chain):
    with pytest.raises(ContextError):
        answers(chain, ["user " * 60], max_new_tokens=5)
    model = TransformersBackend(id="tiny").open(chain)
    with pytest.raises(ContextError) as refused:
        model.log_likelihoods([Request("user"), Request("user " * 63)], [["Oslo user"]] * 2)
    assert refused.value.index == 1


@pytest.mark.parametrize(
    ("rotation", "context"),
    [
        ({"rope_type": "default"}, 64),
        ({"rope_type": "dynamic", "factor": 2.0}, 128),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}, 256),
        ({"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 16}, 64),
    ],
)
def test_stretched_rotations_lengthen_the_context(rotation, context):
    config = transformers.LlamaConfig(max_position_embeddings=64, rope_parameters=rotation | {"rope_theta": 1e4})
    assert Rules().context(config) == context


def test_chat_template_arguments_reach_the_model_and_are_frozen(tmp_path):
    template = "{% if enable_thinking is false %}capital{% else %}count{% endif %}{{ messages[0].content[:0] }}"
    folder = save_chain_model(tmp_path / "model", template=template)
    model = {"id": str(folder), "chat_template_kwargs": {"enable_thinking": False}}
    study = plain_study(tmp_path, [{"input": "Norway", "expected": "Oslo"}], model)
    for idle in ("enable_thinkin", "tokenize"):
        study.edit("contract.yaml", "enable_thinking:", f"{idle}:")
        assert study.freeze().expect(2).codes == {"model"}
        study.edit("contract.yaml", f"{idle}:", "enable_thinking:")
    assert study.finish().expect(0).json["verdicts"] == {"H1": "ACCEPT"}
    study.edit("contract.yaml", "enable_thinking: false", "enable_thinking: true")
    assert study.audit().expect(3).codes == {"frozen_contract"}


def test_a_chat_template_is_given_the_same_date_on_every_day(tmp_path):
    folder = save_chain_model(tmp_path, template="{{ strftime_now('%d %b %Y') }}: {{ messages[0].content }}")
    assert TransformersBackend(id="tiny").open(folder).frame == ("01 Jan 2026: ",)


@pytest.mark.parametrize("choices", [None, ["Oslo", "Rome"]])
def test_a_bidirectional_model_is_refused_by_try_and_by_freeze(tmp_path, choices):
    folder = save_tiny_model(tmp_path / "model", "bert", chat=False)
    study = plain_study(tmp_path, [{"input": "Norway", "expected": "Oslo"}], {"id": str(folder)}, choices=choices)
    assert study.rehearse().expect(2).codes == study.freeze().expect(2).codes == {"model"}


def test_a_bidirectional_model_gives_no_loss(tmp_path):

    model = WatchedModel(save_tiny_model(tmp_path, "bert", chat=False), TransformersBackend(id="tiny"), "cpu")
    with pytest.raises(ValueError, match="later tokens"):
        Loss(model)([Ask("Norway")], [" Oslo"])


def test_a_chat_template_in_a_folder_is_pinned(tmp_path, chain):
    folder = shutil.copytree(chain, tmp_path / "model")
    study = plain_study(tmp_path, [{"input": "capital", "expected": "Oslo"}], {"id": str(folder)})
    study.freeze().expect(0)
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/default.jinja").write_text("count")
    assert study.run().expect(3).codes == {"model"}


def test_weights_that_an_index_puts_in_a_folder_are_pinned(tmp_path, chain):
    folder = shutil.copytree(chain, tmp_path / "model")
    (folder / "shards").mkdir()
    (folder / "model.safetensors").rename(folder / "shards/1.safetensors")
    names = transformers.AutoModelForCausalLM.from_pretrained(chain).state_dict()
    index = {"metadata": {}, "weight_map": dict.fromkeys(names, "shards/1.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    study = plain_study(tmp_path, [{"input": "capital", "expected": "Oslo"}], {"id": str(folder)})
    study.freeze().expect(0)
    assert "shards/1.safetensors" in study.entries("freeze")[0]["body"]["pins"]["model"]["files"]
