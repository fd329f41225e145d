"""What a queue could give to a request. This changes only with the configuration."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from fairlog.domain.model.pods import Assignment, PodSetAssignment
from fairlog.domain.state.quota import Account, Demand
from fairlog.domain.state.request import Request
from fairlog.domain.state.vacancies import Gang

_MOST_MIXES = 4096
_FEW_MIXES = 64


class Option(NamedTuple):
    """One suitable flavor."""

    position: int
    flavor: str
    accounts: tuple[Account, ...]  # one for each resource asked of the group
    clashes: frozenset[str]  # flavors that the same pod set cannot have beside it


Suitable = tuple[
    list[tuple[int, tuple[str, ...], tuple[Option, ...], tuple[str, ...]]], frozenset[str]
]
"""For a kind of pod: each group's place, resources, options and flavors to come; all it covers."""


@dataclass(slots=True)
class GroupOptions:
    """One resource group, of which one pod set must take a flavor."""

    pod_set: int
    group: int
    amounts: tuple[int, ...]  # for each pod, in the order of an option's accounts
    options: tuple[Option, ...]
    flavors: tuple[str, ...]  # all of the group's, suitable or not
    flavors_to_come: tuple[str, ...]  # those of the pod set's later groups
    follows: int | None = None  # an earlier one, of the same pod set group, that chooses for it


class FlavorOptions:
    __slots__ = (
        "_least", "_made", "_only", "_roots", "_usable", "groups", "has_choice", "has_few_mixes",
        "request", "uncovered",
    )  # fmt: skip

    def __init__(
        self, request: Request, groups: tuple[GroupOptions, ...], uncovered: tuple[int, ...]
    ) -> None:
        self.request = request
        self.groups = groups
        self.has_choice = any(len(group.options) > 1 for group in groups)
        mixes = math.prod(len(group.options) for group in groups)
        self.has_few_mixes = mixes <= _FEW_MIXES and request.shrinkable is None
        self.uncovered = uncovered  # the pod sets that need a resource which the queue lacks
        self._roots: dict[tuple[int, ...], Mix] | None = None
        self._made = 0
        self._only: Mix | None = None
        self._usable: tuple[str, ...] | None = None
        self._least: list[list[Demand]] | None = None

    @property
    def usable(self) -> tuple[str, ...]:
        """The flavors in which its queue could ever get enough for the fewest pods of some set."""
        if self._usable is None:
            least = self.request.least
            self._usable = tuple(
                option.flavor
                for group in self.groups
                for option in group.options
                if all(
                    account.could_ever_hold(each * least[group.pod_set])
                    for account, each in zip(option.accounts, group.amounts, strict=True)
                )
            )
        return self._usable

    def needs_any_of(self, amounts: Demand) -> bool:
        """Whether some pod set at its smallest asks as much as one of these, in every flavor."""
        if self._least is None:
            self._least = [self._least_asks(group) for group in self.groups]
        for flavors in self._least:
            for asks in flavors:
                for account, amount in amounts.items():
                    if asks.get(account, 0) >= amount:
                        break
                else:
                    break
            else:
                return True
        return False

    def _least_asks(self, group: GroupOptions) -> list[Demand]:
        amounts = [each * self.request.least[group.pod_set] for each in group.amounts]
        return [dict(zip(option.accounts, amounts, strict=True)) for option in group.options]

    def start(self, counts: tuple[int, ...]) -> "Mix | None":
        """The mix with no flavor chosen yet, or None if some pods cannot be covered."""
        if self._roots is None or self._made > _MOST_MIXES:
            self._roots, self._made = {}, 0
        root = self._roots.get(counts)
        if root is None and not any(counts[place] for place in self.uncovered):
            root = self._roots[counts] = Mix(self, counts, (), {})
        return root

    def only_mix(self) -> "Mix | None":
        """If it can start in no other way, so that all who ask the same get the same plan."""
        if self._only is None and not self.has_choice and self.request.shrinkable is None:
            mix = self.start(self.request.counts)
            while mix and mix.group:
                mix = next(iter(mix.next()), None)
            self._only = mix
        return self._only

    def find(self, assignment: Assignment) -> "Mix | None":
        """The mix that gives these flavors for exactly these resources, if there is one."""
        mix = self.start(tuple(entry.count for entry in assignment))
        for group in self.groups:
            given = assignment[group.pod_set].flavors.values()
            mix = next((m for m in mix.next() if m.option.flavor in given), None) if mix else None
        if mix and all(
            a.flavors == b.flavors for a, b in zip(mix.given(), assignment, strict=True)
        ):
            return mix
        return None


class Mix:
    """A flavor for each of the first so many groups. All mixes of a request form a tree."""

    __slots__ = (
        "_gangs", "_given", "_next", "_options", "asks", "chosen", "counts", "demand", "group",
    )  # fmt: skip

    def __init__(
        self,
        options: FlavorOptions,
        counts: tuple[int, ...],
        chosen: tuple[Option, ...],
        earlier: Demand,
    ) -> None:
        self._options, self.counts, self.chosen = options, counts, chosen
        groups = options.groups
        self.group = groups[len(chosen)] if len(chosen) < len(groups) else None  # to choose next
        self.asks: Demand = {}  # of the last flavor, with what earlier pod sets took of it
        if chosen:
            last = groups[len(chosen) - 1]
            for account, each in zip(chosen[-1].accounts, last.amounts, strict=True):
                self.asks[account] = each * counts[last.pod_set] + earlier.get(account, 0)
        self.demand = earlier | self.asks if earlier else self.asks
        self._next: list[Mix] | None = None
        self._given: Assignment | None = None
        self._gangs: list[Gang] | None = None
        options._made += 1

    @property
    def option(self) -> Option:
        return self.chosen[-1]

    def next(self) -> "list[Mix]":
        """Those with one more flavor, in the queue's order."""
        if self._next is None:
            self._next = [
                Mix(self._options, self.counts, (*self.chosen, option), self.demand)
                for option in (self.group.options if self.group else ())
                if self._allows(option)
            ]
        return self._next

    def _allows(self, option: Option) -> bool:
        group = self.group
        assert group
        if group.follows is not None and self.chosen[group.follows].flavor != option.flavor:
            return False
        return not any(
            earlier.pod_set == group.pod_set and taken.flavor in option.clashes
            for earlier, taken in zip(self._options.groups, self.chosen, strict=False)
        )

    def given(self) -> Assignment:
        """For every pod set, and without nodes."""
        if self._given is None:
            sets = zip(self._options.request.sets, self.counts, strict=True)
            self._given = [PodSetAssignment(pods.name, count, {}) for pods, count in sets]
            for group, option in zip(self._options.groups, self.chosen, strict=False):
                for account in option.accounts:
                    self._given[group.pod_set].flavors[account.pair[1]] = option.flavor
        return self._given

    def gangs(self) -> list[Gang]:
        """The pod sets that have had their turn. The last one may have groups still to come."""
        if self._gangs is None:
            self._gangs = [
                Gang(pods, entry.count, tuple(dict.fromkeys(entry.flavors.values())))
                for pods, entry in zip(self._options.request.sets, self.given(), strict=True)
            ]
            if self.group and self.chosen:
                last = self._options.groups[len(self.chosen) - 1]
                partial = self._gangs[last.pod_set]._replace(lenient=last.flavors_to_come)
                self._gangs[last.pod_set :] = [partial]
        return self._gangs
