"""Each memory alone, behind the same embedding and readout.

To add your own, define its class here, and add its name to the list in contract.yaml.
"""

from troth import memories
from troth.braid.learner import Learner
from troth.braid.network import Channel


def channels(params):
    memory = globals().get(params["memory"]) or getattr(memories, params["memory"])
    return {"memory": Channel(memory, params["size"])}


LEARNER = Learner(channels)
learn, blank, carry, answer = LEARNER.learn, LEARNER.blank, LEARNER.carry, LEARNER.answer
