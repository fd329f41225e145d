"""Why a workload may not preempt its way in."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from enum import StrEnum
from operator import attrgetter

from fairlog.domain.explain.context import Context
from fairlog.domain.explain.finding import Finding
from fairlog.domain.explain.room import Room, nodes_for
from fairlog.domain.explain.words import amount_of, figure, listed
from fairlog.domain.explanation import Note
from fairlog.domain.model.plurals import agreeing, counted
from fairlog.domain.scheduling.preemption.rules import PREEMPTION_THRESHOLD
from fairlog.domain.scheduling.preemption.search import Search
from fairlog.domain.state.flavor_options import Mix
from fairlog.domain.state.footprint import Footprint, gone, present
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import QuotaNode, fits
from fairlog.domain.state.state import MOST_PREEMPTIONS_IN_A_ROW, State
from fairlog.domain.state.workload import STOPPING, Workload


class Barrier(StrEnum):
    POLICY = "Policy"
    WOULD_BORROW = "WouldBorrow"
    NO_BORROWERS = "NoBorrowers"
    SHARE = "Share"
    NOT_ENOUGH = "NotEnough"
    NOT_BORROWED = "NotBorrowed"
    RESTRAINED = "Restrained"
    SEARCH_BUDGET_SPENT = "SearchBudgetSpent"
    # These are about single workloads.
    PRIORITY = "Priority"
    PINNED = "Pinned"
    PROTECTED = "Protected"
    SHIELDED = "Shielded"


def immunity(state: State, other: Workload) -> Barrier | None:
    """What keeps it from being a victim, whatever the priorities."""
    if other.pinned:
        return Barrier.PINNED
    if other.protected and state.respite_until(other) > state.clock:
        return Barrier.SHIELDED
    return Barrier.PROTECTED if other.protected else None


def immune(barrier: Barrier, others: Sequence[Workload], one: str = "is", many: str = "are") -> str:
    what = {
        Barrier.PINNED: "pinned to a required node",
        Barrier.PROTECTED: "still within the queue's minimum runtime",
        Barrier.SHIELDED: f"left alone after {MOST_PREEMPTIONS_IN_A_ROW} preemptions in a row",
    }[barrier]
    return f"{listed(w.key for w in others)} {agreeing(len(others), one, many)} {what}"


def rivals(ours: QuotaNode, theirs: QuotaNode) -> tuple[QuotaNode, QuotaNode]:
    """The siblings whose shares stand for two queues of one tree, or else the queues."""
    pairs = zip(reversed(ours.path), reversed(theirs.path), strict=False)
    return next(((a, b) for a, b in pairs if a is not b and a.parent), (ours, theirs))


class Barriers:
    def __init__(
        self, context: Context, room: Room, finding: Finding, way: Mix, budget_spent: bool
    ) -> None:
        self._context, self._room, self._way = context, room, way
        self._short, self._gang, self._budget_spent = finding.short, finding.gang, budget_spent
        # Where room is short, every pair is contested.
        self._pairs = [account.pair for account in (way.demand if finding.gang else finding.short)]
        self.spared: dict[Barrier | None, list[Workload]] = defaultdict(list)  # None: candidates
        self._borrowers: list[Queue] = []
        self._node = finding.gang and finding.gang.pods.spec.required_node
        if self._node and not finding.short:
            self._sort_out_node(self._node)
        else:
            self._node = None
            with context.planning():
                self._sort_out_tree()

    def _sort_out_node(self, name: str) -> None:
        state, workload = self._context.state, self._context.workload
        for other in sorted(state.on_node[name], key=attrgetter("key")):
            barrier = immunity(state, other)
            if barrier in (None, Barrier.PROTECTED):  # A required node overrides protection.
                barrier = Barrier.PRIORITY if other.priority > workload.priority else None
            if other.phase != STOPPING:
                self.spared[barrier].append(other)

    def _sort_out_tree(self) -> None:
        """On its nodes, a workload is in the way even with no flavor or resource in common."""
        state, own = self._context.state, self._context.queue
        search = Search(state, self._context.workload, own, self._way.demand, self._pairs)
        names = (
            {node.name for node in nodes_for(state.node_index, self._gang)} if self._gang else set()
        )
        self._borrowers = [
            queue
            for queue in own.tree.queues
            if queue is not own
            and not queue.inactive
            and search.branch_is_over(queue, queue.accounts if names else self._pairs)
        ]
        within = [own] if own.spec.within_cluster_queue != "Never" else []
        for queue in within + (self._borrowers if own.reclaims else []):
            allowed = {rank[3] for rank in search.allowed(queue, queue.running)}
            accounts = [queue.accounts[pair] for pair in self._pairs if pair in queue.accounts]
            for *_, other in queue.running:
                usage, spots = other.footprint.usage, other.footprint.spots
                if not usage.keys().isdisjoint(accounts) or any(s[0].name in names for s in spots):
                    barrier = immunity(state, other) or Barrier.PRIORITY
                    self.spared[None if other in allowed else barrier].append(other)

    def notes(self) -> list[Note]:
        found = [*self._of_workloads(), *self._of_candidates()]
        if not self._node:
            found[:0] = self._of_policy()
        return [Note(reason=str(barrier), message=message) for barrier, message in found]

    def _of_policy(self) -> Iterator[tuple[Barrier, str]]:
        queue, workload = self._context.queue, self._context.workload
        if queue.spec.within_cluster_queue == "Never":
            yield (
                Barrier.POLICY,
                f"{queue.name} preempts none of its own (withinClusterQueue: Never)",
            )
        if queue.parent and not queue.reclaims:
            yield Barrier.POLICY, f"{queue.name} takes nothing back (reclaimWithinCohort: Never)"
        elif queue.parent and not self._borrowers:
            yield Barrier.NO_BORROWERS, "no other active queue borrows what it needs"
        if queue.preempts and workload.is_restrained():
            count, most = workload.preempted_in_a_row, MOST_PREEMPTIONS_IN_A_ROW
            times = str(count) if count < most else f"at least {most}"
            yield (
                Barrier.RESTRAINED,
                f"it was itself preempted {times} times in a row, so it "
                "preempts only a lower priority in its queue, or for the queue's own quota",
            )
        if too_large := self._above_nominal():
            yield Barrier.WOULD_BORROW, too_large
        elif queue.preempts and not self.spared:
            yield Barrier.NOT_ENOUGH, "nothing in its reach is running on what it needs"

    def _above_nominal(self) -> str | None:
        context, queue = self._context, self._context.queue
        if not (queue.preempts if context.state.follows_kueue else queue.reclaims):
            return None
        with context.planning():
            planner = context.planner()
            for account, amount in self._short.items():
                rides_along = len(self._short) > 1 and planner.limits.rides_along(account)
                if not (rides_along or planner.may_preempt_for(account, amount)):
                    whom = "" if context.state.follows_kueue else " other queues' work"
                    return (
                        f"{amount_of(account, amount)} is above the nominalQuota of {queue.name}, "
                        f"{figure(account, account.nominal)}, and it may not preempt{whom} in "
                        "order to borrow (borrowWithinCohort)"
                    )
        return None

    def _of_workloads(self) -> Iterator[tuple[Barrier, str]]:
        if others := self.spared.get(Barrier.PRIORITY):
            lowest = min(other.priority for other in others)
            yield (
                Barrier.PRIORITY,
                f"its priority, {self._context.workload.priority}, is too low to preempt "
                f"{listed(other.key for other in others)}, at {lowest}"
                + agreeing(len(others), "", " or more"),
            )
        for barrier in (Barrier.PINNED, Barrier.PROTECTED, Barrier.SHIELDED):
            if others := self.spared.get(barrier):
                yield barrier, immune(barrier, others)

    def _of_candidates(self) -> Iterator[tuple[Barrier, str]]:
        if not (candidates := self.spared.get(None)):
            return
        reach = counted(len(candidates), "workload")
        if not self._would_fit_without(candidates):
            yield Barrier.NOT_ENOUGH, f"preempting the {reach} in its reach would not be enough"
        elif self._budget_spent:
            yield (
                Barrier.SEARCH_BUDGET_SPENT,
                f"the search for victims among the {reach} in its reach ran out of its budget",
            )
        else:
            names = {other.cluster_queue for other in candidates}
            with self._context.planning(), present([Footprint(self._way.demand)]):
                found = self._of_borrowers([q for q in self._borrowers if q.name in names])
            yield found

    def _would_fit_without(self, candidates: list[Workload]) -> bool:
        leaving = [*candidates, *self._context.state.stopping.values()]
        with gone(other.footprint for other in leaving):
            return fits(self._way.demand) and self._room.is_enough(self._way.gangs())

    def _of_borrowers(self, others: list[Queue]) -> tuple[Barrier, str]:
        """They have enough between them. Its demand counts as use meanwhile."""
        queue, config = self._context.queue, self._context.state.config
        if not others:
            message = "it would have to borrow, and it may not preempt in order to (policy: kueue)"
            if self._context.state.follows_kueue:
                return Barrier.WOULD_BORROW, message
            return (
                Barrier.SEARCH_BUDGET_SPENT,
                "the search found no victims among those in its reach",
            )
        if not queue.is_over(self._pairs):
            where = " in any one place" if self._gang else ""
            return (
                Barrier.NOT_BORROWED,
                f"it may take back only what is borrowed by {listed(q.name for q in others)}, "
                f"and that frees too little{where}",
            )
        if config.fair_strategies:
            pairs = (rivals(queue, other) for other in others)
            ours, theirs = max(pairs, key=lambda pair: pair[1].share() - pair[0].share())
            rule = "only while its share is the higher, and that frees too little"
            state, order = self._context.state, self._context.workload.order
            if not state.follows_kueue and theirs.latest_admission() >= order:
                rule += (
                    f". {theirs.name} was given quota while it waited, so its share must also be "
                    f"over {1 / PREEMPTION_THRESHOLD:g} times what {ours.name} has now"
                )
            return (
                Barrier.SHARE,
                f"with it, {ours.name} would have a share of {ours.weighted_share()}, against "
                f"{theirs.weighted_share()} for {theirs.name}; fair sharing takes from a "
                f"borrower {rule}",
            )
        limit = "only lower priorities up to maxPriorityThreshold"
        whom = limit if queue.spec.borrow_within_cohort else "no other borrower"
        return (
            Barrier.WOULD_BORROW,
            f"with it, {queue.name} would borrow, and while it borrows it may preempt "
            f"{whom} (borrowWithinCohort)",
        )
