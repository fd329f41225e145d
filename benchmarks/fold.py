"""Folding a journal from its stored bytes, and reaching any entry of it from a checkpoint.

python -m benchmarks.fold [--entries N]
"""

import argparse
import asyncio
import gc
import json
import tempfile
import time
from itertools import count, islice
from pathlib import Path

from fairlog.domain.reading import read_event
from fairlog.streams import replay
from fairlog.streams.checkpoints import read_label
from fairlog.streams.embedded.journal import SqliteJournal
from fairlog.streams.files import JournalFile, JournalWriter
from fairlog.streams.recorder import Recorder
from fairlog.streams.records import read_record
from tests.builders import manifest
from tests.streams.stories import about, applied, encode, submit, team

QUEUES = 30
LIVE_WORKLOADS = 1000
CPU_A_QUEUE = 20
PLACES = 12


def events():
    """Thirty queues in five cohorts, kept full: each workload waits, is admitted and finishes."""
    teams = [team(f"team-{n}", CPU_A_QUEUE, f"cohort-{n % 5}") for n in range(QUEUES)]
    yield applied(manifest("ResourceFlavor", "plain"), *(item for pair in teams for item in pair))
    for number in count():
        yield submit(f"job-{number}", f"team-{number % QUEUES}", id=f"{2 * number:032x}")
        if number >= LIVE_WORKLOADS:
            name = f"job-{number - LIVE_WORKLOADS}"
            yield about("WorkloadFinished", name, id=f"{2 * number + 1:032x}")


def write(entries, store, path):
    """The same journal in SQLite and in a file, with checkpoints where the service takes them."""
    recorder, batch = Recorder(), []
    with JournalWriter(path) as writer:
        for seq, event in enumerate(islice(events(), entries), 1):
            batch.append(recorder.record("default", read_event(encode(event)), seq * 1000))
            writer.write(batch[-1])
            if len(batch) == 1000 or seq == entries:
                store.append(batch)
                batch = []
                for sealed in [ledger.checkpoint() for ledger in recorder.due_checkpoints()]:
                    store.save_checkpoint(sealed)
                    writer.keep_checkpoint(sealed)


async def fold_rate(history):
    """Entries a CPU-second: read, decoded, hashed, chained and folded, with no checkpoint."""
    replica, start = replay.Replica("default"), time.process_time()
    with replica.pool.catching_up():
        async for batch in history.read("default"):
            for data in batch:
                replica.fold(read_record(data))
    return round(replica.pool.seq / (time.process_time() - start))


async def slowest_seek(history):
    """Seconds to the entries just before checkpoints, which are the furthest from one."""
    marks = [read_label(each).seq async for each in history.checkpoints("default")]
    seconds = []
    for seq in [None, *(mark - 1 for mark in marks[:: max(1, len(marks) // PLACES)])]:
        start = time.perf_counter()
        await replay.load(history, "default", seq=seq)
        seconds.append(time.perf_counter() - start)
    return round(max(seconds), 2)


async def measure(entries):
    with tempfile.TemporaryDirectory() as folder:
        store, path = SqliteJournal(Path(folder)), Path(folder, "journal.jsonl")
        write(entries, store, path)
        gc.collect()
        figures = {"entries": entries, "bytesPerEntry": path.stat().st_size // entries}
        for name, history in (("sqlite", store), ("file", JournalFile(path))):
            figures[name] = {
                "foldedPerCpuSecond": await fold_rate(history),
                "slowestSeekSeconds": await slowest_seek(history),
            }
        await store.close()
    return figures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    print(json.dumps(asyncio.run(measure(parser.parse_args().entries))))


if __name__ == "__main__":
    main()
