"""Enforcing a cut: the timer, and the victims when it fires."""

from functools import partial

from tests.builders import (
    adopted,
    applied,
    at,
    cluster_queue,
    cohort,
    configured,
    deleted,
    evict,
    finished,
    group,
)
from tests.domain.stories import cases, play

queue = partial(cluster_queue, "main", delay="100s")
member = partial(cluster_queue, cohort="lab")
START, FIRE = "start timer main", "preempt v QuotaChange; clear timer main"
CUT = [configured(queue(4)), adopted("v", cpu=4), at(10, applied(queue(2))), START]

TIMERS = {
    "it fires after the delay": [*CUT, at(109), at(110), FIRE],
    "even on a rejected event": [
        *CUT,
        at(110, finished("nobody")),
        f"reject UnknownWorkload; {FIRE}",
    ],
    "edits that leave it over do not move it": [
        *CUT,
        at(20, applied(queue(1))),
        at(30, applied(queue(3))),
        at(109),
        at(110),
        FIRE,
    ],
    "a raise clears it, and the next cut has a full delay": [
        *CUT,
        at(20, applied(queue(4))),
        "clear timer main",
        at(30, applied(queue(2))),
        START,
        at(129),
        at(130),
        FIRE,
    ],
    "an end clears it": [*CUT, finished("v"), "end v Succeeded; clear timer main"],
    "so does an order to stop": [*CUT, evict("v"), "evict v Requested; clear timer main"],
    "and a delay of zero": [*CUT, applied(queue(2, delay="0")), "clear timer main", at(999)],
    "a new delay counts from the old start": [
        *CUT,
        at(20, applied(queue(2, delay="200s"))),
        at(209),
        at(210),
        FIRE,
    ],
    "and may have passed already": [*CUT, at(80, applied(queue(2, delay="61s"))), FIRE],
    "opting in starts it": [
        configured(cluster_queue(cpu=2)),
        adopted("v", cpu=4),
        at(999, applied(queue(2))),
        START,
    ],
    "an adoption starts it": [configured(queue(2)), adopted("v", cpu=4), START],
    "a cut that borrowing makes up is no cause, until the lender goes": [
        configured(queue(4, cohort="lab"), member("b", 4)),
        adopted("v", cpu=4),
        applied(queue(0, cohort="lab")),
        deleted("ClusterQueue", "b"),
        START,
    ],
    "a queue's limit is zero for what it no longer lists": [
        configured(queue(4, cohort="lab"), member("b", 4)),
        adopted("v"),
        configured(queue(groups=[group(spot=4)], cohort="lab")),
        START,
    ],
    "a cohort's delay is not inherited": [
        configured(cohort("lab", 9, delay="100s"), member(cpu=1, borrow=0)),
        adopted("v", cpu=4),
        at(999),
    ],
    "it starts again over pinned work": [
        configured(queue(2, pins=True)),
        adopted("p", cpu=4, required_node="n1"),
        START,
        at(100),
        START,
    ],
    "a minimum run time is no shelter": [
        configured(queue(2, min_runtime="1h")),
        adopted("v", cpu=4),
        START,
        at(100),
        FIRE,
    ],
    "a delay must be above a minute": [configured(queue(2, delay="60s")), "reject InvalidConfig"],
}


@cases(TIMERS)
def test_timers(story):
    play(story)


# What runs, and who goes when the queue is cut to 4.
VICTIMS = {
    "rank before priority": ({"a": {"cpu": 3, "owner": True}, "b": {"cpu": 3, "priority": 9}}, "b"),
    "priority before gentleness": ({"a": {"cpu": 1, "priority": 1}, "b": {"cpu": 4}}, "b"),
    "gentle before admitted later": ({"a": {"cpu": 4}, "b": {"cpu": 1, "admitted_at": 0}}, "b"),
    "admitted later before smaller": ({"a": {"cpu": 2, "admitted_at": 0}, "b": {"cpu": 3}}, "b"),
    "smaller before name": ({"a": {"cpu": 3}, "b": {"cpu": 2}}, "b"),
    "as many as it takes": ({name: {"cpu": 2} for name in "abcd"}, "ab"),
    "a large victim spares a small one": ({"a": {"cpu": 1}, "b": {"cpu": 5}}, "b"),
    "only users of what is over": (
        {"a": {"requests": {"gpu": 1}}, "b": {"cpu": 5, "priority": 1}},
        "b",
    ),
    "one that is stopping counts as gone": (
        {"a": {"cpu": 3, "evicting": True}, "b": {"cpu": 2}, "c": {"cpu": 3}},
        "b",
    ),
}


def fired(victims, *timers):
    preempted = [f"preempt {name} QuotaChange" for name in victims]
    return "; ".join([*preempted, *(f"clear timer {name}" for name in timers)])


@cases(VICTIMS, ("running", "victims"))
def test_a_queue_s_victims(running, victims):
    def sized(cpu):
        return configured(queue(groups=[group(plain={"cpu": cpu, "gpu": 1})]))

    adoptions = [adopted(name, **keys) for name, keys in running.items()]
    play([sized(99), at(5), *adoptions, sized(4), START, at(105), fired(victims, "main")])


def cohort_cut(cpu, *queues, **sizes):
    """Each queue runs workloads of these sizes, and the cohort's own quota falls to `cpu`."""
    running = [adopted(f"{q}{n}", q, size) for q in sizes for n, size in enumerate(sizes[q])]
    cut = applied(cohort("lab", cpu, delay="100s"))
    return [configured(cohort("lab", 99), *queues), *running, cut, "start timer lab", at(100)]


COHORTS = {
    "the largest borrower is levelled down": [
        *cohort_cut(3, member("a", 0), member("b", 0), a=[1, 1], b=[1, 1, 1, 1]),
        fired(["b0", "b1", "a0"], "lab"),
    ],
    "by weight": [
        *cohort_cut(4, member("a", 0), member("b", 0, weight=2), a=[1, 1], b=[1, 1, 1]),
        fired(["a0"], "lab"),
    ],
    "a child within its own quota loses nothing": [
        *cohort_cut(0, member("a", 4), member("b", 0), a=[4], b=[1]),
        fired(["b0"], "lab"),
    ],
    "a gentle victim comes before a larger borrower's": [
        *cohort_cut(3, member("a", 2), member("b", 0), a=[5], b=[1]),
        fired(["b0"], "lab"),
    ],
    "a queue fires before its cohort": [
        configured(cohort("lab", 99), queue(0, cohort="lab"), member("b", 0)),
        adopted("v", cpu=2),
        adopted("b0", "b", 3),
        applied(cohort("lab", 3, delay="100s"), queue(0, cohort="lab", borrow=1)),
        f"{START}; start timer lab",
        at(100),
        fired("v", "main", "lab"),
    ],
}


@cases(COHORTS)
def test_a_cohort_s_victims(story):
    play(story)
