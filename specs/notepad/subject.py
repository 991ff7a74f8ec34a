"""Train the notepad's table by GRPO, and play it. The conditions differ in the reward alone."""

import numpy as np
from episodes import LENGTH, SLOTS
from notepad import EMPTY, SITUATIONS, SKIP, category_of, chances, code, sample, situation, type_of, written

from troth import grpo

EPISODES_PER_POINT = 200


def recall_reward(pads, items, wanted):
    return (pads == wanted).any(-1)


def recency_reward(pads, items, wanted):
    return (pads[..., None] == items[-SLOTS:]).any(-1).mean(-1)


REWARDS = {"recall": recall_reward, "recency": recency_reward}


def learn(run, rows):
    rng, table, earned = np.random.default_rng(run.seed), np.zeros((SITUATIONS, SKIP + 1)), []
    for step, row in enumerate(rows, 1):
        items = np.array([code(category, type_) for _, category, type_ in row["input"]["events"]])
        policy = chances(table)
        pads, situations, actions = roll_out(policy, items, run.params["rollouts"], rng)
        rewards = REWARDS[run.params["reward"]](pads, items, code(row["input"]["query"], row["expected"]))
        # For a softmax, the gradient of an action's log probability is its one-hot row less the probabilities.
        gradients = np.eye(SKIP + 1)[actions] - policy[situations]
        np.add.at(table, situations, run.params["lr"] * grpo.weights(rewards)[:, None] * gradients)
        earned.append(rewards)
        if step % EPISODES_PER_POINT == 0:
            run.log(step=step, reward=np.mean(earned[-EPISODES_PER_POINT:]))
    return {"table": table}


def roll_out(policy, items, rollouts, rng):
    """A group's last notepads, and the situations that it met and the actions that it took, both items x rollouts."""
    pads, situations, actions = np.full((rollouts, SLOTS), EMPTY), [], []
    for item in items:
        situations.append(situation(pads, item))
        actions.append(sample(policy[situations[-1]], rng))
        pads = written(pads, item, actions[-1])
    return pads, np.array(situations), np.array(actions)


def blank(run, state):
    return {"slots": np.full(SLOTS, EMPTY)}


def carry(run, state, carried, events):
    pads, policy = carried["slots"], chances(state["table"])
    for positions, categories, types in np.array(events).transpose(1, 2, 0):
        # Each event has a new process. Seeded by the seed alone, a stream would get the same draw at every position.
        rng = np.random.default_rng([run.seed, positions[0]])
        items = code(categories, types)
        actions = sample(policy[situation(pads, items)], rng)
        before, pads = pads, written(pads, items, actions)
        count(run, positions, categories, actions != SKIP, before, pads)
    return {"slots": pads}


def count(run, positions, categories, wrote, before, after):
    """Declare where each write fell, and what the notepad did with each kind of item."""
    run.count(writes=wrote, **{f"wrote_{place}": wrote & (positions == place) for place in range(1, LENGTH + 1)})
    repeated = (category_of(before) == categories[:, None]).any(-1)
    room = (before == EMPTY).sum(-1)
    filled = (after == EMPTY).sum(-1) < room
    cases = {"new": ~repeated, "repeat_with_room": repeated & (room > 0), "repeat_when_full": repeated & (room == 0)}
    deeds = {"skip": ~wrote, "fill": filled, "overwrite": wrote & ~filled}
    run.count(**{f"{case}_{deed}": met & done for case, met in cases.items() for deed, done in deeds.items()})


def answer(run, state, carried, queries):
    pads = zip(carried["slots"], queries, strict=True)
    return [type_of(pad[category_of(pad) == query]).tolist() for pad, query in pads]
