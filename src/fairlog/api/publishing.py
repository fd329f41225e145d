"""The routes that take an event: for good, or as a dry run."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from msgspec import Raw

from fairlog.api import wire
from fairlog.api.access import Role
from fairlog.api.answers import CALLER, Allowance, BadRequest, TooLarge, answer, pool_name, query
from fairlog.domain.events import ConfigApplied, parts_of
from fairlog.domain.limits import MAX_EVENT_BYTES
from fairlog.domain.pool import Pool
from fairlog.domain.reading import for_pool, read_event
from fairlog.streams.errors import NotFound
from fairlog.streams.service import Service

MAX_BYTES_UNDER_WAY = 256 * 1024 * 1024
BODY_SECONDS = 30.0
# What a request costs however small its body, so that the one bound also limits their number.
_REQUEST_BYTES = 32 * 1024

Answered = Callable[[str, int, float], None]
"""Told the pool, the seq and the seconds taken of each event that was answered."""


class Publishing:
    def __init__(self, service: Service, answered: Answered) -> None:
        self._service = service
        self._answered = answered
        self._bytes = Allowance("events", MAX_BYTES_UNDER_WAY)

    async def event(self, request: web.Request) -> web.Response:
        pool, clock = pool_name(request), asyncio.get_running_loop().time
        async with self._body(request) as data:
            began = clock()
            outcome = await self._service.publish(pool, data, request[CALLER].name)
        self._answered(pool, outcome.seq, clock() - began)
        receipt = {
            "id": outcome.id,
            "seq": outcome.seq,
            "decisions": [*map(Raw, outcome.decisions)],
        }
        return answer(receipt | {"duplicate": True} if outcome.duplicate else receipt)

    async def dry_run(self, request: web.Request) -> web.Response:
        name = pool_name(request)
        async with self._body(request) as data:
            _, event = for_pool(read_event(data), name)
            try:
                pool = await self._service.replica(name)
            except NotFound:
                if not any(isinstance(part, ConfigApplied) for part in parts_of(event)):
                    raise
                pool = Pool(name)
            return answer(
                {"seq": pool.seq, "decisions": pool.dry_run(event, time.time_ns() // 1000)}
            )

    @asynccontextmanager
    async def _body(self, request: web.Request) -> AsyncIterator[bytes]:
        """The event, if the caller may send it. Its bytes count as under way meanwhile."""
        if request.query_string:
            query(request, wire.Query)
        size = MAX_EVENT_BYTES if request.content_length is None else request.content_length
        if size > MAX_EVENT_BYTES:
            raise _too_large()
        with self._bytes.take(size + _REQUEST_BYTES):
            data = await _read(request)
            caller = request[CALLER]
            if caller.role is not Role.ADMIN:
                caller.check_may_send(read_event(data))
            yield data


async def _read(request: web.Request) -> bytes:
    if "Content-Encoding" in request.headers:
        raise BadRequest("the body has a Content-Encoding; send it as plain JSON")
    try:
        if request.content.is_eof():  # Nearly always, and then a timer would only cost time.
            return await request.read()
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise _too_large() from None
    except (TimeoutError, ConnectionError, web.RequestPayloadError):
        raise BadRequest("the body did not arrive whole; send the event again") from None


def _too_large() -> TooLarge:
    return TooLarge(f"the event is over {MAX_EVENT_BYTES} bytes; split it")
