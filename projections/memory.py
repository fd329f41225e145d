"""Views in this process's memory."""

from collections import defaultdict, deque
from itertools import islice

from sortedcontainers import SortedList

from fairlog.projections.store import END, KEPT_DECISIONS, Change, Content, Found, Overtaken, Table


class _Held:
    def __init__(self) -> None:
        self.summary: bytes | None = None
        self.rows: defaultdict[Table, dict[str, bytes]] = defaultdict(dict)
        self.index: SortedList[str] = SortedList()
        self.samples: SortedList[str] = SortedList()
        self.decisions: deque[bytes] = deque(maxlen=KEPT_DECISIONS)


class MemoryStore:
    def __init__(self) -> None:
        self._pools: dict[str, _Held] = {}

    def _held(self, pool: str) -> _Held:
        return self._pools.get(pool) or _Held()

    async def summaries(self) -> dict[str, bytes]:
        return {name: held.summary for name, held in self._pools.items() if held.summary}

    async def write(self, pool: str, change: Change) -> None:
        held = self._held(pool)
        if held.summary != change.before:
            raise Overtaken(pool)
        self._pools[pool] = held
        held.summary = change.summary
        for table, name in change.rows_removed:
            held.rows[table].pop(name, None)
        for table, rows in change.rows.items():
            held.rows[table].update(rows)
        for entry in change.index_removed:
            held.index.remove(entry)
        held.index.update(change.index)
        for entry in change.samples_removed:
            held.samples.remove(entry)
        held.samples.update(change.samples)
        held.decisions.extend(change.decisions)

    async def drop(self, pool: str) -> None:
        self._pools.pop(pool, None)

    async def content(self, pool: str) -> Content:
        held = self._held(pool)
        rows = {table: dict(held.rows[table]) for table in Table}
        return Content(
            held.summary, rows, list(held.index), list(held.samples), list(held.decisions)
        )

    async def summary(self, pool: str) -> bytes | None:
        return self._held(pool).summary

    async def row(self, pool: str, table: Table, name: str) -> Found:
        held = self._held(pool)
        row = held.rows[table].get(name)
        return Found(held.summary, [row] if row else [])

    async def scan(self, pool: str, table: Table, prefix: str, after: str, limit: int) -> Found:
        held = self._held(pool)
        end = prefix + END
        entries = list(islice(held.index.irange(max(prefix, after), end, (False, False)), limit))
        rows = [held.rows[table][entry.rpartition(" ")[2]] for entry in entries]
        total = held.index.bisect_left(end) - held.index.bisect_left(prefix)
        return Found(held.summary, rows, total, entries[-1] if entries else "")

    async def samples(self, pool: str, prefix: str) -> Found:
        held = self._held(pool)
        return Found(held.summary, [s.encode() for s in held.samples.irange(prefix, prefix + END)])

    async def decisions(self, pool: str, limit: int) -> Found:
        held = self._held(pool)
        return Found(held.summary, list(held.decisions)[-limit:])
