"""Workloads a second that are submitted, admitted and finished through Kafka, into Redis.

Workloads have no run time, and the clock stops when Redis has the last entry. The flat load is
Kueue's baseline mix, whose quotas hold about 160 workloads: with fewer live, hardly any waits; with
more, there is a backlog, and preemption. `campus` has the tree and the jobs of `benchmarks.loads`.
"""

import asyncio
import itertools
import time

import uvloop

from benchmarks import loads
from benchmarks.servers import (
    BASELINE_QUEUES,
    baseline_config,
    cpu_seconds,
    deployed,
    parser,
)
from tests.servers.events import submitted
from tests.servers.traffic import Traffic

# CPUs and priority, in the baseline's proportions of 7 small to 2 medium to 1 large.
MIX = [(1, 50)] * 7 + [(5, 100)] * 2 + [(20, 200)]


def flat():
    """Manifests, and submissions without end."""
    jobs = enumerate(itertools.cycle(itertools.product(MIX, BASELINE_QUEUES)))
    return baseline_config(), (
        submitted(f"job-{number}", cpu, queue=queue, priority=priority)
        for number, ((cpu, priority), queue) in jobs
    )


def campus():
    load = loads.campus()
    jobs = enumerate(itertools.cycle(load.jobs))
    return load.objects, (job.submitted() | {"name": f"job-{number}"} for number, job in jobs)


LOADS = {"flat": flat, "campus": campus}


async def run_through(traffic, events, workloads, most_live):
    for event in itertools.islice(events, workloads):
        while len(traffic.live) >= most_live:
            await asyncio.sleep(0.002)
        traffic.submit(event)
    await traffic.run_dry(timeout=1800)


async def time_run(deployment, traffic, parts, events, workloads, most_live):
    traffic.counts.clear()
    cpu = {name: cpu_seconds(part) for name, part in parts.items()}
    began = time.monotonic()
    await run_through(traffic, events, workloads, most_live)
    behind = await deployment.until_projected("default", traffic.seqs["default"])
    took = time.monotonic() - began
    print(f"{workloads:,} workloads in {took:.1f} s, at most {most_live:,} live")
    print(f"  {workloads / took:,.0f} workloads a second")
    print(f"  {traffic.counts['WorkloadPreempted']:,} preemptions")
    print(f"  Redis had the last entry {behind:.2f} s after its decision")
    for name, part in parts.items():
        each = (cpu_seconds(part) - cpu[name]) / workloads
        print(f"  {name}: {each * 1e6:,.0f} microseconds of CPU a workload", flush=True)


async def measure(deployment, options):
    parts = {name: deployment.start(name) for name in ("processor", "projector")}
    async with Traffic(deployment.settings, linger_ms=2) as traffic:
        objects, events = LOADS[options.load]()
        await traffic.apply(objects)
        # A new broker's compiler takes up to a fifth of a core for its first minute or two.
        for most_live in options.live:
            await run_through(traffic, events, options.workloads, most_live)
        for most_live in options.live * options.repeats:
            await deployment.until_projected("default", traffic.seqs["default"])
            await time_run(deployment, traffic, parts, events, options.workloads, most_live)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--load", choices=LOADS, default="flat")
    arguments.add_argument("--workloads", type=int, default=40_000)
    arguments.add_argument(
        "--live", type=int, nargs="+", default=[150, 2000], help="a run for each"
    )
    arguments.add_argument("--repeats", type=int, default=1)
    options = arguments.parse_args()
    with deployed(options.kafka) as deployment:
        uvloop.run(measure(deployment, options))


if __name__ == "__main__":
    main()
