"""From publishing an event to reading its committed decision, against a bare transactional echo.

The loop is open: each event is timed from when it was due, however late the last one was.
Half of the events submit a workload, and half finish one. The projector runs too.
A new broker spends its first minutes compiling its code, so both sides warm it up at a higher rate.
They then take turns, so that a change in the machine's speed falls on both.
"""

import asyncio
import gc
import itertools
import statistics
import sys
import time
from dataclasses import replace

import psutil
import uvloop

from benchmarks.servers import BASELINE_QUEUES, baseline_config, deployed, parser
from fairlog.streams.kafka.wire import partition_of
from tests.servers.events import submitted
from tests.servers.process import Process
from tests.servers.traffic import Traffic

RUNNING = 200
WARM_UP_RATE = 200
LEAD_IN_SECONDS = 3


def event_number(number):
    job = number // 2
    if number % 2 and job >= RUNNING:
        return {"type": "WorkloadFinished", "name": f"job-{job - RUNNING}"}
    name = f"extra-{job}" if number % 2 else f"job-{job}"
    return submitted(name, queue=BASELINE_QUEUES[job % len(BASELINE_QUEUES)])


def echoed(number):
    """The same event, with the keys that make its copy read as a decision."""
    keys = {"id": str(number), "cause": str(number), "pool": "default", "seq": number}
    return event_number(number) | keys


async def open_loop(traffic, events, rate, seconds):
    """Each event's latency in milliseconds, after the lead-in."""
    began, due = time.monotonic(), {}
    for number in range(rate * (LEAD_IN_SECONDS + seconds)):
        moment = began + number / rate
        while (early := moment - time.monotonic()) > 0:
            await asyncio.sleep(max(early, 0.001))
        last = traffic.send(next(events))
        if number >= rate * LEAD_IN_SECONDS:
            due[last] = moment
    await traffic.until(lambda: last in traffic.answered)
    assert not traffic.rejections, traffic.rejections[0]
    return [(traffic.answered[event] - moment) * 1000 for event, moment in due.items()]


async def of_fairlog(deployment, traffic, events, rate, seconds):
    """Also the cores' idle share. It runs for its own turn only, so as not to slow the echo."""
    parts = [await deployment.start(name).ready() for name in ("processor", "projector")]
    await traffic.apply(baseline_config())
    await deployment.until_projected("default", traffic.seqs["default"])
    psutil.cpu_percent()
    latencies = await open_loop(traffic, events, rate, seconds)
    idle = 100 - psutil.cpu_percent()
    for part in parts:
        part.terminate()
    return latencies, idle


async def measure(deployment, turns):
    """For each rate and length of a turn: fairlog's latencies, the idle share, and the echo's."""
    settings = replace(deployment.settings, prefix=f"{deployment.settings.prefix}-echo")
    where = [settings.servers, settings.prefix, partition_of("default", settings.partitions)]
    events, echoes = map(event_number, itertools.count()), map(echoed, itertools.count())
    async with Traffic(deployment.settings) as traffic, Traffic(settings) as bare:
        command = [sys.executable, "-m", "benchmarks.echo", *where]
        with Process(command, deployment.folder / "echo.log"):
            return [
                (
                    *await of_fairlog(deployment, traffic, events, *turn),
                    await open_loop(bare, echoes, *turn),
                )
                for turn in turns
            ]


def summary(name, turns):
    latencies = [*itertools.chain(*turns)]
    cuts = statistics.quantiles(latencies, n=100)
    print(f"  {name:8} p50 {cuts[49]:6.1f}   p99 {cuts[98]:6.1f}   most {max(latencies):6.1f}")
    return cuts[98]


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--rate", type=int, default=40, help="events a second")
    arguments.add_argument("--turns", type=int, default=4)
    arguments.add_argument("--seconds", type=int, default=20, help="of a turn")
    arguments.add_argument("--warm-up", type=int, default=45, help="seconds for each side")
    options = arguments.parse_args()
    gc.disable()  # the measurer's own pauses are neither's latency
    turns = [(WARM_UP_RATE, options.warm_up), *[(options.rate, options.seconds)] * options.turns]
    with deployed(options.kafka) as deployment:
        ours, idle, floor = zip(*uvloop.run(measure(deployment, turns))[1:], strict=True)
    print(f"{options.rate:,} events a second for {options.turns * options.seconds} s, in ms")
    print(f"  with fairlog, the cores were {statistics.mean(idle):.0f}% idle")
    ratio = summary("fairlog", ours) / summary("echo", floor)
    print(f"  fairlog's p99 is {ratio:.2f} times the echo's")


if __name__ == "__main__":
    main()
