"""A simulation's entries as a journal like any other."""

from fairlog.domain.decisions import Decision
from fairlog.domain.events import Event
from fairlog.domain.pool import POLICY_VERSION, Pool
from fairlog.streams.files import JournalWriter
from fairlog.streams.records import NO_HASH, seal


class JournalKeeper:
    """A listener that seals and writes each entry."""

    def __init__(self, writer: JournalWriter) -> None:
        self._writer = writer
        self._head = NO_HASH

    def __call__(self, pool: Pool, event: Event, decisions: list[Decision]) -> None:
        record = seal(
            pool=pool.name,
            seq=pool.seq,
            time=pool.clock,
            policy=POLICY_VERSION,
            event=event,
            decisions=decisions,
            prev=self._head,
        )
        self._head = record.hash
        self._writer.write(record)
