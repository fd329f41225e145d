"""What no history may bring about, judged by a recount that does not use the engine's tree."""

import math
from collections import Counter
from typing import get_args

from hypothesis import given

from fairlog.domain import decisions as d
from fairlog.domain import events as e
from fairlog.domain.pool import Pool, is_rejected
from fairlog.domain.state.workload import SHIELD_STRIKES
from tests.builders import stopped, time_of
from tests.domain.invariants import admitted, check_indexes, check_totals, node_use
from tests.domain.reference.quota import QUEUE, Tree, recount, usage
from tests.domain.strategies import examples, histories, seeded_history


def entries(history):
    pool = Pool()
    for event in history:
        yield pool, pool.handle(event, time_of(event))


def grants(history):
    """Each workload that has just won quota, and those that were admitted before it."""
    seen = set()
    for pool, decisions in entries(history):
        others = {(each.uid, each.admission): each for each in admitted(pool)}
        kinds = d.QuotaReserved | d.WorkloadAdmitted
        won = dict.fromkeys((x.uid, x.admission) for x in decisions if isinstance(x, kinds))
        for key in reversed(won):
            if key not in seen and key in others:
                yield pool, others.pop(key), list(others.values())
        seen.update(won)


@examples(50)
@given(histories())
def test_no_admission_overdraws_a_limit_or_borrows_what_is_not_lent(history):
    for pool, workload, others in grants(history):
        tree, queue = Tree(pool.state.config), (QUEUE, workload.cluster_queue)
        before, after = recount(others), recount([*others, workload])
        assert tree.active(queue)
        for pair in +usage(workload.request.pod_sets, workload.assignment):
            assert pair in tree.spec[queue].quotas
            for member in tree.path(queue):
                # A root's own quota is exactly what is lent to it.
                limit = tree.ceiling if tree.parent(member) else tree.own
                most = max(limit(member, pair), tree.use(before, member, pair))
                assert tree.use(after, member, pair) <= most, (member, pair)


@examples(50)
@given(histories(always={"nodes", "gangs"}))
def test_no_admission_overfills_a_node_or_splits_a_gang(history):
    for pool, workload, others in grants(history):
        used = node_use([*others, workload])
        for node, resource in node_use([workload]):
            unlisted = math.inf if resource == "pods" else 0
            assert used[node, resource] <= pool.state.nodes.spec_of(node).allocatable.get(
                resource, unlisted
            )
        for pod_set, got in zip(workload.request.pod_sets, workload.assignment, strict=True):
            assert (pod_set.min_count or pod_set.count) <= got.count <= pod_set.count
            if pool.state.has_nodes:
                assert sum(got.nodes.values()) == got.count
                assert not pod_set.required_node or got.nodes.keys() <= {pod_set.required_node}


@examples(20)
@given(histories())
def test_every_total_and_index_equals_a_recount(history):
    for pool, _ in entries(history):
        check_totals(pool)
        check_indexes(pool)


@examples(50)
@given(histories(always={"rivalry"}))
def test_a_pool_whose_victims_stop_comes_to_rest_and_every_hold_ends(history):
    pool, strikes, holds = Pool(), Counter(), set()

    def handle(event):
        for decision in pool.handle(event, time_of(event)):
            match decision:
                case d.WorkloadPreempted(preemptor=str(preemptor)):
                    strikes[preemptor, decision.uid] += 1
                    assert strikes[preemptor, decision.uid] <= SHIELD_STRIKES
                case d.WorkloadEnded():
                    key = f"{decision.namespace}/{decision.name}"
                    for couple in [couple for couple in strikes if couple[0] == key]:
                        del strikes[couple]
                    holds.discard(decision.uid)
                case d.HoldPlaced():
                    holds.add(decision.uid)
                case d.HoldDropped() | d.WorkloadAdmitted() | d.QuotaReserved():
                    holds.discard(decision.uid)

    for place, event in enumerate(history):
        handle(event)
        if place % 8 == 0 or event is history[-1]:
            for _ in range(SHIELD_STRIKES * len(history) ** 2):
                if not (victims := sorted(pool.state.stopping.values(), key=lambda w: w.key)):
                    break
                handle(stopped(victims[0].name, namespace=victims[0].namespace))
            assert (pool.state.stopping, pool.state.holders, holds) == ({}, {}, set())


def test_histories_reach_every_event_decision_and_reason():
    """Or the properties would hold for want of anything happening."""
    met = set()
    for history in map(seeded_history, range(100)):
        for event, (pool, decisions) in zip(history, entries(history), strict=True):
            met.update(map(type, [] if is_rejected(decisions) else [event]), map(type, decisions))
            met.update(getattr(decision, "reason", None) for decision in decisions)
            met.update(n for w in pool.state.workloads.values() for n in w.struck_by.values())
    reasons = set(d.Reason) - {d.Reason.CANCELLED}  # which no decision carries
    wanted = {*get_args(e.Published), *get_args(d.Decision), *reasons, SHIELD_STRIKES}
    assert wanted - met == set()
