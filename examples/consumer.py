"""Follow producer.py's decisions with nothing but aiokafka, and answer each order to stop.

python examples/consumer.py [HOST:PORT [PREFIX]]
"""

import asyncio
import json
import sys
import uuid
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

POOL = "example"
ORDERS_TO_STOP = ("WorkloadPreempted", "WorkloadEvicted", "WorkloadWithdrawn")


def stopped(order):
    """`uid` and `admission` keep a late or repeated answer from stopping a later run."""
    keys = {key: order[key] for key in ("name", "namespace", "uid", "admission")}
    return {"type": "WorkloadStopped", "id": str(uuid.uuid4()), **keys}


async def main(servers="127.0.0.1:9092", prefix="fairlog"):
    consumer = AIOKafkaConsumer(
        f"{prefix}.decisions",
        bootstrap_servers=servers,
        group_id=f"{prefix}.example",
        # Without this you would also see the decisions of transactions that were aborted.
        isolation_level="read_committed",
        auto_offset_reset="earliest",
    )
    producer = AIOKafkaProducer(bootstrap_servers=servers, enable_idempotence=True)
    async with consumer, producer:
        async for record in consumer:
            if record.key != POOL.encode():
                continue  # An answer would free quota that another executor's pods still use.
            decision = json.loads(record.value)
            print(decision["type"], decision.get("name") or decision.get("message"), flush=True)
            if decision["type"] in ORDERS_TO_STOP:
                # A real executor stops the pods first.
                answer = json.dumps(stopped(decision)).encode()
                await producer.send_and_wait(f"{prefix}.workloads", answer, key=record.key)


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        asyncio.run(main(*sys.argv[1:]))
