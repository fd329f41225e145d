"""A pool's journal, from an exported file or from a live service."""

import asyncio
from collections.abc import AsyncGenerator, Iterator
from pathlib import Path

from fairlog.client import DEFAULT_TIMEOUT_SECONDS
from fairlog.streams.errors import NotFound
from fairlog.streams.files import JournalFile
from fairlog.streams.records import NO_HASH, Record, check_link, read_record


def journal_records(file: Path | None, url: str, pool: str, token: str | None) -> Iterator[Record]:
    """Every record of `pool`, in order, each verified against its hash and the one before."""
    seq, head = 0, NO_HASH
    for data in _drawn(JournalFile(file).read(pool)) if file else live_lines(url, pool, token):
        record = read_record(data)
        check_link(seq, head, record)
        seq, head = record.seq, record.hash
        yield record
    if file and not seq:
        raise NotFound(f"{file} has no record of the pool {pool}; name another with --pool")


def live_lines(url: str, pool: str, token: str | None, after: int = 0) -> Iterator[bytes]:
    """A service's stored records, unverified."""
    return _drawn(_live_batches(url, pool, token, after))


async def _live_batches(
    url: str, pool: str, token: str | None, after: int
) -> AsyncGenerator[list[bytes], None]:
    from fairlog.client.http import HttpTransport  # a file needs no aiohttp

    transport = HttpTransport(url, pool, token, DEFAULT_TIMEOUT_SECONDS)
    try:
        async for batch in transport.journal(pool, after, None):
            yield batch
    finally:
        await transport.close()


def _drawn(batches: AsyncGenerator[list[bytes], None]) -> Iterator[bytes]:
    async def draw() -> list[bytes] | None:
        return await anext(batches, None)

    with asyncio.Runner() as runner:
        while (batch := runner.run(draw())) is not None:
            yield from batch
