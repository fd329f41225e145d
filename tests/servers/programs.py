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
            if not _fetch("Kafka with Maven", maven, "-q", "-B", "-f", POM, *goal):
                raise Missing(f"Maven could not fetch Kafka: see `mvn -f {POM} {goal[0]}`")
            partial.rename(jars)
    return jars


def redis_server():
    """The path of redis-server: from PATH, from apt as root, or from conda-forge."""
    cached = CACHE / "redis" / "bin" / "redis-server"

    def found():
        return shutil.which("redis-server") or shutil.which(cached)

    with _one_fetcher():
        if not found():
            _link_debians_redis(cached)
        if not found():
            create = ["create", "-yp", cached.parents[1], "-c", "conda-forge", "redis-server"]
            _fetch("Redis from conda-forge", "micromamba", *create)
    return found() or find("redis-server", install="Redis 7 or later (Debian: redis-server)")


def apt_install(*packages):
    """Only root can, and only where there is apt."""
    if os.geteuid() == 0:
        # One source that fails is no reason not to try the others.
        _fetch("apt's package lists", "apt-get", "update")
        install = ["install", "-y", "--no-install-recommends", *packages]
        _fetch(f"{', '.join(packages)} with apt", "apt-get", *install)


def _link_debians_redis(link):
    # The package redis-server is this link, and a daemon that would take port 6379 for good.
    if not shutil.which("redis-check-rdb"):
        apt_install("redis-tools")
    if program := shutil.which("redis-check-rdb"):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(program)


@contextmanager
def _one_fetcher():
    CACHE.mkdir(exist_ok=True)
    with (CACHE / "fetch.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _fetch(what, program, *arguments):
    """Whether it worked. It can take minutes, so it says what it does, and why it failed."""
    if not shutil.which(program):
        return False
    print(f"fetching {what}", flush=True)
    done = subprocess.run(
        [program, *arguments],
        env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    if done.returncode:
        print(done.stdout[-2000:].decode(errors="replace"), flush=True)
    return done.returncode == 0
