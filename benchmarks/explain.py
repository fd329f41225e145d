"""How long an explanation takes: on a live service, and at any entry of a long journal.

python -m benchmarks.explain [--pending N] [--entries N]
"""

import argparse
import asyncio
import gc
import json
import statistics
import tempfile
import time
from itertools import count, islice
from pathlib import Path

import msgspec
import psutil

from fairlog.history.explaining import Explainer
from fairlog.streams.checkpoints import read_label
from fairlog.streams.embedded.journal import SqliteJournal
from fairlog.streams.files import JournalFile, JournalWriter
from fairlog.streams.recorder import Recorder
from tests import builders as b
from tests.service.running import embedded

SAMPLES = 50
PLACES = 3
BATCH = 500
# Queues, the cpu of each, nodes, and whether sharing is fair.
POOLS = {
    "30 queues": (30, 64, 0, False),
    "30 queues, fair sharing, 250 nodes": (30, 64, 250, True),
    "1,000 queues": (1000, 16, 0, False),
}


def teams(queues, cpu, fair=False):
    policies = {"within": "LowerPriority", "reclaim": "Any"}
    members = [b.cluster_queue(f"q{n}", cpu, cohort=f"c{n % 5}", **policies) for n in range(queues)]
    return b.configured(*members, *[b.fair_sharing()] * fair)


def fill(up, pending, queues, cpu, nodes, fair):
    """Submit until so many wait. Priorities only fall, so nobody is preempted."""

    def publish(event):
        up.publish(msgspec.to_builtins(event))

    publish(teams(queues, cpu, fair))
    if nodes:
        publish(b.batch(*(b.node(f"n{n}", 8) for n in range(nodes))))
    numbers = count()
    while up.get("")["workloads"]["Pending"] < pending:
        batch = [
            b.submitted(f"w{n}", f"q{n % queues}", 1 + n // queues % 4, priority=-(n // 20_000))
            for n in islice(numbers, BATCH)
        ]
        publish(b.batch(*batch))
        for victim in up.get("workloads?state=Stopping&limit=1000")["items"]:
            publish(b.finished(victim["name"]))
    return next(numbers)


def live(pending, shape):
    """Over HTTP: workloads from all along the lines, one that never fits, and one in no line."""
    with tempfile.TemporaryDirectory() as folder, embedded(Path(folder)) as up:
        total, wall, cpu, tried = fill(up, pending, *shape), [], [], 0
        up.publish(
            msgspec.to_builtins(b.batch(b.submitted("huge", "q0", 9999), b.submitted("lost")))
        )
        names = [f"w{n}" for n in range(total - pending, total, pending // SAMPLES + 1)]
        service = psutil.Process(up.child.pid)
        for name in [*names, "huge", "lost"]:
            start, used = time.perf_counter(), sum(service.cpu_times()[:2])
            told = up.get(f"workloads/default/{name}/explanation")
            wall.append(1000 * (time.perf_counter() - start))
            cpu.append(1000 * (sum(service.cpu_times()[:2]) - used))
            tried += told.get("suggestion", {}).get("tried", False)
        return {
            "running": up.get("")["workloads"]["Running"],
            "explained": len(wall),
            "withTriedSuggestion": tried,
            "medianMs": round(statistics.median(wall)),
            "slowestMs": round(max(wall)),
            "medianServiceCpuMs": round(statistics.median(cpu)),
            "slowestServiceCpuMs": round(max(cpu)),
        }


def history():
    """`old` is preempted at the start and waits to the end: the longest timeline there can be."""
    yield teams(30, 20)
    yield b.submitted("old", "q0", 100, priority=-1)
    yield b.batch(*(b.submitted(f"first-{n}", f"q{n}", 10) for n in range(30)))
    yield b.stopped("old")
    for number in count():
        yield b.submitted(f"w{number}", f"q{number % 30}")
        if number >= 1000:
            yield b.finished(f"w{number - 1000}")


def write(entries, store, path):
    recorder, records = Recorder(), []
    with JournalWriter(path) as writer:
        for seq, event in enumerate(islice(history(), entries), 1):
            records.append(recorder.record("default", event, seq * 1000))
            writer.write(records[-1])
            if len(records) == 1000 or seq == entries:
                store.append(records)
                records = []
                for sealed in [ledger.checkpoint() for ledger in recorder.due_checkpoints()]:
                    store.save_checkpoint(sealed)
                    writer.keep_checkpoint(sealed)


async def slowest_at(journal, entries):
    """Seconds at the entries just before checkpoints, which are the furthest from one."""
    marks = [read_label(each).seq async for each in journal.checkpoints("default")]
    wall, cpu = [], []
    for seq in [entries, *(mark - 1 for mark in marks[:: max(1, len(marks) // PLACES)])]:
        start, used = time.perf_counter(), time.process_time()
        told = await Explainer(journal).explain("default", "default/old", str(seq))
        wall.append(time.perf_counter() - start)
        cpu.append(time.process_time() - used)
        assert told.preemption and told.state == "Pending"
    return {"slowestSeconds": round(max(wall), 2), "slowestCpuSeconds": round(max(cpu), 2)}


async def past(entries):
    with tempfile.TemporaryDirectory() as folder:
        store, path = SqliteJournal(Path(folder)), Path(folder, "journal.jsonl")
        write(entries, store, path)
        gc.collect()
        figures = {
            "entries": entries,
            "sqlite": await slowest_at(store, entries),
            "file": await slowest_at(JournalFile(path), entries),
        }
        await store.close()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=50_000, help="0 leaves this part out")
    parser.add_argument("--entries", type=int, default=1_000_000, help="0 leaves this part out")
    options = parser.parse_args()
    for name, shape in POOLS.items() if options.pending else ():
        print(json.dumps({"pool": name, **live(options.pending, shape)}), flush=True)
    if options.entries:
        print(json.dumps(asyncio.run(past(options.entries))))


if __name__ == "__main__":
    main()
