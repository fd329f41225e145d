"""docker-compose.yml without a Docker engine: its configuration, and its commands run directly."""

import asyncio
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml
from redis import Redis

from fairlog.projections.verify import differences
from fairlog.streams.kafka.journal import KafkaJournal
from fairlog.streams.kafka.settings import KafkaSettings
from tests.servers.process import HOST
from tests.servers.programs import require
from tests.service.running import Running
from tests.streams.stories import FAIRLOG, reclaim

FILE = Path(__file__).parents[2] / "docker-compose.yml"
TOKEN = "0123456789abcdef"
OURS = {"processor-1", "processor-2", "projector", "api"}


@pytest.fixture
def services():
    return yaml.safe_load(FILE.read_text())["services"]


def test_compose_accepts_it():
    command = [require("docker-compose", install="Docker Compose"), "-f", FILE, "config"]
    printed = subprocess.check_output(command, env=os.environ | {"FAIRLOG_TOKEN": TOKEN})
    services = yaml.safe_load(printed)["services"]
    assert services.keys() == {"kafka", "redis", *OURS}
    assert services["api"]["environment"]["FAIRLOG_ADMIN_TOKEN"] == TOKEN


def test_health_checks_volumes_and_loopback(services):
    assert all(service["healthcheck"]["test"] for service in services.values())
    assert all(port.startswith("127.0.0.1:") for s in services.values() for port in s["ports"])
    assert {
        name for name, service in services.items() if "volumes" in service
    } == services.keys() - OURS


def test_its_commands_make_a_service(services, tmp_path, kafka, redis_url, prefix):
    here = {
        "FAIRLOG_KAFKA": kafka,
        "FAIRLOG_REDIS": redis_url,
        "FAIRLOG_HOST": HOST,
        "FAIRLOG_PREFIX": prefix,
        "FAIRLOG_PARTITIONS": "2",
        "FAIRLOG_ADMIN_TOKEN": TOKEN,
    }
    parts = {
        name: Running(
            tmp_path,
            *services[name]["command"],
            env=services[name]["environment"] | here,
            token=TOKEN,
        )
        for name in OURS
    }
    with ExitStack() as stack:
        for part in parts.values():
            stack.callback(part.kill)
        with ThreadPoolExecutor() as threads:  # together, as Compose starts them
            list(threads.map(Running.start, parts.values()))

        api = parts["api"]
        assert [api.publish(event)["seq"] for event in reclaim()] == [1, 2, 3, 4, 5, 6, 7]
        assert api.get("workloads/default/borrower")["item"]["admission"] == 2
        for name, part in parts.items():
            _, _, *check = services[name]["healthcheck"]["test"]
            env = {"FAIRLOG_PORT": str(part.port)}
            part.wait_until(lambda c=check, e=env: not subprocess.call([sys.executable, *c], env=e))
            assert part.request("/healthz")[0] == 200
            assert b"fairlog_ready" in part.request("/metrics")[1]
        assert parts["projector"].terminate() == 0

    with Redis.from_url(redis_url) as redis:
        redis.hset(f"{prefix}:pool:default:queues", "vision", "{}")
    assert differences_in(kafka, redis_url, prefix)
    subprocess.run(
        [*FAIRLOG, "projector", "--rebuild", "--once"], env=os.environ | here, check=True
    )
    assert differences_in(kafka, redis_url, prefix) == []


def differences_in(kafka, redis_url, prefix):
    async def compare():
        journal = await KafkaJournal.open(KafkaSettings(kafka, prefix))
        return await differences(journal, redis_url, prefix, "default")

    return asyncio.run(compare())
