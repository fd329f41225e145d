"""What the victim searches share: who is a candidate, taking, and sparing.

A search changes use as it goes, and puts it all back before it returns.
"""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from fairlog.domain.decisions import Reason
from fairlog.domain.model.objects import FlavorResource
from fairlog.domain.scheduling.placement.gangs import Placement
from fairlog.domain.scheduling.preemption import rules
from fairlog.domain.scheduling.preemption.room import Room
from fairlog.domain.state.nodes import Node
from fairlog.domain.state.queue import ABOVE_ALL, Queue
from fairlog.domain.state.quota import Demand, QuotaNode, fits
from fairlog.domain.state.state import State
from fairlog.domain.state.vacancies import Cost
from fairlog.domain.state.workload import VictimRank, Workload

Victims = list[tuple[Workload, Reason]]


@dataclass(slots=True)
class Targets:
    """With no victims, it is enough that those stop who have been told to."""

    victims: Victims
    placed: Placement | None = None  # if the search had to place the pods
    within: Collection[Node] | None = None  # the domain that they make room in

    def cost(self, queue: Queue) -> Cost:
        """Better is none in its own queue, then a lower top priority, then fewer."""
        victims = [victim for victim, _ in self.victims]
        return (
            any(victim.cluster_queue == queue.name for victim in victims),
            max((victim.priority for victim in victims), default=-ABOVE_ALL),
            len(victims),
        )


class Search:
    def __init__(
        self,
        state: State,
        workload: Workload,
        queue: Queue,
        demand: Demand,
        contested: Sequence[FlavorResource],
        room: Room | None = None,
    ) -> None:
        """`demand` has no amount of zero. With no `room`, only quota counts."""
        self.state, self.workload, self.queue = state, workload, queue
        self.demand, self.contested, self.room = demand, contested, room
        self.within = rules.within_cluster_queue(queue, workload)
        self.reclaim = rules.reclaim_within_cohort(queue)
        self.highest = ABOVE_ALL  # priority of any victim
        self.taken: Victims = []
        is_fair = bool(state.config.fair_strategies)
        self.shares_before = {we: we.share() for we in queue.path[:-1]} if is_fair else {}
        self.gone: set[Workload] = set()

    def allowed(self, queue: Queue, ranks: Iterable[VictimRank]) -> Iterator[VictimRank]:
        """Those of a queue's workloads, cheapest first, that the policies reach."""
        policy, workload = self.within if queue is self.queue else self.reclaim, self.workload
        highest = self.highest_in(queue)
        for rank in ranks:
            priority, victim = rank[0], rank[3]
            if priority > highest:
                return
            if not (victim.pinned or victim.protected) and (
                priority < workload.priority or rules.policy_allows(policy, workload, victim)
            ):
                yield rank

    def highest_in(self, queue: Queue) -> int:
        policy = self.within if queue is self.queue else self.reclaim
        return min(self.highest, rules.highest_priority(policy, self.workload))

    def candidates(self, queue: Queue, ranks: Iterable[VictimRank]) -> Iterator[VictimRank]:
        """Those of them that have something contested."""
        accounts = [queue.accounts[pair] for pair in self.contested if pair in queue.accounts]
        if ranks is queue.running:
            if not queue.may_have(accounts, self.highest_in(queue)):
                return
            if len(flavors := {flavor for flavor, _ in self.contested}) == 1:
                ranks = queue.running_on(flavors.pop())
        for rank in self.allowed(queue, ranks):
            if not rank[3].footprint.usage.keys().isdisjoint(accounts):
                yield rank

    def all_candidates(self, queue: Queue) -> Iterator[VictimRank]:
        """Where stopping workloads still count, they come first."""
        running = self.candidates(queue, queue.running)
        if self.queue.tree.stopping_gone or not queue.stopping:
            return running
        return chain(self.candidates(queue, queue.stopping), running)

    def cheapest_first(
        self, lists: Iterable[tuple[Queue, list[VictimRank]]], reaches: Callable[[Queue], bool]
    ) -> Iterator[Workload]:
        """Merge some queues' candidates, dropping each queue once it is out of reach."""
        # A queue enters with its cheapest workload, and is only read if that comes up.
        heap: list[tuple[VictimRank, Queue, list[VictimRank], Iterator[VictimRank] | None]]
        heap = [(ranks[0], queue, ranks, None) for queue, ranks in lists if ranks]
        heapq.heapify(heap)
        while heap:
            rank, queue, ranks, rest = heapq.heappop(heap)
            if not reaches(queue):
                continue
            if rest is None:
                rest = self.candidates(queue, ranks)
            else:
                yield rank[3]
            if following := next(rest, None):
                heapq.heappush(heap, (following, queue, ranks, rest))

    def borrowers(self, pairs: Sequence[FlavorResource]) -> list[Queue]:
        """The other active queues whose branch is over in one of these all the way up."""
        path, found = self.queue.path, []
        members = [child for cohort in path[1:] for child in cohort.children if child not in path]
        for member in members:
            if not member.is_over(pairs):
                continue
            if not isinstance(member, Queue):
                members += member.children
            elif not member.inactive:
                found.append(member)
        return found

    def branch(self, queue: QuotaNode) -> tuple[QuotaNode, ...]:
        """Another queue, and those of its ancestors that are not the preemptor's."""
        ours, length = self.queue.path, 1
        while queue.path[length] not in ours:
            length += 1
        return queue.path[:length]

    def branch_is_over(self, queue: QuotaNode, pairs: Iterable[FlavorResource]) -> bool:
        return queue.branch_is_over(self.queue, pairs)

    def rivals(self, queue: Queue) -> tuple[QuotaNode, QuotaNode]:
        """The two siblings whose shares are compared: the preemptor's side, and that queue's."""
        they = self.branch(queue)[-1]
        return self.queue.path[-len(they.path)], they

    def may_rival(self, we: QuotaNode, they: QuotaNode) -> bool:
        """Whether shares are a ground for taking from that side at all."""
        return (
            self.state.follows_kueue
            or they.latest_admission() < self.workload.order
            or rules.preemption_threshold(self.shares_before[we], they.share())
        )

    def fits(self, *, last: bool = False) -> bool:
        return fits(self.demand) and (self.room is None or self.room.is_enough(last=last))

    def take(self, victim: Workload, reason: Reason) -> None:
        self._move(victim, -1)
        self.taken.append((victim, reason))

    def put_back(self, keep: int = 0) -> None:
        while len(self.taken) > keep:
            self._move(self.taken.pop()[0], 1)

    def spare(self, fits: Callable[[], bool]) -> Targets:
        """From the last taken to the first, return each that is not needed. Then return all."""
        needed = []
        while self.taken:
            taken = self.taken.pop()
            self._move(taken[0], 1)
            if not fits():
                self._move(taken[0], -1)
                needed.append(taken)
        self.taken = needed[::-1]
        targets = Targets(self.taken.copy(), self.room.placed if self.room else None)
        self.put_back()
        return targets

    def _move(self, victim: Workload, sign: int) -> None:
        (self.gone.add if sign < 0 else self.gone.remove)(victim)
        for account, amount in victim.footprint.usage.items():
            account.add(sign * amount)
        if self.room is not None:
            self.room.move(victim, sign)
