"""Placing Alibaba's openb pods on its nodes, and ten times as many of both.

GPU models are flavors, fractions of a GPU are rounded up, and deletions are ignored so that the
cluster fills. Each pod is one event, read from JSON and settled. A last run lets the other
pods preempt the best-effort ones, which stop at once.
"""

import argparse
import csv
import gzip
import time
from pathlib import Path

import msgspec

from fairlog.domain.decisions import EventRejected, WorkloadPreempted
from fairlog.domain.pool import Pool
from fairlog.domain.reading import read_event
from tests.builders import manifest, pool_settings

GPU = "nvidia.com/gpu"
RESOURCES = ["cpu", "memory", GPU]
NO_GPU = "none"


def rows(path):
    with gzip.open(path, "rt", newline="") as file:
        return list(csv.DictReader(file))


def model_of(node):
    return node["model"].lower() or NO_GPU


def config(models, placement, preempt):
    preemption = {"withinClusterQueue": "LowerPriority" if preempt else "Never"}
    # Quota is out of the way, so that only the nodes bind.
    quotas = [{"name": name, "nominalQuota": "1E"} for name in RESOURCES]
    group = {
        "coveredResources": RESOURCES,
        "flavors": [{"name": model, "resources": quotas} for model in models],
    }
    return {
        "type": "ConfigApplied",
        "objects": [
            *(manifest("ResourceFlavor", model, nodeLabels={"model": model}) for model in models),
            manifest(
                "ClusterQueue",
                "all",
                namespaceSelector={},
                resourceGroups=[group],
                preemption=preemption,
            ),
            manifest("LocalQueue", "all", clusterQueue="all"),
            pool_settings(placement=placement),
        ],
    }


def amounts(row, gpus):
    asked = {"cpu": f"{row['cpu_milli']}m", "memory": f"{row['memory_mib']}Mi"}
    return asked | ({GPU: gpus} if gpus else {})


def node_event(node, copy):
    allocatable = amounts(node, int(node["gpu"]))
    return {
        "type": "NodeUpdated",
        "name": f"{node['sn']}-{copy}",
        "allocatable": allocatable,
        "labels": {"model": model_of(node)},
    }


def pod_event(pod, copy, preempt):
    pod_set = {"requests": amounts(pod, int(pod["num_gpu"]))}
    if pod["gpu_spec"]:
        wanted = {"key": "model", "operator": "In", "values": pod["gpu_spec"].lower().split("|")}
        pod_set["nodeAffinity"] = [{"matchExpressions": [wanted]}]
    return {
        "type": "WorkloadSubmitted",
        "name": f"{pod['name']}-{copy}",
        "queue": "all",
        "priority": int(preempt and pod["qos"] != "BE"),
        "podSets": [pod_set],
    }


def run(pool, lines):
    for line in lines:
        for decision in pool.handle(read_event(line)):
            assert not isinstance(decision, EventRejected), decision
            if isinstance(decision, WorkloadPreempted):
                run(pool, [msgspec.json.encode({"type": "WorkloadStopped", "name": decision.name})])


def measure(nodes, pods, placement, scale, preempt=False):
    # Nodes without GPUs come first, so that pods that need none leave the others free.
    models = sorted({model_of(node) for node in nodes}, key=lambda model: (model != NO_GPU, model))
    pool, encode = Pool(), msgspec.json.encode
    run(pool, [encode(config(models, placement, preempt))])
    run(pool, [encode(node_event(node, copy)) for node in nodes for copy in range(scale)])
    lines = [encode(pod_event(pod, copy, preempt)) for pod in pods for copy in range(scale)]
    start = time.process_time()
    run(pool, lines)
    rate = len(lines) / (time.process_time() - start)
    allocated = sum(node.used().get(GPU, 0) for node in pool.state.nodes)
    share = allocated / (scale * sum(int(node["gpu"]) for node in nodes))
    placed = len(lines) - pool.state.pending_count
    print(
        f"{placement}{' with preemption' if preempt else ''}, "
        f"{scale * len(nodes):,} nodes: {rate:,.0f} pods a CPU-second; "
        f"{placed:,} of {len(lines):,} placed; {share:.1%} of GPUs allocated",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path, help="the folder of the trace's .csv.gz files")
    parser.add_argument("--pods", default="default", help="which pod list, such as gpuspec33")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    args = parser.parse_args()
    nodes = rows(args.trace / "openb_node_list_all_node.csv.gz")
    pods = rows(args.trace / f"openb_pod_list_{args.pods}.csv.gz")
    for placement in ("binpack", "spread"):
        for scale in args.scales:
            measure(nodes, pods, placement, scale)
    measure(nodes, pods, "binpack", 1, preempt=True)


if __name__ == "__main__":
    main()
