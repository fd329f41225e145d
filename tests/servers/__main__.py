"""Run Kafka and Redis in the foreground, with their data in a scratch folder."""

import argparse
import signal
import sys
import tempfile
import time
from contextlib import suppress

from tests.servers.kafka import KafkaCluster
from tests.servers.process import can_bind
from tests.servers.programs import Missing
from tests.servers.redis import RedisServer


def serve(kafka_port, redis_port):
    with (
        tempfile.TemporaryDirectory(prefix="fairlog-services-") as folder,
        RedisServer(folder, port=redis_port) as redis,
        KafkaCluster(folder, port=kafka_port) as kafka,
    ):
        print(f"Ready. Ctrl-C stops both servers and deletes {folder}.")
        print(f"  fairlog up --kafka {kafka.address} --redis {redis.url}", flush=True)
        servers = [redis, *kafka.brokers]
        while all(server.running for server in servers):
            time.sleep(0.5)
        sys.exit(next(server.output[-2000:] for server in servers if not server.running))


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.servers", description=__doc__)
    parser.add_argument("--kafka-port", type=int, default=9092)
    parser.add_argument("--redis-port", type=int, default=6379)
    options = parser.parse_args()
    for name, port in [("kafka", options.kafka_port), ("redis", options.redis_port)]:
        if not can_bind(port):
            sys.exit(f"Port {port} is in use: stop what listens there, or give --{name}-port.")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        with suppress(KeyboardInterrupt):
            serve(options.kafka_port, options.redis_port)
    except Missing as missing:
        sys.exit(str(missing))


if __name__ == "__main__":
    main()
