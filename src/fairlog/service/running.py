"""From a command to a process that runs until it is told to stop."""

import asyncio
import gc
import logging
import resource
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress

import uvloop

from fairlog.service.process import Process

log = logging.getLogger(__name__)

Start = Callable[[Process], Awaitable[object]]

# A pool is millions of long-lived objects, which the default would have scanned over and over.
# The young generations stay small, since no decision is made while one is scanned.
COLLECTION_THRESHOLDS = (5_000, 4, 5_000)


def run(start: Start) -> None:
    """Returns after SIGTERM or Ctrl-C, and raises what the first part to fail raised."""
    gc.freeze()
    gc.set_threshold(*COLLECTION_THRESHOLDS)
    _allow_many_connections()
    uvloop.run(_until_signalled(start))


def _allow_many_connections() -> None:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


async def _until_signalled(start: Start) -> None:
    async with Process() as process:
        # A task of its own, so that a signal also ends a start that is waiting for a server.
        serving = asyncio.create_task(_serve(process, start))
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, serving.cancel)
        await asyncio.wait([serving])
        if not serving.cancelled():
            serving.result()
        log.info("stopping")


async def _serve(process: Process, start: Start) -> None:
    await start(process)
    await process.ended
