"""All that comes of random histories, as a digest of each. Run with the first and the end seed."""

import asyncio
import sys
from hashlib import sha256

import msgspec

from fairlog.domain import snapshot
from fairlog.domain.explain import explain
from fairlog.projections.memory import MemoryStore
from fairlog.streams.recorder import Recorder
from fairlog.streams.records import Record
from tests.builders import time_of
from tests.domain.strategies import EXTRAS, seeded_history
from tests.projections.projecting import POOL, project


def digests(seed):
    recorder = Recorder()
    events = seeded_history(seed, 80, may=EXTRAS)
    outcomes = [recorder.record(POOL, event, time_of(event)) for event in events]
    journal = [each for each in outcomes if isinstance(each, Record)]
    pool = recorder.ledgers[POOL].pool
    assert not recorder.faults
    parts = {
        "journal": journal[-1].hash,
        "snapshot": snapshot.dump(pool),
        "explanations": [explain(pool, key) for key in sorted(pool.state.workloads)],
        "views": asyncio.run(project(journal, MemoryStore(), cuts={20}, restarts={40})),
    }
    for name, part in parts.items():
        yield f"{seed} {name} {sha256(msgspec.json.encode(part, order='sorted')).hexdigest()}"


if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        print(*digests(seed), sep="\n")
