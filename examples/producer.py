"""Submit work with nothing but aiokafka: a queue, a job that fills it, and one that preempts it.

python examples/producer.py [HOST:PORT [PREFIX]]
"""

import asyncio
import json
import sys
import uuid

from aiokafka import AIOKafkaProducer

POOL = "example"  # its own, so that it is safe to run beside real work
KUEUE = "kueue.x-k8s.io/v1beta2"
QUOTA = {"name": "standard", "resources": [{"name": "cpu", "nominalQuota": 4}]}
MANIFESTS = [
    {"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": "standard"}},
    {
        "apiVersion": KUEUE,
        "kind": "ClusterQueue",
        "metadata": {"name": "example"},
        "spec": {
            "namespaceSelector": {},
            "preemption": {"withinClusterQueue": "LowerPriority"},
            "resourceGroups": [{"coveredResources": ["cpu"], "flavors": [QUOTA]}],
        },
    },
    {
        "apiVersion": KUEUE,
        "kind": "LocalQueue",
        "metadata": {"name": "example", "namespace": "default"},
        "spec": {"clusterQueue": "example"},
    },
]


def submitted(name, priority):
    return {
        "type": "WorkloadSubmitted",
        "name": name,
        "queue": "example",
        "priority": priority,
        "podSets": [{"count": 2, "requests": {"cpu": "2"}}],
    }


async def main(servers="127.0.0.1:9092", prefix="fairlog"):
    events = [
        {"type": "ConfigApplied", "objects": MANIFESTS},
        submitted("nightly", priority=0),
        submitted("urgent", priority=100),
    ]
    async with AIOKafkaProducer(bootstrap_servers=servers, enable_idempotence=True) as producer:
        for event in events:
            # With an id, an event can be sent again and still counts once.
            value = json.dumps(event | {"id": str(uuid.uuid4())}).encode()
            # Any event may go on any input topic, and those on one topic keep their order.
            await producer.send_and_wait(f"{prefix}.workloads", value, key=POOL.encode())
            print("sent", event["type"], event.get("name", ""))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
