"""The longest silence of a large pool when its processor is killed, or told to stop.

Two processors run. Half of the pool's workloads are admitted and half wait. Before each fault,
others come and go, so that there is a tail of journal after the last snapshot.
"""

import asyncio
import itertools

import uvloop

from benchmarks.servers import BASELINE_QUEUES, baseline_config, deployed, parser
from tests.servers.events import submitted
from tests.servers.traffic import Traffic

BATCH = 2000
PROBE_SECONDS = 0.02


async def fill(traffic, workloads):
    await traffic.apply(baseline_config(workloads // 2 // len(BASELINE_QUEUES), 0))
    queues = itertools.cycle(BASELINE_QUEUES)
    for start in range(0, workloads, BATCH):
        numbers = range(start, min(start + BATCH, workloads))
        batch = [submitted(f"job-{number}", queue=next(queues)) for number in numbers]
        await traffic.decided({"type": "Batch", "events": batch})
    assert traffic.counts["WorkloadQueued"] == workloads


def come_and_go(traffic):
    traffic.send(submitted("visitor", queue=BASELINE_QUEUES[0]))
    return traffic.send({"type": "WorkloadCancelled", "name": "visitor"})


async def silence(traffic, fault):
    """The longest time without a decision, from the fault until its process has been replaced."""
    sent = []

    async def probe():
        while True:
            sent.append(come_and_go(traffic))
            await asyncio.sleep(PROBE_SECONDS)

    probing = asyncio.create_task(probe())
    await traffic.until(lambda: sent and sent[0] in traffic.answered)
    await asyncio.to_thread(fault)
    last = come_and_go(traffic)
    await traffic.until(lambda: last in traffic.answered)
    probing.cancel()
    times = [traffic.answered[each] for each in [*sent, last] if each in traffic.answered]
    return max(later - earlier for earlier, later in itertools.pairwise(sorted(times)))


async def measure(deployment, options):
    processors = [deployment.start("processor") for _ in range(2)]
    async with Traffic(deployment.settings) as traffic:
        await deployment.owner_among(processors, "default")
        await fill(traffic, options.workloads)
        print(f"{options.workloads:,} live workloads; seconds without a decision")
        for signal, method in [("SIGKILL", "kill"), ("SIGTERM", "terminate")]:
            silences = []
            for _ in range(options.repeats):
                owner = await deployment.owner_among(processors, "default")
                for _ in range(options.entries // 2):
                    come_and_go(traffic)
                await traffic.decided({"type": "Tick"})
                silences.append(await silence(traffic, getattr(owner, method)))
                owner.start()
            print(f"  {signal}: {', '.join(f'{seconds:.1f}' for seconds in silences)}", flush=True)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--workloads", type=int, default=100_000)
    arguments.add_argument("--entries", type=int, default=15_000, help="before each fault")
    arguments.add_argument("--repeats", type=int, default=3)
    options = arguments.parse_args()
    with deployed(options.kafka) as deployment:
        uvloop.run(measure(deployment, options))


if __name__ == "__main__":
    main()
