"""An embedded service on a thread, a proxy that breaks connections, and small manifests."""

import asyncio
import threading
from concurrent.futures import Future
from contextlib import asynccontextmanager, contextmanager, suppress

import pytest

from fairlog.service.embedded import serve_embedded
from tests.builders import cluster_queue, flavor, group, local_queue, manifest
from tests.servers.process import HOST


@contextmanager
def served(folder, port=0):
    """Much quicker to start than a `fairlog up` process."""
    started, stop = Future(), Future()

    async def serve():
        try:
            async with serve_embedded(folder, port) as address:
                started.set_result(address)
                await asyncio.wrap_future(stop)
        except BaseException as error:
            started.set_exception(error)

    thread = threading.Thread(target=lambda: asyncio.run(serve()))
    thread.start()
    try:
        yield started.result()
    finally:
        stop.set_result(None)
        thread.join()


@pytest.fixture
def url(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    with served(tmp_path / "data") as address:
        yield address


@asynccontextmanager
async def breaking(address, limits, tls=None):
    """A proxy whose nth connection is cut after `limits[n]` bytes of answers. Later ones last."""
    limits, port = list(limits), int(address.rpartition(":")[2])

    async def copy(reader, writer, left):
        with suppress(ConnectionError):
            while data := await reader.read(65536):
                writer.write(data[:left])
                if (left := left - len(data)) < 0:
                    break
        writer.close()

    async def relay(reader, writer):
        limit = limits.pop(0) if limits else 2**40
        answers, requests = await asyncio.open_connection(HOST, port)
        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(reader, requests, 2**40), copy(answers, writer, limit))

    server = await asyncio.start_server(relay, HOST, 0, ssl=tls)
    try:
        yield f"http{'s' if tls else ''}://{HOST}:{server.sockets[0].getsockname()[1]}"
        assert not limits, "fewer connections were made than the test means to break"
    finally:
        server.close()


def team(name, cpu, namespaces=None, **options):
    """A flavor, a ClusterQueue, and in each namespace a LocalQueue `main` that leads to it."""
    groups = [group(standard={"cpu": cpu, "memory": "64Gi"})]
    return [
        flavor("standard"),
        cluster_queue(name, groups=groups, within="LowerPriority", reclaim="Any", **options),
        *(local_queue("main", name, namespace=space) for space in namespaces or [name]),
    ]


def checked_team(name, cpu):
    """A team whose workloads wait for the admission check `budget`."""
    check = manifest("AdmissionCheck", "budget", controller_name="example.com/budget")
    return [check, *team(name, cpu, checks={"budget": []})]


def cpus(amount, **spec):
    """Keywords for `submit`."""
    return {"queue": "main", "requests": {"cpu": amount}, **spec}


def kinds(decisions):
    return [type(decision).__name__ for decision in decisions]
