"""Several shortcuts apply only where everybody asks for one resource. Crowd such pools."""

import random

import msgspec
import pytest

from fairlog.domain.decisions import WorkloadPreempted
from fairlog.domain.pool import Pool
from fairlog.domain.reading import read_event
from tests.builders import FINAL_SHARE, INITIAL_SHARE, configuration, manifest, pool_settings
from tests.domain.invariants import check_indexes

STRATEGIES = [FINAL_SHARE, INITIAL_SHARE]


def random_queue(dice, name):
    quota = {"name": "cpu", "nominalQuota": dice.choice([0, 3, 6, 6, 8])}
    if dice.random() < 0.3:
        quota["borrowingLimit"] = dice.randint(0, 8)
    if dice.random() < 0.1:
        quota["lendingLimit"] = dice.randint(0, quota["nominalQuota"])
    preemption = {
        "withinClusterQueue": dice.choice(
            ["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"]
        ),
        "reclaimWithinCohort": dice.choice(["Never", "LowerPriority", "Any", "Any", "Any"]),
    }
    if preemption["reclaimWithinCohort"] != "Never" and dice.random() < 0.1:
        preemption["borrowWithinCohort"] = {"policy": "LowerPriority"}
    return manifest(
        "ClusterQueue",
        name,
        cohortName="root",
        namespaceSelector={},
        queueingStrategy="StrictFIFO" if dice.random() < 0.15 else "BestEffortFIFO",
        fairSharing={"weight": dice.choice([1, 1, 1, 2, 0])},
        preemption=preemption,
        resourceGroups=[
            {"coveredResources": ["cpu"], "flavors": [{"name": "rf", "resources": [quota]}]}
        ],
    )


def random_config(dice, queues):
    objects = [manifest("ResourceFlavor", "rf"), manifest("Cohort", "branch", parentName="root")]
    if dice.random() < 0.7:
        objects.pop()
    for name in queues:
        objects += [random_queue(dice, name), manifest("LocalQueue", name, clusterQueue=name)]
        if objects[1]["kind"] == "Cohort" and dice.random() < 0.5:
            objects[-2]["spec"]["cohortName"] = "branch"
    if dice.random() < 0.5:
        strategies = dice.choice([STRATEGIES, STRATEGIES[:1], STRATEGIES[1:]])
        objects.append(configuration(*strategies))
    return {"type": "ConfigApplied", "objects": objects}


def random_event(dice, pool, queues, number):
    def among(phase):
        return [each.name for each in pool.state.workloads.values() if each.phase == phase]

    roll = dice.random()
    if roll < 0.35 and (stopping := among("Stopping")):
        return {"type": "WorkloadStopped", "name": dice.choice(stopping)}
    if roll > 0.8 and (running := among("Running")):
        return {"type": "WorkloadFinished", "name": dice.choice(running)}
    if len(pending := among("Pending")) > 12:
        return {"type": "WorkloadCancelled", "name": dice.choice(pending)}
    return {
        "type": "WorkloadSubmitted",
        "name": f"w{number}",
        "queue": dice.choice(queues),
        "priority": dice.randint(0, 2),
        "podSets": [{"requests": {"cpu": dice.choice([1, 1, 1, 2, 3, 6])}}],
    }


def adoption(name, queue, flavor):
    """It may overdraw the root, or bring a second pair into the tree."""
    return {
        "type": "WorkloadAdopted",
        "name": name,
        "clusterQueue": queue,
        "podSets": [{"requests": {"cpu": 4}}],
        "assignment": [{"flavors": {"cpu": flavor}}],
    }


def disturbed(dice, pool, queues, event):
    """Now and then a request that is not a lone one, or a change beneath what is remembered."""
    roll = dice.random()
    if roll < 0.02:
        return {"type": "ConfigApplied", "objects": [random_queue(dice, dice.choice(queues))]}
    if roll < 0.05 and (names := [each.name for each in pool.state.workloads.values()]):
        return {"type": "PriorityChanged", "name": dice.choice(names), "priority": int(roll * 60)}
    if roll < 0.2 and "podSets" in event:
        event["podSets"][0] |= {"count": 2, "minCount": 1}
    elif roll < 0.23 and "podSets" in event:
        event["podSets"][0]["requests"]["cpu"] = 0
    elif roll < 0.235:
        return adoption(f"adopted-{pool.seq}", dice.choice(queues), dice.choice(["rf", "other"]))
    elif roll < 0.33:
        pool.dry_run(read_event(msgspec.json.encode(event)))
    return event


def with_deadlines(dice, config):
    """Protection that ends, victims that time out, and reservations that await a check."""
    for each in config["objects"]:
        if each["kind"] == "ClusterQueue" and dice.random() < 0.4:
            each["metadata"]["annotations"] = {"fairlog/min-runtime": "3us"}
        elif each["kind"] == "ClusterQueue" and dice.random() < 0.3:
            each["spec"]["admissionChecksStrategy"] = {"admissionChecks": [{"name": "ok"}]}
    config["objects"].append(pool_settings(stop_timeout="2us"))
    return config


def interrupted(dice, pool, event):
    workloads = list(pool.state.workloads.values())
    if not workloads or dice.random() < 0.7:
        return event
    workload = dice.choice(workloads)
    answers = {
        "Pending": {"type": "SuspendRequested"},
        "Suspended": {"type": "ResumeRequested"},
        "Reserved": {"type": "CheckReported", "check": "ok", "state": "Ready"},
        "Running": {"type": "EvictionRequested"},
        "Stopping": {"type": "WorkloadCancelled"},
    }
    return answers[workload.phase] | {"name": workload.name}


def preemptions_when_both_agree(seed, weather):
    dice, quick, slow = random.Random(seed), Pool(), Pool(shortcuts=False)
    queues = [f"q{number}" for number in range(dice.randint(2, 5))]
    preemptions = 0
    for number in range(150):
        raw = random_event(dice, quick, queues, number) if number else random_config(dice, queues)
        if number and weather == "disturbed":
            raw = disturbed(dice, quick, queues, raw)
        elif weather == "timed":
            raw = interrupted(dice, quick, raw) if number else with_deadlines(dice, raw)
        event, time = read_event(msgspec.json.encode(raw)), number // 3
        decisions = quick.handle(event, time)
        assert decisions == slow.handle(event, time), f"seed {seed}, event {number}"
        assert "EventRejected" not in str(decisions)
        preemptions += sum(isinstance(each, WorkloadPreempted) for each in decisions)
        if number % 25 == 0:
            check_indexes(quick)
    return preemptions


@pytest.mark.parametrize("weather", ["calm", "disturbed", "timed"])
def test_shortcuts_change_no_decision(weather):
    assert sum(preemptions_when_both_agree(seed, weather) for seed in range(30)) > 100
