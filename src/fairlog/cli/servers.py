"""The options that name a server or a data folder, for every command that opens one."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from fairlog.domain.errors import FairlogError
from fairlog.streams.kafka.settings import MECHANISMS, KafkaSettings

DEFAULT_DATA = Path("fairlog-data")

Command = Callable[..., None]

RedisUrl = Annotated[
    str | None,
    typer.Option(
        "--redis",
        metavar="URL",
        help="Redis, as redis://[:PASSWORD@]HOST:PORT/DB or rediss://...?ssl_ca_certs=FILE.",
    ),
]


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text)


def _kafka_settings(
    kafka: Annotated[str | None, _flag("--kafka", "HOST:PORT", "Kafka's brokers.")] = None,
    prefix: Annotated[
        str, _flag("--prefix", "NAME", "Names the topics, the group and the Redis keys.")
    ] = KafkaSettings.prefix,
    partitions: Annotated[
        int, _flag("--partitions", "N", "Of each topic, if they have to be made.")
    ] = KafkaSettings.partitions,
    kafka_tls: Annotated[bool, _flag("--kafka-tls", None, "Reach Kafka over TLS.")] = False,
    kafka_ca_file: Annotated[
        Path | None, _flag("--kafka-ca-file", "FILE", "Trust this authority. Implies TLS.")
    ] = None,
    kafka_cert_file: Annotated[
        Path | None, _flag("--kafka-cert-file", "FILE", "A client certificate. Implies TLS.")
    ] = None,
    kafka_key_file: Annotated[
        Path | None, _flag("--kafka-key-file", "FILE", "The client certificate's key.")
    ] = None,
    kafka_username: Annotated[str | None, _flag("--kafka-username", "NAME", "For SASL.")] = None,
    kafka_password: Annotated[
        str | None, _flag("--kafka-password", "TEXT", "For SASL. Prefer FAIRLOG_KAFKA_PASSWORD.")
    ] = None,
    kafka_mechanism: Annotated[
        str, _flag("--kafka-mechanism", "NAME", f"{', '.join(MECHANISMS)}.")
    ] = KafkaSettings.mechanism,
) -> KafkaSettings | None:
    if not kafka:
        return None
    return KafkaSettings(
        servers=kafka,
        prefix=prefix,
        partitions=partitions,
        tls=kafka_tls,
        ca_file=kafka_ca_file,
        cert_file=kafka_cert_file,
        key_file=kafka_key_file,
        username=kafka_username,
        password=kafka_password,
        mechanism=kafka_mechanism,
    )


def kafka_options(command: Command) -> Command:
    """Turn a command's parameter `kafka: KafkaSettings | None` into all of Kafka's flags."""
    flags = inspect.signature(_kafka_settings).parameters

    @wraps(command)
    def with_flags(**given: Any) -> None:
        settings = _kafka_settings(**{name: given.pop(name) for name in flags})
        command(kafka=settings, **given)

    own = inspect.signature(command).parameters
    parameters = [
        each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name in own
        for each in (flags.values() if name == "kafka" else [own[name]])
    ]
    vars(with_flags)["__signature__"] = inspect.Signature(parameters)
    with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
    return with_flags


def required_kafka(kafka: KafkaSettings | None) -> KafkaSettings:
    if kafka is None:
        raise FairlogError("name Kafka with --kafka HOST:PORT or FAIRLOG_KAFKA")
    return kafka


def required_redis(url: str | None) -> str:
    if not url:
        raise FairlogError("name Redis with --redis redis://HOST:PORT or FAIRLOG_REDIS")
    return url
