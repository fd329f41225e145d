"""What a round does first in a pool with nodes: pinned workloads, and then holders."""

from fairlog.domain.decisions import HoldDropped, Reason
from tests.domain.reference.plan import Planner, gangs_of, placed
from tests.domain.reference.quota import QUEUE, per_pod
from tests.domain.reference.search import cheapness, is_shielded, is_stopping, spared
from tests.domain.reference.view import claim_of, room_taken


def importance(workload):
    return workload.owner, workload.preempt_last and not workload.owner


def try_pinned(entry, view, workload, queue):
    """Returns what it reserves."""
    pod_sets = workload.request.pod_sets
    plan = Planner(view, workload, queue).plan({}, [each.count for each in pod_sets])
    if not (plan.viable and (assignment := placed(view, workload, plan.assignment))):
        return []
    room = room_taken(pod_sets, [s.required_node and {s.required_node: s.count} for s in pod_sets])
    if view.without(c for c in view.admitted() if is_stopping(c) or not view.is_pinned(c)).short(
        room
    ):
        return []
    if view.fits(queue, plan.demand) and not view.short(room):
        entry.grant(workload, entry.state.queues[queue[1]], assignment)
        return []
    victims = list(plan.victims or ())
    for node in sorted({node for node, _ in room}):
        here = {key: amount for key, amount in room.items() if key[0] == node}
        found = clear(view.stopping_gone().without(c for c, _ in victims), workload, here)
        if found is None:
            victims = []
            break
        victims += [(claim, Reason.REQUIRED_NODE) for claim in found]
    for claim, reason in victims:
        entry.preempt(claim.workload, reason, workload)
    return [claim_of(workload, queue, assignment)]


def clear(view, workload, room):
    def order(claim):
        other = claim.workload
        given = list(zip(other.request.pod_sets, other.assignment, strict=True))
        size = [
            sum((per_pod(s) | {"pods": 1}).get(resource, 0) * got.count for s, got in given)
            for _, resource in view.short(room)
        ]
        return importance(other), *cheapness(claim)[:2], size, other.key

    taken = []
    for claim in sorted(view.admitted(), key=order):
        exempt = view.is_pinned(claim) or is_shielded(claim, workload)
        helps = any(key in claim.room for key in view.without(taken).short(room))
        if helps and not exempt and claim.workload.priority <= workload.priority:
            taken.append(claim)
    if view.without(taken).short(room):
        return None
    return spared(taken, lambda rest: not view.without(rest).short(room))


def holders(state):
    return sorted((w for w in state.workloads.values() if w.hold), key=lambda w: w.hold.age)


def held(workloads):
    return [claim_of(w, (QUEUE, w.hold.cluster_queue), w.hold.assignment) for w in workloads]


def hold_stands(view, workload, queue):
    if queue != (QUEUE, workload.hold.cluster_queue) or not view.tree.active(queue):
        return False
    planner, assignment = Planner(view, workload, queue), workload.hold.assignment
    for gang, given in zip(gangs_of(workload, assignment), assignment, strict=True):
        groups = planner.groups(gang.pod_set)
        if planner.is_uncovered(gang.pod_set, gang.size) or given.flavors.keys() != {
            resource for _, _, asks in groups for resource in asks
        }:
            return False
        for _, group, asks in groups:
            flavor, *others = {given.flavors[resource] for resource in asks}
            if others or flavor not in group.flavors or not planner.suits(flavor, gang.pod_set):
                return False
        if not all(view.eligible(node, gang) for node in given.nodes):
            return False
    return True


def try_holder(entry, view, workload):
    everyone, hold = holders(entry.state), workload.hold
    (claim,) = held([workload])
    queue = entry.state.queues[hold.cluster_queue]
    if view.has_space(claim):
        return entry.grant(workload, queue, hold.assignment)
    among = view.plus(held(other for other in everyone if other is not workload))
    plan = Planner(among, workload, claim.queue).plan({}, [got.count for got in hold.assignment])
    if plan.viable and not plan.contested:
        return entry.grant(workload, queue, placed(among, workload, plan.assignment))
    if not view.plus(held(everyone[: everyone.index(workload)])).stopping_gone().has_space(claim):
        entry.emit(HoldDropped(*entry.about(workload)))
    return None
