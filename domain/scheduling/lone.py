"""Shortcut: plans for the simplest request, one resource that can come from only one flavor.

There is nothing to choose, so the verdict on that pair is the plan, and most of what decides the
verdict stays the same until the queue's own use changes.
"""

from fairlog.domain.scheduling.block import Block
from fairlog.domain.scheduling.claims import DEPENDS, MAY_CLAIM, others_side, own_side
from fairlog.domain.scheduling.menu import Menu
from fairlog.domain.scheduling.plan import Plan
from fairlog.domain.scheduling.search import Search
from fairlog.domain.scheduling.sums import Found, OwnCandidates, reclaim_in_one_cohort
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Demand
from fairlog.domain.state.workload import Workload

_ANY_ROOM = -(1 << 256)


class Lone(Block):
    """The only block that such a shape can have. It is kept whether or not it holds."""

    __slots__ = (
        "_account",
        "_amount",
        "_claim",
        "_demand",
        "_fair",
        "_menu",
        "_own",
        "_queue",
        "_side",
    )

    def __init__(self, queue: Queue, menu: Menu, demand: Demand, priority: int, fair: bool) -> None:
        super().__init__(queue.revision)
        ((account, amount),) = demand.items()
        self._queue, self._menu, self._demand, self._fair = queue, menu, demand, fair
        self._account, self._amount = account, amount
        self._own: OwnCandidates | None = None
        freeable, staying = queue.split_use(account, priority)
        self._side = own_side(queue, account, amount, freeable, staying, fair)
        self._claim = amount - freeable if fair else amount
        if account.could_ever_hold(amount):
            self.rooms[account] = _ANY_ROOM if self._side == MAY_CLAIM else amount - freeable
            if self._side == DEPENDS:
                self.claims[account] = self._claim

    def viable_plan(self, workload: Workload) -> Plan | None:
        """None leaves the question to the planner."""
        account, amount, menu = self._account, self._amount, self._menu
        short = amount - account.room()
        if short <= 0:
            victims, freed = None, 0
        elif account.nominal_covers(amount) and (found := self._victims(workload, short)):
            victims, freed = found
        else:
            return None
        counts, height = menu.request.counts, account.borrow_height(amount - freed)
        contested = (account.pair,) if victims else ()
        return Plan(
            menu, counts, self._demand, menu.only_assignment, height, True, True, contested, victims
        )

    def _victims(self, workload: Workload, short: int) -> Found | None:
        account, queue = self._account, self._queue
        if self._side == MAY_CLAIM:
            if self._fair or queue.spec.borrow_within_cohort or not queue.tree.is_flat:
                return None
            return reclaim_in_one_cohort(self._search(workload), account, self._amount)
        if self._side == DEPENDS and others_side(account, self._claim, self._fair):
            return None
        # Under this policy the workloads of a shape differ in what they may take.
        if self._own is None or queue.spec.within_cluster_queue == "LowerOrNewerEqualPriority":
            self._own = OwnCandidates(self._search(workload), account)
        return self._own.freeing(short)

    def _search(self, workload: Workload) -> Search:
        return Search(workload, self._queue, self._demand, (self._account.pair,), False)
