"""A round: a fresh deployment, some faults, and the checks after each."""

import asyncio
import time
import uuid
from typing import NamedTuple

from tests.chaos.checks import check
from tests.chaos.system import System


class Outcome(NamedTuple):
    fault: str
    seconds: float
    """From the start of the fault until it is mended and every pool has decided again."""
    entries: int


async def run_round(folder, kafka, redis, faults, seed, *, report=print, fenced=True):
    """Ends by running the load dry. Returns the outcomes, and the decisions counted by type."""
    outcomes = []
    prefix = f"chaos-{uuid.uuid4().hex[:8]}"
    async with System(folder, kafka, redis, prefix, seed, fenced=fenced) as system:
        for fault in faults:
            await asyncio.sleep(system.random.uniform(0, 1))
            began = time.monotonic()
            await fault(system)
            await system.every_pool_decides()
            outcomes.append(Outcome(fault.__name__, time.monotonic() - began, await check(system)))
            report(outcomes[-1])
        system.load.cancel()
        await system.traffic.until(lambda: not system.traffic.live)
        return outcomes, system.traffic.counts
