"""Find or fetch the outside programs that tests need, or say what to install."""

import fcntl
import hashlib
import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

CACHE = Path(__file__).parents[2] / ".cache"
POM = Path(__file__).with_name("pom.xml")


class Missing(Exception):
    """A program is absent and cannot be fetched. The message names what to install."""


@contextmanager
def skip_if_missing():
    """Skip the test for a missing program. In CI a skip would hide the gap, so it fails."""
    try:
        yield
    except Missing as missing:
        if os.environ.get("CI") == "true":
            pytest.fail(str(missing), pytrace=False)
        pytest.skip(str(missing))


def require(*names, install):
    """The path of the first of `names` on PATH. Without one, the calling test is skipped."""
    with skip_if_missing():
        return find(*names, install=install)


def find(*names, install):
    for name in names:
        if path := shutil.which(name):
            return path
    raise Missing(f"{names[0]} is not on PATH: install {install}")


def kafka_jars():
    """The folder of Kafka's jars, fetched from Maven on first use."""
    find("java", install="Java 17 or later (Debian: default-jre-headless)")
    jars = CACHE / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
    with _one_fetcher():
        if not jars.exists():
            maven = find("mvn", install="Maven (Debian: maven), which fetches Kafka")
            partial = jars.with_suffix(".partial")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={partial}"]
            if not _succeeds(maven, "-q", "-B", "-f", POM, *goal):
                raise Missing(f"Maven could not fetch Kafka: see `mvn -f {POM} {goal[0]}`")
            partial.rename(jars)
    return jars


def redis_server():
    """The path of redis-server: from PATH, from apt as root, or from conda-forge."""
    cached = CACHE / "redis" / "bin" / "redis-server"

    def found():
        return shutil.which("redis-server") or shutil.which(cached)

    with _one_fetcher():
        if not found() and os.geteuid() == 0 and _succeeds("apt-get", "update"):
            _succeeds("apt-get", "install", "-y", "redis-server")
        if not found():
            prefix = cached.parents[1]
            _succeeds("micromamba", "create", "-yp", prefix, "-c", "conda-forge", "redis-server")
    return found() or find("redis-server", install="Redis 7 or later (Debian: redis-server)")


@contextmanager
def _one_fetcher():
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _succeeds(program, *arguments):
    if not shutil.which(program):
        return False
    return subprocess.run([program, *arguments], capture_output=True).returncode == 0
