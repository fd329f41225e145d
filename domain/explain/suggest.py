"""The smallest change that would admit a workload.

Each approach, from the gentlest on, mends one cause after another until the workload has a viable
plan. The pool then settles. What is suggested has therefore admitted it, in the face of all others
who wait, and was taken back.
"""

from bisect import bisect_left
from collections.abc import Iterator
from enum import IntEnum

from fairlog.domain.decisions import QuotaReserved, WorkloadAdmitted, WorkloadPreempted
from fairlog.domain.errors import Rejection
from fairlog.domain.events import WorkloadStopped
from fairlog.domain.explain import config_mends, mends
from fairlog.domain.explain.aside import why_aside
from fairlog.domain.explain.barriers import Barrier
from fairlog.domain.explain.config_mends import Mend
from fairlog.domain.explain.finding import Finding
from fairlog.domain.explain.quota import quota_finding
from fairlog.domain.explain.report import Cause, Suggestion
from fairlog.domain.explain.room import room_finding
from fairlog.domain.explain.scene import scene_of
from fairlog.domain.explain.trial import Trial, trial_on
from fairlog.domain.explain.waiting import Inquiry
from fairlog.domain.explain.words import agreeing, instant, listed
from fairlog.domain.pool import Pool
from fairlog.domain.state.timers import PROTECTION
from fairlog.domain.state.workload import DEFERRED, PENDING, Workload, workload_key
from fairlog.domain.times import to_datetime

MOST_MENDS = 12
MOST_WAVES_OF_STOPS = 3
# A new configuration is tried by rebuilding the pool's indexes, twice. With more queues and
# admitted workloads than this, what needs no such trial goes first.
CHEAP_TO_RECONFIGURE = 1500


class Approach(IntEnum):
    """How to get quota and room that others have."""

    WAIT = 0
    LOOSEN = 1  # a limit, cordon or taint that leaves something idle
    OUTRANK = 2
    OUTLAST = 3
    GROW = 4
    OWN = 5  # grow until it need not compete for a loan


class _NoMend(Exception):
    """The approach does not apply."""


def suggest(pool: Pool, key: str, main: Finding) -> Suggestion | None:
    state = pool.state
    workload = state.workloads[key]
    after = None
    if workload.phase == DEFERRED:
        after = workload.deferred_until
    elif main.cause is Cause.VICTIMS_PROTECTED:
        after = max(state.timers.get(PROTECTION, each.workload) or 0 for each in main.blockers)
    with trial_on(pool) as trial:
        if after is not None:
            state.advance(after)
            if _Outcome(pool, key).admits(trial, stops=False):
                return _suggestion(after, [], _Outcome(pool, key))
        found = _Search(pool, key).run() if key in state.workloads else None
    return _suggestion(after, *found) if found else None


class _Outcome:
    """What follows on a change, with executors that do as they are told."""

    def __init__(self, pool: Pool, key: str) -> None:
        self._state, self._key = pool.state, key
        self.stops: list[str] = []
        self.victims: list[str] = []

    def admits(self, trial: Trial, *, stops: bool = True) -> bool:
        for _ in range(MOST_WAVES_OF_STOPS):
            decisions = trial.settle()
            self.victims = [
                workload_key(each.namespace, each.name)
                for each in decisions
                if isinstance(each, WorkloadPreempted) and each.preemptor == self._key
            ]
            if any(
                workload_key(each.namespace, each.name) == self._key
                for each in decisions
                if isinstance(each, WorkloadAdmitted | QuotaReserved)
            ):
                return True
            if not (stops and (stopping := self._stopping())):
                break
            for other in stopping:
                trial.apply(WorkloadStopped(name=other.name, namespace=other.namespace))
                self.stops.append(other.key)
        return False

    def _stopping(self) -> list[Workload]:
        """Those that can matter to it."""
        state, workload = self._state, self._state.workloads.get(self._key)
        if not (workload and workload.shape and (queue := workload.shape.queue)):
            return []
        return [
            other
            for _, other in sorted(state.stopping.items())
            if state.has_nodes or state.queues[other.cluster_queue or ""].tree is queue.tree
        ]


class _Search:
    def __init__(self, pool: Pool, key: str) -> None:
        self._pool, self._state, self._key = pool, pool.state, key

    @property
    def _workload(self) -> Workload:
        return self._state.workloads[self._key]

    def run(self) -> tuple[list[Mend], _Outcome] | None:
        """What keeps it out of line is mended once, for all approaches."""
        with trial_on(self._pool) as trial:
            try:
                made = self._line_up(trial)
            except (_NoMend, Rejection):
                return None
            if self._workload.phase != PENDING:
                return made, _Outcome(self._pool, self._key)  # It needed only its checks.
            for approach in self._approaches():
                if found := self._attempt(approach):
                    return made + found[0], found[1]
        return None

    def _approaches(self) -> list[Approach]:
        state, order = self._state, list(Approach)
        if len(state.queues) + len(state.workloads) - state.pending_count > CHEAP_TO_RECONFIGURE:
            order.remove(Approach.LOOSEN)
            order.insert(order.index(Approach.GROW), Approach.LOOSEN)
        return order

    def _line_up(self, trial: Trial) -> list[Mend]:
        made: list[Mend] = []
        while finding := why_aside(self._state, workload := self._workload):
            if finding.cause is Cause.AWAITING_CHECKS:
                return [mends.pass_checks(self._state, workload)]
            if finding.cause is Cause.SUSPENDED:
                _make(trial, mends.resume(workload), made)
            elif workload.local_queue is None:
                _make(trial, mends.give_a_queue(self._state, workload), made)
            else:
                _make(
                    trial, config_mends.open_the_line(self._state.config, workload, finding), made
                )
        return made

    def _attempt(self, approach: Approach) -> tuple[list[Mend], _Outcome] | None:
        made: list[Mend] = []
        with trial_on(self._pool) as trial:
            try:
                while mend := self._next_mend(approach):
                    _make(trial, mend, made)
                if made or approach is Approach.WAIT:
                    return self._take_a_turn(made)
            except (_NoMend, Rejection):
                pass
        return None

    def _take_a_turn(self, made: list[Mend]) -> tuple[list[Mend], _Outcome] | None:
        """As it is, and then ahead of those that would take what was freed."""
        for priority in self._priorities():
            with trial_on(self._pool) as trial:
                extra: list[Mend] = []
                if priority != self._workload.priority:
                    _make(trial, mends.prioritise(self._workload, priority), extra)
                if (outcome := _Outcome(self._pool, self._key)).admits(trial):
                    return made + extra, outcome
        return None

    def _priorities(self) -> list[int]:
        workload, state = self._workload, self._state
        assert workload.shape and workload.shape.queue
        own = workload.shape.queue
        trees = state.forest.trees if state.has_nodes else [own.tree]
        priorities = {workload.priority}
        for queues in ([own], [queue for tree in trees for queue in tree.waiting]):
            lines = (line for queue in queues for line in (queue.line, queue.pinned_line))
            first = min(line.heads[0][0] for line in lines if line.heads)[3]
            if first is not workload:
                priorities.add(first.priority + 1)
        return sorted(priorities)

    def _next_mend(self, approach: Approach) -> Mend | None:
        """None once it only needs a turn. Raises `_NoMend`."""
        state, workload = self._state, self._workload
        with scene_of(state, workload) as scene:
            if approach is Approach.OWN and (plan := scene.viable_plan()):
                return config_mends.raise_quota(state.config, plan.demand, to_own=True)
            if approach is Approach.WAIT and state.stopping:
                return None
            inquiry = Inquiry(scene)
            if (obstacle := inquiry.obstacle) is None:
                return None
            mend = next(filter(None, self._mends(approach, inquiry, obstacle)), None)
            spared = (
                inquiry.barriers.spared if approach is Approach.OUTRANK and inquiry.barriers else {}
            )
            levels = {other.priority + 1 for other in spared.get(Barrier.PRIORITY, ())}
        mend = mend or self._outrank(sorted(levels))
        if mend is None:
            raise _NoMend
        return mend

    def _mends(
        self, approach: Approach, inquiry: Inquiry, obstacle: Finding
    ) -> Iterator[Mend | None]:
        state, workload, config = self._state, self._workload, self._state.config
        growing = approach >= Approach.GROW
        way = inquiry.way or inquiry.survey.nearest_way()
        if way is None:
            assert obstacle.pods
            if obstacle.cause is Cause.FLAVOR_MISMATCH:
                yield mends.suit(state, workload, obstacle.pods, obstacle.subject)
            elif growing:
                yield config_mends.cover(config, inquiry.scene.queue.name, obstacle.pods)
        elif approach is Approach.OUTLAST:
            yield mends.end(inquiry.occupants) if inquiry.occupants else None
        elif approach is Approach.LOOSEN or growing:
            if (room := room_finding(state, way.gangs)) and room.gang:
                yield mends.open_node(state, workload, room.gang)
                yield mends.add_nodes(state, workload, room.gang) if growing else None
            elif growing:
                yield config_mends.raise_quota(config, way.demand, to_own=approach is Approach.OWN)
            elif quota := quota_finding(way.demand):
                yield config_mends.loosen_limits(config, quota.short)

    def _outrank(self, levels: list[int]) -> Mend | None:
        """The lowest of these priorities at which it would find victims."""

        def is_enough(priority: int) -> bool:
            with trial_on(self._pool) as trial:
                trial.apply(*mends.prioritise(self._workload, priority).events)
                with scene_of(self._state, self._workload) as scene:
                    return scene.viable_plan() is not None

        levels = [level for level in levels if level > self._workload.priority]
        place = bisect_left(levels, True, key=is_enough)
        return mends.prioritise(self._workload, levels[place]) if place < len(levels) else None


def _make(trial: Trial, mend: Mend | None, made: list[Mend]) -> None:
    if mend is None or len(made) == MOST_MENDS:
        raise _NoMend
    for event in mend.events:
        trial.apply(event)
    made.append(mend)


def _suggestion(after: int | None, made: list[Mend], outcome: _Outcome) -> Suggestion:
    steps = [f"wait until {instant(after)}"] if after is not None else []
    steps += [mend.text for mend in made]
    message = "; ".join(steps) or "change nothing"
    if outcome.victims:
        message += f". It would preempt {listed(outcome.victims)}"
    if others := [key for key in dict.fromkeys(outcome.stops) if key not in outcome.victims]:
        verb = agreeing(len(others), "has", "have")
        message += f". It would start once {listed(others)} {verb} stopped"
    return Suggestion(
        message=message,
        after=None if after is None else to_datetime(after),
        events=[event for mend in made for event in mend.events],
        stops=outcome.stops,
    )
