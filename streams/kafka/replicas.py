"""Copies of the pools that somebody has asked about, kept current from the journal."""

import asyncio

from fairlog.domain.pool import Pool
from fairlog.streams import replay
from fairlog.streams.journal import History
from fairlog.streams.records import read_record


class Replicas:
    def __init__(self, history: History) -> None:
        self._history = history
        self._live: dict[str, replay.Replica] = {}
        self._loading: dict[str, asyncio.Task[Pool]] = {}
        self._missed: dict[str, list[bytes]] = {}
        """The lines that came while a pool was loading."""

    async def get(self, pool: str) -> Pool:
        if replica := self._live.get(pool):
            return replica.pool
        if pool not in self._loading:
            self._missed[pool] = []
            self._loading[pool] = asyncio.create_task(self._load(pool))
        # Shielded, so that a pool which loads more slowly than its askers give up still loads.
        return await asyncio.shield(self._loading[pool])

    def fold(self, pool: str, line: bytes) -> None:
        """Take a new line of the journal. One that the replica has already is passed over."""
        if pool in self._missed:
            self._missed[pool].append(line)
        elif replica := self._live.get(pool):
            try:
                _fold_if_new(replica, line)
            except Exception:
                del self._live[pool]  # whoever asks next loads it again, and is told the cause

    async def _load(self, pool: str) -> Pool:
        try:
            replica = await replay.load(self._history, pool)
            for line in self._missed[pool]:
                _fold_if_new(replica, line)
        finally:
            del self._loading[pool], self._missed[pool]
        if replica.pool.seq:
            self._live[pool] = replica
        return replica.pool


def _fold_if_new(replica: replay.Replica, line: bytes) -> None:
    record = read_record(line)
    if record.seq > replica.pool.seq:
        replica.fold(record)
