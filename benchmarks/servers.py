"""Real Kafka and Redis for the end-to-end benchmarks, all on this machine."""

import argparse
import logging
import os
import tempfile
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.servers import events
from tests.servers.deployment import Deployment
from tests.servers.kafka import KafkaCluster
from tests.servers.redis import RedisServer

BASELINE_QUEUES = [f"q-{cohort}-{number}" for cohort in range(5) for number in range(6)]


def parser(description):
    made = argparse.ArgumentParser(description=description)
    made.add_argument("--kafka", metavar="HOST:PORT", help="use this broker, and start none")
    return made


@contextmanager
def deployed(kafka=None):
    """A `Deployment` with the default 12 partitions, in which nothing runs yet."""
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="fairlog-bench-")))
        kafka = kafka or stack.enter_context(KafkaCluster(folder, optimised=True)).address
        redis = stack.enter_context(RedisServer(folder))
        prefix = f"bench-{uuid.uuid4().hex[:8]}"
        yield stack.enter_context(Deployment(folder, kafka, prefix, redis.url))


def baseline_config(quota=20, borrowing_limit=100):
    """The queues of Kueue's own scalability test: five cohorts of six."""
    return [events.FLAVOR] + [
        manifest
        for name in BASELINE_QUEUES
        for manifest in events.queue(name, quota, cohort=name[:3], borrow=borrowing_limit)
    ]


def cpu_seconds(part):
    fields = Path(f"/proc/{part.child.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
