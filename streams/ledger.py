"""The writer's copy of a pool, which can go back to any entry since its last checkpoint."""

from fairlog.streams.checkpoints import Draft
from fairlog.streams.records import Record, read_record
from fairlog.streams.replay import Replica


class Ledger(Replica):
    """Keeps its last checkpoint and the records since in memory, so going back needs no I/O."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._base: Draft | None = None
        self._tail: list[bytes] = []

    def fold(self, record: Record) -> None:
        super().fold(record)
        # A restored journal has no checkpoints yet, and may not fit in memory.
        if self.checkpoints_behind() > 2:
            self.draft()

    def advance(self, record: Record) -> None:
        super().advance(record)
        self._tail.append(record.data)

    def rewind(self, seq: int) -> None:
        """Replace the pool with one as it was after the entry `seq`."""
        del self._tail[seq - (self._base.label.seq if self._base else 0) :]
        good = Replica.from_draft(self._base) if self._base else Replica(self.name)
        with good.pool.catching_up():
            for data in self._tail:
                good.fold(read_record(data))
        self.pool, self.head, self.policy = good.pool, good.head, good.policy
        self.tail_bytes = good.tail_bytes

    def _checkpointed(self, draft: Draft) -> None:
        super()._checkpointed(draft)
        self._base, self._tail = draft, []
