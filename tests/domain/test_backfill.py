"""Bookings: when one is placed, whom it binds, and when it moves."""

from functools import partial

from tests.builders import (
    adopted,
    applied,
    at,
    batch,
    cancelled,
    cluster_queue,
    cohort,
    configured,
    cordoned,
    finished,
    group,
    limited,
    node,
    node_removed,
    resume,
    stopped,
    submitted,
    suspend,
)
from tests.domain.stories import cases, play

EAGER = {"backfill": "true", "backfill-patience": "0s"}
queue = partial(cluster_queue, rules=EAGER)
member = partial(cluster_queue, cohort="lab")


def job(name, cpu=1, limit=None, queue="main", **keys):
    return submitted(name, queue, cpu, maximum_execution_time_seconds=limit, **keys)


def running(name, cpu=1, limit=None, queue="main", **keys):
    return adopted(name, queue, cpu, maximum_execution_time_seconds=limit, **keys)


def booked(cpu=4, **options):
    """Half of the queue's 4 cpu is taken until 100, and `w` waits for more than the rest."""
    config = configured(queue(cpu=4, **options))
    return [config, running("old", 2, 100), job("w", cpu, 50), "book w at 100"]


def patient(**rules):
    config = configured(cluster_queue(cpu=4, rules={"backfill": "true"} | rules))
    return [config, running("old", 2, 10**5), job("w", 4, 50)]


PLACING = {
    "not unless it is asked for": [
        configured(cluster_queue(cpu=4)),
        running("old", 2, 10**6),
        job("w", 4),
        at(10**5),
    ],
    "after six hours by default": [*patient(), at(21599), at(21600), "book w at 100000"],
    "or the queue's patience, until which others pass": [
        *patient(**{"backfill-patience": "1m"}),
        at(59, job("x", 1, 10**5)),
        "admit x",
        at(60),
        "book w at 100059",
        job("y", 1, 10**5),
    ],
    "a cohort's annotation counts for all below it": [
        configured(cohort("top", rules=EAGER), cohort("lab", parent="top"), member(cpu=4)),
        running("old", 2, 100),
        job("w", 4),
        "book w at 100",
    ],
    "the earliest end that frees enough": [
        configured(queue(cpu=4)),
        *(running(f"old{n}", 1, 100 * n) for n in (4, 1, 3, 2)),
        job("w", 2),
        "book w at 200",
    ],
    "only the first has one, and the next gets its turn": [
        *booked(),
        job("next", 4, 10),
        at(100, finished("old")),
        "end old Succeeded; admit w; book next at 150",
    ],
    "the first is the oldest of the highest priority": [
        configured(queue(cpu=4)),
        running("old", 2, 100),
        at(9),
        batch(
            job("low", 4, created_at=1),
            job("young", 4, 1, priority=1, created_at=3),
            job("w", 4, priority=1, created_at=2),
        ),
        "book w at 100",
    ],
    "one that could never fit books nothing, and the next may": [
        configured(queue(cpu=4)),
        running("old", 2, 100),
        job("huge", 5),
        job("x", 1, 200),
        "admit x",
        job("w", 4),
        "book w at 200",
    ],
    "nor one that no node could take": [
        configured(queue(cpu=9)),
        node("n1"),
        node("n2"),
        job("huge", 5),
        job("x"),
        "admit x (n1)",
    ],
    "the default time limit stands in for none": [
        configured(queue(cpu=4, rules=EAGER | {"default-time-limit": "100s"})),
        job("old", 2),
        "admit old",
        job("w", 4),
        "book w at 100",
        job("x"),
        "admit x",
    ],
    "the flavor that is free first": [
        configured(queue(groups=[group(a=2, b=2)])),
        running("on-a", 2, 200, flavor="a"),
        running("on-b", 1, 100, flavor="b"),
        job("w", 2),
        "book w (b) at 100",
    ],
    "minCount is enough to start with": [
        configured(queue(cpu=4)),
        running("a", 2, 100),
        running("b", 2, 200),
        job("w", count=4, min_count=2),
        "book w at 100",
    ],
    "a StrictFIFO head is booked at once, and short work passes it": [
        configured(cluster_queue(cpu=4, strict=True, rules={"backfill": "true"})),
        running("old", 2, 100),
        job("w", 4),
        "book w at 100",
        job("long", 1, 101),
        job("short", 1, 100),
        "admit short",
    ],
}


@cases(PLACING)
def test_placing_a_booking(story):
    play(story)


UNLIMITED = [configured(queue(cpu=4)), running("old", 2), job("w", 4), "book w"]
KEEPING = {
    "what ends in time may start": [*booked(), at(40, job("x", 2, 60)), "admit x"],
    "not a second later": [*booked(), at(40, job("x", 2, 61))],
    "nor with no limit": [*booked(), job("x")],
    "what the booking can spare may run on, once": [
        *booked(3),
        batch(job("x"), job("y")),
        "admit x",
    ],
    "a shorter limit lets it in": [*booked(), job("x", 2, 200), limited("x", 100), "admit x"],
    "one that is past its own limit does not pass a booking that is overdue": [
        *booked(),
        job("x", 1, 100),
        "admit x",
        at(50, suspend("x")),
        "evict x Suspended",
        stopped("x"),
        "suspend x Requested",
        limited("x", 10),
        at(100),
        "evict old TimeLimitExceeded",
        at(110, resume("x")),
        "queue x",
    ],
    "fewer pods may keep it": [*booked(3), job("x", count=2, min_count=1), "admit x (1 pods)"],
    "so may another flavor": [
        configured(queue(groups=[group(a=4, b=1)])),
        running("old", 2, 100, flavor="a"),
        job("w", 4),
        "book w (a) at 100",
        job("x"),
        "admit x (b)",
    ],
    "it starts when the limit stops what ran": [
        *booked(),
        job("x"),
        at(100),
        "evict old TimeLimitExceeded",
        stopped("old"),
        "end old Failed TimeLimitExceeded; admit w; book x at 150",
    ],
    "or sooner": [
        *booked(),
        job("x", 2, 100, created_at=0),
        "admit x",
        finished("x"),
        "end x Succeeded",
        at(9, finished("old")),
        "end old Succeeded; admit w",
    ],
    "work with no limit ends after all that has one": [*UNLIMITED, job("x", 2, 10**7), "admit x"],
    "and before what has none and starts later": [*UNLIMITED, job("x")],
    "the oldest of it first": [
        configured(queue(cpu=9)),
        node("n1"),
        node("n2"),
        at(5),
        running("young", 2, nodes="n1"),
        running("old", 2, nodes="n2", admitted_at=1),
        job("w", 4),
        "book w (n2)",
    ],
}


@cases(KEEPING)
def test_keeping_a_booking(story):
    play(story)


ON_TWO = [
    configured(queue(cpu=99), cluster_queue("b", 99)),
    node("n1"),
    node("n2"),
    running("late", 2, 200, nodes="n1"),
    running("soon", 3, 100, nodes="n2"),
    job("w", 4, 50),
    "book w (n2) at 100",
]
NODES = {
    "long work goes to other nodes": [*ON_TWO, job("x"), "admit x (n1)"],
    "or waits": [*ON_TWO, job("x", 2), "admit x (n1)", job("y")],
    "short work may use the booked node": [*ON_TWO, job("x", 1, 100), "admit x (n2)"],
    "another queue's own work goes to other nodes if it can": [
        *ON_TWO,
        job("x", queue="b"),
        "admit x (n1)",
    ],
    "but is never kept out, and the booking moves": [
        *ON_TWO,
        job("x", 2, 150, "b"),
        "admit x (n1)",
        job("y", 1, 300, "b"),
        "admit y (n2); book w (n1) at 200",
    ],
    "quota and room must both be there": [
        *ON_TWO,
        applied(queue(cpu=5)),
        "book w (n1) at 200",
    ],
    "a cordon moves it": [*ON_TWO, cordoned("n2"), "book w (n1) at 200"],
    "a new node ends the wait": [*ON_TWO, node("n3"), "admit w (n3)"],
    "with no node that could take it, it is dropped": [
        *ON_TWO,
        batch(cordoned("n1"), cordoned("n2")),
        "unbook w",
    ],
    "a gang books all its nodes": [
        *ON_TWO,
        job("gang", 4, count=2, priority=1),
        "unbook w; book gang (n1 n2) at 200",
        job("x", 1, 201),
    ],
    "a lost node moves it": [
        *ON_TWO,
        node_removed("n2"),
        "evict soon NodeLost; book w (n1) at 200",
    ],
}


@cases(NODES)
def test_on_nodes(story):
    play(story)


def lab(ours, theirs, **options):
    return configured(queue(cpu=ours, cohort="lab"), member("b", theirs, **options))


def waiting_for_all(ours, theirs):
    return [lab(ours, theirs), running("old", 2, 100), job("w", 4, 50), "book w at 100"]


SHARED = [
    configured(cohort("lab", 4, rules=EAGER), member("a", 0), member("b", 0)),
    running("old", 2, 100, "a"),
]
BETWEEN = {
    "it binds a borrower, of any priority": [
        *waiting_for_all(4, 0),
        job("long", 1, 101, "b", priority=9),
        job("short", 1, 100, "b"),
        "admit short",
    ],
    "also far away in the tree": [
        configured(
            cohort("lab", parent="top"),
            cohort("far", parent="top"),
            queue(cpu=4, cohort="lab"),
            cluster_queue("b", 0, cohort="far"),
        ),
        running("old", 2, 100),
        job("w", 4),
        "book w at 100",
        job("x", queue="b"),
    ],
    "also a strict one": [
        lab(4, 0, strict=True),
        running("old", 2, 100),
        job("w", 4),
        "book w at 100",
        job("x", queue="b"),
    ],
    "it keeps nobody from their nominal quota, and moves": [
        *waiting_for_all(3, 1),
        job("x", 1, 300, "b"),
        "admit x; book w at 300",
        job("y", 1, 301, "b"),
    ],
    "it waits for a borrower that it may not preempt": [
        lab(4, 0),
        running("loan", 2, 100, "b"),
        job("w", 4),
        "book w at 100",
    ],
    "it needs none if it can preempt": [
        configured(queue(cpu=4, cohort="lab", reclaim="Any"), member("b", 0)),
        running("loan", 2, 100, "b"),
        job("w", 4),
        "preempt loan InCohortReclamation; hold w",
    ],
    "of two queues' bookings the older comes first": [
        *SHARED,
        job("first", 4, 50, "b"),
        "book first at 100",
        at(1, job("second", 3, 10, "a", priority=9)),
        "book second at 150",
        at(100, finished("old")),
        "end old Succeeded; admit first",
        at(150, finished("first")),
        "end first Succeeded; admit second",
    ],
    "both are kept": [
        *SHARED,
        job("first", 3, 50, "b"),
        "book first at 100",
        job("second", 4, 10, "a"),
        "book second at 150",
        job("long", 1, 151, "a"),
        job("short", 1, 150, "b"),
        "admit short",
    ],
    "a younger one that fits beside the older starts": [
        *SHARED,
        running("other", 2, 10, "a"),
        job("first", 3, 50, "b"),
        "book first at 100",
        job("second", 1, 200, "a"),
        "book second at 10",
        at(10, finished("other")),
        "end other Succeeded; admit second",
    ],
    "the younger takes the older's place when that goes": [
        *SHARED,
        job("first", 4, 50, "b"),
        "book first at 100",
        job("second", 4, 10, "a"),
        "book second at 150",
        cancelled("first"),
        "end first Cancelled; book second at 100",
    ],
}


@cases(BETWEEN)
def test_between_queues(story):
    play(story)


MOVES = {
    "time alone changes nothing": [*booked(), at(50), at(99)],
    "an early end brings it forward": [
        *booked(),
        running("other", 1, 200),
        "book w at 200",
        finished("other"),
        "end other Succeeded; book w at 100",
    ],
    "a changed time limit moves it": [*booked(), limited("old", 70), "book w at 70"],
    "a higher priority that fits starts, and moves it": [
        *booked(),
        job("x", 1, 300, priority=1),
        "admit x; book w at 300",
    ],
    "one that does not fit takes the booking over": [
        *booked(),
        job("x", 3, priority=1),
        "unbook w; book x at 100",
    ],
    "but only after its own patience": [
        *patient(**{"backfill-patience": "1m"}),
        at(60),
        "book w at 100000",
        job("x", 3, priority=1),
        at(119),
        at(120),
        "unbook w; book x at 100000",
    ],
    "it ends with its workload": [*booked(), job("x"), cancelled("w"), "end w Cancelled; admit x"],
    "or when that is suspended": [*booked(), suspend("w"), "unbook w; suspend w Requested"],
    "when the quota is cut below it": [*booked(), applied(queue(cpu=3)), "unbook w"],
    "when its queue is held": [*booked(), applied(queue(cpu=4, stop_policy="Hold")), "unbook w"],
    "when backfill is switched off": [
        *booked(),
        job("x"),
        applied(cluster_queue(cpu=4)),
        "admit x; unbook w",
    ],
}


@cases(MOVES)
def test_moving_a_booking(story):
    play(story)
