"""Server-sent decisions and the journal's export."""

import asyncio
import json
import socket
import sqlite3
from contextlib import aclosing, closing

import aiohttp
import pytest

from fairlog.api import feed, streaming
from fairlog.streams.embedded.database import FILE_NAME
from fairlog.streams.embedded.service import EmbeddedService
from fairlog.streams.records import read_record
from tests.api.conftest import POOL, next_ids, serving
from tests.servers.process import eventually
from tests.streams.stories import config, encode, submit

RESUMING = {
    "from now": ("", {}, "4/1 4/2"),
    "from the start": ("?after=0", {}, "2/1 2/2 3/1 3/2 4/1 4/2"),
    "after a seq": ("?after=2", {}, "3/1 3/2 4/1 4/2"),
    "within an entry": ("?after=default/2/1", {}, "2/2 3/1 3/2 4/1 4/2"),
    "after an entry's last": ("?after=default/3/2", {}, "4/1 4/2"),
    "the header overrides": ("?after=0", {"Last-Event-ID": "default/3/1"}, "3/2 4/1 4/2"),
}


@pytest.mark.parametrize(("query", "headers", "expected"), RESUMING.values(), ids=RESUMING)
async def test_resuming(api, query, headers, expected):
    for name in "ab":
        await api.publish(submit(name))
    async with api.session.get(f"{api.url}{POOL}/decisions/stream{query}", headers=headers) as sse:
        assert sse.content_type == "text/event-stream"
        await api.publish(config(), "other")
        await api.publish(submit("elsewhere"), "other")
        await api.publish(submit("c", payload="line\n\nid: 9\r\n"))
        assert await next_ids(sse, len(expected.split())) == expected.split()


async def test_an_idle_stream_says_where_it_is_and_that_it_lives(api, monkeypatch):
    monkeypatch.setattr(feed, "KEEP_ALIVE_SECONDS", 0.01)
    async with api.session.get(f"{api.url}{POOL}/decisions/stream") as sse:
        head = (await sse.content.readline()).removeprefix(b": head ")
        assert await sse.content.readexactly(16) == b"id: 1\n\n: alive\n\n"
    async with api.session.get(f"{api.url}{POOL}/journal") as export:
        assert json.loads(head) == {"seq": 1, "time": json.loads(await export.read())["time"]}


SEEN = {
    "an entry that it has": ("seenSeq=2&seenTime={}", 200),
    "one of another time": ("seenSeq=2&seenTime=2001-01-01T00:00:00Z", 409),
    "one past its end": ("seenSeq=3&seenTime={}", 409),
    "no time": ("seenSeq=2", 400),
    "no zone": ("seenSeq=2&seenTime=2001-01-01T00:00:00", 400),
}


@pytest.mark.parametrize(("seen", "status"), SEEN.values(), ids=SEEN)
async def test_a_stream_is_only_of_the_journal_that_the_reader_has_seen(api, seen, status):
    await api.publish(submit("a"))
    async with api.session.get(f"{api.url}{POOL}/journal?after=1") as export:
        query = seen.format(json.loads(await export.read())["decisions"][0]["time"])
    async with api.session.get(f"{api.url}{POOL}/decisions/stream?after=2&{query}") as sse:
        assert sse.status == status


async def test_a_slow_watcher_misses_nothing_and_holds_little(tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "INBOX_BYTES", 2000)
    service = EmbeddedService(tmp_path)
    await service.start()
    shared = feed.Feed(service)
    async with aclosing(shared.watch("default", feed.Position(0))) as slow:
        received = await anext(slow)
        for number in range(60):
            await service.publish("default", encode(submit(f"w{number}")))
        [inbox] = shared._inboxes["default"]
        assert len(inbox.entries) < 10
        while b"default/60/1" not in received:
            received += await anext(slow)
    await service.close()
    ids = [line for line in received.decode().splitlines() if line.startswith("id: ")]
    assert ids == [f"id: default/{seq}/1" for seq in range(1, 61)]


async def test_a_stalled_reader_delays_nobody_and_gives_up_its_place(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "MAX_WATCHERS", 1)
    monkeypatch.setattr(streaming, "STALL_SECONDS", 0.2)
    async with serving(tmp_path) as api:

        async def status():
            async with api.session.get(f"{api.url}{POOL}/decisions/stream") as response:
                return response.status

        async def has_room():
            # Decisions that repeat large payloads, until the kernel's buffers are full.
            big = [submit(f"w{next(numbers)}", cpu=0, payload="x" * 60_000) for _ in range(20)]
            await api.publish({"type": "Batch", "events": big})
            return await status() == 200

        numbers, loop = iter(range(2000)), asyncio.get_running_loop()
        await api.publish(config())
        with socket.socket() as stalled:
            stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            stalled.setblocking(False)
            await loop.sock_connect(stalled, ("127.0.0.1", int(api.url.rpartition(":")[2])))
            request = f"GET {POOL}/decisions/stream HTTP/1.1\r\nHost: localhost\r\n\r\n"
            await loop.sock_sendall(stalled, request.encode())
            assert await loop.sock_recv(stalled, 12) == b"HTTP/1.1 200"
            assert await status() == 429
            await eventually(has_room)


async def test_stopping_ends_streams(tmp_path):
    async with aiohttp.ClientSession() as session:
        async with serving(tmp_path) as api:
            sse = await session.get(f"{api.url}{POOL}/decisions/stream")
            await api.publish(submit("a"))
            assert await next_ids(sse, 1) == ["1/1"]
        assert await sse.read() == b""


RANGES = {
    "all": ("", [1, 2, 3, 4]),
    "after": ("?after=2", [3, 4]),
    "between": ("?after=1&until=3", [2, 3]),
    "past the end": ("?after=9", []),
    "backwards": ("?after=3&until=1", []),
}


@pytest.mark.parametrize(("query", "seqs"), RANGES.values(), ids=RANGES)
async def test_export(api, query, seqs):
    for name in "abc":
        await api.publish(submit(name))
    async with api.session.get(f"{api.url}{POOL}/journal{query}") as response:
        records = [read_record(line) for line in (await response.read()).splitlines()]
    assert [(record.seq, record.sender) for record in records] == [(s, "local") for s in seqs]


async def test_an_export_that_fails_does_not_look_whole(api, tmp_path):
    await api.publish(submit("a"))
    await api.get("queues")
    with closing(sqlite3.connect(tmp_path / "data" / FILE_NAME)) as database, database:
        database.execute("DELETE FROM records WHERE seq = 2")
    with pytest.raises(aiohttp.ClientError):
        async with api.session.get(f"{api.url}{POOL}/journal") as response:
            await response.read()
