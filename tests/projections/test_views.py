"""What the views say after a few events."""

import pytest

from fairlog.projections.store import Table
from fairlog.projections.views import WorkloadState
from fairlog.streams.errors import NotFound
from tests.builders import manifest
from tests.projections.projecting import POOL, names, plain, reader_of
from tests.streams.stories import about, applied, config, node, submit, team

TICK = {"type": "Tick"}
RECLAIM = [submit("a", cpu=12), submit("b", "speech", cpu=4)]
CHECKED = applied(
    *(manifest("AdmissionCheck", name, controllerName="example.com/c") for name in ("x", "y")),
    *team("vision", admissionChecksStrategy={"admissionChecks": [{"name": "x"}, {"name": "y"}]}),
)


def batch(*events):
    return {"type": "Batch", "events": list(events)}


async def one(events, table, name):
    return plain(await (await reader_of(config(), *events)).one(POOL, table, name))["item"]


WORKLOADS = {
    "running": (
        [submit("a", payload={"note": "<b>é\r\n"}), about("WorkloadStarted", "a")],
        {"state": "Running", "admission": 1, "started": True, "payload": {"note": "<b>é\r\n"}},
        "WorkloadQueued WorkloadAdmitted WorkloadStarted",
    ),
    "in no line": ([submit("a", "nowhere")], {"reason": "NoLocalQueue"}, "WorkloadQueued"),
    "in line once its queue exists": (
        [submit("a", "new", cpu=99), applied(*team("new"))],
        {"state": "Pending", "clusterQueue": "new", "reason": None},
        "WorkloadQueued",
    ),
    "preempted": (
        RECLAIM,
        {"state": "Stopping", "reason": "InCohortReclamation"},
        "WorkloadQueued WorkloadAdmitted WorkloadPreempted",
    ),
    "pending again": (
        [*RECLAIM, about("WorkloadStopped", "a")],
        {"state": "Pending", "assignment": None, "reason": None, "admission": 1},
        "WorkloadQueued WorkloadAdmitted WorkloadPreempted WorkloadStopped WorkloadQueued",
    ),
    "awaiting a check": (
        [CHECKED, submit("a"), about("CheckReported", "a", check="x", state="Ready")],
        {"state": "Reserved", "checks": {"x": "Ready", "y": "Pending"}},
        "WorkloadQueued QuotaReserved CheckReported",
    ),
    "suspended": (
        [submit("a", cpu=99), about("SuspendRequested", "a")],
        {"state": "Suspended", "clusterQueue": "vision"},
        "WorkloadQueued SuspendRequested WorkloadSuspended",
    ),
    "ended": (
        [submit("a", priority=3, payload=1), about("WorkloadFinished", "a", outcome="Failed")],
        {"state": "Ended", "outcome": "Failed", "priority": 3, "payload": None, "uid": "2.0"},
        "WorkloadQueued WorkloadAdmitted WorkloadFinished WorkloadEnded",
    ),
    "a new one under an old name": (
        [submit("a"), batch(about("WorkloadFinished", "a"), submit("a", cpu=99))],
        {"state": "Pending", "uid": "3.1"},
        "WorkloadQueued",
    ),
    "come and gone in one batch": (
        [batch(submit("a", priority=3), about("WorkloadCancelled", "a"))],
        {"state": "Ended", "outcome": "Cancelled", "priority": 3},
        "WorkloadQueued WorkloadEnded",
    ),
    "a rejected report is no step": (
        [submit("a"), about("WorkloadStarted", "a", admission=9)],
        {"started": None},
        "WorkloadQueued WorkloadAdmitted",
    ),
}


@pytest.mark.parametrize(("events", "expected", "steps"), WORKLOADS.values(), ids=WORKLOADS)
async def test_a_workload(events, expected, steps):
    view = await one(events, Table.WORKLOADS, "default/a")
    assert {key: view.get(key) for key in expected} == expected
    assert [step["type"] for step in view["history"]] == steps.split()


async def test_a_cohort_counts_all_use_below_it():
    events = [
        applied(*team("speech", limits={"lendingLimit": 1})),
        submit("kept", "speech", cpu=2),
        submit("borrows", cpu="6500m"),
        submit("waits", cpu=99),
    ]
    quota = {"flavor": "plain", "resource": "cpu"}
    queue, cohort = (
        await one(events, Table.QUEUES, "vision"),
        await one(events, Table.COHORTS, "lab"),
    )
    assert queue["quotas"] == [
        quota | {"nominal": "4", "own": "4", "usage": "6500m", "borrowed": "2500m"}
    ]
    assert cohort["quotas"] == [
        quota | {"nominal": "0", "own": "9", "usage": "8500m", "borrowed": "0"}
    ]
    assert (queue["parent"], queue["weightedShare"]) == ("lab", 278)
    assert (cohort["pending"], cohort["running"]) == (1, 2)


async def test_a_quota_cut_shows_its_deadline_and_excess_while_it_runs():
    queue, _ = team("vision", 1, limits={"borrowingLimit": 0})
    queue["metadata"]["annotations"] = {"fairlog/quota-preemption-delay": "90s"}
    events = [submit("a", cpu=3), submit("b"), applied(queue), about("WorkloadFinished", "b")]
    assert (await one(events, Table.QUEUES, "vision"))["quotaTimer"] == {
        "since": "1970-01-01T00:00:04Z",
        "deadline": "1970-01-01T00:01:34Z",
        "excess": {"plain": {"cpu": "2"}},
    }
    assert "quotaTimer" not in await one([*events, *[TICK] * 90], Table.QUEUES, "vision")


async def test_a_node_shows_use_and_holds():
    events = [node("n", 12, memory="1Gi"), *RECLAIM]
    view = await one(events, Table.NODES, "n")
    assert (view["used"], view["pods"]) == ({"cpu": "12", "memory": "0"}, 1)
    assert view["holds"] == [{"workload": "default/b", "pods": 1, "requests": {"cpu": "4"}}]
    assert "holds" not in await one([*events, about("WorkloadStopped", "a")], Table.NODES, "n")
    with pytest.raises(NotFound, match="has no node 'n'"):
        await one([*events, about("NodeRemoved", "n")], Table.NODES, "n")


async def test_use_over_time_has_a_sample_for_each_period_that_changed_it():
    finish = about("WorkloadFinished", "a")
    reader = await reader_of(
        config(), submit("a", cpu=3), *[TICK] * 30, finish, *[TICK] * 9, submit("b")
    )
    samples = plain(await reader.usage(POOL, Table.COHORTS, "lab"))["items"]
    assert [(s["time"][-3:-1], s["usage"]["plain"]["cpu"]) for s in samples] == [
        ("09", "3"),
        ("39", "0"),
        ("43", "1"),
    ]


async def test_a_line_is_in_line_order_across_pages():
    arrivals = {"low": -5, "first": 0, "second": 0, "high": 2**31 - 1, "raised": -(2**31)}
    reader = await reader_of(
        config(),
        *(submit(name, cpu=99, priority=priority) for name, priority in arrivals.items()),
        submit("ancient", cpu=99, createdAt="1901-01-01T00:00:00Z"),
        about("PriorityChanged", "raised", priority=1),
    )
    first = await reader.line(POOL, "vision", None, 4)
    second = await reader.line(POOL, "vision", first.next, 4)
    assert names(first) + names(second) == ["high", "raised", "ancient", "first", "second", "low"]
    assert (first.total, second.next) == (6, None)


FILTERS = {
    "none leaves out the ended": ({}, "run talk wait lost"),
    "namespace": ({"namespace": "default-2"}, "lost"),
    "a namespace is no prefix": ({"namespace": "default"}, "run talk wait"),
    "queue": ({"queue": "vision"}, "run wait"),
    "state": ({"state": WorkloadState.PENDING}, "wait lost"),
    "ended": ({"state": WorkloadState.ENDED, "queue": "vision"}, "done"),
    "queue and state": ({"queue": "vision", "state": WorkloadState.RUNNING}, "run"),
    "node": ({"node": "n"}, "run talk"),
    "node and queue": ({"node": "n", "queue": "speech"}, "talk"),
    "nothing matches": ({"queue": "vis"}, ""),
}


@pytest.mark.parametrize(("filters", "expected"), FILTERS.values(), ids=FILTERS)
async def test_filters(filters, expected):
    reader = await reader_of(
        config(),
        node("n", 9),
        *(submit(name) for name in ("run", "done")),
        about("WorkloadFinished", "done"),
        submit("talk", "speech"),
        submit("wait", cpu=99),
        submit("lost", namespace="default-2"),
    )
    nothing = dict.fromkeys(("namespace", "queue", "state", "node", "after"))
    page = await reader.workloads(POOL, **nothing | filters, limit=9)
    assert (sorted(names(page)), page.seq) == (sorted(expected.split()), 8)
