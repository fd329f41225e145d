"""The endless demo: teams that are busy by turns, and an executor that only pretends."""

import asyncio
import itertools
import math
import random
import time
from collections import Counter
from typing import NoReturn

from fairlog.client.asynchronous import AsyncClient
from fairlog.demo.cluster import GPU, QUEUE, Team, cluster
from fairlog.demo.story import stopped
from fairlog.domain import decisions as d
from fairlog.domain.events import (
    NodeCordoned,
    NodeUncordoned,
    Published,
    WorkloadFinished,
    WorkloadStarted,
)

TEAMS = [
    Team("vision", "research", {"a100": 16, "h100": 8}, weight=2),
    Team("speech", "research", {"a100": 16, "h100": 8}),
    Team("robotics", "research", {"a100": 8, "h100": 0}),
    Team("ranking", "product", {"a100": 16, "h100": 8}),
    Team("search", "product", {"a100": 8, "h100": 8}),
    Team("interns", "company", {"a100": 0, "h100": 0}),
]
PARENTS = {"research": "company", "product": "company"}

# Name, pods, GPUs for each, priority, and how often it is drawn.
_KINDS = [
    ("sweep", 1, 1, 0, 4),
    ("eval", 1, 2, 10, 3),
    ("finetune", 2, 2, 10, 3),
    ("train", 2, 4, 50, 2),
    ("pretrain", 2, 8, 50, 0.5),
    ("hotfix", 1, 4, 100, 0.5),
]
_OPENING_JOBS = 36
_JOBS_A_SECOND = 1.1  # about three quarters of what the cluster can do
_MOST_JOBS_A_TEAM = 15
_BUSY_CYCLE_SECONDS = 120
_SERVICED_NODE = "a100-1"


class Traffic:
    def __init__(self, client: AsyncClient, seed: int = 0) -> None:
        self._client = client
        self._random = random.Random(seed)
        self._numbers = itertools.count(1)
        self._in_pool: Counter[str] = Counter()
        self._began = time.monotonic()

    async def open(self) -> None:
        """Fill the pool, so that the page has something to show at once."""
        await self._client.publish(cluster(TEAMS, PARENTS, fair_sharing=True))
        for _ in range(_OPENING_JOBS):
            await self._submit()

    async def run(self) -> None:
        """Go on until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_submitting())
            tasks.create_task(self._keep_servicing())
            await self._execute(tasks)

    async def _keep_submitting(self) -> NoReturn:
        while True:
            await asyncio.sleep(self._random.expovariate(_JOBS_A_SECOND))
            await self._submit()

    async def _submit(self) -> None:
        turn = (time.monotonic() - self._began) / _BUSY_CYCLE_SECONDS
        busy = [
            math.exp(2 * math.cos(math.tau * (turn - n / len(TEAMS)))) for n in range(len(TEAMS))
        ]
        [team] = self._random.choices(TEAMS, busy)
        [(kind, pods, gpus, priority, _)] = self._random.choices(_KINDS, [k[-1] for k in _KINDS])
        if self._in_pool[team.name] < _MOST_JOBS_A_TEAM:
            self._in_pool[team.name] += 1
            await self._client.submit(
                f"{kind}-{next(self._numbers)}",
                namespace=team.name,
                queue=QUEUE,
                priority=priority,
                count=pods,
                requests={GPU: gpus},
            )

    async def _keep_servicing(self) -> NoReturn:
        while True:
            await self._later(70, NodeCordoned(name=_SERVICED_NODE, drain=True))
            await self._later(20, NodeUncordoned(name=_SERVICED_NODE))

    async def _execute(self, tasks: asyncio.TaskGroup) -> None:
        running: dict[str, asyncio.Task[None]] = {}
        async for decision in self._client.decisions(after=0):
            if isinstance(decision, d.WorkloadAdmitted):
                running[decision.uid] = tasks.create_task(self._pretend(decision))
            elif isinstance(decision, d.StopOrder | d.WorkloadEnded):
                if task := running.pop(decision.uid, None):
                    task.cancel()
                if isinstance(decision, d.StopOrder):
                    tasks.create_task(self._later(self._random.uniform(0.5, 3), stopped(decision)))
                else:
                    self._in_pool[decision.namespace] -= 1

    async def _pretend(self, admitted: d.WorkloadAdmitted) -> None:
        keys = {key: getattr(admitted, key) for key in ("name", "namespace", "uid", "admission")}
        await self._later(0.5, WorkloadStarted(**keys))
        keys["outcome"] = "Failed" if self._random.random() < 0.05 else "Succeeded"
        await self._later(self._random.uniform(5, 30), WorkloadFinished(**keys))

    async def _later(self, seconds: float, event: Published) -> None:
        await asyncio.sleep(seconds)
        # A visitor may have cancelled the workload, or removed the node, in the meantime.
        await self._client.publish(event, check=False)
