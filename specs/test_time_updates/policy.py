"""A policy that adds digits a step at a time, writing each running total, and TTRL on it."""

import torch
from classifier import descend
from torch import nn
from torch.nn.functional import cross_entropy, one_hot

import troth
from troth import grpo

VOTERS = 64


class Policy(nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.term = nn.Embedding(10, 32), nn.Embedding(10, 32)
        self.next = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 10))

    def forward(self, totals, terms):
        return self.next(self.total(totals) * self.term(terms))

    def roll_out(self, problems, group, is_greedy=False):
        """The last total, and the log probability of the steps to it. Both are problems x group."""
        totals, *terms = problems.T[..., None].expand(-1, -1, group)
        log_probability = 0
        for term in terms:
            choice = torch.distributions.Categorical(logits=self(totals, term))
            totals = choice.mode if is_greedy else choice.sample()
            log_probability = log_probability + choice.log_prob(totals)
        return totals, log_probability


def problems_of(texts):
    return torch.tensor([list(map(int, text.split("+"))) for text in texts])


def majority(totals):
    """Ties are broken at random, so that no digit is favoured."""
    return (one_hot(totals, 10).sum(1) + torch.rand(len(totals), 10) / 2).argmax(1, keepdim=True)


def learn(run, rows):
    terms, totals = problems_of([row["input"] for row in rows]), torch.tensor([row["totals"] for row in rows])
    policy = Policy()
    optimiser = torch.optim.Adam(policy.parameters(), 0.01)
    for step in range(run.params["policy_steps"]):
        loss = cross_entropy(policy(totals[:, :-1], terms[:, 1:]).flatten(0, 1), totals[:, 1:].flatten())
        descend(optimiser, loss)
        if step % 5 == 0:
            run.log(step=step, loss=loss)
    return policy.state_dict()


def ttrl(run, state, inputs):
    """GRPO on the test problems, where a rollout is rewarded for agreeing with its group's vote. Then answer them."""
    policy, problems = Policy(), problems_of(inputs)
    policy.load_state_dict(state)
    run.watch(policy)
    optimiser = torch.optim.Adam(policy.parameters(), run.params["lr"])
    for step in range(run.params["updates"]):
        totals, log_probabilities = policy.roll_out(problems[torch.randperm(len(problems))[:32]], run.params["group"])
        rewards = (totals == majority(totals)).float()
        descend(optimiser, grpo.loss(log_probabilities, rewards))
        if step % 10 == 0:
            run.log(step=step, agreement=rewards.mean())
    return answers(policy, problems, run.params["decode"])


@torch.no_grad()
def answers(policy, problems, decode):
    """The confidence in an answer is the share of new samples that give it."""
    samples, _ = policy.roll_out(problems, VOTERS if decode == "vote" else 1, is_greedy=decode == "greedy")
    chosen = majority(samples)
    confidences = (policy.roll_out(problems, VOTERS)[0] == chosen).float().mean(1)
    return [
        troth.Answer(str(total), {"confidence": confidence})
        for total, confidence in zip(chosen.flatten().tolist(), confidences.tolist(), strict=True)
    ]
