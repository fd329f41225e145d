"""Starting a workload in such a way that the bookings which bind it are kept."""

from collections.abc import Sequence

from fairlog.domain.model.pods import Assignment
from fairlog.domain.scheduling.bookings import (
    Booked,
    binds,
    older_than,
    own_booking_aside,
    place_beside,
    room_kept,
)
from fairlog.domain.scheduling.flavors import Plan
from fairlog.domain.scheduling.placement.gangs import place, with_nodes
from fairlog.domain.scheduling.planner import Planner
from fairlog.domain.scheduling.preemption.search import Targets
from fairlog.domain.state.ends import end_if_started, latest_end
from fairlog.domain.state.flavor_options import Mix
from fairlog.domain.state.footprint import Footprint, footprint_of, gone
from fairlog.domain.state.pending import NO_LIMIT, Shape
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import is_free
from fairlog.domain.state.state import State
from fairlog.domain.state.workload import Workload


def outlasted(state: State, workload: Workload, bookings: Sequence[Booked]) -> list[Booked]:
    """Those at whose start it could still be running, if it started now."""
    end = end_if_started(workload, state.clock)
    return [booked for booked in older_than(bookings, workload) if booked.start < end]


def longest_beside(state: State, queue: Queue, shape: Shape, bookings: Sequence[Booked]) -> int:
    """By quota, the time limit past which they keep out its workloads, but for a booked one."""
    longest, mix = NO_LIMIT, shape.options.only_mix() if shape.options else None
    if mix is None or (queue.preempts and (state.has_nodes or not is_free(mix.demand))):
        return longest
    for booked in bookings:
        if not booked.leaves(mix.demand) and binds(booked, shape.priority, queue, mix.demand):
            longest = min(longest, booked.start - state.clock)
    return longest


def plan_beside(planner: Planner, plan: Plan, bookings: Sequence[Booked]) -> Plan | None:
    """The plan if it keeps them, or else other flavors or fewer pods that fit now and do."""
    state, workload, queue = planner.state, planner.workload, planner.queue
    assert plan.mix
    if not bookings:
        return plan
    if plan.targets:
        if held_assignment(state, workload, queue, plan.mix, plan.targets, bookings) is not None:
            return plan
    else:
        plan.assignment = assignment_now(state, workload, queue, plan.mix, bookings)
        if plan.assignment is not None:
            return plan

    def fitting(counts: tuple[int, ...]) -> Plan:
        def keeps(mix: Mix) -> bool:
            return assignment_now(state, workload, queue, mix, bookings) is not None

        return planner.any_that_fits(counts, keeps) or Plan()

    counts = plan.mix.counts
    other = fitting(counts) if planner.options.has_choice or plan.targets else Plan()
    return other if other.viable else planner.partial_admission(fitting, counts)


def assignment_now(
    state: State, workload: Workload, queue: Queue, mix: Mix, bookings: Sequence[Booked]
) -> Assignment | None:
    """Work that a booking does not bind still goes to other nodes if it can."""
    if not bookings:
        return _assignment_beside(state, mix, [], [])
    near = outlasted(state, workload, bookings)
    binding = [booked for booked in near if binds(booked, workload.priority, queue, mix.demand)]
    if len(bookings) == 1:
        return _assignment_beside(state, mix, near, binding)
    with own_booking_aside(bookings, workload):
        return _assignment_beside(state, mix, near, binding)


def _assignment_beside(
    state: State, mix: Mix, near: list[Booked], binding: list[Booked]
) -> Assignment | None:
    for booked in binding:
        if not booked.leaves(mix.demand):
            return None
    if not state.has_nodes:
        return mix.given()
    placed = place_beside(state, mix, *([near, binding] if near != binding else [near]))
    return None if placed is None else with_nodes(mix.given(), placed)


def held_assignment(
    state: State,
    workload: Workload,
    queue: Queue,
    mix: Mix,
    targets: Targets,
    bookings: Sequence[Booked],
) -> Assignment | None:
    """Nobody knows when a preemptor will start, so its time limit is no excuse."""
    victims = [victim for victim, _ in targets.victims]
    older = older_than(bookings, workload)
    binding = [b for b in older if binds(b, workload.priority, queue, mix.demand)]
    freed = [(b, v.footprint) for b in binding for v in victims if latest_end(v) > b.start]
    for booked, footprint in freed:
        booked.count(footprint, -1)
    with own_booking_aside(bookings, workload):
        assignment = _placed_without(state, mix, targets, binding)
        if assignment is not None and binding:
            held = footprint_of(workload.request, queue, assignment, state.nodes)
            if not all(each.leaves(held.usage) and each.leaves_room(held) for each in binding):
                assignment = None
    for booked, footprint in freed:
        booked.count(footprint)
    return assignment


def _placed_without(
    state: State, mix: Mix, targets: Targets, bookings: Sequence[Booked]
) -> Assignment | None:
    if not state.has_nodes:
        return mix.given()
    if (placed := targets.placed) is None:
        spots = (Footprint({}, victim.footprint.spots) for victim, _ in targets.victims)
        with gone(spots), room_kept(state.ahead_index, bookings):
            placed = place(state.ahead_index, mix.gangs(), targets.within)
    return None if placed is None else with_nodes(mix.given(), placed)
