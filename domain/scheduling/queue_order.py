"""The order in which a queue tries its workloads, where that depends on users, use or run times."""

from collections import defaultdict
from collections.abc import Sequence

from fairlog.domain.scheduling.bookings import Booked
from fairlog.domain.scheduling.user_limits import booked_ahead, exceeded
from fairlog.domain.state.pending import NO_LIMIT, Lane, Shape, time_needed
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.state import State
from fairlog.domain.state.usage import Kind, Ranks
from fairlog.domain.state.workload import QueueRank, Workload

Place = tuple[int, int, int, int, int, QueueRank]
"""By the LocalQueue's past use, priority, the user's past use, expected run, limit, and age."""


class QueueOrder:
    """For one queue, while the pool stands still."""

    def __init__(self, state: State, queue: Queue, bookings: Sequence[Booked] = ()) -> None:
        self._state, self._queue = state, queue
        self._bookings = [each for each in bookings if each.queue is queue]
        self._shares = self._ranks("User") if queue.rules.fair_users else None
        self._local_ranks = self._ranks("LocalQueue") if queue.is_usage_based else None
        self._shortest_first = queue.rules.backfill and not queue.spec.strict_fifo

    def _ranks(self, kind: Kind) -> Ranks:
        state = self._state
        return state.usage.ranks(kind, self._queue, state.config, state.clock)

    def tiers(self, shapes: list[Shape]) -> list[list[Shape]]:
        """In order, those that are equal in what counts before users: only these need comparing."""
        if len(shapes) == 1:
            return [shapes]
        tiers: defaultdict[tuple[int, int], list[Shape]] = defaultdict(list)
        ranks = self._local_ranks
        for shape in shapes:
            tiers[0 if ranks is None else ranks[shape.local_key], -shape.priority].append(shape)
        return [tiers[key] for key in sorted(tiers)]

    def place_of(self, workload: Workload) -> Place:
        limit = time_needed(workload) if self._shortest_first else 0
        expected = self.expected_run(workload.user, limit) if self._shortest_first else 0
        local = self.admission_fair_sharing(self._state.shape_of[workload])
        share = self.fair_users(workload.user)
        return local, -workload.priority, share, expected, limit, workload.queue_rank()

    def admission_fair_sharing(self, shape: Shape) -> int:
        return 0 if self._local_ranks is None else self._local_ranks[shape.local_key]

    def fair_users(self, user: str | None) -> int:
        return 0 if self._shares is None or user is None else self._shares[user]

    def expected_run(self, user: str | None, limit: int) -> int:
        expected = self._state.usage.expected_run(user, limit)
        return limit if expected is None else expected

    def first(self, shape: Shape, longest: int = NO_LIMIT) -> Place | None:
        """Of those whose time limit is no longer than this, and whose user may run more."""
        assert shape.lanes is not None
        best: tuple[int, int, int, QueueRank] | None = None
        shares = self._shares
        for user, lane in shape.lanes.items():
            limit, rank = lane.by_limit.front[0]
            if limit > longest:
                continue
            share = 0 if shares is None or user is None else shares[user]
            if (best is not None and share > best[0]) or self.is_held_back(shape, user):
                continue
            if self._shortest_first:
                found = share, self.expected_run(user, limit), limit, rank
            else:
                found = share, 0, 0, _oldest(lane, longest)
            if best is None or found < best:
                best = found
        return best and (self.admission_fair_sharing(shape), -shape.priority, *best)

    def is_held_back(self, shape: Shape, user: str | None) -> bool:
        queue, request = self._queue, shape.request
        if not queue.rules.max_per_user:
            return False
        own = self._bookings and booked_ahead(self._bookings, queue, user, shape.priority)
        return bool(exceeded(queue, user, request, request.least, own or None))


def _oldest(lane: Lane, longest: int) -> QueueRank:
    if time_needed((oldest := lane.by_age.front[0])[3]) <= longest:
        return oldest
    ranks = []
    for limit, rank in lane.by_limit:
        if limit > longest:
            break
        ranks.append(rank)
    return min(ranks)


def in_order(state: State, queue: Queue) -> list[Workload]:
    """All of its pending workloads, as it would try them."""
    if not queue.pending.has_lanes:
        return list(queue.pending)
    return sorted(queue.pending, key=QueueOrder(state, queue).place_of)
