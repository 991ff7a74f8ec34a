"""The learned braid, its matched rivals, and three hand-built systems."""

from handmade import HANDMADE

from troth.braid import GLOBAL, SELECTIVE
from troth.braid.learner import Learner
from troth.braid.network import Channel
from troth.memories import DecayBank, GatedRecurrence, LocalAttention

SIZES = {"local": 193, "event": 4, "history": 12}  # a window of 24 events, and 209 numbers in all
SINGLES = {"attention": LocalAttention, "gated": GatedRecurrence, "decay": DecayBank}
EPISODE, BASELINE = (SELECTIVE, GLOBAL), (GLOBAL,)


def channels(params):
    if params["design"] in SINGLES:
        return {"memory": Channel(SINGLES[params["design"]], sum(SIZES.values()), BASELINE)}
    local, history = (BASELINE, EPISODE) if params["design"] == "shuffled" else (EPISODE, BASELINE)
    return {
        "local": Channel(LocalAttention, SIZES["local"], local),
        "event": Channel(GatedRecurrence, SIZES["event"], EPISODE),
        "history": Channel(DecayBank, SIZES["history"], history, steered_by="event"),
    }


LEARNER = Learner(channels)
learn = LEARNER.learn


def system(run):
    return HANDMADE.get(run.params["design"], LEARNER)


def blank(run, state):
    return system(run).blank(run, state)


def carry(run, state, carried, events):
    return system(run).carry(run, state, carried, events)


def answer(run, state, carried, queries):
    return system(run).answer(run, state, carried, queries)
