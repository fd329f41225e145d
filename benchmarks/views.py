"""The projector's cost, and how quickly Redis answers for 1,000 queues and 50,000 workloads.

python -m benchmarks.views [--queues N] [--workloads N]
"""

import argparse
import gc
import json
import statistics
import tempfile
import time

import msgspec
import uvloop

from fairlog.projections.projection import Projection
from fairlog.projections.reader import Reader
from fairlog.projections.redis import RedisStore
from fairlog.projections.store import Content, Table
from fairlog.projections.views import WorkloadState
from fairlog.service.running import COLLECTION_THRESHOLDS
from fairlog.streams.recorder import Recorder
from fairlog.streams.records import read_record
from fairlog.streams.replay import Replica
from tests.servers.redis import RedisServer
from tests.streams.stories import about, applied, give, manifest, submit, team

POOL = "default"
ENTRIES_A_SECOND = 3000
ENTRIES_A_WRITE = 150  # what gathers at that rate between two of the projector's writes


def events(queues, workloads):
    """The pool fills, and then as many workloads again each take the place of one that ends."""
    teams = [team(f"team-{n}", 5, f"cohort-{n % 50}", {"borrowingLimit": 0}) for n in range(queues)]
    yield applied(manifest("ResourceFlavor", "plain"), *(item for pair in teams for item in pair))
    for number in range(2 * workloads):
        yield submit(f"job-{number}", f"team-{number % queues}")
        if number >= workloads:
            yield about("WorkloadFinished", f"job-{number - workloads}")


async def project(lines, store):
    """Entries a CPU-second, of this process and not of Redis."""
    projection, start = Projection(Replica(POOL), Content()), time.process_time()
    for first in range(0, len(lines), ENTRIES_A_WRITE):
        for line in lines[first : first + ENTRIES_A_WRITE]:
            projection.fold(read_record(line))
        await store.write(POOL, projection.take_change())
    return round(len(lines) / (time.process_time() - start))


async def median_ms(ask):
    seconds = []
    for _ in range(21):
        start = time.perf_counter()
        msgspec.json.encode(await ask())
        seconds.append(time.perf_counter() - start)
    return round(statistics.median(seconds) * 1000, 1)


async def measure(lines, redis_url):
    async with RedisStore(redis_url, "benchmark") as store:
        figures, reader = {"entriesPerCpuSecond": await project(lines, store)}, Reader(store)
        running = dict.fromkeys(("namespace", "queue", "node", "after"))
        running |= {"state": WorkloadState.RUNNING, "limit": 200}
        questions = {
            "thousandQueuesMs": lambda: reader.all(POOL, Table.QUEUES, None, 1000),
            "pageOfRunningMs": lambda: reader.workloads(POOL, **running),
            "lineMs": lambda: reader.line(POOL, "team-0", None, 200),
        }
        return figures | {name: await median_ms(ask) for name, ask in questions.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--queues", type=int, default=1000)
    parser.add_argument("--workloads", type=int, default=50_000)
    options = parser.parse_args()
    gc.set_threshold(*COLLECTION_THRESHOLDS)
    recorder, story = Recorder(), events(options.queues, options.workloads)
    step = 1_000_000 // ENTRIES_A_SECOND
    lines = [give(recorder, event, place * step).data for place, event in enumerate(story)]
    del recorder
    with tempfile.TemporaryDirectory() as folder, RedisServer(folder) as redis:
        print(json.dumps(uvloop.run(measure(lines, redis.url))))


if __name__ == "__main__":
    main()
