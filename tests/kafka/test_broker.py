"""What fairlog takes for granted about aiokafka's transactions, shown on a real broker."""

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.errors import ProducerFenced


@pytest.fixture
async def topic(kafka, prefix):
    admin = AIOKafkaAdminClient(bootstrap_servers=kafka)
    await admin.start()
    await admin.create_topics([NewTopic(prefix, 1, 1)])
    await admin.close()
    return prefix


def producer(kafka, topic):
    return AIOKafkaProducer(bootstrap_servers=kafka, transactional_id=topic)


async def committed_up_to(last, kafka, topic):
    async with AIOKafkaConsumer(
        bootstrap_servers=kafka, isolation_level="read_committed", auto_offset_reset="earliest"
    ) as consumer:
        consumer.assign([TopicPartition(topic, 0)])
        values = []
        while last not in values:
            values.append((await consumer.getone()).value)
    return values


async def test_a_commit_is_seen_and_an_abort_is_not(kafka, topic):
    async with producer(kafka, topic) as writer:
        for value, commit in [(b"first", True), (b"aborted", False), (b"last", True)]:
            await writer.begin_transaction()
            await writer.send_and_wait(topic, value)
            await (writer.commit_transaction() if commit else writer.abort_transaction())
    assert await committed_up_to(b"last", kafka, topic) == [b"first", b"last"]


async def test_a_new_producer_fences_the_old_one_and_aborts_its_transaction(kafka, topic):
    async with producer(kafka, topic) as old:
        await old.begin_transaction()
        await old.send_and_wait(topic, b"zombie")
        async with producer(kafka, topic) as new:
            with pytest.raises(ProducerFenced):
                await old.commit_transaction()
            async with new.transaction():
                await new.send_and_wait(topic, b"owner")
    assert await committed_up_to(b"owner", kafka, topic) == [b"owner"]
