"""Shortcut: plans for the simplest request, one resource that can come from only one flavor.

There is nothing to choose, so the verdict on that pair is the plan, and most of what decides the
verdict stays the same until the queue's own use changes.
"""

from collections.abc import Sequence

from fairlog.domain.objects import Strategy
from fairlog.domain.scheduling.block import Block
from fairlog.domain.scheduling.claims import DEPENDS, MAY_CLAIM, others_side, own_side
from fairlog.domain.scheduling.fair_sums import FairSums, rivals_among
from fairlog.domain.scheduling.menu import Menu
from fairlog.domain.scheduling.plan import Plan
from fairlog.domain.scheduling.search import Search
from fairlog.domain.scheduling.sums import Found, OwnCandidates, borrowers_beside, reclaim
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.workload import Workload

_ANY_ROOM = -(1 << 256)


class Lone(Block):
    """The only block that such a shape can have. It is kept whether or not it holds."""

    __slots__ = ("_account", "_amount", "_claim", "_menu", "_own", "_queue", "_side", "_strategies")

    def __init__(
        self, queue: Queue, menu: Menu, priority: int, strategies: Sequence[Strategy]
    ) -> None:
        assert menu.lone
        self._account, self._amount = account, amount = menu.lone
        super().__init__(queue.revision)
        self._queue, self._menu, self._strategies = queue, menu, strategies
        self._own: OwnCandidates | None = None
        freeable, staying = queue.split_use(account, priority)
        self._side = own_side(queue, account, amount, freeable, staying, bool(strategies))
        self._claim = amount - freeable if strategies else amount
        if account.could_ever_hold(amount):
            self.rooms[account] = _ANY_ROOM if self._side == MAY_CLAIM else amount - freeable
            if self._side == DEPENDS:
                self.claims[account] = self._claim

    def plan(self, workload: Workload) -> Plan | None:
        """Enough of the plan to make an offer or pass it over. None leaves it to the planner."""
        account, amount = self._account, self._amount
        short = amount - account.room()
        if short <= 0:
            return self._plan(([], 0))
        if not account.nominal_covers(amount):
            return None
        if self._side == MAY_CLAIM or (
            self._side == DEPENDS and others_side(account, self._claim, bool(self._strategies))
        ):
            return self._plan_with_siblings(workload, short)
        return self._plan(self._own_victims(workload, short))

    def _plan_with_siblings(self, workload: Workload, short: int) -> Plan | None:
        account, queue = self._account, self._queue
        simple = (
            queue.tree.has_one_pair() if self._strategies else not queue.spec.borrow_within_cohort
        )
        borrowers = borrowers_beside(queue, account.pair) if simple and queue.tree.is_flat else None
        if borrowers is None:
            return None
        if self._side == DEPENDS and self._strategies:
            ours = queue.share_for(account.pair[1], account.above_nominal() + self._claim)
            borrowers = rivals_among(borrowers, account.pair, ours)
        if not borrowers:
            return self._plan(self._own_victims(workload, short))
        terms = self._search(workload), account, self._amount, borrowers
        if self._strategies:
            return self._plan(FairSums(*terms).run(self._strategies))
        return self._plan(reclaim(*terms) or self._own_victims(workload, short))

    def _own_victims(self, workload: Workload, short: int) -> Found | None:
        # Under this policy the workloads of a shape differ in what they may take.
        if (
            self._own is None
            or self._queue.spec.within_cluster_queue == "LowerOrNewerEqualPriority"
        ):
            self._own = OwnCandidates(self._search(workload), self._account)
        return self._own.freeing(short)

    def _search(self, workload: Workload) -> Search:
        return Search(workload, self._queue, self._menu.only_demand, (self._account.pair,), False)

    def _plan(self, found: Found | None) -> Plan:
        menu, account = self._menu, self._account
        plan = Plan(menu.request.counts, menu.only_demand, menu.only_assignment)
        if found:
            plan.complete = plan.viable = True
            plan.height = account.borrow_height(self._amount - found[1])
            if found[0]:
                plan.contested, plan.victims = (account.pair,), found[0]
        return plan
