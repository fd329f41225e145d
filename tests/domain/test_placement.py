"""Pools with nodes: where pods go, preempting for room, holds, and changes to nodes."""

from functools import partial

from tests.builders import (
    adopted,
    applied,
    at,
    batch,
    cancelled,
    cluster_queue,
    configured,
    cordoned,
    expression,
    finished,
    flavor,
    group,
    local_queue,
    node,
    node_registered,
    node_removed,
    pod_set,
    pool_settings,
    stopped,
    submitted,
    suspend,
    toleration,
    uncordoned,
)
from tests.domain.stories import cases, play

AMPLE = configured(cluster_queue(groups=[group(plain={"cpu": 99, "memory": 99, "gpu": 99})]))
SPREAD = applied(pool_settings(placement="spread"))
TWO = [AMPLE, node("n1"), node("n2")]
MIXED = [
    AMPLE,
    node("n1", memory=4),
    node("n2", memory=4),
    adopted("cpu", cpu=2, nodes="n1"),
    adopted("memory", requests={"memory": 3}, nodes="n2"),
]

PLACING = {
    "binpack fills a node first": [*TWO, submitted("w", count=6), "admit w (n1*4 n2*2)"],
    "the fullest that has room": [*TWO, adopted("a", nodes="n2"), submitted("w"), "admit w (n2)"],
    "spread counts each pod for the next": [
        *TWO,
        SPREAD,
        adopted("a", cpu=2, nodes="n1"),
        submitted("w", count=4),
        "admit w (n1 n2*3)",
    ],
    "load is a mean over resources": [*MIXED, submitted("w"), "admit w (n2)"],
    "with weights": [
        *MIXED,
        applied(pool_settings(resource_weights={"cpu": 2, "memory": 1})),
        submitted("w"),
        "admit w (n1)",
    ],
    "and is compared exactly": [
        AMPLE,
        node("n1", 0, memory=10**30),
        node("n2", 0, memory=10**30 - 1),
        submitted("w", requests={"memory": 1}, count=0),
        "admit w",
        *(adopted(name, requests={"memory": 1}, nodes=name) for name in ("n1", "n2")),
        submitted("v", requests={"memory": 1}),
        "admit v (n2)",
    ],
    "all pods or none": [*TWO, submitted("w", cpu=3, count=3), node("n3"), "admit w (n1 n2 n3)"],
    "minCount shrinks to the room": [
        *TWO,
        submitted("w", cpu=3, count=5, min_count=1),
        "admit w (2 pods n1 n2)",
    ],
    "pod sets are tried in reverse too": [
        AMPLE,
        node("n1", 3),
        node("n2", 1),
        submitted("w", pod_sets=[pod_set("x", 1), pod_set("y", 3)]),
        "admit w (n2 | n1)",
    ],
    "a node has none of what it does not list": [
        AMPLE,
        node("n1"),
        node("n2", gpu=1),
        submitted("w", requests={"gpu": 1}),
        "admit w (n2)",
    ],
    "a node's pods are limited if it says so": [
        AMPLE,
        node("n1", pods=1),
        node("n2"),
        submitted("w", count=3),
        "admit w (n1 n2*2)",
    ],
    "work from before the first node occupies none": [
        AMPLE,
        submitted("old", cpu=9),
        "admit old",
        node("n1"),
        submitted("w", cpu=4),
        "admit w (n1)",
    ],
    "a pool that has had a node needs one for good": [
        AMPLE,
        node("n1"),
        node_removed("n1"),
        submitted("w"),
    ],
    "adopted work occupies a node that comes later": [
        AMPLE,
        adopted("old", cpu=9, nodes="n1"),
        node("n1"),
        submitted("w"),
        finished("old"),
        "end old Succeeded; admit w (n1)",
    ],
    "a flavor without room is passed over": [
        configured(
            cluster_queue(groups=[group(a=9, b=9)]),
            *(flavor(name, labels={"kind": name}) for name in "ab"),
        ),
        node("n1", 1, labels={"kind": "a"}),
        node("n2", labels={"kind": "b"}),
        submitted("w", cpu=2),
        "admit w (b n2)",
        submitted("v"),
        "admit v (a n1)",
    ],
    "a flavor of a later group can bring the toleration": [
        configured(
            cluster_queue(groups=[group(plain=9), group(x={"gpu": 9})]),
            flavor("x", tolerations=[toleration("gpu")]),
        ),
        node("n1", gpu=1, taints=["gpu:NoSchedule"]),
        submitted("no"),
        submitted("w", requests={"cpu": 1, "gpu": 1}),
        "admit w (x n1)",
    ],
    "trees take turns at a node in line order": [
        configured(cluster_queue("a", 4), cluster_queue("b", 4)),
        node("n1"),
        batch(submitted("a1", "a", 4), submitted("b1", "b", 4, priority=1)),
        "admit b1 (n1)",
        finished("b1"),
        "end b1 Succeeded; admit a1 (n1)",
    ],
}


@cases(PLACING)
def test_placing(story):
    play(story)


def term(kind, *requirement):
    return {"node_affinity": [{kind: [expression(*requirement)]}]}


EAST, DOOMED = {"labels": {"zone": "east"}}, {"taints": ["old:NoExecute"]}
ELIGIBLE = {
    "cordoned": ({"unschedulable": True}, {}, False),
    "selected": (EAST, {"node_selector": {"zone": "east"}}, True),
    "without the label": ({}, {"node_selector": {"zone": "east"}}, False),
    "against the affinity": (EAST, term("matchExpressions", "zone", "NotIn", "east"), False),
    "NotIn needs no label": ({}, term("matchExpressions", "zone", "NotIn", "east"), True),
    "by name": ({}, term("matchFields", "metadata.name", "In", "n1"), True),
    "by another name": ({}, term("matchFields", "metadata.name", "In", "n2"), False),
    "an empty term": ({}, {"node_affinity": [{}]}, False),
    "tainted": ({"taints": ["spot:NoSchedule"]}, {}, False),
    "only by a preference": ({"taints": ["spot:PreferNoSchedule"]}, {}, True),
    "tolerated": (DOOMED, {"tolerations": [toleration("old")]}, True),
    "only for a while": (DOOMED, {"tolerations": [toleration("old", seconds=60)]}, False),
}


@cases(ELIGIBLE, ("offered", "asked", "eligible"))
def test_eligibility(offered, asked, eligible):
    play([AMPLE, node("n1", **offered), submitted("w", **asked), "admit w (n1)" * eligible])


member = partial(cluster_queue, cohort="lab")
PREEMPTING = partial(cluster_queue, cpu=99, within="LowerPriority")


def holding(**options):
    """`w` has preempted `v`, and holds all of n1, half of which is free already."""
    return [
        configured(
            PREEMPTING(**options), cluster_queue("b", 99), pool_settings(stop_timeout="60s")
        ),
        node("n1"),
        adopted("v", cpu=2, nodes="n1"),
        submitted("w", cpu=4, priority=1),
        "preempt v InClusterQueue; hold w (n1)",
    ]


ROOM = {
    "only the node that helps is cleared": [
        configured(PREEMPTING()),
        node("n1", 2),
        node("n2"),
        adopted("cheap", cpu=2, nodes="n1"),
        adopted("v", cpu=2, nodes="n2", priority=1),
        submitted("w", cpu=4, priority=2),
        "preempt v InClusterQueue; hold w (n2)",
    ],
    "nobody goes for a workload that could not be placed": [
        configured(PREEMPTING(cpu=5)),
        node("n1"),
        adopted("v", nodes="n1"),
        submitted("w", cpu=5, priority=1),
    ],
    "a borrower gives room though quota is free": [
        configured(member(cpu=99, reclaim="Any"), member("b", 0)),
        node("n1"),
        adopted("v", "b", 4, nodes="n1"),
        submitted("w"),
        "preempt v InCohortReclamation; hold w (n1)",
    ],
    "one within its quota does not": [
        configured(member(cpu=99, reclaim="Any"), member("b", 4)),
        node("n1"),
        adopted("v", "b", 4, nodes="n1"),
        submitted("w", priority=9),
    ],
    "room that is coming anyway needs no victim and no hold": [
        configured(PREEMPTING()),
        node("n1"),
        adopted("low", cpu=2, nodes="n1"),
        adopted("going", cpu=2, nodes="n1", priority=9, evicting=True),
        submitted("w", cpu=2, priority=1),
        finished("going"),
        "end going Succeeded; admit w (n1)",
    ],
    "a hold keeps out any priority": [
        *holding(),
        submitted("x", "b", priority=9),
        stopped("v"),
        "queue v; admit w (n1)",
    ],
    "it lasts until the stop timeout": [
        *holding(),
        at(59),
        at(60),
        "release v; queue v; admit w (n1)",
    ],
    "a holder starts elsewhere if it can": [*holding(), node("n2"), "admit w (n2)"],
    "others pass a holder": [*holding(), node("n2", 1), submitted("x"), "admit x (n2)"],
    "but not in a strict queue": [*holding(strict=True), node("n2", 1), submitted("x")],
    "a hold ends with its workload": [
        *holding(),
        submitted("x", "b"),
        cancelled("w"),
        "end w Cancelled; admit x (n1)",
    ],
    "or when that is suspended": [*holding(), suspend("w"), "unhold w; suspend w Requested"],
    "when its node is cordoned": [*holding(), cordoned("n1"), "unhold w"],
    "when its node shrinks": [*holding(), node("n1", 3), "unhold w"],
    "when its quota is cut": [*holding(), applied(PREEMPTING(cpu=3)), "unhold w"],
    "when its flavor leaves the queue": [
        *holding(),
        configured(cluster_queue(groups=[group(a=9)])),
        "unhold w",
    ],
    "when it is out of line": [*holding(), applied(local_queue(stop_policy="Hold")), "unhold w"],
    "when its queue is inactive": [*holding(), applied(PREEMPTING(stop_policy="Hold")), "unhold w"],
}


@cases(ROOM)
def test_preempting_for_room(story):
    play(story)


def running(*tolerations):
    gang = submitted("w", cpu=4, count=2, tolerations=list(tolerations))
    return [*TWO, gang, "admit w (n1 n2)"]


PATIENT = running(toleration("old", seconds=90), toleration(seconds=30))
CHANGES = {
    "a lost node evicts the gang, which keeps its other nodes until it stops": [
        *running(),
        node_removed("n1"),
        "evict w NodeLost",
        submitted("x"),
        stopped("w"),
        "queue w; admit x (n2)",
    ],
    "even if it is back in the same batch": [
        *running(),
        batch(node_removed("n1"), node("n1")),
        "evict w NodeLost",
    ],
    "a node can come and go": [
        AMPLE,
        node("n1"),
        submitted("a"),
        "admit a (n1)",
        finished("a"),
        "end a Succeeded",
        node_removed("n1"),
        node("n1"),
        submitted("b"),
        "admit b (n1)",
    ],
    "loss is named before a taint, and a taint before a drain": [
        *running(),
        node("n3"),
        adopted("x", nodes="n3"),
        batch(
            applied(local_queue(stop_policy="HoldAndDrain")),
            node("n2", **DOOMED),
            node("n3", **DOOMED),
            node_removed("n1"),
        ),
        "evict w NodeLost; evict x NodeTainted",
    ],
    "other changes evict nothing": [
        *running(),
        node("n1", 1, taints=["spot:NoSchedule"], unschedulable=True),
    ],
    "a tolerated taint evicts nothing": [
        *running(toleration("old")),
        node("n1", **DOOMED),
        at(10**6),
    ],
    "the shortest patience counts, from the first report": [
        *PATIENT,
        at(10, node("n1", **DOOMED)),
        at(20, node("n1", 8, **DOOMED)),
        at(39),
        at(40),
        "evict w NodeTainted",
    ],
    "a taint that was lifted starts anew": [
        *PATIENT,
        at(10, node("n1", **DOOMED)),
        at(20, node("n1")),
        at(30, node("n1", **DOOMED)),
        at(59),
        at(60),
        "evict w NodeTainted",
    ],
    "or from the admission, if that is later": [
        AMPLE,
        node("n1", **DOOMED),
        at(100, adopted("w", nodes="n1", tolerations=[toleration(seconds=30)])),
        at(129),
        at(130),
        "evict w NodeTainted",
    ],
    "a cordon lasts until it is lifted": [
        AMPLE,
        node("n1"),
        cordoned("n1"),
        node_registered("n1"),
        submitted("w"),
        uncordoned("n1"),
        "admit w (n1)",
    ],
    "also across a silence": [
        AMPLE,
        node("n1"),
        cordoned("n1"),
        node_removed("n1", silent=True),
        node_registered("n1"),
        submitted("w"),
    ],
    "but not across a removal": [
        AMPLE,
        node("n1"),
        cordoned("n1"),
        node_removed("n1"),
        submitted("w"),
        node_registered("n1"),
        "admit w (n1)",
    ],
    "a drain evicts all but pinned work": [
        configured(cluster_queue(cpu=9, pins=True)),
        node("n1"),
        node("n2"),
        adopted("daemon", nodes="n1", required_node="n1"),
        adopted("w", nodes="n1"),
        cordoned("n1", drain=True),
        "evict w NodeDrained",
        stopped("w"),
        "queue w; admit w (n2)",
    ],
}


@cases(CHANGES)
def test_node_changes(story):
    play(story)
