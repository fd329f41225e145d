"""Decisions are a function of the journal: no cache, restart or rehearsal changes them."""

import os
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import msgspec
from hypothesis import given

from fairlog.domain import snapshot
from fairlog.domain.decisions import Decision
from fairlog.domain.events import Batch, PolicyChanged, Tick, parts_of
from fairlog.domain.pool import POLICY_VERSION, Pool, is_rejected
from fairlog.domain.state.flavor_options import FlavorOptions
from tests import builders as b
from tests.builders import finished, time_of
from tests.domain.invariants import check_indexes, check_totals
from tests.domain.stories import words
from tests.domain.strategies import EXTRAS, examples, histories, seeded_history


def handle(pool, event):
    return pool.handle(event, time_of(event))


def as_stored(decisions):
    return msgspec.json.decode(msgspec.json.encode(decisions), type=list[Decision])


@examples(25)
@given(histories(may=EXTRAS))
def test_folding_gives_the_state_that_deciding_gave(history):
    deciding, folding = Pool(), Pool()
    for event in history:
        folding.fold(event, time_of(event), as_stored(handle(deciding, event)))
        assert snapshot.dump(folding) == snapshot.dump(deciding)
        assert folding.next_deadline() == deciding.next_deadline()
    check_totals(folding)
    check_indexes(folding)


@examples(25)
@given(histories(may=EXTRAS))
def test_a_pool_loaded_at_any_point_decides_the_same(history):
    straight, restarted = Pool(), Pool()
    for event in history:
        restarted = snapshot.load(snapshot.dump(restarted))
        assert handle(restarted, event) == handle(straight, event)
    assert snapshot.dump(restarted) == snapshot.dump(straight)


@examples(25)
@given(histories(always={"users", "fair users"}, may=EXTRAS))
def test_passing_over_larger_requests_changes_no_decision(history):
    quick, thorough = Pool(), Pool()
    for event in history:
        with patch.object(FlavorOptions, "needs_any_of", return_value=False):
            expected = handle(thorough, event)
        assert handle(quick, event) == expected


@examples(25)
@given(histories(may=EXTRAS))
def test_a_pool_that_has_folded_decides_the_same(history):
    straight, replica = Pool(), Pool()
    for place, event in enumerate(history):
        decisions = handle(straight, event)
        assert replica.dry_run(event, time_of(event)) == decisions
        if place % 7 < 4:
            replica.fold(event, time_of(event), as_stored(decisions))
        else:
            assert handle(replica, event) == decisions


@examples(25)
@given(histories(may=EXTRAS))
def test_a_pool_that_has_caught_up_decides_the_same(history):
    straight, replica = Pool(), Pool()
    for first in range(0, len(history), 15):
        *missed, event = history[first : first + 15]
        with replica.catching_up():
            for each in missed:
                replica.fold(each, time_of(each), as_stored(handle(straight, each)))
            assert snapshot.dump(replica) == snapshot.dump(straight)
        check_indexes(replica)
        assert handle(replica, event) == handle(straight, event)
    check_totals(replica)


@examples(25)
@given(histories(may=EXTRAS))
def test_a_dry_run_leaves_no_trace(history):
    plain, rehearsing = Pool(), Pool()
    for place, event in enumerate(history):
        # Later events too, so that what is taken back differs from what then happens.
        for other in history[place : place + 12 : 5]:
            rehearsing.dry_run(other, time_of(other))
        assert snapshot.dump(rehearsing) == snapshot.dump(plain)
        assert rehearsing.next_deadline() == plain.next_deadline()
        assert handle(rehearsing, event) == handle(plain, event)
    check_totals(rehearsing)
    check_indexes(rehearsing)


@examples(25)
@given(histories(never={"mistakes"}, may=EXTRAS))
def test_a_rejected_batch_leaves_no_trace(history):
    plain, tried, refused = Pool(), Pool(), finished("nobody")
    for place, event in enumerate(history):
        parts = [part for later in history[place : place + 4] for part in parts_of(later)]
        decisions = tried.handle(Batch(events=[*parts, refused]))
        assert is_rejected(decisions)
        assert decisions[1:] == plain.handle(refused)[1:] == []
        assert snapshot.dump(tried) == snapshot.dump(plain)
        assert handle(tried, event) == handle(plain, event)
    check_totals(tried)
    check_indexes(tried)


@examples(25)
@given(histories(may=EXTRAS))
def test_a_settled_pool_is_a_fixed_point(history):
    pool = Pool()
    for event in history:
        handle(pool, event)
        assert pool.dry_run(PolicyChanged(version=POLICY_VERSION)) == []


@examples(25)
@given(histories(always={"lifecycle", "reconfiguration"}, may=EXTRAS))
def test_nothing_is_decided_before_the_next_deadline(history):
    pool = Pool()
    for event in history:
        handle(pool, event)
        deadline = pool.next_deadline()
        assert deadline is None or deadline > pool.clock
        # A pool that is loaded late knows nothing of the timers that this one has set.
        late = snapshot.load(snapshot.dump(pool))
        time = (deadline or 10**15) - 1
        if not drifts(pool, time):
            assert late.handle(Tick(), time) == []


def drifts(pool, time):
    """Whether something changes with time and has no deadline, so that the next entry sees to it.

    An overdue booking ends ever later, and past use can give a `StrictFIFO` queue another head.
    """
    starts = [each.booking.start for each in pool.state.booked.values()]
    return any(start is not None and start <= time for start in starts) or any(
        q.spec.strict_fifo and q.pending.size > 1 and (q.rules.fair_users or q.is_usage_based)
        for q in pool.state.queues.values()
    )


def annotated(manifest, name, value):
    manifest["metadata"]["annotations"] = {f"fairlog/{name}": value}
    return manifest


def test_a_workload_without_flavors_makes_way_for_its_users_next():
    pool = b.pool_with(annotated(b.cluster_queue(cpu=1), "max-per-user", "workloads=1"))
    handle(pool, b.submitted("nothing", requests={"gpu": 0}, user="ann"))
    assert words(handle(pool, b.submitted("next", user="ann"))) == "queue next"
    assert "admit next" in words(handle(pool, finished("nothing")))


def test_a_pool_loaded_with_an_overdue_booking_moves_the_same_bookings():
    queues = (b.cluster_queue(name, 2, cohort="lab", strict=True) for name in "ab")
    pool = b.pool_with(annotated(b.cohort("lab"), "backfill", "true"), *queues)
    for name, queue in ("running", "a"), ("first", "a"), ("second", "b"):
        handle(pool, b.submitted(name, queue, 4, maximum_execution_time_seconds=10))
    handle(pool, b.at(10))
    expected = handle(snapshot.load(snapshot.dump(pool)), b.at(15))
    assert words(expected) == "book second at 25"
    assert handle(pool, b.at(15)) == expected


def print_decisions():
    for seed in range(12):
        pool = Pool()
        for event in seeded_history(seed, may=EXTRAS):
            print(msgspec.json.encode(handle(pool, event)).decode())
        print(snapshot.dump(pool).decode())


def test_the_hash_seed_changes_nothing():
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", f"import {__name__} as it; it.print_decisions()"],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"PYTHONHASHSEED": seed},
        )
        for seed in ("1", "2")
    )
    assert b"WorkloadPreempted" in first
    assert first.splitlines() == second.splitlines()
