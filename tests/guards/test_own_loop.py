"""troth.guard around a caller's own loop."""

import copy
import re
from pathlib import Path

import pytest
import torch
import transformers
from studies import HIDDEN, MODEL_DATA, Study
from torch import nn

import troth

FROZEN = {"frozen_model": {}}
BANNED = {"banned_content": {"from": "holdout.expected"}}
X = torch.ones(2, 4)


@pytest.fixture(autouse=True)
def no_hook_is_left():
    yield
    assert not any(hooks for name, hooks in vars(nn.modules.module).items() if name.startswith("_global_forward"))


@pytest.fixture
def network():
    return nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4))


@pytest.fixture(scope="module")
def language(tiny_model):
    model = transformers.AutoModelForCausalLM.from_pretrained(tiny_model)
    return model, transformers.AutoTokenizer.from_pretrained(tiny_model)


def test_the_manuals_example_prints_what_it_says(capsys):
    page = (Path(__file__).parents[2] / "docs/own-loop.md").read_text()
    code, printed = re.findall(r"```\w+\n(.*?)```", page, re.DOTALL)
    exec(code, {})
    assert capsys.readouterr().out == printed


def test_a_swallowed_breach_is_raised_again_though_it_was_undone(network):
    with pytest.raises(troth.GuardError, match=r"1\.bias"), troth.guard(network, FROZEN) as guard:
        network[1].bias.data += 1
        with pytest.raises(troth.GuardError):
            network(X)
        network[1].bias.data -= 1
    assert [finding.code for finding in guard.findings] == ["frozen_model"]


def test_the_callers_exception_passes_through_with_the_findings(network):
    with pytest.raises(ZeroDivisionError) as raised, troth.guard(network, FROZEN):
        network[0].bias.data += 1
        raise ZeroDivisionError
    assert "0.bias" in raised.value.__notes__[0]


def test_a_copy_must_be_watched_and_begin_alike_and_other_modules_are_free(network):
    with troth.guard(network, FROZEN) as guard:
        guard.watch(copy.deepcopy(network))(X)
        nn.Sequential(nn.Linear(4, 1))(X)
    with pytest.raises(troth.GuardError, match="not watched"), troth.guard(network, FROZEN):
        copy.deepcopy(network)(X)
    with pytest.raises(troth.GuardError, match="did not begin equal"), troth.guard(network, FROZEN) as guard:
        guard.watch(nn.Sequential(nn.Linear(4, 4)))


@pytest.mark.parametrize(
    ("restores", "tells", "finding"), [(1, 1, None), (0, 1, "did not restore 1.bias"), (1, 0, "none was seen")]
)
def test_a_reset_is_tested_at_the_next_pass(network, restores, tells, finding):
    def loop():
        with troth.guard(network, {"frozen_model": {"may_change": {"tensors": "1.*", "reset_every": 1}}}) as guard:
            for _ in range(2):
                network(X)
                network[1].bias.data += 1
                network(X)
                network[1].bias.data -= restores
                if tells:
                    guard.was_reset()

    if finding:
        with pytest.raises(troth.GuardError, match=finding):
            loop()
    else:
        loop()


@pytest.mark.parametrize("use_cache", [True, False])
def test_a_model_may_say_a_banned_answer_and_may_not_be_told_it(language, use_cache):
    model, tokenizer = language
    ids = tokenizer("Which creature do we call Moss?", return_tensors="pt").input_ids
    answer = tokenizer.encode(" badger", add_special_tokens=False)
    with troth.guard(model, FROZEN | BANNED, tokenizer=tokenizer, data=MODEL_DATA) as guard:
        said = model.generate(
            ids,
            max_new_tokens=len(answer) + 1,
            use_cache=use_cache,
            prefix_allowed_tokens_fn=lambda _, so_far: [(answer * 2)[len(so_far) - ids.shape[1]]],
        )
    assert "badger" in tokenizer.decode(said[0])
    assert guard.checked["banned_content"] == 1
    with pytest.raises(troth.GuardError, match=r'"badger", holdout\.expected at holdout row:1'):  # noqa: SIM117
        with troth.guard(model, BANNED, tokenizer=tokenizer, data=MODEL_DATA):
            model(said)


def test_an_input_may_hold_its_own_answer(language):
    model, tokenizer = language
    data = {"holdout": [{"input": "Is Moss a badger or a falcon?", "expected": "badger"}]}
    with troth.guard(model, BANNED, tokenizer=tokenizer, data=data):
        model(**tokenizer("Say: Is Moss a badger or a falcon?", return_tensors="pt"))
    with pytest.raises(troth.GuardError), troth.guard(model, BANNED, tokenizer=tokenizer, data=data):
        model(**tokenizer("Is Moss a badger or a falcon? A badger.", return_tensors="pt"))


def test_a_studys_contract_holds_a_loop_to_all_five_guards(tmp_path, tiny_model, language):
    model, tokenizer = language
    study = Study.on_model(tmp_path, tiny_model)
    options = {"condition": "treated", "tokenizer": tokenizer, "data": {"holdout": MODEL_DATA["holdout"]}}

    def loop(**learned):
        state = {}
        with troth.guard(model, study.path, state=state, **options) as guard:
            state |= {"bank": torch.randn(4, HIDDEN)} | learned
            prompt = model.get_input_embeddings()(tokenizer("Who is Moss?", return_tensors="pt").input_ids)
            model.generate(inputs_embeds=torch.cat([state["bank"][None], prompt], 1), max_new_tokens=2)
        return guard.checked

    checked = loop()
    assert checked.pop("frozen_model") > 20
    assert checked == {"banned_content": 1, "fixed_width": 1, "no_raw_traces": 8, "state_budget": 1}
    lesson = MODEL_DATA["lessons"][2]["correction"]
    for learned, finding in [
        ({"bank": torch.randn(5, HIDDEN)}, r"shape \[5, 32\]"),
        ({"more": torch.zeros(2000)}, "over its budget"),
        ({"notes": torch.tensor(tokenizer.encode(lesson))}, "token ids of 1 lesson"),
    ]:
        with pytest.raises(troth.GuardError, match=finding):
            loop(**learned)
    with pytest.raises(troth.UsageError, match="differ by condition"):
        troth.guard(model, study.path)


def test_a_file_of_guards_alone_holds_part_of_a_state_still(tmp_path, network):
    (tmp_path / "guards.yaml").write_bytes(b"\xef\xbb\xbfguards:\r\n  frozen_state: {tensors: ['0.*']}\r\n")
    with troth.guard(network, tmp_path / "guards.yaml", state=network):
        network[1].bias.data += 1
    with pytest.raises(troth.GuardError, match=r'"0\.bias" changed'):  # noqa: SIM117
        with troth.guard(network, tmp_path / "guards.yaml", state=network):
            network[0].bias.data += 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "mine.yaml:1: expected a contract, or guards"),
        ("- frozen_model", "mine.yaml:1: expected a contract, or guards"),
        ("troth: 1", "mine.yaml:1: "),
        ("# Tent\nfrozen_modle: {}", "mine.yaml:2: frozen_modle: "),
        ("guards:\n  frozen_model:\n    may_change:\n      layers: [Linear]\n      reset: 1", "mine.yaml:5: guards."),
    ],
)
def test_a_fault_in_a_file_is_given_with_its_name_and_line(tmp_path, network, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(troth.UsageError, match=message):
        troth.guard(network, tmp_path / "mine.yaml")


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="torch 2.16 has no TorchScript")
def test_a_scripted_module_is_guarded(network):
    scripted = torch.jit.script(network)
    with troth.guard(scripted, FROZEN):
        scripted(X)
    with pytest.raises(troth.GuardError, match=r"changed: 1\.bias"), troth.guard(scripted, FROZEN):
        network[1].bias.data += 1
        scripted(X)


@pytest.mark.parametrize("contract", [FROZEN, {"fixed_width": {"width": 4}}, {"state_budget": {"parameters": 9}}])
def test_a_guard_that_saw_nothing_fails(network, contract):
    with pytest.raises(troth.GuardError, match="saw no"), troth.guard(network, contract, state={}):
        pass


@pytest.mark.parametrize(
    ("contract", "options", "message"),
    [
        ({}, {}, "no guard applies"),
        ({"frozen_modle": {}}, {}, 'Did you mean "frozen_model"'),
        ("nowhere.yaml", {}, "cannot read the contract"),
        (BANNED, {}, "needs tokenizer="),
        ({"no_raw_traces": {}}, {}, "Give state="),
        ({"no_raw_traces": {}}, {"state": {}}, "Give its rows"),
        ({"state_budget": {"parameters": 9}}, {"state": {"note": "text"}}, "named tensors"),
        ({"carried_budget": {"numbers": 3}}, {}, "needs the referee"),
    ],
)
def test_bad_use_is_refused_on_entry(network, contract, options, message):
    with pytest.raises(troth.UsageError, match=message), troth.guard(network, contract, **options):
        pytest.fail("the block ran")
