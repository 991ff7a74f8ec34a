"""What can train a gate. Each signal takes a rule, the gate, a batch and the params, and gives a loss."""

from typing import NamedTuple

import torch
from rules import keys_and_values
from torch import Tensor, nn

from troth import grpo

RECENT = 3
SHARPNESS = 8
"""Scores are at most about 1, which is too flat for a softmax."""


class Batch(NamedTuple):
    x: Tensor
    """B x T x FEATURES."""
    queries: Tensor
    """B x 1 x KEYS."""
    answers: Tensor
    """B."""


def right_answer(rule, state, batch):
    return (rule.read(state, batch.queries)[:, 0].argmax(-1) == batch.answers).float()


def recent_items(rule, state, batch):
    """The share of the last three items that the memory gives back."""
    keys, values = keys_and_values(batch.x)
    is_item = keys.sum(-1)
    is_recent = is_item * (is_item.flip(1).cumsum(1).flip(1) <= RECENT)
    return ((rule.read(state, keys).argmax(-1) == values.argmax(-1)) * is_recent).sum(1) / RECENT


def by_grpo(reward, shuffled=False):
    def signal(rule, gate, batch, params):
        rollouts = params["rollouts"]
        group = Batch(*(part.repeat_interleave(rollouts, 0) for part in batch))
        policy = torch.distributions.Normal(gate(group.x), params["noise"], validate_args=False)
        # A sample has no gradient, so the recurrence and the answer are outside the graph.
        actions = policy.sample()
        state = rule.write(rule.memory.start(len(actions)), group.x, actions)
        rewards = reward(rule, state, group).view(-1, rollouts)
        if shuffled:
            rewards = rewards.gather(1, torch.rand_like(rewards).argsort(1))
        return grpo.loss(policy.log_prob(actions).sum((1, 2)).view_as(rewards), rewards)

    return signal


def backprop(rule, gate, batch, params):
    state = rule.write(rule.memory.start(len(batch.x)), batch.x, gate(batch.x))
    return nn.functional.cross_entropy(SHARPNESS * rule.read(state, batch.queries)[:, 0], batch.answers)


def prediction(rule, gate, batch, params):
    """Backpropagation from predicting each item's value, given its key and the state before it."""
    state, before = rule.memory.start(len(batch.x)), []
    keys, values = keys_and_values(batch.x)
    inputs = rule.inputs(keys, values, gate(batch.x))
    for event in zip(*(part.unbind(1) for part in inputs.values()), strict=True):
        before.append(state[rule.matrix])
        state = rule.memory.step(state, **dict(zip(inputs, event, strict=True)))
    scores = rule.read({rule.matrix: torch.stack(before, 1)}, keys[:, :, None])[:, :, 0]
    is_item = keys.any(-1)
    # A repeat is a matter of chance, so these scores are not sharpened as far as an answer's.
    return nn.functional.cross_entropy(SHARPNESS / 4 * scores[is_item], values[is_item].argmax(-1))


SIGNALS = {
    "reward": by_grpo(right_answer),
    "recency": by_grpo(recent_items),
    "shuffled": by_grpo(right_answer, shuffled=True),
    "prediction": prediction,
    "backprop": backprop,
    "constant": backprop,
}
