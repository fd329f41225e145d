"""The routes whose answers are streams: decisions as they are made, and the journal."""

import asyncio
import logging
import math
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec
from aiohttp import web

from fairlog.api.access import Caller
from fairlog.api.answers import Allowance, BadRequest, HistoryChanged, answer
from fairlog.api.feed import Feed, Position
from fairlog.api.payloads import visible_events
from fairlog.api.requests import CALLER, pool_name, query
from fairlog.domain.events import DEFAULT_POOL
from fairlog.domain.model.errors import FairlogError, quoted
from fairlog.domain.model.times import to_datetime
from fairlog.projections.reader import NoSuchPool
from fairlog.protocol import routes, wire
from fairlog.streams.errors import Archived, NotFound, PoolPaused
from fairlog.streams.service import Service

log = logging.getLogger(__name__)

MAX_WATCHERS = 4096
MAX_EXPORTS = 16
STALL_SECONDS = 60.0
_WRITE_BYTES = 256 * 1024
_POSITION = re.compile(r"(\d{1,18})|([^/]+)/([1-9]\d{0,17})/(\d{1,18})", re.ASCII)


class Streams:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._feed = Feed(service)
        self._watchers = Allowance("decision streams", MAX_WATCHERS)
        self._exports = Allowance("exports", MAX_EXPORTS)

    def close(self) -> None:
        self._feed.close()

    async def decisions(self, request: web.Request) -> web.StreamResponse:
        pool, asked = pool_name(request), query(request, wire.StreamQuery)
        after = request.headers.get("Last-Event-ID") or asked.after
        try:
            head = await self._head(pool)
        except PoolPaused:
            if not after:
                raise
            head = None  # its journal can still be read
        if after:
            position = await self._resumed(pool, _position(pool, after))
        else:
            position = Position(head.seq if head else 0)
        until = math.inf if asked.until is None else asked.until
        with self._watchers.take():
            await self._check_history(pool, asked)
            events = self._events(request[CALLER], pool, head, position, until)
            return await _send(request, routes.EVENT_STREAM, events)

    async def journal(self, request: web.Request) -> web.StreamResponse:
        pool, asked = pool_name(request), query(request, wire.JournalQuery)
        request[CALLER].check_reads_journal()
        if pool != DEFAULT_POOL and pool not in await self._service.journal.pools():
            raise NoSuchPool(pool)
        with self._exports.take():
            return await _send(request, routes.JSON_LINES, self._lines(pool, asked))

    async def beginning(self, request: web.Request) -> web.Response:
        query(request, wire.Query)
        return answer(await self._service.journal.beginning(pool_name(request)))

    async def checkpoint(self, request: web.Request) -> web.Response:
        pool, asked = pool_name(request), query(request, wire.CheckpointQuery)
        request[CALLER].check_reads_journal()
        with self._exports.take():
            found = self._service.journal.checkpoints(pool, seq=asked.seq, time=asked.time)
            async with aclosing(found):
                return web.Response(body=await anext(found, b""), content_type=routes.BYTES)

    async def _resumed(self, pool: str, position: Position) -> Position:
        """Past what is archived, unless the reader would miss decisions by that."""
        beginning = await self._service.journal.beginning(pool)
        if beginning is None or position.seq >= beginning.seq:
            return position
        beginning.refuse_missed(position.seq + 1, position.decisions)
        return Position(beginning.seq)

    async def _check_history(self, pool: str, asked: wire.StreamQuery) -> None:
        """A restored or new journal gives old seqs to other entries, which would be skipped."""
        if (asked.seen_seq is None) != (asked.seen_time is None):
            raise BadRequest("give both seenSeq and seenTime, or neither")
        if not asked.seen_seq:
            return
        try:
            time = to_datetime((await self._service.journal.record(pool, asked.seen_seq)).time)
        except Archived:
            return
        except NotFound:
            time = None
        if time != asked.seen_time:
            raise HistoryChanged(
                f"the journal of pool {pool} was restored or replaced, and no longer has the seq "
                f"{asked.seen_seq} that was read from it; list its workloads, and follow from there"
            )

    async def _head(self, pool: str) -> wire.Seen | None:
        """A pool that is yet to begin can be watched too."""
        try:
            replica = await self._service.replica(pool)
        except NotFound:
            return None
        return wire.Seen(seq=replica.seq, time=to_datetime(replica.clock)) if replica.seq else None

    async def _events(
        self, caller: Caller, pool: str, head: wire.Seen | None, position: Position, until: float
    ) -> AsyncGenerator[bytes, None]:
        first = wire.HEAD_COMMENT + msgspec.json.encode(head) if head else b": open"
        # An id with no data is no event, but lets a reader resume even before the first one.
        yield first + (b"\n\n" if position.decisions else b"\nid: %d\n\n" % position.seq)
        async with aclosing(self._feed.watch(pool, position, until)) as chunks:
            async for chunk in chunks:
                yield visible_events(caller, chunk)

    async def _lines(self, pool: str, asked: wire.JournalQuery) -> AsyncGenerator[bytes, None]:
        left = None if asked.until is None else max(0, asked.until - asked.after)
        async with aclosing(self._service.journal.read(pool, asked.after)) as batches:
            async for batch in batches:
                yield b"\n".join([*batch[:left], b""])
                if left is not None and (left := left - len(batch)) <= 0:
                    return


def _position(pool: str, text: str) -> Position:
    match = _POSITION.fullmatch(text)
    if not match or match[2] not in (None, pool):
        raise BadRequest(f"{quoted(text)} is neither a seq nor the id of a decision of pool {pool}")
    return Position(int(match[1])) if match[1] else Position(int(match[3]) - 1, int(match[4]))


async def _send(
    request: web.Request, media_type: str, chunks: AsyncGenerator[bytes, None]
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": media_type, "X-Accel-Buffering": "no"})
    async with aclosing(chunks):
        # Until the headers have gone, a failure can still be a proper answer.
        first = await anext(chunks, b"")
        try:
            await response.prepare(request)
            await _write(response, first)
            async for chunk in chunks:
                await _write(response, chunk)
        except Exception as error:
            # A clean end would pass a cut export off as whole.
            if request.transport:
                request.transport.abort()
            if not isinstance(error, TimeoutError | ConnectionError):
                trace = not isinstance(error, FairlogError)
                log.warning("a stream was cut: %s", error, exc_info=trace)
    return response


async def _write(response: web.StreamResponse, data: bytes) -> None:
    for start in range(0, len(data), _WRITE_BYTES):
        async with asyncio.timeout(STALL_SECONDS):
            await response.write(data[start : start + _WRITE_BYTES])
    # A write to a fast reader never waits, and the engine may share this loop.
    await asyncio.sleep(0)
