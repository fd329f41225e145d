"""Pending workloads, grouped by shape so that deciding costs the same however many wait."""

from bisect import bisect_left, insort
from collections.abc import Iterator
from heapq import merge
from typing import Final, NamedTuple

from fairlog.domain.state.flavor_options import FlavorOptions
from fairlog.domain.state.ordered import Ordered
from fairlog.domain.state.quota import Account, QuotaNode
from fairlog.domain.state.request import Request
from fairlog.domain.state.shortage import Shortage
from fairlog.domain.state.workload import RESTRAINED_AFTER, QueueRank, Workload, workload_key

ShapeKey = tuple[str, str | None, bytes, int, bool, int]


class Kind(NamedTuple):
    """What sets apart the bounds on what workloads of one queue could get."""

    priority: int
    passed_over: bool  # it must pass the preemption threshold against every rival
    one_flavor: bool  # all that it contests is of one flavor


Bounds = dict[Kind, dict[Account, int]]


def shape_key(workload: Workload) -> ShapeKey:
    w, preempted = workload, min(workload.preempted_in_a_row, RESTRAINED_AFTER)
    return w.namespace, w.local_queue, w.request.key, w.priority, bool(w.hold), preempted


def route_key(workload: Workload) -> ShapeKey:
    """Enough for a pool that only counts what waits where."""
    return workload.namespace, workload.local_queue, b"", 0, False, workload.request.names_node


NO_LIMIT: Final = 1 << 100
NEVER: Final = (-1, -1)  # as `BlockedUntil.tried`


def time_needed(workload: Workload) -> int:
    return NO_LIMIT if workload.time_limit is None else max(0, workload.time_limit - workload.ran)


class Lane:
    """One user's workloads of one shape."""

    __slots__ = ("by_age", "by_limit")

    def __init__(self) -> None:
        self.by_age: Ordered[QueueRank] = Ordered()
        self.by_limit: Ordered[tuple[int, QueueRank]] = Ordered()

    def has_one_within(self, limit: int) -> bool:
        return bool(self.by_limit.front) and self.by_limit.front[0][0] <= limit


class Alike:
    """A queue's shapes with the same request and priority. What blocks one blocks them all."""

    __slots__ = ("shapes",)

    def __init__(self) -> None:
        self.shapes: list[Shape] = []


class Shape:
    """Pending workloads that ask the same of the same LocalQueue, and so get the same answer."""

    __slots__ = (
        "alike", "fits_at", "head", "holds", "lanes", "local_key", "local_queue", "members",
        "namespace", "options", "pending", "priority", "queue", "refusals", "request", "shortest",
    )  # fmt: skip

    def __init__(self, workload: Workload) -> None:
        self.namespace = workload.namespace
        self.local_queue = workload.local_queue
        self.request: Request = workload.request
        self.priority = workload.priority
        self.holds = workload.hold is not None
        self.members: Ordered[QueueRank] = Ordered()
        self.head: QueueRank | None = None
        self.refusals = 0  # by searches on nodes, since a costly bound was last tried in vain
        # These follow from the configuration. Without a queue, its workloads wait for one.
        self.queue: QuotaNode | None = None
        self.pending: PendingWorkloads | None = None
        self.options: FlavorOptions | None = None
        self.fits_at = -1  # the pool's `node_specs`, when it was found to fit an idle pool
        self.lanes: dict[str | None, Lane] | None = None
        self.local_key = ""  # with lanes, the LocalQueue's `namespace/name`
        self.shortest = NO_LIMIT  # with lanes, the least time that any of them needs
        self.alike: Alike | None = None  # with lanes, while it waits and has no hold

    def add(self, workload: Workload) -> None:
        rank = workload.queue_rank()
        self.members.add(rank)
        if self.pending is not None:
            self.pending.size += 1
        if self.head is None or rank < self.head:
            self._lead_with(rank)
        if self.lanes is not None:
            self._enter_lane(rank)
            self._note()

    def remove(self, workload: Workload) -> None:
        assert self.head
        if self.pending is not None:
            self.pending.size -= 1
        if self.head[3] is workload:
            self.members.remove(self.head)
            self._lead_with(self.members.front[0] if self.members.front else None)
        else:
            self.members.remove(workload.queue_rank())
        if self.lanes is not None:
            lane, rank = self.lanes[workload.user], workload.queue_rank()
            lane.by_age.remove(rank)
            lane.by_limit.remove((needed := time_needed(workload), rank))
            if not lane.by_age.front:
                del self.lanes[workload.user]
            if needed == self.shortest and not lane.has_one_within(needed):
                limits = [each.by_limit.front[0][0] for each in self.lanes.values()]
                self.shortest = min(limits, default=NO_LIMIT)
            self._note()

    def _enter_lane(self, rank: QueueRank) -> None:
        assert self.lanes is not None
        if (lane := self.lanes.get(rank[3].user)) is None:
            lane = self.lanes[rank[3].user] = Lane()
        lane.by_age.add(rank)
        lane.by_limit.add((needed := time_needed(rank[3]), rank))
        self.shortest = min(self.shortest, needed)

    def _note(self) -> None:
        """Bounds hold for all of its workloads, but a plan was for those that it had."""
        if (blocked := self.pending and self.pending.blocked) and self in blocked.refused:
            blocked.note(self, waits=self.head is not None)

    def join(self, queue: QuotaNode | None, pending: "PendingWorkloads | None") -> None:
        self.queue, self.pending, self.options, self.fits_at = queue, pending, None, -1
        self.lanes = {} if pending is not None and pending.has_lanes else None
        if self.lanes is not None:
            self.local_key = workload_key(self.namespace, self.local_queue or "")
        self.shortest, self.alike = NO_LIMIT, None
        for rank in self.members if self.lanes is not None else ():
            self._enter_lane(rank)
        if pending is not None and self.head:
            pending.size += len(self.members)
            insort(pending.heads, (self.head, self))
            if self.holds:
                pending.holding.add(self)
            elif pending.has_lanes:
                pending.group(self, waits=True)

    def _lead_with(self, head: QueueRank | None) -> None:
        if (pending := self.pending) is not None:
            if self.head:
                del pending.heads[bisect_left(pending.heads, (self.head,))]
            if head:
                insort(pending.heads, (head, self))
            if self.holds:
                (pending.holding.add if head else pending.holding.discard)(self)
            elif pending.blocked is not None:
                pending.blocked.note(self, waits=head is not None)
            if pending.has_lanes and not (self.holds or (head and self.head)):
                pending.group(self, waits=head is not None)
        self.head = head


class BlockedUntil:
    """Why none of a queue's pending workloads could be nominated, in a form that is quick to test.

    It is only a cache: dropping it changes no decision.
    """

    __slots__ = (
        "checked", "claims", "limits", "new", "passed_over", "refused", "riding", "room", "tried",
    )  # fmt: skip

    def __init__(self, checked: int, tried: tuple[int, int]) -> None:
        # Most shapes are blocked while the most that they could get of an account is below this,
        self.limits: Bounds = {}
        # or is so even if they reclaim another resource with it,
        self.riding: Bounds = {}
        # while the most that they could preempt for in other queues is below this,
        self.claims: Bounds = {}
        # and, if it is set, while the nodes lack this room.
        self.room: Shortage | None = None
        self.passed_over = -1.0  # the last workload, by `order`, whose kind says that it is
        self.checked = checked  # the tree's version when these last held
        # The rest were refused by a full plan, which stands only until anything changes.
        self.refused: dict[Shape, None] = {}
        self.tried = tried
        self.new: dict[Shape, None] = {}  # not looked at yet

    def note(self, shape: Shape, *, waits: bool) -> None:
        self.refused.pop(shape, None)
        if waits:
            self.new[shape] = None
        else:
            self.new.pop(shape, None)


class PendingWorkloads:
    __slots__ = ("alike", "blocked", "has_lanes", "heads", "holding", "size")

    def __init__(self) -> None:
        self.heads: list[tuple[QueueRank, Shape]] = []  # each shape's first, in queue order
        self.holding: set[Shape] = set()  # the shapes of those that have a hold
        self.size = 0
        self.has_lanes = False  # whether users, past use or time limits set workloads apart
        self.alike: dict[tuple[bytes, int], Alike] = {}  # with lanes, by request and priority
        self.blocked: BlockedUntil | None = None

    def group(self, shape: Shape, *, waits: bool) -> None:
        key = shape.request.key, shape.priority
        alike = self.alike.get(key) or self.alike.setdefault(key, Alike())
        (alike.shapes.append if waits else alike.shapes.remove)(shape)
        shape.alike = alike if waits else None
        if not alike.shapes:
            del self.alike[key]

    def __iter__(self) -> Iterator[Workload]:
        for rank in merge(*(shape.members for _, shape in self.heads)):
            yield rank[3]

    def ahead_of(self, workload: Workload) -> int:
        rank = workload.queue_rank()
        return sum(shape.members.count_before(rank) for _, shape in self.heads)
