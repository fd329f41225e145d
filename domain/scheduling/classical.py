"""The victim search without fair sharing: take back what was lent, then go by priority."""

import heapq
from collections.abc import Iterator

from fairlog.domain.decisions import Reason
from fairlog.domain.scheduling.proposals import Victims
from fairlog.domain.scheduling.search import Search
from fairlog.domain.state.queue import ABOVE_ALL, Queue
from fairlog.domain.state.quota import Demand, fits, home_of
from fairlog.domain.state.workload import VictimRank, Workload

# A free try only has to make the demand fit. A modest one may reclaim from anybody who borrows,
# and so must leave the queue within its nominal quota.
FREE, MODEST = False, True


class ClassicalSearch(Search):
    def run(self, *, shortcuts: bool) -> Victims | None:
        self._shortcuts = shortcuts
        self._goals: Demand | None = None
        # Borrowers outside the demand's home took quota that is the preemptor's side's own.
        # Those inside it compete for the same loans.
        self._outside: list[Queue] = []
        self._inside: list[Queue] = []
        if self.queue.reclaims:
            self._find_borrowers()
        for modest in self._tries():
            if victims := self._try(modest):
                return victims
        return None

    def _find_borrowers(self) -> None:
        home = home_of(self.queue, self.demand)
        for queue in self.queue.tree.queues:
            if queue.is_over(self.contested) and self._may_be_reclaimed(queue):
                outside = home is not None and home not in queue.path
                (self._outside if outside else self._inside).append(queue)

    def _may_be_reclaimed(self, queue: Queue) -> bool:
        return queue is not self.queue and not queue.inactive and self._branch_is_over(queue)

    def _branch_is_over(self, queue: Queue) -> bool:
        for member in self.branch(queue):  # noqa: SIM110  (a generator costs more than the test)
            if not member.is_over(self.contested):
                return False
        return True

    def _tries(self) -> tuple[bool, ...]:
        may_borrow = self.queue.spec.borrow_within_cohort
        if not may_borrow and any(
            self.queue.account(p).above_nominal() >= 0 for p in self.contested
        ):
            return (FREE,)
        if self._has_candidate(self._outside):
            return FREE, MODEST
        if not self._has_candidate(self._inside):
            return (FREE,)
        return (FREE, MODEST) if may_borrow else (MODEST, FREE)

    def _has_candidate(self, queues: list[Queue]) -> bool:
        return any(next(self.all_candidates(queue), None) for queue in queues)

    def _try(self, modest: bool) -> Victims | None:
        test = self._fits_modestly if modest else self._fits
        self._goals = None
        if modest and self._shortcuts and self.has_room is None:
            self._goals = {a: a.modest_goal(amount) for a, amount in self.demand.items()}
        for victim, reason in self._in_order(modest):
            self.take(victim, reason)
            if test():
                return self.succeed(test)
        self.give_up()
        return None

    def _fits(self) -> bool:
        return fits(self.demand) and (self.has_room is None or self.has_room())

    def _fits_modestly(self) -> bool:
        for account, amount in self.demand.items():
            if account.would_borrow(amount):
                return False
        return self._fits()

    def _has_reclaimed_enough(self) -> bool:
        """Shortcut: a modest try then waits only for the queue's own to go, and would spare any
        more that it took from others."""
        if self._goals is None:
            return False
        for account, goal in self._goals.items():  # noqa: SIM110
            if account.attainable() < goal:
                return False
        return True

    def _in_order(self, modest: bool) -> Iterator[tuple[Workload, Reason]]:
        """Those stopping before those running; then outsiders, insiders, and the queue's own."""
        queue, spec = self.queue, self.queue.spec
        while_borrowing = -ABOVE_ALL
        if spec.borrow_within_cohort:
            threshold = spec.max_priority_threshold
            while_borrowing = min(
                self.workload.priority - 1, ABOVE_ALL if threshold is None else threshold
            )
        for place, own in enumerate(self.lists(queue)):
            if self._outside:
                for victim in self._cheapest_first(self._outside, place, ABOVE_ALL):
                    yield victim, Reason.IN_COHORT_RECLAMATION
            if self._inside and (modest or spec.borrow_within_cohort):
                highest = ABOVE_ALL if modest else while_borrowing
                for victim in self._cheapest_first(self._inside, place, highest):
                    if victim.priority <= while_borrowing:
                        yield victim, Reason.IN_COHORT_RECLAIM_WHILE_BORROWING
                    else:
                        yield victim, Reason.IN_COHORT_RECLAMATION
            if own:
                for rank in self.candidates(queue, own, self.highest_priority(queue)):
                    yield rank[3], Reason.IN_CLUSTER_QUEUE

    def _cheapest_first(self, queues: list[Queue], place: int, highest: int) -> Iterator[Workload]:
        """Merge the queues' candidates, dropping each queue once its branch is no longer over."""
        if self._has_reclaimed_enough():
            return
        highest = min(highest, self.highest_priority(queues[0]))
        # A queue enters with its cheapest workload, and is only read if that comes up.
        heap: list[tuple[VictimRank, Queue, Iterator[VictimRank] | None]] = [
            (ranks[0], queue, None) for queue in queues if (ranks := self.lists(queue)[place])
        ]
        heapq.heapify(heap)
        while heap:
            rank, queue, rest = heapq.heappop(heap)
            if not self._branch_is_over(queue):
                continue
            if rest is None:
                rest = self.candidates(queue, self.lists(queue)[place], highest)
            else:
                yield rank[3]
                if self._has_reclaimed_enough():
                    return
            if following := next(rest, None):
                heapq.heappush(heap, (following, queue, rest))
