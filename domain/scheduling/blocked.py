"""Recognise shapes that cannot be nominated without planning, and remember until when."""

import math
from collections.abc import Callable, Container, Iterable
from functools import lru_cache

from fairlog.domain.scheduling.limits import Limits, passed_over_up_to, sums_borrowers
from fairlog.domain.scheduling.planner import Planner
from fairlog.domain.scheduling.retries import Stops
from fairlog.domain.scheduling.suitability import options_of
from fairlog.domain.state.flavor_options import FlavorOptions, GroupOptions, Option
from fairlog.domain.state.pending import Alike, BlockedUntil, Bounds, Kind, Shape
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Account, Demand
from fairlog.domain.state.shortage import Shortage, View
from fairlog.domain.state.state import State
from fairlog.domain.state.vacancies import Gang, Supply
from fairlog.domain.state.workload import Workload

_Short = tuple[View, Supply]

_SEARCHES_FOR_A_VIEW = 16  # so many in vain cost more than a view of the nodes

_kind = lru_cache(maxsize=1024)(Kind)  # a lookup is quicker than making one


def still_holds(state: State, queue: Queue, blocked: BlockedUntil) -> bool:
    if blocked.room and not blocked.room.stands(state.growth, state.node_specs):
        return False
    version, checked = queue.tree.root.version, blocked.checked
    if version == checked:
        return True
    if blocked.passed_over >= 0 and blocked.passed_over > passed_over_up_to(state, queue):
        return False
    # Most bounds move only with the use of their own flavor and resource, and some with that of
    # the whole flavor. Shares, and what rides along with a reclaim, move with any use.
    since = -1 if state.config.fair_strategies else checked
    flavors = queue.tree.flavors_changed_since(checked) if sums_borrowers(state, queue) else ()
    if (
        _any_reached(state, queue, blocked.limits, Limits.limit, since, flavors)
        or (
            blocked.claims
            and _any_reached(state, queue, blocked.claims, Limits.claim, since, flavors)
        )
        or (
            blocked.riding
            and _any_reached(state, queue, blocked.riding, Limits.limit_with_others, -1, ())
        )
    ):
        return False
    blocked.checked = version
    return True


def _any_reached(
    state: State,
    queue: Queue,
    bounds: Bounds,
    figure: Callable[[Limits, Account], int],
    since: int,
    flavors: Container[str],
) -> bool:
    """Of those whose account has changed since that version, or is of one of these flavors."""
    for kind, amounts in bounds.items():
        limits = None
        for account, amount in amounts.items():
            if account.root.changed_at > since or account.pair[0] in flavors:
                limits = limits or Limits(state, queue, kind)
                if figure(limits, account) >= amount:
                    return True
    return False


class Look:
    """One queue's shapes, while the pool stands still. What blocks them is noted in `until`."""

    __slots__ = ("_limits", "_passed_over", "_queue", "_state", "stops", "until")

    def __init__(self, state: State, queue: Queue, until: BlockedUntil) -> None:
        self._state, self._queue, self.until = state, queue, until
        self._passed_over = passed_over_up_to(state, queue)
        self._limits: dict[Kind, Limits] = {}
        self.stops = Stops(state, queue) if Stops.matter(state, queue) else None

    def planner(self, shape: Shape, workload: Workload) -> Planner | None:
        """None if the shape is blocked."""
        limits = self._unless_blocked(shape, workload.order)
        if limits is None or shape.options is None:
            return None
        if self.stops and self.stops.keep_waiting(shape, workload):
            self.until.refused[shape] = None
            return None
        return Planner(self._state, workload, shape.options, limits)

    def unblocked(self, groups: Iterable[Alike]) -> list[Alike]:
        """Those that are not blocked for all of their workloads, however late these came."""
        found, lacking = [], dict[tuple[int, int], Demand]()
        for alike in groups:
            if not alike.shapes:
                continue
            shape = alike.shapes[0]
            options = shape.options or options_of(shape, self._queue, self._state.config)
            known = lacking.get(key := (shape.priority, len(options.groups)))
            if known and options.needs_any_of(known):
                continue
            if self._unless_blocked(shape, math.inf):
                found.append(alike)
            else:
                lacking[key] = self._lacking(shape.priority, options)
        return found

    def _lacking(self, priority: int, options: FlavorOptions) -> Demand:
        """The least amounts that are noted as out of reach, whatever else is asked with them."""
        kind = _kind(priority, self._passed_over == math.inf, len(options.groups) == 1)
        limits = self._limits[kind]
        return {
            account: amount
            for account, amount in self.until.limits.get(kind, {}).items()
            if amount > limits.limit(account) and not limits.rides_along(account)
        }

    def _unless_blocked(self, shape: Shape, order: float) -> Limits | None:
        if shape.holds:
            return None
        state, queue, until = self._state, self._queue, self.until
        options = shape.options or options_of(shape, queue, state.config)
        kind = _kind(shape.priority, order <= self._passed_over, len(options.groups) == 1)
        if (limits := self._limits.get(kind)) is None:
            limits = self._limits[kind] = Limits(state, queue, kind)
        if not _is_blocked(state, limits, options, kind, until):
            if shape.refusals < _SEARCHES_FOR_A_VIEW:
                return limits
            if not _is_shut_out(state, limits, options, until):
                shape.refusals = 0
                return limits
        if kind.passed_over and order > until.passed_over:
            until.passed_over = order
        return None


def _is_blocked(
    state: State, limits: Limits, options: FlavorOptions, kind: Kind, until: BlockedUntil
) -> bool:
    """Whether some pod set, at its smallest, can have no flavor of some resource group."""
    sets = options.request.sets
    for place in options.uncovered:
        if sets[place].least:
            return True
    for group in options.groups:
        count, lacking = sets[group.pod_set].least, []
        short: list[_Short] = []
        for option in group.options:
            if found := _quota_lacking(limits, options, group, option, count, until):
                lacking.append(found)
            elif (
                not state.has_nodes
                or not count
                or (claims := _room_lacking(state, limits, options, group, option, short)) is None
            ):
                break
            else:
                lacking += [(until.claims, *each) for each in claims]
        else:
            for bounds, account, amount in lacking:
                _lower(bounds, kind, account, amount)
            for view, supply in short:
                until.room = until.room or Shortage(state.growth, state.node_specs)
                until.room.add(view, supply, count)
            return True
    return False


def _is_shut_out(state: State, limits: Limits, options: FlavorOptions, until: BlockedUntil) -> bool:
    """Whether some pod set would lack room on every flavor with all gone that it could preempt."""
    if not (state.has_nodes and limits.queue.reclaims):
        return False
    view = limits.room_after_any_preemption
    index = view()
    for group in options.groups:
        least = options.request.sets[group.pod_set].least
        supplies = [index.vacancies(_gang(options, group, option)) for option in group.options]
        if all(supply.total() < least for supply in supplies):
            until.room = until.room or Shortage(state.growth, state.node_specs)
            until.room.follows_use = True
            for supply in supplies:
                until.room.add(view, supply, least)
            return True
    return False


def _gang(options: FlavorOptions, group: GroupOptions, option: Option) -> Gang:
    """The fewest pods that it could run with, on any node that some mix with this flavor allows."""
    pods = options.request.sets[group.pod_set]
    others = (f for g in options.groups if g.pod_set == group.pod_set for f in g.flavors)
    lenient = tuple(flavor for flavor in others if flavor not in group.flavors)
    return Gang(pods, pods.least, (option.flavor,), lenient)


def _lower(bounds: Bounds, kind: Kind, account: Account, amount: int) -> None:
    amounts = bounds.setdefault(kind, {})
    if amount < amounts.get(account, amount + 1):
        amounts[account] = amount


def _quota_lacking(
    limits: Limits,
    options: FlavorOptions,
    group: GroupOptions,
    option: Option,
    count: int,
    until: BlockedUntil,
) -> tuple[Bounds, Account, int] | None:
    for account, each in zip(option.accounts, group.amounts, strict=True):
        amount = each * count
        if amount and amount > limits.limit(account):
            if amount > account.potential or not _may_ride(limits, options, account, option):
                return until.limits, account, amount
            if amount > limits.limit_with_others(account):
                return until.riding, account, amount
    return None


def _may_ride(limits: Limits, options: FlavorOptions, account: Account, option: Option) -> bool:
    return limits.rides_along(account) and (
        len(options.groups) > 1 or any(other.has_guarantee() for other in option.accounts)
    )


def _room_lacking(
    state: State,
    limits: Limits,
    options: FlavorOptions,
    group: GroupOptions,
    option: Option,
    short: list[_Short],
) -> list[tuple[Account, int]] | None:
    """If its own victims cannot make room and it has no claim on others, what it has none for.

    The supplies that this rests on are added to `short`.
    """
    gang = _gang(options, group, option)
    if state.ahead_index.vacancies(gang).total() >= gang.size:
        return None
    unclaimed: list[tuple[Account, int]] = []
    if limits.queue.reclaims:
        for account, each in zip(option.accounts, group.amounts, strict=True):
            amount, need = each * gang.size, ((account.pair[1], each),)
            if (
                each
                and amount > limits.claim(account)
                and not _may_ride(limits, options, account, option)
                and need[0] in gang.pods.need
                and (supply := state.ahead_index.supply_of([gang], need)).total() < gang.size
            ):
                short.append((lambda: state.ahead_index, supply))
                unclaimed.append((account, amount))
                break
        else:
            return None
    if (vacancies := limits.room_after_own_preemption().vacancies(gang)).total() >= gang.size:
        return None
    short.append((limits.room_after_own_preemption, vacancies))
    return unclaimed
