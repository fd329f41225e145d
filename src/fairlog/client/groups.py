"""Reading as a group: every decision at least once, across restarts of the reader."""

import asyncio
import time
from collections import deque
from contextlib import suppress

from fairlog.client.results import read_decision
from fairlog.client.transport import Delivery, Feed
from fairlog.domain.decisions import Decision

SAVE_EVERY_SECONDS = 1.0


class GroupReader:
    """A decision counts as handled when the next is asked for, or on `commit`.

    A generator cannot tell a `break` from a crash in its loop's body, so leaving the loop never
    counts: the decision in hand comes again rather than being lost.
    """

    def __init__(self, feed: Feed) -> None:
        self._feed = feed
        self._batches = feed.read()
        self._waiting: deque[Delivery] = deque()
        self._in_hand: str | None = None
        self._handled: str | None = None
        self._saved: str | None = None
        self._saved_at = time.monotonic()
        self._closing: asyncio.Task[None] | None = None

    async def next(self) -> Decision | None:
        """The next decision, or None once this reader has been closed."""
        while not self._closing:
            self._handled = self._in_hand
            if not self._waiting or time.monotonic() - self._saved_at > SAVE_EVERY_SECONDS:
                await self._save()
            while not self._waiting:
                self._waiting.extend(await anext(self._batches))
            self._in_hand, data = self._waiting.popleft()
            if decision := read_decision(data):
                return decision
        return None

    async def commit(self) -> None:
        self._handled = self._in_hand
        await self._save()

    async def aclose(self) -> None:
        # An abandoned loop is finalised at some later time, so two callers may meet here.
        self._closing = self._closing or asyncio.create_task(self._close())
        await asyncio.shield(self._closing)

    async def _close(self) -> None:
        try:
            await self._save()
        finally:
            # If another task is waiting in it, that task ends it.
            with suppress(RuntimeError):
                await self._batches.aclose()
            await self._feed.close()

    async def _save(self) -> None:
        if (position := self._handled) is not None and position != self._saved:
            await self._feed.save(position)
            self._saved, self._saved_at = position, time.monotonic()
