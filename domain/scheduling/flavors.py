"""Choosing flavors as Kueue does: a verdict on each resource, and one scan of each group."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import Final, NamedTuple

from fairlog.domain.model.objects import FlavorResource
from fairlog.domain.model.pods import Assignment
from fairlog.domain.scheduling.limits import Limits
from fairlog.domain.scheduling.placement.gangs import can_place
from fairlog.domain.scheduling.preemption.search import Targets
from fairlog.domain.scheduling.victims import VictimFinder
from fairlog.domain.state.flavor_options import FlavorOptions, Mix
from fairlog.domain.state.quota import (
    Account,
    Demand,
    add_to,
    charge,
    fits,
    is_free,
    refund,
    would_borrow,
)
from fairlog.domain.state.state import State
from fairlog.domain.state.workload import Workload

MOST_FLAVORS_TRIED: Final = 2000
"""How often a flavor is tried for some pod set, in search of a mix."""

FlavorCursor = tuple[tuple[int, int], ...]
"""For some of a request's groups, the position in the list of flavors at which to begin."""


@dataclass(eq=False, slots=True)
class Plan:
    """Without a `mix`, some pod set found no flavor."""

    mix: Mix | None = None
    viable: bool = False
    height: int = 0  # how far up the tree it borrows
    next_cursor: FlavorCursor = ()
    targets: Targets | None = None
    assignment: Assignment | None = None  # if it was placed already, to see that it keeps bookings


class Outcome(IntEnum):
    NO = 0
    BLOCKED = 1
    PREEMPT = 2
    RECLAIM = 3
    FIT = 4


class Verdict(NamedTuple):
    outcome: Outcome
    height: int


NOBODY = Targets([])
_NO = Verdict(Outcome.NO, 0)

_Pick = tuple[Mix, bool, int, tuple[FlavorResource, ...]]
"""A flavor, whether the scan stopped at it, its height, and what of it is contested."""


class FlavorAssigner:
    """For one workload, while the pool looks ahead and stands still."""

    def __init__(
        self, state: State, workload: Workload, options: FlavorOptions, limits: Limits
    ) -> None:
        self.state, self.workload, self.options, self.limits = state, workload, options, limits
        self.queue = limits.queue
        self.places = state.has_nodes  # False plans on quota alone
        self._finder: VictimFinder | None = None
        self._known: dict[object, Targets | None] = {}
        self._rooms: dict[Mix, bool] = {}
        self.mixes_left_out = False

    @property
    def finder(self) -> VictimFinder:
        if self._finder is None:
            self._finder = VictimFinder(self.state, self.workload, self.limits)
        return self._finder

    @property
    def searched_nodes(self) -> bool:
        return self._finder is not None and self._finder.searched_nodes

    def first_look(self, cursor: FlavorCursor, counts: tuple[int, ...]) -> Plan:
        mix, height, all_fit = self.options.start(counts), 0, True
        contested: tuple[FlavorResource, ...] = ()
        next_cursor: FlavorCursor = ()
        while mix and (group := mix.group):
            place, choices = len(mix.chosen), mix.next()
            if cursor and (position := dict(cursor).get(place)):
                choices = [each for each in choices if each.option.position >= position]
            pick = self._first_that_fits(choices)
            if pick is None and all_fit:
                if waiting := self.wait_for_stops(counts):
                    return waiting
                all_fit = False
            pick = pick or self._best_of(choices)
            if pick is None:
                groups = self.options.groups
                done = tuple(c for c in next_cursor if groups[c[0]].pod_set < group.pod_set)
                return Plan(next_cursor=done)
            mix, stopped, its_height, its_contested = pick
            height, contested = max(height, its_height), contested + its_contested
            if stopped and (following := mix.chosen[-1].position + 1) < len(group.flavors):
                next_cursor += ((place, following),)
        plan = Plan(mix, mix is not None, height, next_cursor)
        if mix and (contested or self.places):
            self.conclude(plan, mix, contested)
        return plan

    def conclude(self, plan: Plan, mix: Mix, contested: tuple[FlavorResource, ...]) -> None:
        if self.places and not self.has_room(mix):
            plan.targets = self._search_for_room(mix)
        elif not contested:
            return
        elif len(mix.demand) == 1 and not self.places:
            plan.targets = self._probe(*next(iter(mix.demand.items())))
        else:
            gangs = mix.gangs() if self.places else None
            plan.targets = self.finder.as_kueue(mix.demand, contested, gangs)
        plan.viable = self.is_viable(mix, plan.targets)

    def is_viable(self, mix: Mix, targets: Targets | None) -> bool:
        """On quota alone, what is being freed anyway is held for a queue that owns it.

        Not for a victim, whose own place is what is being freed.
        """
        if targets is None or targets.victims:
            return targets is not None
        return not (self.places or self.workload.preempted_in_a_row or would_borrow(mix.demand))

    def has_room(self, mix: Mix) -> bool:
        known = self._rooms.get(mix)
        if known is None:
            known = self._rooms[mix] = can_place(self.state.committed_index, mix.gangs())
        return known

    def forget_rooms(self) -> None:
        """Call when the nodes have changed."""
        self._rooms.clear()

    def _first_that_fits(self, choices: list[Mix]) -> _Pick | None:
        """By default no flavor that needs victims can stop the scan, or beat one that fits."""
        best = None
        if len(choices) > 1 and not self.queue.tries_every_flavor_first:
            return None
        for mix in choices:
            height = 0
            for account, amount in mix.asks.items():
                if amount and amount > account.free():
                    break
                if account.use + amount > account.own:
                    height = max(height, account.borrow_height(amount))
            else:
                if self.places and not self.has_room(mix):
                    continue
                if self.when_can_borrow(height):
                    return mix, True, height, ()
                if best is None or height < best[2]:
                    best = mix, False, height, ()
        return best

    def wait_for_stops(self, counts: tuple[int, ...]) -> Plan | None:
        """Nobody is preempted in one flavor while enough of another is being freed."""
        queue = self.queue
        if self.state.follows_kueue or not (
            queue.tree.stopping_gone and queue.tries_every_flavor_first
        ):
            return None
        mix = next(self._mixes(counts, self._fits_soon), None)
        if mix is None or next(self._mixes(counts, self.could_start), None):
            return None
        if would_borrow(mix.demand):
            owed = self._mixes(counts, lambda m: not would_borrow(m.asks) and self._fits_soon(m))
            mix = next(owed, mix)
        height = height_without(NOBODY, mix.demand)
        return Plan(mix, self.is_viable(mix, NOBODY), height, (), NOBODY)

    def could_start(self, mix: Mix) -> bool:
        return is_free(mix.asks) and (not self.places or self.has_room(mix))

    def _fits_soon(self, mix: Mix) -> bool:
        return fits(mix.asks) and (
            not self.places or can_place(self.state.ahead_index, mix.gangs())
        )

    def _mixes(self, counts: tuple[int, ...], goes_on: Callable[[Mix], bool]) -> Iterator[Mix]:
        """Every whole mix, in the order of the flavors, of which each step passes the test."""
        start = self.options.start(counts)
        stack, budget = [start] if start else [], MOST_FLAVORS_TRIED
        while stack and budget:
            mix, budget = stack.pop(), budget - 1
            if (mix.group and not mix.chosen) or goes_on(mix):
                if mix.group is None:
                    yield mix
                else:
                    stack += reversed(mix.next())
        self.mixes_left_out |= bool(stack)

    def _best_of(self, choices: list[Mix]) -> _Pick | None:
        best: tuple[Verdict, _Pick] | None = None
        for mix in choices:
            if (weighed := self._weigh(mix)) is None:
                continue
            verdict, height, contested = weighed
            if self.when_can_preempt(verdict.outcome) and self.when_can_borrow(verdict.height):
                return mix, True, height, contested
            if best is None or self.preference(verdict) > self.preference(best[0]):
                best = verdict, (mix, False, height, contested)
        return best and best[1]

    def when_can_borrow(self, height: int) -> bool:
        """Whether the scan may stop at a flavor that borrows so high."""
        return not height or self.queue.spec.when_can_borrow != "TryNextFlavor"

    def when_can_preempt(self, outcome: Outcome) -> bool:
        """Whether the scan may stop at a flavor with this outcome."""
        may_stop = self.queue.spec.when_can_preempt != "TryNextFlavor"
        return outcome == Outcome.FIT or (may_stop and outcome > Outcome.BLOCKED)

    def preference(self, verdict: Verdict) -> tuple[int, int, int]:
        """The higher, the better."""
        outcome, height = verdict
        if self.queue.spec.preemption_over_borrowing and outcome > Outcome.BLOCKED:
            return Outcome.FIT, -height, outcome
        return outcome, -height, 0

    def _weigh(self, mix: Mix) -> tuple[Verdict, int, tuple[FlavorResource, ...]] | None:
        """A flavor's verdict is its worst resource's. None passes it over."""
        asks = mix.asks.items()
        if not all(n <= a.free() or not n or self.may_preempt_for(a, n) for a, n in asks):
            return None
        verdicts = {account.pair: self.verdict(account, amount) for account, amount in asks}
        worst: Verdict | None = min(verdicts.values(), key=self.preference)
        if worst and self.places and not self.has_room(mix):
            worst = self.without_room(mix, worst)
        contested = tuple(pair for pair, each in verdicts.items() if each.outcome != Outcome.FIT)
        return worst and (worst, max(each.height for each in verdicts.values()), contested)

    def without_room(self, mix: Mix, verdict: Verdict) -> Verdict | None:
        targets = self._search_for_room(mix)
        if targets is None:
            return None
        return Verdict(min(verdict.outcome, self._outcome(targets)), verdict.height)

    def verdict(self, account: Account, amount: int) -> Verdict:
        if not amount or amount <= account.free():
            return Verdict(Outcome.FIT, account.borrow_height(amount))
        if not self.may_preempt_for(account, amount):
            return _NO
        if (targets := self._probe(account, amount)) is None:
            return Verdict(Outcome.BLOCKED, account.borrow_height(amount))
        return Verdict(self._outcome(targets), height_without(targets, {account: amount}))

    def may_preempt_for(self, account: Account, amount: int) -> bool:
        spec = self.queue.spec
        return account.could_ever_hold(amount) and (
            account.nominal_covers(amount)
            or spec.borrow_within_cohort
            or (bool(self.state.config.fair_strategies) and spec.reclaim_within_cohort != "Never")
            or account.covering_ancestor(amount).parent is not None
        )

    def _outcome(self, targets: Targets) -> Outcome:
        name = self.queue.name
        has_own = any(victim.cluster_queue == name for victim, _ in targets.victims)
        return Outcome.PREEMPT if has_own else Outcome.RECLAIM

    def _probe(self, account: Account, amount: int) -> Targets | None:
        """The victims for this amount alone."""
        if (account, amount) not in self._known:
            hopeless = amount > self.limits.limit(account)
            found = (
                None if hopeless else self.finder.as_kueue({account: amount}, [account.pair], None)
            )
            self._known[account, amount] = found
        return self._known[account, amount]

    def _search_for_room(self, mix: Mix) -> Targets | None:
        """Where room is short, every resource is contested."""
        if mix not in self._known:
            pairs = [account.pair for account in mix.demand]
            self._known[mix] = self.finder.as_kueue(mix.demand, pairs, mix.gangs())
        return self._known[mix]


def freed_by(targets: Targets) -> Demand:
    freed: Demand = {}
    for victim, _ in targets.victims:
        add_to(freed, victim.footprint.usage)
    return freed


def height_without(targets: Targets, demand: Demand) -> int:
    if not would_borrow(demand):
        return 0
    roots = {account.root for account in demand} if targets.victims else ()
    freed = {a: amount for a, amount in freed_by(targets).items() if a.root in roots}
    refund(freed)
    height = max(account.borrow_height(amount) for account, amount in demand.items())
    charge(freed)
    return height
