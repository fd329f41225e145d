"""Servers for tests. Each xdist worker starts its own, when its first test asks for one."""

import os
import uuid

import pytest

from tests.servers.kafka import KafkaCluster
from tests.servers.programs import skip_if_missing
from tests.servers.redis import RedisServer


@pytest.fixture(scope="session")
def kafka_cluster(tmp_path_factory):
    """One broker that also has SASL and TLS listeners. Tests share it: leave it running."""
    eager_compaction = {"log.cleaner.backoff.ms": 1000}
    with skip_if_missing():
        folder = tmp_path_factory.mktemp("kafka")
        cluster = KafkaCluster(folder, secure=True, settings=eager_compaction)
    with cluster:
        yield cluster


@pytest.fixture(scope="session")
def kafka(request):
    """A broker's HOST:PORT. TEST_KAFKA names a running one, which saves the JVM's start."""
    return os.environ.get("TEST_KAFKA") or request.getfixturevalue("kafka_cluster").address


@pytest.fixture(scope="session")
def redis_url(tmp_path_factory):
    """The URL of a Redis that tests share: keep to your prefix."""
    with skip_if_missing():
        server = RedisServer(tmp_path_factory.mktemp("redis"))
    with server:
        yield server.url


@pytest.fixture
def own_redis(tmp_path):
    """A RedisServer for one test, which may kill, flush and start it."""
    with skip_if_missing():
        server = RedisServer(tmp_path / "redis")
    with server:
        yield server


@pytest.fixture
def secure_redis(tmp_path):
    """A RedisServer behind a password and TLS."""
    with skip_if_missing():
        server = RedisServer(tmp_path / "secure-redis", secure=True)
    with server:
        yield server


@pytest.fixture
def prefix():
    """A name for topics, groups and keys that no other test has."""
    return f"test-{uuid.uuid4().hex[:12]}"
