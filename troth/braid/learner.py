"""A network as the subject of a study."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch

from troth.braid.network import Channel, Network, as_events, as_queries
from troth.braid.training import Regime, train
from troth.memories import State
from troth.runners.workers.subject import Answer, Run


@dataclass(frozen=True)
class Learner:
    """The four functions of a subject. The params give `parameters`, and any field of `Regime`."""

    channels: Callable[[Mapping[str, Any]], Mapping[str, Channel]]
    """From a condition's params to its channels."""

    def _network(self, run: Run, state: State | None = None) -> Network:
        network = Network(self.channels(run.params), run.params["parameters"])
        if state is not None:
            network.load_state_dict(state)
        return network

    def learn(self, run: Run, rows: list[dict[str, Any]]) -> State:
        """The weights are kept in 16 bits, which halves the record."""
        network, settings = self._network(run), {field.name for field in fields(Regime)} & set(run.params)
        train(network, rows, Regime(**{name: run.params[name] for name in settings}), run.log)
        return {name: weights.half() for name, weights in network.state_dict().items()}

    def blank(self, run: Run, state: State) -> State:
        return self._network(run, state).blank()

    def carry(self, run: Run, state: State, carried: State, events: list[Any]) -> State:
        with torch.no_grad():
            return self._network(run, state).carry(carried, as_events(events))

    def answer(self, run: Run, state: State, carried: State, queries: list[Any]) -> list[Answer]:
        """With several channels, each answer has the number from_CHANNEL: that channel's share in it."""
        answers, shares = self._network(run, state).answer(carried, as_queries(queries))
        shares = shares if len(shares) > 1 else {}
        return [
            Answer(answer, {f"from_{name}": round(share[index], 1) for name, share in shares.items()})
            for index, answer in enumerate(answers)
        ]
