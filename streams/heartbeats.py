"""The channel on which API processes tell each other of heartbeats. It is not the journal."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Protocol


class Channel(Protocol):
    """All listeners get the messages in one order. A failure is a `FairlogError`."""

    async def send(self, message: bytes) -> None: ...

    def listening(self) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """The messages that are sent after the context was entered."""


class LocalChannel:
    """For a service that is one process, and so has one listener."""

    def __init__(self) -> None:
        self._messages: asyncio.Queue[bytes] = asyncio.Queue()

    async def send(self, message: bytes) -> None:
        self._messages.put_nowait(message)

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[AsyncIterator[bytes]]:
        yield self

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        return await self._messages.get()
