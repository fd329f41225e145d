"""While input streams in, fetch busy partitions every few milliseconds, and the rest less often.

Left alone, aiokafka asks for every partition of every input topic as soon as one record has come.
At a thousand events a second that takes a third of a core, and the GIL from the scheduler.
"""

from time import monotonic
from types import SimpleNamespace
from typing import Any

from aiokafka import AIOKafkaConsumer

from fairlog.streams.kafka.compat.hooks import patch

BUSY_SECONDS = 0.02
"""For how long records make their partition a busy one."""
REST_SECONDS = 0.05
"""For how long the others may be left out."""
GAP_SECONDS = 0.003
"""The least time from one fetch to the next."""
_BUSY_WAIT_MS = 20
# The broker answers after this many milliseconds, or with a backlog, at once with these bytes.
_GATHERING = 100, 512 * 1024
_STREAM_RECORDS = 8


def pace(consumer: AIOKafkaConsumer) -> None:
    """Call once, when it has started."""
    fetcher = consumer._fetcher
    plan, at_rest = fetcher._get_actions_per_node, fetcher._fetch_max_wait_ms
    busy: dict[tuple[str, int], float] = {}
    asked: dict[tuple[str, int], float] = {}
    next_at = 0.0

    def paced(assignment: Any) -> Any:
        nonlocal busy, next_at
        now = monotonic()
        busy = {place: until for place, until in busy.items() if until > now}
        busy |= dict.fromkeys(fetcher._records, now + BUSY_SECONDS)
        fetcher._fetch_max_wait_ms = _BUSY_WAIT_MS if busy else at_rest
        if not busy:
            return plan(assignment)
        if now < next_at:
            due, longest = [], next_at - now
        else:
            due = [p for p in assignment.tps if p in busy or asked.get(p, 0) < now - REST_SECONDS]
            longest = REST_SECONDS
        fetches, resets, seconds, *rest = plan(
            SimpleNamespace(tps=due, state_value=assignment.state_value)
        )
        for _, request in fetches:
            asked.update(((topic, n), now) for topic, each in request.topics for n, *_ in each)
            next_at = now + GAP_SECONDS
        # Nothing else would bring it back to those left out, if the busy ones were paused.
        return fetches, resets, min(seconds, longest), *rest

    patch(fetcher, "_get_actions_per_node", paced)


class Gathering:
    """For a reader in no hurry: while records stream in, let the broker save them up.

    A hundred entries at once cost half as much each as the few of one transaction.
    """

    def __init__(self, consumer: AIOKafkaConsumer) -> None:
        self._fetcher = consumer._fetcher
        self._at_rest = self._fetcher._fetch_max_wait_ms, self._fetcher._fetch_min_bytes

    def after(self, records: int) -> None:
        """Call as soon as a fetch has returned, before aiokafka makes the next request."""
        pace = _GATHERING if records >= _STREAM_RECORDS else self._at_rest
        self._fetcher._fetch_max_wait_ms, self._fetcher._fetch_min_bytes = pace
