"""An owner's work from one recovery to the next: take input, decide, and commit."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from aiokafka import TopicPartition

from fairlog.domain.model.errors import Unreachable
from fairlog.streams import clock
from fairlog.streams.errors import Damaged
from fairlog.streams.kafka import reading, writing
from fairlog.streams.kafka.inbox import Inbox, TopicBuffer
from fairlog.streams.kafka.input_offsets import InputOffsets
from fairlog.streams.kafka.recovery import Committed
from fairlog.streams.kafka.settings import KafkaSettings
from fairlog.streams.kafka.transaction import Transaction
from fairlog.streams.kafka.wire import INPUTS, Offsets
from fairlog.streams.recorder import Recorder
from fairlog.streams.records import Record

log = logging.getLogger(__name__)

OnCommit = Callable[[list[Record], list[float]], None]
"""Told of a transaction's records, and of each event's seconds from its receipt to the commit."""

_TRANSACTION_SECONDS = 0.05
_TRANSACTION_BYTES = 512 * 1024
# Deciding pauses this often, so that the writer gets its next epoch meanwhile.
_TURN_SECONDS = 0.001
_LOOK_EVERY_BYTES = 256 * 1024


@dataclass
class Stats:
    faults: int = 0
    """Events on which the scheduler raised."""
    recoveries: int = 0
    """Times that a partition was recovered from its journal, for whatever reason."""
    failures: int = 0
    """Times that an owner dropped its state after an error."""
    wrong_times: int = 0
    """Records whose broker's clock was wrong."""
    forwarded: int = 0
    expired: int = 0
    """Input offsets that Kafka deleted before they were read."""
    snapshots: int = 0


@dataclass
class Shared:
    """What the owners in one processor have in common."""

    settings: KafkaSettings
    partitions: int
    probe: reading.Reader
    """Asks where topics end, open transactions included. It never fetches."""
    stats: Stats
    on_commit: OnCommit | None
    downgrade: bool
    buffers: dict[TopicPartition, TopicBuffer] = field(default_factory=dict)
    assigned: asyncio.Event = field(default_factory=asyncio.Event)
    """Clear while the group rebalances."""


class OwnerSession:
    def __init__(self, shared: Shared, writer: writing.Writer, state: Committed) -> None:
        self.recorder = Recorder(downgrade=shared.downgrade)
        self.state = state
        self._shared = shared
        self._writer = writer
        for pool, why in state.damaged.items():
            self.recorder.pause(pool, why)
        self._policy_changes = [*filter(None, map(self.recorder.adopt, state.ledgers.values()))]
        state.ledgers = self.recorder.ledgers
        self._offsets = InputOffsets(state.progress, self.recorder.paused)
        self._inbox = Inbox(self._offsets.start)
        self._places = {role: shared.probe.place(role, state.partition) for role in INPUTS}
        self._bytes_since_look = 0

    async def begin(self) -> None:
        transaction = self._new_transaction()
        for record in self._policy_changes:
            transaction.add(record)
        for role, place in self._places.items():
            self._shared.buffers[place] = self._inbox.buffers[role]
        if transaction.records:
            await self._commit(transaction)

    def end(self) -> None:
        for role, place in self._places.items():
            if self._shared.buffers.get(place) is self._inbox.buffers[role]:
                del self._shared.buffers[place]

    @property
    def taken(self) -> Offsets:
        return self._inbox.taken

    def deadline_ms(self) -> int | None:
        deadline = self.recorder.next_deadline()
        return None if deadline is None else -(-deadline // 1000)

    def wake_ms(self) -> int | None:
        """When to take a step even without input."""
        return now_ms() if self.state.sealing else self.deadline_ms()

    async def step(self) -> bool:
        """Commit one transaction, if there is anything to do."""
        self.recorder.watch_clock()
        inbox, deadline_ms = self._inbox, self.deadline_ms()
        await self._write_sealed()
        await self._skip_expired()
        overdue = deadline_ms is not None and inbox.barrier_ms < deadline_ms <= now_ms()
        if overdue or inbox.needs_barrier(deadline_ms):
            await self._set_barrier()
        transaction, faults = self._new_transaction(), self.recorder.faults
        taken = await self._fill(transaction, deadline_ms)
        if inbox.caught_up and deadline_ms is not None and deadline_ms <= inbox.barrier_ms:
            for record in self.recorder.tick(inbox.barrier_ms * 1000):
                transaction.add(record)
        self._shared.stats.faults += self.recorder.faults - faults
        if taken or transaction.records:
            await self._commit(transaction)
            return True
        return inbox.needs_barrier(deadline_ms)

    async def snapshot(self) -> None:
        await self.state.snapshot(self._writer)
        self._shared.stats.snapshots += 1

    async def _write_sealed(self) -> None:
        if self.state.sealing and self.state.sealing.done():
            await self.state.finish_snapshot(self._writer)
            self._shared.stats.snapshots += 1

    def _new_transaction(self) -> Transaction:
        partition, partitions = self.state.partition, self._shared.partitions
        return Transaction(partition, partitions, self.recorder, self._inbox, self._offsets)

    async def _fill(self, transaction: Transaction, deadline_ms: int | None) -> bool:
        """What arrives until the transaction can begin need not wait for the one after."""
        until = time.monotonic() + _TRANSACTION_SECONDS
        taken = await self._take(transaction, deadline_ms, until)
        await self._writer.ready()
        if taken and _is_full(transaction, until):
            return True
        return await self._take(transaction, deadline_ms, until) or taken

    async def _take(self, transaction: Transaction, deadline_ms: int | None, until: float) -> bool:
        taken, pause_at = False, time.monotonic() + _TURN_SECONDS
        for role, record in self._inbox.take(deadline_ms):
            transaction.take(role, record)
            taken = True
            if _is_full(transaction, until):
                break
            if time.monotonic() > pause_at:
                await asyncio.sleep(0)
                pause_at = time.monotonic() + _TURN_SECONDS
        return taken

    async def _set_barrier(self) -> None:
        time_ms = max(now_ms(), self._inbox.newest_ms)
        ends = await self._shared.probe.ends(self._places.values())
        self._inbox.set_barrier(time_ms, {role: ends[p] for role, p in self._places.items()})

    async def _skip_expired(self) -> None:
        for role, buffer in self._inbox.buffers.items():
            if not buffer.lost:
                continue
            place = self._places[role]
            beginning = await self._shared.probe.beginning(place)
            if beginning > buffer.position:
                log.error(
                    "input expired unread: offsets %d to %d of %s partition %d are gone; "
                    "their events were never applied",
                    *(buffer.position, beginning - 1, place.topic, place.partition),
                )
                self._shared.stats.expired += beginning - buffer.position
            elif await self._shared.probe.end(place) < buffer.position:
                raise Damaged(
                    f"{place.topic} ends before the offset {buffer.position} that was read from "
                    "it, so it was made again or cut: restore an export under a new --prefix"
                )
            buffer.skip_to(max(beginning, buffer.position))
            await self._commit(self._new_transaction())  # so that the alarm is raised once

    async def _commit(self, transaction: Transaction) -> None:
        state, shared = self.state, self._shared
        progress, journal = transaction.finish(), ("journal", state.partition)
        first = (await self._writer.send(transaction.messages))[journal]
        await self._check_alone(first)
        await self._writer.commit()
        state.progress = progress
        state.end = first + len(transaction.messages[journal]) + 1  # and its marker
        shared.stats.forwarded += transaction.forwarded
        if shared.on_commit and transaction.records:
            now = now_ms()
            shared.on_commit(
                transaction.records, [max(0, now - ms) / 1000 for ms in transaction.received_ms]
            )
        self._bytes_since_look += transaction.bytes
        if self._bytes_since_look > _LOOK_EVERY_BYTES:
            self._bytes_since_look = 0
            if state.snapshot_is_due():
                await state.begin_snapshot()

    async def _check_alone(self, first: int) -> None:
        """Only recovery reads the journal, and a snapshot would hide what another put there."""
        end = self.state.end
        if first == end:
            return
        # Markers are harmless: a broker that retries writes the same one twice.
        async with reading.reader(self._shared.settings) as reader:
            gap = reader.scan(reader.place("journal", self.state.partition), end, first)
            if first < end or [records async for records in gap]:
                raise Unreachable(f"something else changed the journal at offset {end}")


def _is_full(transaction: Transaction, until: float) -> bool:
    return transaction.bytes > _TRANSACTION_BYTES or time.monotonic() > until


def now_ms() -> int:
    return clock.now() // 1000
