"""Holds: what a preemptor's victims free is kept for it until it can start."""

from heapq import heapify, heappop, heappush

from fairlog.domain.decisions import HoldDropped
from fairlog.domain.entry import Entry
from fairlog.domain.model.pods import Assignment
from fairlog.domain.scheduling.flavors import Plan
from fairlog.domain.scheduling.placement.constraints import obeys_topology
from fairlog.domain.scheduling.placement.gangs import has_room, place, with_nodes
from fairlog.domain.scheduling.planner import Planner, planner_for
from fairlog.domain.scheduling.suitability import options_of
from fairlog.domain.scheduling.views import stopping_gone
from fairlog.domain.state.holders import AlikeHolders, Holder
from fairlog.domain.state.pending import Shape
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import fits, would_borrow
from fairlog.domain.state.state import State
from fairlog.domain.state.vacancies import Eligibility
from fairlog.domain.state.workload import Workload


def review_holds(entry: Entry) -> None:
    """Drop the holds that no longer stand, admit whoever can start, and drop the hopeless."""
    state = entry.state
    holds = state.holds
    is_disturbed, holds.disturbed = holds.disturbed, False
    if is_disturbed:
        for workload in sorted(state.holders.values(), key=lambda w: w.hold.age if w.hold else 0):
            if workload.hold and not could_be_given(state, workload, *workload.hold[1:]):
                entry.emit(HoldDropped(*entry.about(workload)))
    if is_disturbed or holds.reviewed != state.growth:
        holds.reviewed = state.growth
        _admit_holders(entry)
    if is_disturbed:
        for workload in _hopeless(state):
            entry.emit(HoldDropped(*entry.about(workload)))


def is_behind_holder(state: State, queue: Queue, workload: Workload) -> bool:
    """On quota alone a queue's preemptors go one by one, as in Kueue, unless they are alike."""
    ahead = [] if state.has_nodes else holders_ahead(queue, workload)
    return bool(ahead) and not any(
        shape.request.key == workload.request.key and shape.priority == workload.priority
        for shape in ahead
    )


def holders_ahead(queue: Queue, workload: Workload) -> list[Shape]:
    rank = workload.queue_rank()
    return [shape for shape in queue.pending.holding if shape.head and shape.head < rank]


def waits_for_stops(planner: Planner, plan: Plan) -> bool:
    """On quota alone, one that would borrow takes no victim where some are stopping already."""
    assert plan.mix and plan.targets
    state, workload, queue = planner.state, planner.workload, planner.queue
    if is_behind_holder(state, queue, workload):
        return True
    demand, victims = plan.mix.demand, plan.targets.victims
    if state.has_nodes or not would_borrow(demand) or holders_ahead(queue, workload):
        return False
    contested = [account.pair for account, amount in demand.items() if amount > account.room()]
    queues = {state.queues[victim.cluster_queue or ""] for victim, _ in victims}
    return any(each.account(pair).stopping for each in queues for pair in contested)


def could_be_given(state: State, workload: Workload, name: str, assignment: Assignment) -> bool:
    """Whether that queue could still give it these flavors and nodes, room aside."""
    queue = state.queue_of(workload)
    if not queue or queue.name != name or queue.inactive:
        return False
    if (mix := options_of(state.shape_of[workload], queue, state.config).find(assignment)) is None:
        return False
    if not state.has_nodes:
        return True
    for gang, given in zip(mix.gangs(), assignment, strict=True):
        eligibility, nodes = Eligibility(gang, state.config), state.nodes.by_name
        if given.nodes is None and not gang.pods.quota_only:
            return False  # it is from before the pool had nodes
        if any(eligibility.objection(nodes.get(name)) for name in given.nodes or ()):
            return False
    return obeys_topology(state.committed_index, mix.gangs(), assignment)


def _admit_holders(entry: Entry) -> None:
    """The oldest first. Once one of a kind cannot start, the rest of that kind are passed over."""
    holds = entry.state.holds
    if not holds.could_any_start():
        return
    heap = [(group.all.front[0][0], 0, group) for group in holds.to_review()]
    heapify(heap)
    while heap:
        _, tried, group = heappop(heap)
        holds.catch_up()
        oldest = group.all.front[0][1]
        if not tried and _start_in_place_or_elsewhere(entry, oldest):
            if group.all.front:
                heappush(heap, (group.all.front[0][0], 0, group))
            continue
        if tried and group.with_room.front:
            _start_in_place(entry, group.with_room.front[0][1])
            holds.catch_up()
        _queue_those_with_room(heap, group)


def _queue_those_with_room(heap: list[tuple[int, int, AlikeHolders]], group: AlikeHolders) -> None:
    if group.with_room.front and fits(group.with_room.front[0][1].footprint.usage):
        heappush(heap, (group.with_room.front[0][0], 1, group))


def _start_in_place_or_elsewhere(entry: Entry, holder: Holder) -> bool:
    if _start_in_place(entry, holder):
        return True
    if (assignment := _elsewhere(entry.state, holder)) is None:
        return False
    entry.grant(holder.workload, holder.queue, assignment)
    return True


def _start_in_place(entry: Entry, holder: Holder) -> bool:
    """If what it holds is free now, other holds aside."""
    hold = holder.workload.hold
    if hold is None or holder.short or not fits(holder.footprint.usage):
        return False
    entry.grant(holder.workload, holder.queue, hold.assignment)
    return True


def _elsewhere(state: State, holder: Holder) -> Assignment | None:
    """Other flavors or nodes that are free now, at the counts that it holds."""
    if not state.holds.could_move(holder):
        return None
    workload, usage = holder.workload, holder.footprint.usage
    assert workload.hold
    options = options_of(state.shape_of[workload], holder.queue, state.config)
    if not (options.has_choice or state.has_nodes):
        return None
    # A queue that would rather preempt than try the next flavor stays with the one that it holds.
    any_flavor = holder.queue.tries_every_flavor_first
    planner = planner_for(state, holder.queue, workload)
    for account, amount in usage.items():
        account.commit(-amount)
    counts = tuple(given.count for given in workload.hold.assignment)
    plan = planner.any_that_fits(counts, lambda mix: any_flavor or mix.demand == usage)
    for account, amount in usage.items():
        account.commit(amount)
    if not (plan and plan.mix):
        return None
    if not state.has_nodes:
        return plan.mix.given()
    placed = place(state.committed_index, plan.mix.gangs())
    return None if placed is None else with_nodes(plan.mix.given(), placed)


def _hopeless(state: State) -> list[Workload]:
    """Those whose hold would not fit beside older ones, even when all have stopped who must."""
    hopeless, kept = [], []
    with stopping_gone(state):
        for holder in state.holds:
            if fits(holder.footprint.usage) and has_room(holder.footprint):
                holder.footprint.occupy()
                kept.append(holder.footprint)
            else:
                hopeless.append(holder.workload)
        for footprint in kept:
            footprint.vacate()
    return hopeless
