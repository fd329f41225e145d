"""Time `fairlog simulate` on Microsoft's ITP trace, under fixed quotas, lending and fair sharing.

    python -m benchmarks.simulate TRACE_FOLDER [--manifests DIR] [--only NAME] [--headroom 1.1]

The folder holds one CSV a cluster, from github.com/microsoft/elasticflow-traces. Each stands for a
tenant. The trace has no quotas, so a tenant gets `--headroom` times its mean load, in whole 8-GPU
machines, and at least its largest job.
"""

import argparse
import csv
import gzip
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import yaml

from tests.builders import fair_sharing, local_queue, manifest

GPU = "nvidia.com/gpu"
MACHINE = 8

RECLAIMING = {"cohortName": "all", "preemption": {"reclaimWithinCohort": "Any"}}
POLICIES = {
    "fixed": {},
    "lending": {"cohortName": "all"},
    "reclaim": RECLAIMING,
    "fair": RECLAIMING,
}


def jobs_in(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as file:
        return [
            (float(row["submission_time"]), float(row["duration"]), int(row["num_gpu"]))
            for row in csv.DictReader(file)
        ]


def quotas_for(traces, headroom):
    tenants = {path.name.partition(".")[0]: jobs_in(path) for path in traces}
    submissions = [job[0] for jobs in tenants.values() for job in jobs]
    span = max(submissions) - min(submissions)
    quotas = {}
    for tenant, jobs in tenants.items():
        mean_load = sum(duration * gpus for _, duration, gpus in jobs) / span
        machines = math.ceil(headroom * mean_load / MACHINE)
        quotas[tenant] = max(machines * MACHINE, *(gpus for _, _, gpus in jobs))
    return quotas


def manifests_for(policy, quotas):
    yield manifest("ResourceFlavor", "gpu")
    for tenant, quota in quotas.items():
        flavors = [{"name": "gpu", "resources": [{"name": GPU, "nominalQuota": quota}]}]
        groups = [{"coveredResources": [GPU], "flavors": flavors}]
        spec = {"namespaceSelector": {}, "resourceGroups": groups, **POLICIES[policy]}
        yield manifest("ClusterQueue", tenant, **spec)
        yield local_queue(tenant)
    if policy == "fair":
        yield fair_sharing()


def measure(config, traces):
    command = [sys.executable, "-m", "fairlog", "simulate", "-o", "json", "-f", config, *traces]
    began, cpu_before = time.perf_counter(), sum(os.times()[2:4])
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    wall, cpu = time.perf_counter() - began, sum(os.times()[2:4]) - cpu_before
    total = json.loads(output)["total"]
    print(
        f"{config.stem:8} {total['finished']:,} of {total['workloads']:,} jobs finished, "
        f"{total['preemptions']:,} preemptions: {wall:.1f} s, {cpu:.1f} CPU-s"
    )


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("traces", type=Path, metavar="TRACE_FOLDER")
    parser.add_argument("--manifests", type=Path, metavar="DIR", help="only write them, here")
    parser.add_argument("--only", choices=POLICIES)
    parser.add_argument("--headroom", type=float, default=1.1)
    options = parser.parse_args()
    traces = sorted(options.traces.glob("cluster*.csv*"))
    if not traces:
        parser.error(f"there is no cluster*.csv in {options.traces}")
    quotas = quotas_for(traces, options.headroom)
    print(f"{sum(quotas.values()):,} GPUs:", *(f"{name}={n}" for name, n in quotas.items()))
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.manifests or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for policy in [options.only] if options.only else POLICIES:
            config = folder / f"{policy}.yaml"
            config.write_text(yaml.safe_dump_all(manifests_for(policy, quotas), sort_keys=False))
            if not options.manifests:
                measure(config, traces)


if __name__ == "__main__":
    main()
