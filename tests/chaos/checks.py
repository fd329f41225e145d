"""The promises, checked against what the producers and the executor saw."""

import asyncio
from collections import Counter

from fairlog.domain.decisions import EventRejected, WorkloadPreempted, WorkloadReleased
from fairlog.domain.times import SECOND
from fairlog.streams.kafka.journal import KafkaJournal
from fairlog.streams.records import read_record
from tests.chaos.system import POOLS, STOP_TIMEOUT_SECONDS
from tests.servers.deployment import everything
from tests.servers.process import eventually
from tests.servers.traffic import answer_id


async def check(system):
    """The load goes on meanwhile. Returns the number of entries in the journals."""
    deployment, traffic = system.deployment, system.traffic
    acknowledged = dict(traffic.acknowledged)
    # The first round has strays forwarded, and the second has them decided.
    await system.every_pool_decides()
    await system.every_pool_decides()
    journal = await KafkaJournal.open(deployment.settings)

    async def check_pool(pool):
        records = [read_record(line) for line in await everything(journal.read(pool))]
        seqs_have_no_gap(records)
        events_are_there_once(records, {i for i, (p, _) in acknowledged.items() if p == pool})
        no_waiting_answer_timed_out(records, traffic.acknowledged)
        topic_equals_journal(records, await everything(journal.published(pool)))
        await _projected(deployment, pool, len(records))
        return len(records)

    entries = sum(await asyncio.gather(*map(check_pool, POOLS)))
    assert "equal to a rebuild" in await deployment.audit()
    for part in [*system.processors, system.projector]:
        assert part.running, part.output[-3000:]
    assert not system.load.done(), system.load.exception()
    return entries


def seqs_have_no_gap(records):
    for seq, record in enumerate(records, 1):
        assert record.seq == seq, f"pool {record.pool} has seq {record.seq} in place {seq}"


def events_are_there_once(records, acknowledged):
    counts = Counter(record.event.id for record in records if record.event.id)
    assert not acknowledged - counts.keys(), f"lost: {acknowledged - counts.keys()}"
    assert max(counts.values()) == 1, f"repeated: {counts.most_common(3)}"


def topic_equals_journal(records, published):
    """The topic was read later, so it may have more. The audit checks those too."""
    decisions = [decision for record in records for decision in record.encoded_decisions()]
    assert published[: len(decisions)] == decisions, "the decisions topic differs"


def no_waiting_answer_timed_out(records, acknowledged):
    """An executor that cannot reach Kafka does time out, rightly."""
    deadlines = {}
    for record in records:
        for decision in record.decisions:
            if isinstance(decision, WorkloadPreempted):
                answer = answer_id("WorkloadStopped", decision)
                deadlines[answer] = record.time + STOP_TIMEOUT_SECONDS * SECOND
            elif isinstance(decision, WorkloadReleased):
                answer = answer_id("WorkloadStopped", decision)
                in_time = (
                    answer in acknowledged and acknowledged[answer][1] * 1000 < deadlines[answer]
                )
                assert not in_time, f"{decision.id} timed out though {answer} was waiting"
            elif isinstance(decision, EventRejected):
                assert decision.code != "Internal", decision


async def _projected(deployment, pool, seq):
    async def reached():
        return await deployment.projected(pool) >= seq

    await eventually(reached)
