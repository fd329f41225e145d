"""SASL, TLS and ACLs, on the broker's secure listener."""

import asyncio
from dataclasses import replace

import pytest
from aiokafka.protocol.admin import CreateAclsRequest

from fairlog.domain.errors import FairlogError, Unreachable
from fairlog.streams.kafka import connection, topics
from fairlog.streams.kafka.service import KafkaService
from fairlog.streams.kafka.settings import KafkaSettings
from tests.servers.deployment import Deployment

# Kafka's own numbers.
TOPIC, GROUP, TRANSACTIONAL_ID = 2, 3, 5
READ, WRITE, CREATE, DESCRIBE, DESCRIBE_CONFIGS = 3, 4, 5, 8, 10
PREFIXED, ALLOW = 4, 3

# As docs/operations.md gives them.
PROCESSOR = [
    *((TOPIC, "", operation) for operation in (READ, WRITE, CREATE, DESCRIBE_CONFIGS)),
    (GROUP, "processors", READ),
    (TRANSACTIONAL_ID, "", WRITE),
]
API = [
    (TOPIC, "", DESCRIBE),
    *((TOPIC, role, READ) for role in ("journal", "snapshots", "heartbeats")),
    *((TOPIC, role, WRITE) for role in ("workloads", "config", "nodes", "heartbeats")),
]


def secured(cluster, prefix, **changes):
    given = {"ca_file": cluster.ca_file, "username": cluster.username, "password": cluster.password}
    return KafkaSettings(cluster.secure_address, prefix, 1, **given | changes)


async def allow(cluster, user, prefix, rights):
    async with connection.admin(KafkaSettings(cluster.address)) as admin:
        for kind, name, operation in rights:
            rule = (kind, f"{prefix}.{name}", PREFIXED, f"User:{user}", "*", operation, ALLOW)
            response = await admin._send_request(CreateAclsRequest(*rule))
            assert response.creation_responses[0][0] == 0


async def test_the_documented_acls_suffice_and_no_secret_is_logged(kafka_cluster, prefix, tmp_path):
    await allow(kafka_cluster, "processor", prefix, PROCESSOR)
    await allow(kafka_cluster, "api", prefix, API)
    with Deployment(tmp_path, kafka_cluster.secure_address, prefix, partitions=1) as deployment:
        deployment.env |= {
            "FAIRLOG_KAFKA_CA_FILE": str(kafka_cluster.ca_file),
            "FAIRLOG_KAFKA_USERNAME": "processor",
            "FAIRLOG_KAFKA_PASSWORD": kafka_cluster.password,
        }
        processor = await deployment.start("processor", "--log-level", "debug").ready()
        api = KafkaService(secured(kafka_cluster, prefix, username="api"))
        await api.start()
        try:
            assert (await api.publish("default", b'{"type":"Tick"}')).seq == 1
            assert (await api.replica("default")).seq == 1
        finally:
            await api.close()
        assert await asyncio.to_thread(processor.terminate) == 0
    assert kafka_cluster.password not in processor.output


async def test_scram_is_let_in_and_a_missing_acl_is_named(kafka_cluster, prefix):
    settings = secured(kafka_cluster, prefix, mechanism="scram-sha-512")
    assert await topics.prepare(settings) == 1
    await allow(kafka_cluster, "api", prefix, [(TOPIC, "", DESCRIBE)])
    with pytest.raises(FairlogError, match=r"denied access.*journal.*ACLs"):
        await topics.find(replace(settings, username="api", mechanism="PLAIN"), create=False)


TURNED_AWAY = {
    "a wrong password": {"password": "not-the-password"},
    "no SASL": {"username": None, "password": None},
    "an unknown authority": {"ca_file": None, "tls": True},
    "no TLS": {"ca_file": None},
}


@pytest.mark.parametrize("changes", TURNED_AWAY.values(), ids=TURNED_AWAY)
async def test_being_turned_away_is_one_line(kafka_cluster, prefix, changes):
    with pytest.raises(Unreachable, match="the TLS and SASL options") as raised:
        await topics.prepare(secured(kafka_cluster, prefix, **changes))
    assert "password" not in str(raised.value)
