"""stream/1, for the records that name it: one order for all processes, and one process for each lesion."""

from troth.phases.stream.lesions import Peers, States, rows_of
from troth.phases.stream.player import Answered, Kind, Player
from troth.runners.workers.wire import Reply


class Player1(Player):
    _carries = 0

    def _turn(self, kind: Kind) -> int:
        self._carries += kind == "carry"
        return self._carries * (kind == "carry")

    def _in_order[T](self, rows: list[T]) -> list[T]:
        return rows

    def _strangers(self, peers: Peers) -> list[int]:
        """For each row, one of its peers at random, but never its own stream."""
        chance = self._chance("resample")
        drawn = (group[chance.randrange(len(group) - 1)] for group in peers)
        rows = zip(self.streams.of_row, peers, drawn, strict=True)
        return [group[-1] if other == stream else other for stream, group, other in rows]

    def _answer_all(self, intact: States, control: Player | None) -> Answered:
        by_row = rows_of(intact, self.streams.of_row)
        reply, printed = self._answer(by_row).model_copy(update={"log": list(self.log)}), self.printed
        lesioned = {
            lesion: self._answer(by_row | donor).answers for lesion, donor in self._donors(intact, control).items()
        }
        return Answered(reply, lesioned, printed)

    def _answer(self, by_row: States) -> Reply:
        order = self.data.secret_order
        queries = [self.data.rows[row]["input"]["query"] for row in order]
        return self._work("answer", queries, rows_of(by_row, order)).reply
