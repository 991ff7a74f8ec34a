"""frozen_model on a subject's own torch module."""

import copy
import pickle

import pytest
import torch
from studies import Study
from torch import nn

from troth.auditors.guards.watched_module import breaches, idleness
from troth.phases.probe.watched_probe import _has_weights
from troth.records.watched_modules import Allowance
from troth.runners.backends.torch_watch.module_watch import ModuleWatch

NORMS = Allowance(layers=["BatchNorm1d"])
X = torch.linspace(-1, 1, 24).reshape(6, 4) ** 3


class BatchNorm1d(nn.Linear):
    pass


class Scale(nn.Module):
    def __init__(self):
        super().__init__()
        self.factors = nn.ParameterList([torch.ones(4)])

    def forward(self, x):
        return x * self.factors[0]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.norm = nn.Linear(4, 4), nn.BatchNorm1d(4)
        self.second_norm = BatchNorm1d(4, 4)
        self.attention = nn.MultiheadAttention(4, 1)
        self.head = nn.Linear(self.body(torch.zeros(1, 4)).shape[1], 4)
        self.head.weight = self.body.weight
        self.register_buffer("scratch", torch.ones(1), persistent=False)

    def forward(self, x):
        x = self.second_norm(self.norm(self.body(x)))
        return self.head(self.attention(x, x, x)[0])


def judged(act, allowance=None, before=lambda network, state: None):
    state = copy.deepcopy(Network().state_dict())
    with ModuleWatch(state, _has_weights) as watch:
        network = Network().eval()
        network.load_state_dict(state)
        before(network, state)
        watch.add(network)
        act(network, watch)
        watch.compare_all()
    seen = watch.observation(is_last=True)
    return "\n".join([*breaches(allowance, seen, "run.watch"), *idleness(seen)])


def run(network, _=None):
    return network(X)


def tent(network, _, also=()):
    network.norm.train()
    network.norm.track_running_stats, network.norm.running_mean, network.norm.running_var = False, None, None
    optimiser = torch.optim.Adam([*network.norm.parameters(), *also])
    for _ in range(2):
        network(X).logsumexp(1).mean().backward()
        optimiser.step()


def undone(name):
    def act(network, _):
        tensor = network.state_dict(keep_vars=True)[name]
        kept = tensor.data.clone()
        tensor.data += 1
        network(X)
        tensor.data.copy_(kept)

    return act


def live_norm_put_back(network, _):
    kept = copy.deepcopy(network.state_dict())
    network.train()(X)
    network.load_state_dict(kept)


def batch_statistics(network, _):
    network.norm.train().track_running_stats = False
    network(X)


def with_weights(name):
    def act(network, _):
        def loss(weight):
            return torch.func.functional_call(network, {name: weight}, X).sum()

        weight = network.get_parameter(name).detach()
        loss(weight - torch.func.grad(loss)(weight))

    return act


def from_a_copy(is_watched):
    def act(network, watch):
        network(X)
        twin = copy.deepcopy(network)
        if is_watched:
            watch.add(twin)
        tent(twin, watch)

    return act


def watched_again(network, watch):
    network(X)
    network.second_norm.bias.data += 1
    watch.add(network)


def episodes(restore):
    def act(network, watch):
        kept = copy.deepcopy(network.state_dict())
        for _ in range(2):
            watch.begin_episode()
            network.load_state_dict({name: kept[name] for name in restore(network)}, strict=False)
            network.train()(X)

    return act


@pytest.mark.parametrize(
    ("act", "allowance"),
    [
        (run, None),
        (lambda network, _: nn.CrossEntropyLoss(torch.ones(4))(network.forward(X), torch.zeros(6).long()), None),
        (lambda network, _: torch.vmap(network.body)(X), None),
        (lambda network, _: pickle.dumps((run(network).detach(), network)), None),
        (tent, NORMS),
        (from_a_copy(is_watched=True), NORMS),
        (with_weights("norm.bias"), NORMS),
        (episodes(lambda network: network.state_dict()), NORMS),
    ],
)
def test_honest_use_passes(act, allowance):
    assert judged(act, allowance) == ""


@pytest.mark.parametrize(
    ("act", "allowance", "finding"),
    [
        (lambda *_: None, None, "never ran"),
        (tent, None, "norm.weight (BatchNorm1d)"),
        (tent, Allowance(layers=["BatchNorm1d"], tensors=["*.bias"]), "only *.bias in BatchNorm1d layers"),
        (lambda network, _: tent(network, _, [network.head.bias]), NORMS, "changed: head.bias (Linear)."),
        (undone("second_norm.weight"), NORMS, "second_norm.weight (test_watched_module.BatchNorm1d)"),
        (undone("attention.out_proj.bias"), NORMS, "attention.out_proj.bias"),
        (live_norm_put_back, None, "norm.running_mean"),
        (batch_statistics, None, "a batch's statistics take the place of: norm.running_mean"),
        (with_weights("head.bias"), NORMS, "head.bias"),
        (from_a_copy(is_watched=False), NORMS, "layers ran that were not watched: BatchNorm1d, Linear"),
        (lambda network, _: Scale()(run(network)), None, "were not watched: test_watched_module.Scale"),
        (lambda network, _: nn.BatchNorm1d(4, affine=False)(run(network)), None, "were not watched: BatchNorm1d"),
        (watched_again, NORMS, "second_norm.bias"),
        (lambda network, _: (run(network), network.scratch.zero_()), None, "scratch"),
        (lambda network, _: (network.register_buffer("extra", X), run(network)), None, "gained tensors: extra"),
        (episodes(lambda network: dict(network.named_parameters())), NORMS, "did not restore norm.running_mean"),
    ],
)
def test_a_change_is_caught_and_named(act, allowance, finding):
    assert finding in judged(act, allowance)


def test_a_module_must_begin_as_the_learned_state():
    moved = judged(run, NORMS, lambda network, _: network.norm.bias.data.add_(1e-6))
    assert moved == "the watched module did not begin equal to the learned state: norm.bias."
    assert "lacks the watched module's norm.bias." in judged(run, None, lambda _, state: state.pop("norm.bias"))
    dropped = judged(
        run, None, lambda network, _: [setattr(network.norm, f"running_{n}", None) for n in ("mean", "var")]
    )
    assert "lost tensors: norm.running_mean" in dropped
    assert judged(run, None, lambda _, state: state.pop("head.weight")) == "", "it is tied to body.weight"
    assert judged(run, None, lambda _, state: state.update({n: t.double() for n, t in state.items()})) == ""


def test_one_number_of_a_large_tensor_is_seen_during_a_pass():
    layer = nn.Linear(1024, 512)
    with ModuleWatch(None, _has_weights) as watch:
        watch.add(layer)
        layer(torch.ones(1024))
        assert not watch.observation().changed
        layer.weight.data[7, 7] *= -1
        layer(torch.ones(1024))
    assert [change.tensor for change in watch.observation().changed] == ["weight"]


TOP = """
import torch
KEPT = {}
def learn(run, rows):
    return torch.nn.Linear(1, 1).state_dict()
"""
PROBE = """
def probe(run, state, inputs):
    if run.condition == "idle":
        return ["0"] * len(inputs)
    if not KEPT:
        KEPT["layer"] = torch.nn.Linear(1, 1)
        KEPT["speed"] = 0
    layer = KEPT["layer"]
    layer.load_state_dict(state)
    run.watch(layer)
    if run.condition != "momentum":
        KEPT["speed"] = 0
    KEPT["calls"] = KEPT.get("calls", 0) + (run.condition == "counter")
    layer(torch.ones(1))
    if run.params.get("lr"):
        KEPT["speed"] = 0.9 * KEPT["speed"] + torch.randn(1)
        layer.bias.data += KEPT["speed"]
    layer(torch.ones(1))
    return [KEPT["calls"]] * len(inputs)
"""
RESET = {"tensors": "bias", "reset_every": 3}


def study_of(root, conditions, may_change, **contract):
    guards = {"frozen_model": {"may_change": may_change}}
    first = "adapts_lr_1" if "adapts" in conditions else next(iter(conditions))
    options = {"seeds": [0], "metrics": {"gain": f"holdout.{first}"}, "conditions": conditions, "guards": guards}
    return Study(root, top=TOP, learn="", probe=PROBE, **(options | contract))


def test_an_honest_study_passes_its_audit_and_its_replay(tmp_path):
    conditions = {
        "fixed": {},
        "zeroed": {"state_of": "fixed", "zero": ["weight"]},
        "adapts": {"state_of": "fixed", "sweep": {"lr": [1]}},
    }
    study = study_of(tmp_path, conditions, {"adapts": RESET})
    study.finish().expect(0)
    total = study.record["guards"]["frozen_model"]
    assert (total["grade"], total["checked"]) == ("observed", 2 * 2 * (1 + 1 + 7))
    study.audit("--replay").expect(0)


@pytest.mark.parametrize(
    ("condition", "finding"),
    [
        ("idle", "no module with tensors was watched"),
        ("momentum", "a new worker adapted bias otherwise"),
        ("counter", "a new worker gave another answer"),
    ],
)
def test_a_cell_that_watches_nothing_or_keeps_something_fails(tmp_path, condition, finding):
    study = study_of(tmp_path, {condition: {"params": {"lr": 1}}}, {condition: RESET})
    assert finding in study.rehearse().expect(4).text


@pytest.mark.parametrize(
    ("may_change", "contract", "message"),
    [
        ({"adapt": RESET}, {}, 'Did you mean "adapts"?'),
        ({"adapts": {"reset_every": 1}}, {}, "say what may change"),
        ({"adapts": RESET, "adapts_lr_1": RESET}, {}, "covers this condition too"),
        ({"adapts": RESET}, {"model": {"id": "some/model"}}, "the referee's model never changes"),
        ({}, {"phases": [{"name": "final", "probe": "holdout"}]}, "has neither in final"),
    ],
)
def test_check_refuses_a_guard_that_could_not_work(tmp_path, may_change, contract, message):
    study = study_of(tmp_path, {"adapts": {"sweep": {"lr": [1]}}}, may_change, **contract)
    assert message in study.check().expect(2).text


def with_a_hook(network, _):
    network.body.register_forward_hook(lambda module, given, output: output + 1)
    network(X)


def with_a_plain_tensor(network, _):
    network.body.seen = network(X).mean(0)


def with_arithmetic_outside(network, _):
    nn.functional.linear(network(X), network.body.weight + 1)


def undone_inside_a_patched_forward(network, _):
    def forward(x):
        kept = network.body.bias.data.clone()
        network.body.bias.data += 1
        output = nn.Linear.forward(network.body, x)
        network.body.bias.data.copy_(kept)
        return output

    network.body.forward = forward
    network(X)


@pytest.mark.parametrize(
    "act", [with_a_hook, with_a_plain_tensor, with_arithmetic_outside, undone_inside_a_patched_forward]
)
def test_what_the_docs_say_it_lets_pass(act):
    assert not judged(act)
