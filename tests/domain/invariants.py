"""What must hold of a pool after any entry, recounted from its facts alone."""

from collections import Counter

from fairlog.domain import snapshot
from fairlog.domain.scheduling.views import looking_ahead
from fairlog.domain.state.pending import time_needed
from fairlog.domain.state.workload import ADMITTED, PENDING, STOPPING
from tests.domain.reference.quota import QUEUE, Tree, usage
from tests.domain.reference.view import Moment, claim_of


def admitted(pool):
    return [each for each in pool.state.workloads.values() if each.phase in ADMITTED]


def node_use(workloads):
    """By node and resource."""
    return sum((claim_of(w, None, w.assignment).room for w in workloads), Counter())


def check_totals(pool):
    state, tree = pool.state, Tree(pool.state.config)
    moment = Moment(state, tree)
    members = {(member.kind, member.name): member for member in state.forest.members()}
    assert members.keys() == tree.spec.keys()
    used = moment.real.used
    pairs = {pair for claim in moment.committed.claims for pair in claim.quota}
    accounts = {(k, p): m.account(p) for k, m in members.items() for p in pairs | tree.listed(k)}
    for key, member in members.items():
        assert member.weighted_share() == tree.weighted_share(used, key), key
        assert member.height == tree.height(key), key
    for key, account in accounts.items():
        assert account.use == tree.use(used, *key), key
        assert account.committed == tree.use(moment.committed.used, *key), key
        assert account.available() == tree.available(used, *key), key
        assert account.potential == tree.potential(*key), key
    _check_rivals(state)
    with looking_ahead(state):
        _check_rivals(state)
        for key, account in accounts.items():
            assert account.use == tree.use(moment.ahead.used, *key), key
    for nodes, view in (
        (state.nodes, moment.real),
        (state.nodes.committed, moment.committed),
        (state.nodes.ahead, moment.ahead),
    ):
        counted = {
            (name, r): n for name, node in nodes.by_name.items() for r, n in node.used().items()
        }
        assert Counter(counted) == Counter(view.taken)
    for queue in state.queues.values():
        _check_victim_sums(pool, queue)
        _check_user_sums(pool, queue)


def _check_rivals(state):
    for cohort in state.cohorts.values():
        shares = {child: child.borrowing_share() for child in cohort.children}
        borrowing = {child: share for child, share in shares.items() if share >= 0}
        assert {child: share for share, child in cohort.children_by_share()} == borrowing


def _check_victim_sums(pool, queue):
    """By pair, and by priority or as stopping."""
    sums, counted = Counter(), Counter()
    for w in admitted(pool):
        if w.cluster_queue == queue.name and not (w.pinned or w.protected):
            for pair, amount in usage(w.request.pod_sets, w.assignment).items():
                sums[pair, STOPPING if w.phase == STOPPING else w.priority] += amount
    for pair, account in queue.accounts.items():
        counted[pair, STOPPING] = account.stopping
        counted.update({(pair, priority): n for priority, n in account.by_priority.items()})
    assert counted == sums, queue.name


def _check_user_sums(pool, queue):
    """What is held counts as well."""
    sums = Counter()
    for w in pool.state.workloads.values():
        given = w.hold or w
        if w.user and given.cluster_queue == queue.name and queue.rules.max_per_user:
            sums[w.user, "workloads"] += 1
            for (_, resource), amount in usage(w.request.pod_sets, given.assignment).items():
                sums[w.user, resource] += amount
    counted = {(user, name): n for user, has in queue.by_user.items() for name, n in has.items()}
    assert Counter(counted) == sums, queue.name


def _check_holders(pool):
    moment, holds = Moment(pool.state, Tree(pool.state.config)), pool.state.holds
    holds.catch_up()
    assert [holder.workload for holder in holds] == moment.holders
    for tree in pool.state.forest.trees:
        queues = {(QUEUE, queue.name) for queue in tree.queues}
        assert tree.holds == sum(claim.queue in queues for claim in moment.holds)
    with_room = {holder for group in holds._groups.values() for _, holder in group.with_room}
    for holder, claim in zip(holds, moment.holds, strict=True):
        short = {node for node, _ in moment.real.short(claim.room)}
        assert {node.name for node in holder.short} == short
        assert (holder in with_room) == (not short)


def _check_alike(pending):
    shapes = [shape for _, shape in pending.heads]
    grouped = [(key, shape) for key, alike in pending.alike.items() for shape in alike.shapes]
    waiting = [((s.request.key, s.priority), s) for s in shapes if not s.holds]
    assert Counter(grouped) == Counter(waiting)
    assert all(shape.alike is pending.alike[key] for key, shape in grouped)
    assert all(alike.shapes for alike in pending.alike.values())
    for shape in shapes:
        assert shape.shortest == min(time_needed(rank[3]) for rank in shape.members)


def check_indexes(pool):
    """Against the facts where that is simple, and else against indexes that were built anew."""
    state, workloads = pool.state, pool.state.workloads.values()
    assert state.pending_count == sum(each.phase == PENDING for each in workloads)
    assert state.stopping.keys() == {each.key for each in workloads if each.phase == STOPPING}
    assert state.holders.keys() == {each.key for each in workloads if each.hold}
    assert state.booked.keys() == {each.key for each in workloads if each.booking}
    _check_holders(pool)
    for name, queue in state.queues.items():
        here = [each.key for each in admitted(pool) if each.cluster_queue == name]
        assert sorted(each.key for each in queue.admitted()) == sorted(here)
        assert queue.pending_count() == len([*queue.pending, *queue.pending_pinned])
        if queue.pending.has_lanes:
            _check_alike(queue.pending)
    for name in state.nodes.by_name:
        assert set(state.on_node[name]) == {each for each in workloads if name in each.nodes()}
    assert _indexes(pool) == _indexes(snapshot.load(snapshot.dump(pool)))


def _indexes(pool):
    state = pool.state
    return {
        "queues": {
            name: [[w.key for w in each] for each in (q.pending, q.pending_pinned, q.admitted())]
            for name, q in state.queues.items()
        },
        "waiting": [sorted(queue.name for queue in tree.waiting) for tree in state.forest.trees],
        "nodes": sorted(state.nodes.by_name),
        "exempt": {each.key: (each.pinned, each.protected) for each in admitted(pool)},
        "deadlines": {key: state.timers.get("Workload", key) for key in state.workloads},
        "next deadline": pool.next_deadline(),
    }
