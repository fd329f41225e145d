"""Workloads a second through `fairlog up` over HTTP: each submitted, admitted and finished.

python -m benchmarks.embedded [--workloads N] [--senders N]
"""

import argparse
import asyncio
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import aiohttp
import msgspec
import uvloop

from tests.builders import manifest
from tests.service.running import embedded
from tests.streams.stories import about, applied, submit, team

QUEUES = 30


async def drive(url, workloads, senders):
    """Each sender waits for a durable answer before its next request. No event is batched."""
    numbers, latencies = iter(range(workloads)), []

    async def post(session, event):
        start = time.perf_counter()
        data, headers = msgspec.json.encode(event), {"Content-Type": "application/json"}
        async with session.post(f"{url}/v1/pools/default/events", data=data, headers=headers) as r:
            answer = msgspec.json.decode(await r.read())
        latencies.append(time.perf_counter() - start)
        return [decision["type"] for decision in answer["decisions"]]

    async def send(session):
        for number in numbers:
            name = f"job-{number}"
            decided = await post(session, submit(name, f"team-{number % QUEUES}", id=f"s{number}"))
            decided += await post(session, about("WorkloadFinished", name, id=f"f{number}"))
            if decided != ["WorkloadQueued", "WorkloadAdmitted", "WorkloadEnded"]:
                raise RuntimeError(f"{name}: {decided}")

    async with aiohttp.ClientSession() as session, asyncio.TaskGroup() as tasks:
        for _ in range(senders):
            tasks.create_task(send(session))
    return latencies


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=30_000)
    parser.add_argument("--senders", type=int, default=64)
    options = parser.parse_args()
    teams = [team(f"team-{n}", 20, f"cohort-{n % 5}") for n in range(QUEUES)]
    objects = [manifest("ResourceFlavor", "plain"), *(item for pair in teams for item in pair)]
    # In the working folder, since /tmp may be memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as folder, embedded(Path(folder)) as service:
        service.publish(applied(*objects))
        start = time.perf_counter()
        latencies = uvloop.run(drive(service.url, options.workloads, options.senders))
        service.wait_until(lambda: service.get("queues")["seq"] == 2 * options.workloads + 1)
        seconds = time.perf_counter() - start
        before = os.times()
        service.terminate()
        cpu = sum(os.times()[2:4]) - sum(before[2:4])
    percentiles = statistics.quantiles(latencies, n=100)
    figures = {
        "workloadsPerSecond": round(options.workloads / seconds),
        "workloadsPerServiceCpuSecond": round(options.workloads / cpu),
        "p50Ms": round(percentiles[49] * 1000, 1),
        "p99Ms": round(percentiles[98] * 1000, 1),
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
