"""Shortcut: the victims for one pair, on quota alone, from plain sums in place of the tree.

A queue's room grows by exactly what a victim of its own uses. Directly under the root, so does
the root's room for a victim of a sibling that keeps nothing back.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterator

from fairlog.domain.decisions import Reason
from fairlog.domain.scheduling.search import Search, Victims
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Account
from fairlog.domain.state.workload import VictimRank

_OWN, _RECLAIMED = Reason.IN_CLUSTER_QUEUE, Reason.IN_COHORT_RECLAMATION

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
            self._read.append((rank[3], _OWN))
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


def reclaim_in_one_cohort(search: Search, account: Account, amount: int) -> Found | None:
    """The first try of the classical search, for a queue below its nominal quota, under the root.

    That try may take from any sibling who borrows, and must leave the queue within nominal.
    None means that it fails or does not apply, and that the full search has to say.
    """
    queue, root = search.queue, account.parent
    assert root
    borrowers = _borrowers(search, account)
    if not borrowers or not any(next(search.all_candidates(q), None) for q in borrowers):
        return None
    own_short = account.above_nominal() + amount
    short = amount - account.unspent() - root.room()
    # More from others than this would all be spared again.
    from_others = short - max(0, own_short)
    taken: list[tuple[VictimRank, int, bool]] = []
    for place, own in enumerate(search.lists(queue)):
        for rank, size in _cheapest_first(search, borrowers, place) if from_others > 0 else ():
            taken.append((rank, size, False))
            short, from_others = short - size, from_others - size
            if short <= 0 and own_short <= 0:
                return _spare(taken, -short, -own_short)
            if from_others <= 0:
                break
        for rank in search.candidates(queue, own, search.highest_priority(queue)) if own else ():
            size = rank[3].footprint.usage[account]
            taken.append((rank, size, True))
            short, own_short = short - size, own_short - size
            if short <= 0 and own_short <= 0:
                return _spare(taken, -short, -own_short)
    return None


def _borrowers(search: Search, account: Account) -> dict[Queue, int]:
    """How much each sibling borrows. Empty if one keeps quota back, which sums cannot follow."""
    borrowers, pair = {}, account.pair
    for queue in search.queue.tree.queues:
        theirs = queue.accounts.get(pair)
        if theirs is not None and (borrowed := theirs.borrowed()) and not queue.inactive:
            if theirs.keeps_any():
                return {}
            borrowers[queue] = borrowed
    return borrowers


def _cheapest_first(
    search: Search, borrowers: dict[Queue, int], place: int
) -> Iterator[tuple[VictimRank, int]]:
    (pair,) = search.contested
    heap: list[tuple[VictimRank, Queue, Iterator[VictimRank] | None]] = [
        (ranks[0], queue, None) for queue in borrowers if (ranks := search.lists(queue)[place])
    ]
    heapq.heapify(heap)
    while heap:
        rank, queue, rest = heapq.heappop(heap)
        if rest is None:
            rest = search.candidates(
                queue, search.lists(queue)[place], search.highest_priority(queue)
            )
        else:
            size = rank[3].footprint.usage[queue.accounts[pair]]
            borrowers[queue] -= size
            yield rank, size
        if borrowers[queue] > 0 and (following := next(rest, None)):
            heapq.heappush(heap, (following, queue, rest))


def _spare(taken: list[tuple[VictimRank, int, bool]], surplus: int, own_surplus: int) -> Found:
    victims, own_freed = [], 0
    for rank, size, own in reversed(taken):
        if size > surplus or (own and size > own_surplus):
            victims.append((rank[3], _OWN if own else _RECLAIMED))
            own_freed += size * own
        else:
            surplus -= size
            own_surplus -= size * own
    return victims[::-1], own_freed
