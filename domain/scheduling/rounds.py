"""Queues take turns to admit and preempt, in passes, until one pass decides nothing."""

from collections.abc import Sequence

from fairlog.domain.decisions import HoldPlaced
from fairlog.domain.entry import Entry
from fairlog.domain.model.pods import Assignment
from fairlog.domain.scheduling import backfill
from fairlog.domain.scheduling.bookings import Booked
from fairlog.domain.scheduling.flavors import FlavorCursor, freed_by
from fairlog.domain.scheduling.holds import review_holds
from fairlog.domain.scheduling.keeping import assignment_now, held_assignment, outlasted
from fairlog.domain.scheduling.nominate import Nomination, Nominator
from fairlog.domain.scheduling.order import ClassicalOrder, FairOrder, TurnOrder
from fairlog.domain.scheduling.preemption.search import Targets
from fairlog.domain.scheduling.required_node import try_required_nodes
from fairlog.domain.state.footprint import footprint_of
from fairlog.domain.state.queue import Queue, Tree
from fairlog.domain.state.quota import Demand, add_to, charge, fits, is_free, refund
from fairlog.domain.state.workload import STOPPING, Workload


class Rounds:
    """For one tree or, where they share nodes, for all."""

    def __init__(self, entry: Entry, trees: Sequence[Tree]) -> None:
        self._entry, self._state, self._trees = entry, entry.state, trees
        self._nominator = Nominator(entry.state)
        self._must_book = False  # a queue has another first workload, which ends the pass
        self._reserved: Demand = {}  # counts as use until the round ends
        # Without holds, the victims of a round's earlier turns count as gone in its later ones.
        self._claimed: set[Workload] = set()
        self._claimed_use: Demand = {}

    def settle(self) -> None:
        decisions, decided = self._entry.decisions, -1
        while decided != len(decisions):
            decided = len(decisions)
            self._pass()
        if self._nominator.bookings or self._state.booked:
            backfill.record(self._entry, self._trees, self._nominator.bookings)

    def _pass(self) -> None:
        entry, state = self._entry, self._state
        reservations = try_required_nodes(entry, self._waiting()) if state.has_nodes else []
        if state.holders:
            review_holds(entry)
        if state.has_backfill:
            self._book()
        for tree in self._trees:
            tree.look_ahead(True)
        try:
            if state.follows_kueue:
                self._rounds_as_kueue()
            else:
                self._one_turn_at_a_time()
        finally:
            self._end_round()
            for tree in self._trees:
                tree.look_ahead(False)
            for footprint in reservations:
                footprint.vacate()
            if reservations:
                state.growth += 1
                state.node_changes += 1

    def _book(self) -> None:
        state, bookings = self._state, backfill.book(self._state, self._trees)
        counted, self._nominator.bookings = self._nominator.bookings, bookings
        self._must_book = False
        if (
            state.booked.keys() - {each.workload.key for each in bookings}
            or any(map(backfill.has_changed, bookings))
            or not all(map(Booked.spares_the_same, counted, bookings))
        ):
            state.outdate_refusals()

    def _waiting(self) -> list[Queue]:
        return [queue for tree in self._trees for queue in tree.waiting]

    def _nominations(self) -> list[Nomination]:
        nominate = self._nominator.nominate
        self._nominator.restart()
        return [nomination for queue in self._waiting() if (nomination := nominate(queue))]

    def _order(self, nominations: list[Nomination]) -> TurnOrder:
        is_fair = self._state.config.fair_strategies
        return FairOrder(nominations) if is_fair else ClassicalOrder(nominations)

    def _one_turn_at_a_time(self) -> None:
        """After its turn a queue nominates again at once, so a lower height is served in full."""
        if not (nominations := self._nominations()):
            return
        order, nominate = self._order(nominations), self._nominator.nominate
        changes, admitted_at, made_at = 0, 0, dict[Queue, int]()
        while not self._must_book and (nomination := order.pop()):
            queue, plan = nomination.queue, nomination.plan
            is_fresh = made_at.get(queue, 0) == changes
            if not (
                is_fresh or self._still_stands(nomination, made_at.get(queue, 0) >= admitted_at)
            ):
                had_turn = plan.viable and not plan.targets
            elif not plan.viable:
                changes += self.reserve_for_head(nomination)
                order.shares_changed()
                order.replace(queue, None, had_turn=True)
                continue
            elif had_turn := self._process(nomination, is_fresh=is_fresh):
                changes += 1
                if plan.targets:
                    order.shares_changed()
                else:
                    admitted_at = changes
            else:
                assert not is_fresh, f"{nomination.workload!r} was nominated in vain"
            made_at[queue] = changes
            order.replace(queue, nominate(queue), had_turn=had_turn)

    def _still_stands(self, nomination: Nomination, only_preemptions: bool) -> bool:
        """Victims are always chosen on the current state."""
        plan, demand = nomination.plan, nomination.mix.demand
        if not plan.viable:
            return True
        if targets := plan.targets:
            return (
                only_preemptions
                and not self._state.has_nodes
                and all(victim.phase != STOPPING for victim, _ in targets.victims)
                and self._fits_without(freed_by(targets), demand)
            )
        for account, amount in demand.items():
            if (amount and amount > account.free()) or account.borrow_height(amount) > plan.height:
                return False
        return True

    def _rounds_as_kueue(self) -> None:
        """All nominate on one state, and have a turn each, while that decides or tries anything."""
        decisions, cursors = self._entry.decisions, self._nominator.cursors
        had: set[tuple[Workload, FlavorCursor]] = set()
        while True:
            before = len(decisions)
            self._round(self._nominations())
            if self._must_book or (len(decisions) == before and had.issuperset(cursors.items())):
                cursors.clear()
                return
            had.update(cursors.items())

    def _round(self, left: list[Nomination]) -> None:
        state, decided = self._state, len(self._entry.decisions)
        order = self._order(left)
        while not self._must_book and (nomination := order.pop()):
            queue, plan = nomination.queue, nomination.plan
            if (
                plan.viable
                and plan.targets
                and state.has_nodes
                and len(self._entry.decisions) > decided
            ):
                break
            left.remove(nomination)
            self._nominator.set_cursor(nomination.workload, plan.next_cursor)
            acted = self._process(nomination) if plan.viable else self.reserve_for_head(nomination)
            if acted and state.config.fair_strategies:
                if plan.viable and not plan.targets and queue.pending.size:
                    # The next round compares the rest with this queue's next.
                    left = [other for other in left if other.queue.spec.strict_fifo]
                order = self._order(left)
            else:
                order.replace(queue, None, had_turn=True)
        self._end_round()

    def _process(self, nomination: Nomination, *, is_fresh: bool = False) -> bool:
        """False if an earlier turn has taken what it needs."""
        if not is_fresh:
            nomination.plan.assignment = None
        workload, queue, targets = nomination.workload, nomination.queue, nomination.plan.targets
        was_first = queue.rules.backfill and queue.pending.heads[0][0][3] is workload
        assignment = self._preempt(nomination, targets) if targets else self._admit(nomination)
        if assignment is None:
            return False
        self._nominator.set_cursor(workload, ())
        if bookings := self._nominator.bookings:
            self._must_book = any(each.workload is workload for each in bookings)
            taken = footprint_of(workload.request, queue, assignment, self._state.nodes)
            for booked in bookings if targets else outlasted(self._state, workload, bookings):
                booked.count(taken)
        if was_first and queue.pending.heads:
            self._must_book |= queue.pending.heads[0][1].priority != workload.priority
        return True

    def _admit(self, nomination: Nomination) -> Assignment | None:
        workload, queue, mix = nomination.workload, nomination.queue, nomination.mix
        if not is_free(mix.demand) or (self._reserved and not self._fits_without({}, mix.demand)):
            return None
        assignment = nomination.plan.assignment or assignment_now(
            self._state, workload, queue, mix, self._nominator.bookings
        )
        if assignment is not None:
            self._entry.grant(workload, queue, assignment)
        return assignment

    def _preempt(self, nomination: Nomination, targets: Targets) -> Assignment | None:
        entry, workload, demand = self._entry, nomination.workload, nomination.mix.demand
        victims = [victim for victim, _ in targets.victims]
        if self._state.follows_kueue and not (
            self._claimed.isdisjoint(victims) and self._fits_without(freed_by(targets), demand)
        ):
            return None
        terms = workload, nomination.queue, nomination.mix, targets, self._nominator.bookings
        if (assignment := held_assignment(self._state, *terms)) is None:
            return None
        for victim, reason in targets.victims:
            if victim.phase != STOPPING:
                entry.preempt(victim, reason, workload)
        # Kueue holds nothing, so that a victim can win its place back again and again.
        if self._state.keeps_holds or any(map(self._state.respite_until, victims)):
            entry.emit(
                HoldPlaced(*entry.about(workload), nomination.queue.name, assignment), workload
            )
        else:
            self._reserve(demand)
        if not self._state.keeps_holds:
            self._claimed.update(victims)
            add_to(self._claimed_use, freed_by(targets))
        return assignment

    def _fits_without(self, freed: Demand, demand: Demand) -> bool:
        add_to(freed, self._claimed_use)
        refund(freed)
        result = fits(demand)
        charge(freed)
        return result

    def reserve_for_head(self, nomination: Nomination) -> bool:
        """Keep others from borrowing what a blocked head waits for, unless it can reclaim that."""
        if nomination.queue.spec.reclaim_within_cohort == "Any":
            return False
        demand, borrows = nomination.mix.demand, nomination.plan.height > 0
        self._reserve({a: a.reservable(amount, borrows) for a, amount in demand.items()})
        return True

    def _reserve(self, demand: Demand, sign: int = 1) -> None:
        for account, amount in demand.items():
            account.change(sign * amount, sign * amount * self._state.keeps_holds)
        if sign > 0:
            add_to(self._reserved, demand)

    def _end_round(self) -> None:
        if self._reserved or self._claimed:
            self._reserve(self._reserved, -1)
            self._reserved, self._claimed, self._claimed_use = {}, set(), {}
