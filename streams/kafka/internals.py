"""Faust's and aiokafka's private parts. Their versions are pinned for this, `epochs` and `pacing`.

Faust supplies the group, the co-partitioning assignor, rebalance signals and the agent. Its
per-record streams and its offsets are replaced: an event of the agent is the `Batch` of a whole
fetch, and the journal alone says where to read from.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, AIOKafkaProducer, TopicPartition, errors
from aiokafka.admin import AIOKafkaAdminClient

from fairlog.streams.kafka.inbox import Fetched, Lane
from fairlog.streams.kafka.pacing import pace

if TYPE_CHECKING:
    import faust

Batch = dict[TopicPartition, Fetched]

_POLL_SECONDS = 0.05
_STOP_SECONDS = 2
# Faust names a logger for the module of each subclass, and its chatter is not ours.
_FAUST_LOG = logging.getLogger("faust")


def keep_bootstrapping(
    user: AIOKafkaConsumer | AIOKafkaProducer, options: Mapping[str, Any]
) -> None:
    """Go back to the bootstrap servers when no known broker answers.

    A client that last looked while a cluster was starting knows only the first broker to come
    up. aiokafka would wait for that one alone, if it then failed.
    """
    client = user.client if isinstance(user, AIOKafkaProducer) else user._client
    update = client._metadata_update

    async def update_or_bootstrap(cluster: Any, topics: Any) -> bool:
        if await update(cluster, topics):
            return True
        scout = AIOKafkaClient(**options, request_timeout_ms=client._request_timeout_ms)
        try:
            await scout.bootstrap()
        except errors.KafkaError:
            return False
        finally:
            await _disconnect(scout)
        client.cluster._brokers = client.cluster._brokers | scout.cluster._brokers
        return bool(await update(cluster, topics))

    client._metadata_update = update_or_bootstrap


async def abandon_producer(producer: AIOKafkaProducer) -> None:
    """Close at once, and never send again. `stop()` would retry for as long as Kafka is down."""

    async def refuse(*_: object, **__: object) -> NoReturn:
        raise asyncio.CancelledError

    # The sender's own tasks outlive it, and would connect again.
    producer.client._get_conn = refuse
    producer._closed = True
    task = producer._sender.sender_task
    while task is not None and not task.done():
        task.cancel()  # it takes the first as a request to finish its work
        await asyncio.sleep(0)
    await _disconnect(producer.client)


async def stop_consumer(consumer: AIOKafkaConsumer) -> None:
    """`stop()` can wait for ever, and can let its fetches' cancellation escape to its caller."""

    async def stop() -> None:
        for part in (consumer._coordinator, consumer._fetcher):
            if part is not None:
                await part.close()

    consumer._closed = True
    stopping = asyncio.create_task(stop())
    try:
        await asyncio.wait([stopping], timeout=_STOP_SECONDS)
    finally:
        stopping.cancel()
        await _disconnect(consumer._client)


async def close_admin(admin: AIOKafkaAdminClient) -> None:
    await _disconnect(admin._client)


async def _disconnect(client: AIOKafkaClient) -> None:
    """`close()` waits for the broker to end each TLS session, which it can take 30 s to do."""
    while client._conns:
        _, link = client._conns.popitem()
        writer = link._writer
        link.close()
        if writer is not None:
            writer.transport.abort()
    await client.close()


def track_topics(consumer: AIOKafkaConsumer, places: Iterable[TopicPartition]) -> None:
    """Asked for offsets, aiokafka would look up one unknown topic at a time, and sleep between."""
    # Not `add_topic`, which a lookup that is under way would miss.
    consumer._client.set_topics(consumer._client._topics | {place.topic for place in places})


class Feed:
    """Keeps the group's consumer at each lane's position. It runs on Faust's consumer thread."""

    def __init__(self, lanes: Mapping[TopicPartition, Lane]) -> None:
        self._lanes = lanes
        self._sought: dict[TopicPartition, tuple[Lane, int]] = {}
        self._handed: dict[TopicPartition, int] = {}
        self._assignment: object = None

    def seek_again(self) -> None:
        self._assignment = None

    async def fetch(self, consumer: AIOKafkaConsumer, poll: Callable[[], Awaitable[Any]]) -> Batch:
        """Each partition that has moved, even if only past transaction markers."""
        assignment = consumer._subscription.subscription.assignment
        if assignment is not self._assignment:
            self._assignment, self._sought = assignment, {}
        steered = self._steer(consumer, assignment) if assignment and assignment.active else []
        try:
            records = await poll()
        except errors.NoOffsetForPartitionError:
            return {}  # just assigned, and about to be steered
        except errors.OffsetOutOfRangeError as error:
            lost = error.args[0].keys() & steered
            return {place: self._hand(assignment, place, [], lost=True) for place in lost}
        return {
            place: self._hand(assignment, place, records.get(place, []))
            for place in steered
            if assignment.active and assignment.state_value(place).position > self._handed[place]
        }

    def _hand(
        self, assignment: Any, place: TopicPartition, records: list[Any], lost: bool = False
    ) -> Fetched:
        start, end = self._handed[place], assignment.state_value(place).position
        self._handed[place] = end
        return Fetched(start, end, records, lost)

    def _steer(self, consumer: AIOKafkaConsumer, assignment: Any) -> list[TopicPartition]:
        steered = []
        for place in assignment.tps:
            state, lane = assignment.state_value(place), self._lanes.get(place)
            if lane is None or not lane.wants_more:
                # Pausing one topic, unlike blocking the agent, lets the merge fetch the others.
                state.pause()
                continue
            if self._sought.get(place) != (sought := (lane, lane.seeks)):
                self._sought[place], self._handed[place] = sought, lane.position
                consumer.seek(place, self._handed[place])
            state.resume()
            steered.append(place)
        return steered


def new_app(
    name: str, lanes: Mapping[TopicPartition, Lane], client: Mapping[str, Any], **settings: Any
) -> "faust.App":
    """A Faust app that fills `lanes`, and connects with aiokafka's arguments `client`."""
    # Not at the top: importing Faust reads sys.argv, which in a client's program is not ours.
    import faust
    from faust.transport.drivers import aiokafka as driver
    from mode.threads import WorkerThread

    feed = Feed(lanes)

    class Daemon(WorkerThread):
        def start(self) -> None:
            self.daemon = True  # with Kafka down it cannot stop, and must not block the exit
            super().start()

    class Thread(driver.AIOKafkaConsumerThread):
        Worker = Daemon
        logger = _FAUST_LOG

        def _create_worker_consumer(self, transport: Any) -> Any:
            return _group_consumer(self.app, client)

        async def on_start(self) -> None:
            await super().on_start()
            pace(self._consumer)

        async def _fetch_records(self, consumer: Any, *_: Any, **__: Any) -> Any:
            poll = super()._fetch_records
            batch = await feed.fetch(consumer, lambda: poll(consumer, set(), _POLL_SECONDS))
            # As one event, so that no topic is merged before another's records have come too.
            return {next(iter(batch)): [batch]} if batch else {}

    class Consumer(driver.Consumer):
        logger = _FAUST_LOG

        def _new_consumer_thread(self) -> Thread:
            return Thread(self, loop=self.loop, beacon=self.beacon)

        def _to_message(self, tp: Any, record: Any) -> Any:
            # Always offset 0, or Faust would drop a batch that is fetched again.
            return driver.ConsumerMessage(  # type: ignore[attr-defined]
                tp.topic, tp.partition, 0, 0.0, 0, None, None, record, None, 0, 0, tp,
                generation_id=self.app.consumer_generation_id,
            )  # fmt: skip

        async def seek_to_committed(self) -> dict[Any, int]:
            """Faust calls this whenever it may have dropped batches."""
            feed.seek_again()
            return {}

        def on_buffer_full(self, tp: Any) -> None:
            """Faust would drop this partition's next batch. The agent never blocks."""

        def verify_event_path(self, now: float, tp: Any) -> None:
            """Faust would take a paused partition, or one without acks, for a fault."""

        def close(self) -> None:
            """Faust would close the consumer from the wrong thread, without leaving the group."""

    class Transport(driver.Transport):
        pass

    Transport.Consumer = Consumer

    class App(faust.App):
        logger = _FAUST_LOG

        class BootStrategy(faust.App.BootStrategy):  # type: ignore[misc, valid-type]
            enable_kafka_producer = False

        def _new_transport(self) -> Transport:
            return Transport(self.conf.broker_consumer, self)

        def _create_directories(self) -> None:
            """They are for tables, and we have none."""

    return App(name, **settings)


def _group_consumer(app: Any, client: Mapping[str, Any]) -> AIOKafkaConsumer:
    """Faust has no setting for the isolation level, or for how long a fetch waits."""
    conf = app.conf
    consumer = AIOKafkaConsumer(
        **client,
        group_id=conf.id,
        partition_assignment_strategy=[app.assignor],
        isolation_level="read_committed",
        enable_auto_commit=False,
        auto_offset_reset="none",
        fetch_max_wait_ms=100,
        metadata_max_age_ms=30_000,
        session_timeout_ms=int(conf.broker_session_timeout * 1000),
        heartbeat_interval_ms=int(conf.broker_heartbeat_interval * 1000),
        rebalance_timeout_ms=int(conf.broker_rebalance_timeout * 1000),
        request_timeout_ms=int(conf.broker_request_timeout * 1000),
        # A partition that is halted fetches nothing, and that is no reason to leave the group.
        max_poll_interval_ms=2**31 - 1,
    )
    keep_bootstrapping(consumer, client)
    return consumer


async def check_group(app: "faust.App") -> None:
    """Raise the group's fatal error. Faust never looks, and would stay up and idle."""

    async def check(consumer: AIOKafkaConsumer) -> None:
        if consumer._coordinator is not None:
            consumer._coordinator.check_errors()

    await _on_consumer_thread(app, check)


async def commit_offsets(app: "faust.App", offsets: Mapping[TopicPartition, int]) -> None:
    """Tell the group how far it has read. Only lag monitors use this, so it may fail."""

    async def commit(consumer: AIOKafkaConsumer) -> None:
        # A commit during a rebalance makes aiokafka join again, without end.
        if not app.rebalancing and offsets.keys() <= consumer.assignment():
            with suppress(errors.KafkaError, TimeoutError):
                await asyncio.wait_for(consumer.commit(offsets), _STOP_SECONDS)

    if offsets:
        await _on_consumer_thread(app, commit)


async def _on_consumer_thread(app: Any, call: Callable[[AIOKafkaConsumer], Any]) -> None:
    thread = app.consumer._thread
    if thread._consumer is not None and thread.thread_loop.is_running():
        future = asyncio.run_coroutine_threadsafe(call(thread._consumer), thread.thread_loop)
        await asyncio.wrap_future(future)
