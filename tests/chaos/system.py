"""The system under test: two or three processors and a projector, under a steady load."""

import asyncio
import itertools
import random
from contextlib import AsyncExitStack

from tests.builders import pool_settings
from tests.servers import events
from tests.servers.deployment import Deployment
from tests.servers.traffic import Traffic

PARTITIONS = 4
# At least one on each partition, so that waiting for every pool waits for every forwarder.
POOLS = ("default", "east", "west", "north", "campus")
STOP_TIMEOUT_SECONDS = 4
_WORKLOADS_A_SECOND = 12
_MOST_LIVE = 48
_CONFIG = [
    events.FLAVOR,
    pool_settings(stopTimeout=f"{STOP_TIMEOUT_SECONDS}s"),
    *events.queue("vision", 4, cohort="all"),
    *events.queue("speech", 4, cohort="all"),
]


class System(AsyncExitStack):
    def __init__(self, folder, kafka, redis, prefix, seed, *, fenced=True):
        super().__init__()
        self.kafka = kafka
        self.redis = redis
        self.random = random.Random(seed)
        self.deployment = Deployment(folder, kafka.address, prefix, redis.url, PARTITIONS)
        self.deployment.env["CHAOS_UNFENCED"] = "" if fenced else "1"
        self.traffic = Traffic(self.deployment.settings)
        self.processors = []
        self._load_random = random.Random(f"load {seed}")

    async def __aenter__(self):
        self.enter_context(self.deployment)
        try:
            await self.enter_async_context(self.traffic)
            self.add_processor()
            self.add_processor()
            self.projector = self.deployment.start("projector")
            for part in self.deployment.parts:
                await part.ready()
            await asyncio.gather(*(self.traffic.apply(_CONFIG, pool) for pool in POOLS))
        except BaseException:
            await self.aclose()
            raise
        self.load = asyncio.create_task(self._load())
        self.callback(self.load.cancel)
        return self

    def add_processor(self):
        self.processors.append(self.deployment.start("processor", module="tests.chaos.rigged"))

    async def busy_processor(self):
        """One that owns a pool's partition, once the group is at rest."""
        return await self.deployment.owner_among(self.processors, self.random.choice(POOLS))

    async def every_pool_decides(self):
        await asyncio.gather(*(self.traffic.decided({"type": "Tick"}, pool) for pool in POOLS))

    async def _load(self):
        """Workloads that preempt each other, and some repeats, strays, nodes and config."""
        draw, traffic = self._load_random, self.traffic
        for number in itertools.count():
            await asyncio.sleep(draw.expovariate(_WORKLOADS_A_SECOND))
            pool = draw.choice(POOLS)
            if draw.random() < 0.05:
                node = {"name": f"node-{draw.randrange(2)}", "allocatable": {"cpu": 64}}
                traffic.send({"type": "NodeUpdated"} | node, pool, "nodes")
            if draw.random() < 0.02:
                traffic.send({"type": "ConfigApplied", "objects": _CONFIG}, pool, "config")
            if len(traffic.live) >= _MOST_LIVE:
                continue
            event = events.submitted(
                f"job-{number}",
                draw.choice([1, 1, 2, 4]),
                queue=draw.choice(["vision", "speech"]),
                priority=draw.randrange(3),
                id=f"submit-{number}",
            )
            stray = draw.randrange(PARTITIONS) if draw.random() < 0.1 else None
            traffic.submit(event, draw.uniform(0.2, 2), pool, stray)
            if draw.random() < 0.1:
                traffic.send(event, pool, draw.choice(["workloads", "nodes"]))
