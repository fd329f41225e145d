"""Topology through the whole scheduler: flavors, preemption, holds and partial admission."""

import random

import pytest

from fairlog.domain.decisions import HoldDropped, HoldPlaced, WorkloadAdmitted, WorkloadPreempted
from fairlog.domain.scheduling.preemption import domains
from fairlog.domain.state.queue import ABOVE_ALL
from tests import builders as b
from tests.placement.sites import host, layers, site, topology, wired_flavor

RACK = {"required": "rack"}
TWO_RACKS = {"b1/r1/a": 2, "b1/r1/b": 2, "b1/r2/c": 2, "b1/r2/d": 2}


def given(decisions, kind=WorkloadAdmitted):
    return [entry for each in decisions if isinstance(each, kind) for entry in each.assignment]


def busy(**priorities):
    pool = site(TWO_RACKS, within="LowerPriority")
    for name, priority in priorities.items():
        b.give(pool, b.adopted(name, cpu=2, flavor="wired", nodes=name, priority=priority))
    return pool


def test_victims_come_from_the_one_rack_where_they_cost_least():
    pool = busy(a=0, b=5, c=1, d=1)
    decisions = b.give(pool, b.submitted("w", count=4, priority=9, topology_request=RACK))
    assert {each.name for each in decisions if isinstance(each, WorkloadPreempted)} == {"c", "d"}
    assert given(decisions, HoldPlaced)[0].nodes == {"c": 2, "d": 2}


def test_a_preference_preempts_nobody():
    wanted = b.submitted("w", count=4, priority=9, topology_request={"preferred": "rack"})
    assert given(b.give(busy(a=0, c=0), wanted))[0].nodes == {"b": 2, "d": 2}


def test_a_hold_is_dropped_when_a_relabelling_breaks_its_rack():
    pool = busy(a=0, b=0, c=9, d=9)
    b.give(pool, b.submitted("w", count=4, priority=5, topology_request=RACK))
    assert HoldDropped in map(type, b.give(pool, host("b1/r3/b", 2)))


def test_a_set_shrinks_by_whole_slices_to_fit_a_rack():
    request = RACK | layers(("rack", 3))
    wanted = b.submitted("w", count=9, min_count=3, topology_request=request)
    assert given(b.give(site(TWO_RACKS), wanted))[0].count == 3


def test_a_flavor_with_no_fitting_domain_is_passed_over():
    queue = b.cluster_queue(groups=[b.group(wired=99, other=99)])
    pool = b.pool_after(
        b.configured(topology(), wired_flavor(), wired_flavor("other"), queue),
        *(host("b1/r1/a", 2), host("b1/r2/b", 2), host("b1/r3/c", 4, labels={"net": "other"})),
    )
    [entry] = given(b.give(pool, b.submitted("w", count=4, topology_request=RACK)))
    assert (entry.flavors, entry.nodes) == ({"cpu": "other"}, {"c": 4})


def test_the_topology_flavor_may_be_in_a_later_resource_group():
    groups = [b.group(plain={"cpu": 99}), b.group(wired={"memory": 99})]
    pool = b.pool_after(
        b.configured(topology(), wired_flavor(), b.cluster_queue(groups=groups)),
        *(host("b1/r1/a", 9, memory=1), host("b1/r2/b", 9, memory=2)),
    )
    wanted = b.submitted("w", count=2, requests={"cpu": 1, "memory": 1}, topology_request=RACK)
    assert given(b.give(pool, wanted))[0].nodes == {"b": 2}


def contest(seed):
    """What is decided as gangs that require a rack come to a pool that is full of others."""
    rng = random.Random(seed)
    pool = site(
        {f"b1/r{n // 3}/n{n}": rng.choice([4, 8]) for n in range(12)}, within="LowerPriority"
    )
    for n in range(25):
        b.give(
            pool,
            b.submitted(f"old-{n}", "main", rng.randint(1, 3), rng.randint(1, 3), priority=n % 3),
        )
    for n in range(3):
        size = rng.randint(1, 4), rng.randint(2, 5)
        yield b.give(
            pool, b.submitted(f"w{n}", "main", *size, priority=2 + n, topology_request=RACK)
        )


@pytest.mark.patches_the_engine
def test_bounds_on_what_a_domain_costs_change_no_decision(monkeypatch):
    bounded = [decisions for seed in range(30) for decisions in contest(seed)]
    monkeypatch.setattr(domains, "_least_cost", lambda *_: (False, -ABOVE_ALL, 0))
    assert bounded == [decisions for seed in range(30) for decisions in contest(seed)]
    assert sum(bool(given(decisions, HoldPlaced)) for decisions in bounded) > 30
