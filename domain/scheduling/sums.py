"""Shortcut: the victims for one pair, on quota alone, from plain sums in place of the tree.

A queue's room grows by exactly what a victim of its own uses. Directly under the root, so does
the root's room for a victim of a sibling that keeps nothing back.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator
from typing import Final

from fairlog.domain.decisions import Reason
from fairlog.domain.scheduling.proposals import Victims
from fairlog.domain.scheduling.search import Search
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Account
from fairlog.domain.state.workload import VictimRank, Workload

# Looking up a member of an enum is a call.
OWN: Final = Reason.IN_CLUSTER_QUEUE
RECLAIMED: Final = Reason.IN_COHORT_RECLAMATION
FAIR_SHARE: Final = Reason.IN_COHORT_FAIR_SHARING

Found = tuple[Victims, int]
"""Victims, and how much they free in the preemptor's own queue."""


class OwnCandidates:
    """Either search, when only the queue's own can be taken. Good until that queue changes."""

    def __init__(self, search: Search, account: Account) -> None:
        self._account = account
        self._unread = search.all_candidates(search.queue)
        self._read: Victims = []
        self._sizes: list[int] = []
        self._totals = [0]

    def freeing(self, short: int) -> Found | None:
        totals, sizes = self._totals, self._sizes
        while totals[-1] < short:
            if (rank := next(self._unread, None)) is None:
                return None
            self._read.append((rank[3], OWN))
            sizes.append(rank[3].footprint.usage[self._account])
            totals.append(totals[-1] + sizes[-1])
        count = bisect_left(totals, short)
        victims, surplus = self._read[:count], totals[count] - short
        if surplus >= min(sizes[:count]):
            for place in range(count - 2, -1, -1):
                if sizes[place] <= surplus:
                    surplus -= sizes[place]
                    del victims[place]
        return victims, short + surplus


class Tally:
    """What has been taken for a queue directly under the root, and what is still short."""

    def __init__(self, account: Account, amount: int, own_short: int) -> None:
        """`own_short` is the part that only the queue's own victims can make up."""
        assert account.parent
        self.short = amount - account.unspent() - account.parent.room()
        self.own_short = own_short
        self._taken: list[tuple[Workload, int, Reason]] = []

    def take(self, victim: Workload, size: int, reason: Reason) -> bool:
        """Whether that was enough."""
        self._taken.append((victim, size, reason))
        self.short -= size
        if reason is OWN:
            self.own_short -= size
        return self.short <= 0 and self.own_short <= 0

    def spare(self) -> Found:
        victims, own_freed = [], 0
        surplus, own_surplus = -self.short, -self.own_short
        for victim, size, reason in reversed(self._taken):
            own = size if reason is OWN else 0
            if size > surplus or own > own_surplus:
                victims.append((victim, reason))
                own_freed += own
            else:
                surplus -= size
                own_surplus -= own
        return victims[::-1], own_freed


def reclaim(
    search: Search, account: Account, amount: int, borrowers: dict[Queue, int]
) -> Found | None:
    """The first try of the classical search, for a queue below its nominal quota, under the root.

    That try may take from any sibling who borrows, and must leave the queue within nominal.
    If it fails, or no sibling has a candidate, what remains is the queue's own.
    """
    queue = search.queue
    tally = Tally(account, amount, account.above_nominal() + amount)
    # More from others than this would all be spared again.
    from_others, taken_any = tally.short - max(0, tally.own_short), False
    for stopping, own in ((True, queue.stopping), (False, queue.running)):
        for rank, size in _cheapest_first(search, borrowers, stopping) if from_others > 0 else ():
            if tally.take(rank[3], size, RECLAIMED):
                return tally.spare()
            from_others, taken_any = from_others - size, True
            if from_others <= 0:
                break
        for rank in search.candidates(queue, own, search.highest_priority(queue)) if own else ():
            if tally.take(rank[3], rank[3].footprint.usage[account], OWN):
                some = taken_any or any(next(search.all_candidates(q), None) for q in borrowers)
                return tally.spare() if some else None
    return None


def _cheapest_first(
    search: Search, borrowers: dict[Queue, int], stopping: bool
) -> Iterator[tuple[VictimRank, int]]:
    (pair,) = search.contested
    heap: list[tuple[VictimRank, Queue, Iterator[VictimRank] | None]] = []
    for queue in borrowers:
        if ranks := queue.stopping if stopping else queue.running:
            heapq.heappush(heap, (ranks[0], queue, None))
    while heap:
        rank, queue, rest = heapq.heappop(heap)
        if rest is None:
            ranks = queue.stopping if stopping else queue.running
            rest = search.candidates(queue, ranks, search.highest_priority(queue))
        else:
            size = rank[3].footprint.usage[queue.accounts[pair]]
            borrowers[queue] -= size
            yield rank, size
        if borrowers[queue] > 0 and (following := next(rest, None)):
            heapq.heappush(heap, (following, queue, rest))
