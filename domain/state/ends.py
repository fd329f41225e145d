"""When admitted workloads end at the latest, by their time limits."""

from collections.abc import Iterator
from typing import Final

from fairlog.domain.state.footprint import Footprint
from fairlog.domain.state.ordered import Ordered
from fairlog.domain.state.pending import time_needed
from fairlog.domain.state.workload import STOPPING, Workload

UNKNOWN: Final = 1 << 200
"""Later than any time. Work with no limit ends after this, in the order in which it started."""

End = tuple[int, int, Workload, Footprint]


def end_if_started(workload: Workload, start: int) -> int:
    if workload.time_limit is not None:
        return start + time_needed(workload)
    if start >= UNKNOWN:
        return 3 * UNKNOWN
    return UNKNOWN + (max(0, start) << 64) + workload.order


def latest_end(workload: Workload) -> int:
    if workload.phase != STOPPING:
        return end_if_started(workload, workload.admitted_at)
    # If it overran its limit before it was told to stop, bookings keep the time that they had.
    overrun = 0 if workload.time_limit is None else max(0, workload.ran - workload.time_limit)
    return workload.since - overrun


class Ends:
    """The earliest first."""

    def __init__(self) -> None:
        self._order: Ordered[End] = Ordered()
        self._of: dict[Workload, End] = {}

    def __iter__(self) -> Iterator[End]:
        return iter(self._order)

    def not_before(self, time: int) -> list[End]:
        return list(self._order.starting_at((time,)))

    def add(self, workload: Workload) -> None:
        end = latest_end(workload), workload.order, workload, workload.footprint
        self._of[workload] = end
        self._order.add(end)

    def remove(self, workload: Workload) -> None:
        self._order.remove(self._of.pop(workload))
