"""Each queue's nomination: the first of its pending workloads that can start, or preempt."""

from bisect import bisect_left
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from heapq import heapify, heappop, heappush, merge

from fairlog.domain.scheduling.blocked import Look, still_holds
from fairlog.domain.scheduling.bookings import Booked, binds
from fairlog.domain.scheduling.flavors import FlavorCursor, Plan
from fairlog.domain.scheduling.holds import is_behind_holder, waits_for_stops
from fairlog.domain.scheduling.keeping import longest_beside, outlasted, plan_beside
from fairlog.domain.scheduling.placement.gangs import can_place
from fairlog.domain.scheduling.planner import Planner, planner_for
from fairlog.domain.scheduling.queue_order import QueueOrder
from fairlog.domain.scheduling.retries import affected
from fairlog.domain.scheduling.user_limits import max_per_user
from fairlog.domain.state.ends import UNKNOWN
from fairlog.domain.state.flavor_options import Mix
from fairlog.domain.state.pending import NEVER, NO_LIMIT, Alike, BlockedUntil, Shape
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.state import State
from fairlog.domain.state.workload import QueueRank, Workload


@dataclass(eq=False, slots=True)
class Nomination:
    """Only a `StrictFIFO` head is nominated with a plan that is not viable."""

    workload: Workload
    queue: Queue
    rank: QueueRank
    plan: Plan
    mix: Mix


class Nominator:
    """A shape that it has refused is not looked at again until `restart`."""

    def __init__(self, state: State) -> None:
        self._state = state
        # For each queue, the shapes that are left: from a place among its heads on, or listed.
        self._scans: dict[Queue, tuple[int | list[Alike], BlockedUntil]] = {}
        # Of those from a place on, the only ones to try for as long as the rest stay blocked.
        self._open: dict[Queue, Collection[Shape]] = {}
        self.bookings: list[Booked] = []
        self.cursors: dict[Workload, FlavorCursor] = {}  # only under `policy: kueue`

    def restart(self) -> None:
        self._scans.clear()
        self._open.clear()

    def set_cursor(self, workload: Workload, cursor: FlavorCursor) -> None:
        if cursor and self._state.follows_kueue:
            self.cursors[workload] = cursor
        elif self.cursors:
            self.cursors.pop(workload, None)

    def nominate(self, queue: Queue) -> Nomination | None:
        if not queue.pending.size:
            return None
        if queue.spec.strict_fifo and not queue.rules.backfill:
            return self.strict_fifo(queue)
        return self.best_effort_fifo(queue)

    def strict_fifo(self, queue: Queue) -> Nomination | None:
        workload = self.head(queue)
        if workload is None or workload.hold:
            return None
        planner, counts = planner_for(self._state, queue, workload), max_per_user(queue, workload)
        plan = planner.attempt(self.cursors.get(workload, ()), counts)
        if plan.mix is None:
            self.set_cursor(workload, plan.next_cursor)
            plan = self._for_quota_alone(planner) or plan
        elif plan.viable:
            plan = plan_beside(planner, plan, self.bookings) or Plan()
        if plan.mix is None:
            return None
        return Nomination(workload, queue, workload.queue_rank(), plan, plan.mix)

    def head(self, queue: Queue) -> Workload | None:
        if not queue.pending.has_lanes:
            return queue.pending.heads[0][0][3]
        order = QueueOrder(self._state, queue)
        places = (
            order.place_of(rank[3]) if shape.holds else order.first(shape)
            for rank, shape in queue.pending.heads
        )
        first = min(filter(None, places), default=None)
        return first and first[-1][3]

    def _for_quota_alone(self, planner: Planner) -> Plan | None:
        """What a head that lacks only room waits for, unless even idle nodes would not do."""
        if not planner.places:
            return None
        planner.places = False
        plan = planner.first_look((), planner.options.request.counts)
        if plan.mix and can_place(self._state.room_after_preemption.idle(), plan.mix.gangs()):
            return Plan(plan.mix, False, plan.height)
        return None

    def best_effort_fifo(self, queue: Queue) -> Nomination | None:
        state, pending = self._state, queue.pending
        if (scan := self._scans.get(queue)) is not None:
            return self._go_on(queue, *scan)
        now, blocked = self._now(queue), pending.blocked
        if self.cursors and not pending.has_lanes:
            return self._with_cursors(queue)
        if blocked is not None and not self.cursors and still_holds(state, queue, blocked):
            pending.blocked = None
            return self._look_again(queue, blocked, now)
        until = BlockedUntil(now[0], NEVER if self.cursors else now)
        if pending.has_lanes:
            pending.blocked = None
            return self._by_place(queue, pending.alike.values(), until)
        return self._by_age(queue, 0, until)

    def _now(self, queue: Queue) -> tuple[int, int]:
        return queue.tree.root.version, self._state.node_changes

    def _go_on(
        self, queue: Queue, left: int | list[Alike], until: BlockedUntil
    ) -> Nomination | None:
        """After a turn, with the shapes that it has not refused yet."""
        if not isinstance(left, int):
            return self._by_place(queue, left, until)
        pending, shapes = queue.pending, self._open.pop(queue, None)
        heads, known = pending.heads, until
        if shapes is None and (earlier := pending.blocked) is not None:
            # What set the queue going has often been used up by now.
            shapes, known = earlier.refused | earlier.new, earlier
        if (
            shapes is None
            or len(heads) - left <= len(shapes)
            or not still_holds(self._state, queue, known)
        ):
            return self._by_age(queue, left, until)
        if known is not until:
            known.refused, known.new, known.tried = dict.fromkeys(shapes), {}, NEVER
            pending.blocked = None
        later = [shape for shape in shapes if shape.head and shape.head >= heads[left][0]]
        return self._among(queue, later, known)

    def _look_again(
        self, queue: Queue, until: BlockedUntil, now: tuple[int, int]
    ) -> Nomination | None:
        """Only at the shapes whose refusal may be out of date."""
        pending, shapes, until.new = queue.pending, until.new, {}
        if until.tried != now:
            for shape in [*affected(self._state, queue, until.refused, until.tried[0])]:
                shapes[shape] = until.refused.pop(shape)
            until.tried = now
        if shapes and pending.has_lanes:
            return self._by_place(queue, _groups_of(shapes), until)
        if shapes:
            return self._among(queue, shapes, until)
        pending.blocked = until
        return None

    def _among(
        self, queue: Queue, shapes: Collection[Shape], until: BlockedUntil
    ) -> Nomination | None:
        look = Look(self._state, queue, until)
        for rank, shape in sorted([(shape.head, shape) for shape in shapes if shape.head]):
            if look.stops and look.stops.keep_waiting(shape, rank[3]):
                until.refused[shape] = None
            elif nomination := self._try(rank, shape, look):
                self._scans[queue] = bisect_left(queue.pending.heads, (rank,)), until
                self._open[queue] = [*dict.fromkeys((*shapes, *until.refused))]
                return nomination
        self._scans.pop(queue, None)
        queue.pending.blocked = until
        return None

    def _by_age(self, queue: Queue, first: int, until: BlockedUntil) -> Nomination | None:
        heads, look = queue.pending.heads, Look(self._state, queue, until)
        for place in range(first, len(heads)):
            if nomination := self._try(*heads[place], look):
                self._scans[queue] = place, until
                return nomination
        self._scans.pop(queue, None)
        queue.pending.blocked = until
        return None

    def _try(self, rank: QueueRank, shape: Shape, look: Look) -> Nomination | None:
        if (planner := look.planner(shape, rank[3])) is None:
            return None
        if (plan := self._plan_to_go(planner)) and plan.mix:
            return Nomination(rank[3], planner.queue, rank, plan, plan.mix)
        look.until.refused[shape] = None
        return None

    def _by_place(
        self, queue: Queue, groups: Iterable[Alike], until: BlockedUntil
    ) -> Nomination | None:
        """Where users, past use or time limits tell a shape's workloads apart."""
        left, longest = Look(self._state, queue, until).unblocked(groups), dict[Alike, int]()
        if hopeful := self._by_time_limit(queue, left, longest):
            order = QueueOrder(self._state, queue, self.bookings)
            for tier in order.tiers(hopeful):
                if found := self._first_to_go(queue, tier, order, longest):
                    self._scans[queue] = _groups_of(until.refused, left), until
                    until.refused = {}
                    return found
        until.refused.update({shape: None for alike in left for shape in alike.shapes})
        if not self.cursors:
            until.tried = self._now(queue)
        self._scans.pop(queue, None)
        queue.pending.blocked = until
        return None

    def _by_time_limit(
        self, queue: Queue, groups: list[Alike], longest: dict[Alike, int]
    ) -> list[Shape]:
        """Their shapes with a workload that bookings might let in. It fills `longest`."""
        state, bookings, hopeful = self._state, self.bookings, []
        booked = [state.shape_of.get(each.workload) for each in bookings]
        for alike in groups:
            most = longest[alike] = longest_beside(state, queue, alike.shapes[0], bookings)
            for shape in alike.shapes:
                if shape.shortest <= most or shape in booked:
                    hopeful.append(shape)
        return hopeful

    def _first_to_go(
        self, queue: Queue, shapes: list[Shape], order: QueueOrder, longest: dict[Alike, int]
    ) -> Nomination | None:
        """`longest` is the time limit past which bookings keep out a request at a priority."""
        places = [
            (place, number, shape)
            for number, shape in enumerate(shapes)
            if shape.alike and (place := order.first(shape, longest[shape.alike]))
        ]
        for booked in self.bookings:
            if (shape := self._state.shape_of.get(booked.workload)) in shapes and shape:
                places.append((order.place_of(booked.workload), -1, shape))
        heapify(places)
        while places:
            place, number, shape = heappop(places)
            found, most = self._try_beside_bookings(queue, place[-1][3])
            if found:
                return found
            if most is not None:
                if shape.alike and shape.options and shape.options.only_mix():
                    longest[shape.alike] = most
                if shorter := order.first(shape, most):
                    heappush(places, (shorter, number, shape))
        return None

    def _try_beside_bookings(
        self, queue: Queue, workload: Workload
    ) -> tuple[Nomination | None, int | None]:
        """If only bookings keep it out, also the longest time limit that would mind one fewer."""
        planner = planner_for(self._state, queue, workload)
        counts = max_per_user(queue, workload, self.bookings)
        plan = self._plan_to_go(planner, counts) if counts else None
        if plan is None or plan.mix is None:
            return None, None
        if (kept := plan_beside(planner, plan, self.bookings)) and kept.mix:
            return Nomination(workload, queue, workload.queue_rank(), kept, kept.mix), None
        priority = workload.priority
        near = [] if plan.targets else outlasted(self._state, workload, self.bookings)
        starts = [each.start for each in near if binds(each, priority, queue, plan.mix.demand)]
        if not starts:
            return None, None
        return None, max(starts) - self._state.clock if max(starts) < UNKNOWN else NO_LIMIT - 1

    def viable_plan(self, planner: Planner, counts: tuple[int, ...] | None = None) -> Plan | None:
        """Kueue goes on from where each scan of the flavors stopped."""
        cursor = self.cursors.get(planner.workload, ())
        tried: list[FlavorCursor] = []
        while not (plan := planner.attempt(cursor, counts)).viable:
            tried.append(cursor)
            cursor = plan.next_cursor
            if not cursor or cursor in tried or not self._state.follows_kueue:
                return None
        return plan

    def _plan_to_go(self, planner: Planner, counts: tuple[int, ...] | None = None) -> Plan | None:
        queue = planner.queue
        may_preempt = not (
            queue.pending.holding and is_behind_holder(self._state, queue, planner.workload)
        )
        if planner.is_hopeless(may_preempt=may_preempt):
            return None
        plan = self.viable_plan(planner, counts)
        if plan is None and planner.searched_nodes:
            self._state.shape_of[planner.workload].refusals += 1
        waits = (
            plan and plan.targets and planner.queue.tree.holds and waits_for_stops(planner, plan)
        )
        return None if waits else plan

    def _with_cursors(self, queue: Queue) -> Nomination | None:
        """A workload with a cursor fares differently from the rest of its shape."""
        look = Look(self._state, queue, BlockedUntil(-1, NEVER))
        for rank in merge(*(self._up_to_first_without_cursor(s) for _, s in queue.pending.heads)):
            if nomination := self._try(rank, self._state.shape_of[rank[3]], look):
                return nomination
        return None

    def _up_to_first_without_cursor(self, shape: Shape) -> list[QueueRank]:
        ranks = []
        for rank in shape.members:
            ranks.append(rank)
            if rank[3] not in self.cursors:
                break
        return ranks


def _groups_of(shapes: Iterable[Shape], more: Iterable[Alike] = ()) -> list[Alike]:
    return [*dict.fromkeys((*more, *[shape.alike for shape in shapes if shape.alike]))]
