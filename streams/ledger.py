"""The writer's copy of a pool, which can go back to any entry since its last checkpoint."""

from fairlog.streams.records import Record, read_record
from fairlog.streams.replay import Replica


class Ledger(Replica):
    """Keeps its last checkpoint and the records since in memory, so going back needs no I/O."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._base: bytes | None = None
        self._base_seq = 0
        self._tail: list[bytes] = []

    def fold(self, record: Record) -> None:
        super().fold(record)
        # A restored journal has no checkpoints yet, and may not fit in memory.
        if self.checkpoints_behind() > 2:
            self.checkpoint()

    def advance(self, record: Record) -> None:
        super().advance(record)
        self._tail.append(record.data)

    def rewind(self, seq: int) -> None:
        """Replace the pool with one as it was after the entry `seq`."""
        del self._tail[seq - self._base_seq :]
        good = Replica.from_checkpoint(self._base) if self._base else Replica(self.name)
        with good.pool.catching_up():
            for data in self._tail:
                good.fold(read_record(data))
        self.pool, self.head, self.policy = good.pool, good.head, good.policy
        self.tail_bytes = good.tail_bytes

    def _checkpointed(self, sealed: bytes, snapshot_bytes: int) -> None:
        super()._checkpointed(sealed, snapshot_bytes)
        self._base, self._base_seq, self._tail = sealed, self.pool.seq, []
