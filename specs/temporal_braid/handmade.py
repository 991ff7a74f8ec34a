"""Systems whose organisation is known, because it was built by hand. They show that the benchmark can fail a design."""

from dataclasses import dataclass

import numpy as np

from troth.braid import GLOBAL, KEYS, SELECTIVE, TREND_THRESHOLD, Event


@dataclass(frozen=True)
class Handmade:
    """It keeps each key's latest sign, the mode, and the sum of the readings, in the tensors that these fields name."""

    signs: str = "local.signs"
    mode: str = "event.mode"
    total: str = "history.total"
    forgets_trend_at: tuple[int, ...] = (GLOBAL,)

    def blank(self, run, state):
        idle = {f"{channel}.idle": np.zeros(()) for channel in ("local", "event", "history")}
        return idle | {self.signs: np.zeros(KEYS + 1), self.mode: np.zeros(()), self.total: np.zeros(())}

    def carry(self, run, state, carried, events):
        signs, mode, total = carried[self.signs], carried[self.mode], carried[self.total]
        for row, stream in enumerate(events):
            for event in map(Event._make, stream):
                if event.boundary:
                    signs[row], mode[row] = 0, 0
                if event.boundary in self.forgets_trend_at:
                    total[row] = 0
                if abs(event.command) == 1:
                    mode[row] = event.command
                signs[row, event.key] = event.sign
                total[row] += event.dt * event.reading
        return carried

    def answer(self, run, state, carried, queries):
        rows = zip(queries, carried[self.signs], carried[self.mode], carried[self.total], strict=True)
        return [self.one_answer(*row) for row in rows]

    def one_answer(self, query, signs, mode, total):
        order, trend = signs[query.get("key", 0)], np.sign(total) * (abs(total) > TREND_THRESHOLD)
        return int({"order": order, "mode": mode, "trend": trend, "product": order * mode * trend}[query["ask"]])


HANDMADE = {
    "true_braid": Handmade(),
    "monopoly": Handmade(mode="local.mode", total="local.total"),
    "eraser": Handmade(forgets_trend_at=(SELECTIVE, GLOBAL)),
}
