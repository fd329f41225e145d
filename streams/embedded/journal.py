"""All pools' journals and checkpoints in one SQLite file.

Every call runs on the event loop's own thread, and no statement stays open across an `await`.
"""

import asyncio
import glob
import logging
from collections.abc import AsyncGenerator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from fairlog.domain.model.errors import FairlogError
from fairlog.streams.checkpoints import Label, read_label
from fairlog.streams.embedded import database
from fairlog.streams.errors import Damaged, Unavailable
from fairlog.streams.journal import BATCH_BYTES, Cut, Journal
from fairlog.streams.records import Record, read_heading
from fairlog.streams.replay import last_before

log = logging.getLogger(__name__)

_LAST = 2**63 - 1
_POLL_SECONDS = 0.2
_SEARCH_RECORDS = 10_000
_DELETE_RECORDS = 2000
_VACUUM_PAGES = 500
# A writer that waits for SQLite's lock looks again after up to 25 ms, in its first 0.1 s.
_GIVE_WAY_SECONDS = 0.03
_INSERT = "INSERT INTO records (pool, seq, data) VALUES (?, ?, ?)"
_MOVE_HEAD = "INSERT OR REPLACE INTO pools VALUES (?, ?)"


class SqliteJournal(Journal):
    """One process may append. Any number may read beside it."""

    def __init__(self, folder: Path, *, writable: bool = True, beside: bool = False) -> None:
        """With `beside` it takes no lock, and may only archive."""
        self._path = folder / database.FILE_NAME
        self._grown = asyncio.Event()
        self._locked = writable and not beside
        with ExitStack() as stack:
            if self._locked:
                stack.enter_context(database.lock(folder))
                self.keep_checkpoint = self.save_checkpoint
            connection = database.connect(folder, writable=writable, create=self._locked)
            self._db = stack.enter_context(closing(connection))
            self._resources = stack.pop_all()

    @classmethod
    def to_archive(cls, folder: Path) -> Self:
        """Open a journal that exists, beside its service if that runs."""
        database.connect(folder, writable=False, create=False).close()
        try:
            return cls(folder)
        except database.InUse:
            return cls(folder, beside=True)

    async def close(self) -> None:
        self._resources.close()

    def heads(self) -> dict[str, int]:
        """Each pool's last `seq`."""
        return dict(self._query("SELECT pool, seq FROM pools ORDER BY pool"))

    async def pools(self) -> list[str]:
        return list(self.heads())

    async def beginning(self, pool: str) -> Label | None:
        rows = self._query("SELECT CAST(label AS BLOB) FROM archived WHERE pool = ?", pool)
        return read_label(rows[0][0]) if rows else None

    async def read(self, pool: str, after: int = 0) -> AsyncGenerator[list[bytes], None]:
        # The head is stored apart from the records, so that the loss of the last ones shows.
        head = self._head(pool)
        while after < head:
            rows = self._batch(
                "SELECT seq, CAST(data AS BLOB) FROM records"
                " WHERE pool = ? AND seq > ? AND seq <= ? ORDER BY seq",
                (pool, after, head),
            )
            # Asked after each batch, since an archiver may be at work.
            if beginning := await self.beginning(pool):
                beginning.refuse_earlier(after)
            if not rows:
                raise Damaged(f"pool {pool}: the records from seq {after + 1} to {head} are gone")
            after = rows[-1][0]
            yield [data for _, data in rows]
            await asyncio.sleep(0)

    async def mentioning(
        self, pool: str, text: bytes, after: int = 0, until: int | None = None
    ) -> AsyncGenerator[list[bytes], None]:
        after = max(after, await self.first_after(pool))
        last = min(self._head(pool), _LAST if until is None else until)
        # GLOB searches three times as fast as instr().
        pattern = f"*{glob.escape(text.decode())}*"
        while after < last:
            end = min(last, after + _SEARCH_RECORDS)
            rows = self._batch(
                "SELECT seq, CAST(data AS BLOB) FROM records WHERE pool = ? AND seq > ?"
                " AND seq <= ? AND CAST(data AS TEXT) GLOB ? ORDER BY seq",
                (pool, after, end, pattern),
            )
            if rows:
                yield [data for _, data in rows]
            after = rows[-1][0] if rows else end
            await asyncio.sleep(0)

    async def follow(
        self, after: Mapping[str, int], *, gather: bool = False
    ) -> AsyncGenerator[tuple[str, list[bytes]], None]:
        after = {p: max(after.get(p, 0), await self.first_after(p)) for p in self.heads()}
        position = self._first_unread(after) - 1
        while True:
            rows = self._batch(
                "SELECT position, pool, seq, CAST(data AS BLOB) FROM records"
                " WHERE position > ? ORDER BY position",
                (position,),
            )
            if not rows:
                await self._growth()
                continue
            position = rows[-1][0]
            batches: dict[str, list[bytes]] = {}
            for _, pool, seq, data in rows:
                if seq > (last := after.get(pool, 0)):
                    if seq > last + 1 and (beginning := await self.beginning(pool)):
                        beginning.refuse_earlier(last)
                    after[pool] = seq
                    batches.setdefault(pool, []).append(data)
            for batch in batches.items():
                yield batch
            await asyncio.sleep(0)

    async def checkpoints(
        self, pool: str, *, seq: int | None = None, time: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        seq = _LAST if seq is None else min(seq, _LAST)
        first = await self.first_after(pool)
        try:
            while rows := self._query(
                "SELECT seq, CAST(data AS BLOB) FROM checkpoints WHERE pool = ?"
                " AND seq BETWEEN ? AND ? AND time <= ? ORDER BY seq DESC LIMIT 1",
                *(pool, first, seq, _LAST if time is None else max(-_LAST, min(time, _LAST))),
            ):
                yield rows[0][1]
                seq = rows[0][0] - 1
        except Damaged as damage:
            log.warning("pool %s: its checkpoints cannot be read: %s", pool, damage)

    async def restore(self, records: Iterable[bytes]) -> None:
        taken, heads = self.heads(), {}
        with self._transaction():
            for data in records:
                heading = read_heading(data)
                if heading.pool in taken:
                    raise FairlogError(
                        f"{self._path.parent} already has a journal of pool {heading.pool}: "
                        "restore into a fresh folder"
                    )
                self._db.execute(_INSERT, (heading.pool, heading.seq, data))
                heads[heading.pool] = heading.seq
            self._db.executemany(_MOVE_HEAD, heads.items())

    async def cuts(self, before: int) -> AsyncGenerator[Cut, None]:
        for pool in self.heads():
            if seq := await last_before(self, pool, before):
                yield Cut({pool: seq}, self._drop)
        await self._shrink()

    async def _drop(self, checkpoints: Mapping[str, bytes]) -> None:
        """The first commit moves the beginning. Rows that a kill leaves before it are unread."""
        for pool, sealed in checkpoints.items():
            label = read_label(sealed)
            with self._transaction():
                if beginning := await self.beginning(pool):
                    beginning.refuse_earlier(label.seq)  # another archiver was quicker
                self._put_checkpoint(label, sealed)
                self._db.execute(
                    "INSERT OR REPLACE INTO archived VALUES (?, ?)",
                    (pool, sealed.partition(b"\n")[0]),
                )
            await self._delete("checkpoints", pool, label.seq - 1, 1)
            await self._delete("records", pool, label.seq, _DELETE_RECORDS)

    async def _delete(self, table: str, pool: str, seq: int, rows: int) -> None:
        """A little at a time, so that a running service waits little for its turn to write."""
        # The last record stays, or its position would be given out again.
        statement = (
            f"DELETE FROM {table} WHERE rowid IN (SELECT rowid FROM {table} WHERE pool = ?"
            " AND seq <= ? AND (? = 'checkpoints' OR rowid < (SELECT max(position) FROM records))"
            " LIMIT ?) RETURNING seq"
        )
        while self._query(statement, pool, seq, table, rows):
            await self._give_way()
            await self._vacuum()

    async def _vacuum(self) -> None:
        """Call often: SQLite searches all free pages for each one that it gives back."""
        [(incremental,)] = self._query("PRAGMA auto_vacuum")
        while incremental and self._query("PRAGMA freelist_count") != [(0,)]:
            with database.translated(self._path):
                self._db.executescript(f"PRAGMA incremental_vacuum({_VACUUM_PAGES})")
            await self._give_way()

    async def _shrink(self) -> None:
        """Give free pages back to the file system."""
        await self._vacuum()
        # A file of version 1 can only be written anew, for which a service would wait too long.
        if self._locked and self._query("PRAGMA freelist_count") != [(0,)]:
            self._query("PRAGMA auto_vacuum = INCREMENTAL")
            self._query("VACUUM")
        self._query("PRAGMA wal_checkpoint(TRUNCATE)")

    async def _give_way(self) -> None:
        await asyncio.sleep(0 if self._locked else _GIVE_WAY_SECONDS)

    def _put_checkpoint(self, label: Label, sealed: bytes) -> None:
        self._db.execute(
            "INSERT OR REPLACE INTO checkpoints VALUES (?, ?, ?, ?)",
            (label.pool, label.seq, label.time, sealed),
        )

    def append(self, records: Sequence[Record]) -> None:
        """Make these durable, all or none. Raises `Unavailable` or `Damaged`."""
        with self._transaction():
            self._db.executemany(_INSERT, [(each.pool, each.seq, each.data) for each in records])
            self._db.executemany(_MOVE_HEAD, {each.pool: each.seq for each in records}.items())
        self._grown.set()
        self._grown = asyncio.Event()

    def save_checkpoint(self, sealed: bytes) -> None:
        """Keep a checkpoint if there is room. Without it, recovery is slower and no worse."""
        label = read_label(sealed)
        try:
            with self._transaction():
                self._put_checkpoint(label, sealed)
        except (Unavailable, Damaged) as error:
            log.warning("pool %s: no checkpoint at seq %d: %s", label.pool, label.seq, error)

    def probe(self, size: int) -> None:
        """Write this many bytes and drop them again. Raises as `append` would."""
        # Moving the log into the file lets the log's space be used again.
        with suppress(Unavailable):
            self._query("PRAGMA wal_checkpoint")
        with self._transaction():
            self._db.execute(
                "INSERT OR REPLACE INTO checkpoints VALUES ('', 0, 0, randomblob(?))", (size,)
            )
        with self._transaction():
            self._db.execute("DELETE FROM checkpoints WHERE pool = ''")

    def _head(self, pool: str) -> int:
        [(seq,)] = self._query("SELECT seq FROM pools WHERE pool = ?", pool) or [(0,)]
        return int(seq)

    def _first_unread(self, after: Mapping[str, int]) -> int:
        """The position of the earliest record that a follower lacks, or the next to be written."""
        [(first,)] = self._query("SELECT coalesce(max(position), 0) + 1 FROM records")
        for pool in self.heads():
            for (position,) in self._query(
                "SELECT position FROM records WHERE pool = ? AND seq > ? ORDER BY seq LIMIT 1",
                *(pool, min(after.get(pool, 0), _LAST)),
            ):
                first = min(first, position)
        return int(first)

    async def _growth(self) -> None:
        # Only this process's writes set the event, so a reader beside the writer has to poll.
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await self._grown.wait()

    def _query(self, statement: str, *parameters: object) -> list[Any]:
        with database.translated(self._path):
            return self._db.execute(statement, parameters).fetchall()

    def _batch(self, statement: str, parameters: Sequence[object]) -> list[Any]:
        """The first rows of a query whose last column is a record."""
        rows, size = [], 0
        with database.translated(self._path), closing(self._db.cursor()) as cursor:
            for row in cursor.execute(statement, parameters):
                rows.append(row)
                size += len(row[-1])
                if size >= BATCH_BYTES:
                    break
        return rows

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with database.translated(self._path), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield
