"""A real Apache Kafka cluster in KRaft mode, run from its jars."""

import secrets
import subprocess
from pathlib import Path

from tests.servers.certificates import self_signed
from tests.servers.process import HOST, Process, free_port
from tests.servers.programs import kafka_jars

_CLUSTER_ID = "ZmFpcmxvZy10ZXN0cy0wMQ"
_SCRAMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
_USERS = ("processor", "projector", "api", "audit", "restore")
_SETTINGS = {
    "process.roles": "broker,controller",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": (
        "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SECURE:SASL_SSL,MUTUAL:SSL"
    ),
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.coordinator.append.linger.ms": 0,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # Small, for a machine that runs everything at once.
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
    "log.index.size.max.bytes": 2**20,
    "num.network.threads": 2,
    "num.io.threads": 2,
    "background.threads": 2,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
}


class Broker(Process):
    def start(self, wait=True):
        super().start()
        if wait:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        self.wait_until(lambda: "Kafka Server started" in self.output)


class KafkaCluster:
    """Brokers on loopback, at `.address`; node `n` is `.brokers[n]`.

    With `secure` there is a second listener, `.secure_address`. It speaks TLS signed by
    `.ca_file`, and knows `.username` and `.password` by SASL PLAIN and both kinds of SCRAM.
    The PLAIN users in `_USERS` have that password too, and no rights without an ACL.
    A third, `.mutual_address`, lets in only `.cert_file` with `.key_file`, as `CN=processor`.
    `optimised` lets the JVM compile fully: slower to start, and what a benchmark needs.
    """

    def __init__(self, folder, *, brokers=1, port=None, secure=False, optimised=False, settings=()):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self._java = ["java", "-Xmx1g", "-XX:-UsePerfData", "-cp", kafka_jars() / "*"]
        if not optimised:
            self._java += ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        self._java += [
            "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
            "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
        ]
        self._format_options = []
        clients = [f"{HOST}:{port or free_port()}" for _ in range(brokers)]
        controllers = [f"{HOST}:{free_port()}" for _ in range(brokers)]
        self.address = ",".join(clients)
        shared = _SETTINGS | {
            "controller.quorum.voters": ",".join(f"{n}@{c}" for n, c in enumerate(controllers)),
            "offsets.topic.replication.factor": brokers,
            "transaction.state.log.replication.factor": brokers,
            "transaction.state.log.min.isr": min(brokers, 2),
        }
        shared |= self._security() if secure else {}
        shared |= dict(settings)
        self.brokers = []
        for node in range(brokers):
            listeners = f"PLAINTEXT://{clients[node]},CONTROLLER://{controllers[node]}"
            if secure:
                self.secure_address = f"{HOST}:{free_port()}"
                self.mutual_address = f"{HOST}:{free_port()}"
                listeners += f",SECURE://{self.secure_address},MUTUAL://{self.mutual_address}"
            self.brokers.append(self._broker(node, shared | {"listeners": listeners}))

    def __enter__(self):
        try:
            for broker in self.brokers:
                self._format(broker)
            # None is ready before a majority of them runs.
            for broker in self.brokers:
                broker.start(wait=False)
            for broker in self.brokers:
                broker.wait_until_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for broker in self.brokers:
            broker.kill()

    def _format(self, broker):
        tool = ["kafka.tools.StorageTool", "format", "-t", _CLUSTER_ID]
        tool += ["-c", broker.command[-1], *self._format_options]
        done = subprocess.run([*self._java, *tool], capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"Kafka, which needs Java 17, failed:\n{done.stderr[-3000:]}")

    def _broker(self, node, settings):
        settings = settings | {"node.id": node, "log.dirs": self.folder / f"data-{node}"}
        file = self.folder / f"server-{node}.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return Broker([*self._java, "kafka.Kafka", file], self.folder / f"broker-{node}.log")

    def _security(self):
        self.username, self.password = "fairlog", secrets.token_hex(12)
        self.ca_file, key = self_signed(self.folder)
        keystore = self.folder / "keystore.pem"
        keystore.write_text(key.read_text() + self.ca_file.read_text())
        self.cert_file, self.key_file = self_signed(self.folder, "processor")
        for scram in _SCRAMS:
            user = f"{scram}=[name={self.username},password={self.password}]"
            self._format_options += ["--add-scram", user]
        users = " ".join(f'user_{user}="{self.password}"' for user in (self.username, *_USERS))
        modules = "org.apache.kafka.common.security"
        return {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.mutual.ssl.truststore.type": "PEM",
            "listener.name.mutual.ssl.truststore.location": self.cert_file,
            "sasl.enabled.mechanisms": ",".join(["PLAIN", *_SCRAMS]),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": f"User:ANONYMOUS;User:{self.username}",
            "listener.name.secure.plain.sasl.jaas.config": (
                f"{modules}.plain.PlainLoginModule required {users};"
            ),
        } | {
            f"listener.name.secure.{scram.lower()}.sasl.jaas.config": (
                f"{modules}.scram.ScramLoginModule required;"
            )
            for scram in _SCRAMS
        }
