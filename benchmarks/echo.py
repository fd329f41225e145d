"""Kafka's own floor: copy each input record to the decisions topic in a transaction.

`benchmarks.latency` runs this beside fairlog. It has the processor's settings for aiokafka.
"""

import asyncio
import sys

import uvloop
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.producer import sender


async def echo(servers, prefix, partition):
    sender.BACKOFF_OVERRIDE = 0.002
    consumer = AIOKafkaConsumer(
        bootstrap_servers=servers, isolation_level="read_committed", auto_offset_reset="earliest"
    )
    producer = AIOKafkaProducer(
        bootstrap_servers=servers,
        transactional_id=prefix,
        max_batch_size=900_000,
        retry_backoff_ms=10,
    )
    async with consumer, producer:
        consumer.assign([TopicPartition(f"{prefix}.workloads", int(partition))])
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                async with producer.transaction():
                    sent = [
                        await producer.send(f"{prefix}.decisions", record.value, record.key)
                        for record in records
                    ]
                    await asyncio.gather(*sent)


if __name__ == "__main__":
    uvloop.run(echo(*sys.argv[1:]))
