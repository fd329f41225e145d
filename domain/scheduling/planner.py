"""A workload's plan: Kueue's look at the flavors, a second and wider one, and partial admission."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Final

from fairlog.domain.scheduling.flavors import (
    NOBODY,
    FlavorAssigner,
    FlavorCursor,
    Plan,
    height_without,
)
from fairlog.domain.scheduling.limits import limits_for
from fairlog.domain.scheduling.placement.constraints import slice_size
from fairlog.domain.scheduling.placement.gangs import can_place
from fairlog.domain.scheduling.suitability import options_of
from fairlog.domain.state.flavor_options import Mix
from fairlog.domain.state.queue import ABOVE_ALL, Queue
from fairlog.domain.state.state import State
from fairlog.domain.state.workload import Workload

MOST_MIXES_SEARCHED: Final = 16
"""For how many mixes of flavors it looks for victims."""


class Planner(FlavorAssigner):
    @property
    def budget_spent(self) -> bool:
        """Whether a refusal proves nothing."""
        return self.mixes_left_out or self.finder.budget_spent

    def attempt(self, cursor: FlavorCursor = (), counts: tuple[int, ...] | None = None) -> Plan:
        """Kueue's plan if that is viable, and else the second look's."""
        counts = counts or self.options.request.counts
        first = self.first_look(cursor, counts)
        if first.viable:
            return (self.lowest_priority_first(first) if first.targets else None) or first
        if first.targets is NOBODY and self.options.request.shrinkable is None:
            return first
        return (
            self.partial_admission(partial(self.first_look, cursor), counts)
            or self.second_look(counts)
            or self.partial_admission(lambda fewer: self.second_look(fewer) or Plan(), counts)
            or first
        )

    def is_hopeless(self, *, may_preempt: bool) -> bool:
        """Refuse from sums where a plan would search for each flavor of each pod set in vain."""
        if may_preempt and not (self.places and len(self.options.groups) > 1):
            return False
        counts = self.least_counts()
        if not may_preempt:
            found = self.any_that_fits(counts) is not None
        else:
            mixes = self._mixes(counts, self._is_within_reach)
            found = any(self.finder.could_be_enough(mix.demand, mix.gangs()) for mix in mixes)
        return not (found or self.mixes_left_out)

    def least_counts(self) -> tuple[int, ...]:
        """The fewest pods that it can start with, in whole slices."""
        sets = self.options.request.sets
        return tuple(p.count - (p.count - p.least) // slice_size(p) * slice_size(p) for p in sets)

    def could_ever_fit(self) -> bool:
        """Whether some mix is within the most quota that its queue can get, on idle nodes."""
        idle = self.state.room_after_preemption.idle() if self.places else None

        def is_possible(mix: Mix) -> bool:
            return all(account.could_ever_hold(n) for account, n in mix.asks.items()) and (
                idle is None or can_place(idle, mix.gangs())
            )

        return next(self._mixes(self.least_counts(), is_possible), None) is not None

    def partial_admission(
        self, plan: Callable[[tuple[int, ...]], Plan], counts: tuple[int, ...]
    ) -> Plan | None:
        """Bisect on the pods to drop, in whole slices. The last viable plan that is met counts."""
        place, best = self.options.request.shrinkable, None
        if place is None:
            return None
        pods = self.options.request.sets[place]
        step = slice_size(pods)
        low, high = 0, (counts[place] - pods.least) // step + 1
        while low < high:
            dropped = (low + high) // 2
            found = plan((*counts[:place], counts[place] - dropped * step, *counts[place + 1 :]))
            if found.viable:
                best, high = found, dropped
            else:
                low = dropped + 1
        return best

    def second_look(self, counts: tuple[int, ...]) -> Plan | None:
        """Under `policy: kueue` it only makes up for what placement gets in the way of."""
        state, groups = self.state, self.options.groups
        is_wide = not state.follows_kueue
        may_mix = is_wide or self.places or self.options.request.has_topology
        if len(groups) > 1 and may_mix and (fitting := self.any_that_fits(counts)):
            return fitting
        if not self.queue.preempts or not (is_wide or self.places):
            return None
        best = self._cheapest(list(self._within_reach(counts)), ABOVE_ALL)
        return best if best and best.viable else None

    def any_that_fits(
        self, counts: tuple[int, ...], accept: Callable[[Mix], bool] | None = None
    ) -> Plan | None:
        """The first mix that can start now. It does not borrow if another need not."""
        best = None
        for mix in self._mixes(counts, self.could_start):
            if accept is None or accept(mix):
                height = max((a.borrow_height(n) for a, n in mix.demand.items()), default=0)
                if self.when_can_borrow(height):
                    return Plan(mix, True, height)
                if best is None or height < best.height:
                    best = Plan(mix, True, height)
        return best

    def lowest_priority_first(self, first: Plan) -> Plan | None:
        """Victims of a lower priority in another flavor, who would otherwise go next anyway."""
        assert first.mix and first.targets
        has_own, top, _ = first.targets.cost(self.queue)
        if self.state.follows_kueue or not (
            has_own and self.options.has_choice and self.queue.tries_every_flavor_first
        ):
            return None
        others = [mix for mix in self._within_reach(first.mix.counts) if mix is not first.mix]
        return self._cheapest(others, top - 1)

    def _cheapest(self, mixes: list[Mix], highest: int) -> Plan | None:
        """A plan that is not viable says that waiting for those who stop is enough."""
        finder, best = self.finder, None
        for mix in mixes:
            if finder.is_enough_to_wait(mix.demand, mix.gangs() if self.places else None):
                return Plan(
                    mix,
                    self.is_viable(mix, NOBODY),
                    height_without(NOBODY, mix.demand),
                    (),
                    NOBODY,
                )
        for mix in mixes:
            targets = finder.widely(mix.demand, mix.gangs() if self.places else None, highest)
            if targets and (best is None or targets.cost(self.queue) < best[0].cost(self.queue)):
                best = targets, mix
        return best and Plan(best[1], True, height_without(best[0], best[1].demand), (), best[0])

    def _is_within_reach(self, mix: Mix) -> bool:
        limit = self.limits.limit_with_others
        for account, amount in mix.asks.items():  # noqa: SIM110
            if amount and amount > limit(account):
                return False
        return True

    def _within_reach(self, counts: tuple[int, ...]) -> Iterator[Mix]:
        mixes = self._mixes(counts, self._is_within_reach)
        if self.state.follows_kueue:
            mixes = filter(self._lacks_only_room, mixes)
        yield from islice(mixes, MOST_MIXES_SEARCHED)
        self.mixes_left_out |= next(mixes, None) is not None

    def _lacks_only_room(self, mix: Mix) -> bool:
        """Kueue's quota rules would let it preempt for this."""
        return not self.has_room(mix) and all(
            not amount or amount <= account.room() or self.may_preempt_for(account, amount)
            for account, amount in mix.demand.items()
        )


def planner_for(state: State, queue: Queue, workload: Workload) -> Planner:
    options = options_of(state.shape_of[workload], queue, state.config)
    return Planner(state, workload, options, limits_for(state, queue, workload))
