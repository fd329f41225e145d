"""What backfill, fair-users, admission fair sharing and max-per-user add to an event's cost.

python -m benchmarks.user_rules [--pending N] [--steps N]

A lab of 60 users in six groups has 128 GPUs and a standing backlog. At each step the clock moves
to the next end of a run, and one more job is submitted. Times are CPU time.
"""

import argparse
import gc
import heapq
import itertools
import random
import time

from benchmarks.driver import Driver
from benchmarks.loads import GPU, MACHINES
from fairlog.domain.decisions import WorkloadAdmitted
from fairlog.domain.model.times import SECOND
from tests import builders as b

USERS, GROUPS, NODES = 60, 6, 16
TURN = 50  # steps
MACHINE = MACHINES["h200"]
RULES = {"backfill": "true", "fair-users": "true", "max-per-user": f"{GPU}=64,workloads=20"}


def manifests(with_rules):
    scope = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    options = {"rules": RULES, "admission_scope": scope} if with_rules else {}
    return [
        b.flavor(),
        b.cluster_queue(groups=[b.group(plain=MACHINE.times(NODES))], **options),
        *(b.local_queue(f"group-{number}", "main") for number in range(GROUPS)),
        *([b.admission_fair_sharing("168h", "5m")] if with_rules else []),
    ]


def habit(rng):
    """A pod set and a time limit that a user submits again and again."""
    gpus = rng.choices([1, 2, 4, 8, 16, 32, 64], [50, 18, 14, 10, 4, 3, 1])[0]
    each = min(gpus, MACHINE.gpus)
    requests = {"cpu": each * rng.choice([4, 8]), "memory": f"{each * rng.choice([32, 64])}Gi"}
    pod_set = {"count": gpus // each, "requests": requests | {GPU: each}}
    return pod_set, 3600 * rng.choice([1, 2, 4, 8, 12, 24, 48])


class Lab:
    def __init__(self, with_rules, on_nodes):
        self.driver, self.rng = Driver(manifests(with_rules)), random.Random(0)
        self.habits = [[habit(self.rng) for _ in range(3)] for _ in range(USERS)]
        self.numbers, self.run_times, self.ends = itertools.count(), {}, []
        for number in range(NODES if on_nodes else 0):
            self.driver.send("NodeUpdated", name=f"node-{number}", allocatable=MACHINE.times(1))

    def submit(self):
        # A few users submit most of the work.
        name, user = f"job-{next(self.numbers)}", int(USERS * self.rng.random() ** 2)
        pod_set, limit = self.rng.choice(self.habits[user])
        self.run_times[name] = int(limit * self.rng.uniform(0.02, 0.9)) * SECOND
        keys = {"user": f"user-{user}", "maximumExecutionTimeSeconds": limit}
        self.plan_ends(self.driver.submit(name, pod_set, queue=f"group-{user % GROUPS}", **keys))

    def finish(self):
        self.driver.now, name = heapq.heappop(self.ends)
        self.plan_ends(self.driver.finish(name))

    def plan_ends(self, decisions):
        for decision in decisions:
            if isinstance(decision, WorkloadAdmitted):
                end = self.driver.now + self.run_times.pop(decision.name)
                heapq.heappush(self.ends, (end, decision.name))

    def fill(self, pending):
        while self.driver.pool.state.pending_count < pending:
            self.submit()

    def seconds_for(self, steps):
        start = time.process_time()
        for _ in range(steps):
            self.finish()
            self.submit()
        return time.process_time() - start


def ms_an_event(labs, pending, steps):
    """They take short turns, so that a change in the machine's speed falls on all alike."""
    for lab in labs:
        lab.fill(pending)
    gc.collect()
    turns = [[lab.seconds_for(TURN) for lab in labs] for _ in range(steps // TURN)]
    return [1000 * sum(each) / (2 * TURN * len(turns)) for each in zip(*turns, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=10_000)
    parser.add_argument("--steps", type=int, default=2000)
    args = parser.parse_args()
    for where, on_nodes in (("on quota alone", False), ("on nodes", True)):
        labs = [Lab(with_rules, on_nodes) for with_rules in (False, True)]
        off, on = ms_an_event(labs, args.pending, args.steps)
        print(
            f"{args.pending:,} pending, {where}: {off:.2f} ms an event with the rules off, "
            f"{on:.2f} with them on ({on / off:.2f} times)",
            flush=True,
        )


if __name__ == "__main__":
    main()
