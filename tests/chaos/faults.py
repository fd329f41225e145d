"""Each fault does its harm, and then mends what an operator or a supervisor would."""

import asyncio

from redis.asyncio import Redis

from fairlog.streams.kafka import connection, wire
from tests.chaos import rigged
from tests.chaos.system import PARTITIONS, POOLS, STOP_TIMEOUT_SECONDS
from tests.servers.process import eventually


async def kill_processor(system):
    victim = await system.busy_processor()
    victim.kill()
    victim.start()


async def kill_in_transaction(system):
    victim = await system.busy_processor()
    victim.child.send_signal(rigged.KILL_IN_TRANSACTION)
    await eventually(lambda: not victim.running)
    victim.start()


async def freeze_processor(system):
    victim = await system.busy_processor()
    victim.freeze()
    await _wake_once_replaced(system, victim)


async def freeze_in_transaction(system):
    victim = await system.busy_processor()
    seen = len(victim.output)
    victim.child.send_signal(rigged.FREEZE_IN_TRANSACTION)
    await eventually(lambda: "inside a transaction" in victim.output[seen:])
    await _wake_once_replaced(system, victim)


async def _wake_once_replaced(system, victim):
    await system.every_pool_decides()
    victim.wake()


async def add_and_remove_processor(system):
    system.add_processor()
    leaver = await system.busy_processor()
    system.processors.remove(leaver)
    assert await asyncio.to_thread(leaver.terminate) == 0, leaver.output[-3000:]


async def restart_brokers(system):
    """All of them at once, with kill -9."""
    for broker in system.kafka.brokers:
        broker.kill()
    await _start(system.kafka.brokers)


async def kill_leader(system):
    """The broker that leads a pool's journal. The other two must carry on without it."""
    settings = system.deployment.settings
    partition = wire.partition_of(system.random.choice(POOLS), PARTITIONS)
    broker = system.kafka.brokers[(await _journal_partitions(settings))[partition]["leader"]]
    broker.kill()
    await system.every_pool_decides()
    await _start([broker])


async def _start(brokers):
    for broker in brokers:
        broker.start(wait=False)
    for broker in brokers:
        await asyncio.to_thread(broker.wait_until_ready)


async def _journal_partitions(settings):
    async with connection.admin(settings) as admin:
        [topic] = await admin.describe_topics([settings.topic("journal")])
    return {partition["partition"]: partition for partition in topic["partitions"]}


async def kill_projector(system):
    system.projector.kill()
    system.projector.start()


async def stop_redis(system):
    system.redis.kill()
    await system.every_pool_decides()
    await asyncio.to_thread(system.redis.start)


async def flush_redis(system):
    async with Redis.from_url(system.redis.url) as redis:
        await redis.flushall()


async def outlast_stop_timeout(system):
    """No processor runs for longer than the stop timeout, while answers wait in Kafka."""
    traffic = system.traffic
    await system.busy_processor()
    traffic.held_stops = []
    await traffic.until(lambda: traffic.held_stops)
    for processor in system.processors:
        processor.kill()
    waiting = traffic.release_stops()
    await traffic.until(lambda: all(answer in traffic.acknowledged for answer in waiting))
    await asyncio.sleep(STOP_TIMEOUT_SECONDS + 0.5)
    # Past the deadlines, and on topics that would be read first if time did not count.
    for pool in POOLS:
        traffic.send({"type": "Tick"}, pool, "config")
        traffic.send({"type": "Tick"}, pool, "nodes")
    for processor in system.processors:
        processor.start()


ON_ONE_BROKER = [
    kill_processor,
    kill_in_transaction,
    freeze_processor,
    freeze_in_transaction,
    add_and_remove_processor,
    restart_brokers,
    kill_projector,
    stop_redis,
    flush_redis,
    outlast_stop_timeout,
]
BY_NAME = {fault.__name__: fault for fault in [*ON_ONE_BROKER, kill_leader]}
