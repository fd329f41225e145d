"""The client when HTTP goes wrong: lost answers, broken streams, restarts and other servers."""

import asyncio
import json
import os
import shutil
import signal
import ssl
import subprocess
import sys
import threading
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import fairlog
from fairlog import AsyncClient, events
from fairlog.client.results import read_decision
from fairlog.service.embedded import serve_embedded
from tests.client.support import breaking, cpus, kinds, team
from tests.servers.certificates import self_signed
from tests.servers.process import free_port
from tests.service.running import FAIRLOG


@pytest.fixture
async def direct(url):
    async with AsyncClient(url, namespace="vision") as client:
        await client.apply(*team("vision", cpu=4))
        yield client


@asynccontextmanager
async def answering(*answers):
    """A server that gives these statuses and bodies in turn, and then the last for ever."""
    requests = []

    async def handle(request):
        requests.append((request.path, request.headers.get("Authorization"), await request.read()))
        status, body = answers[min(len(requests), len(answers)) - 1]
        return web.Response(status=status, text=body if isinstance(body, str) else json.dumps(body))

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handle)
    async with TestServer(app) as server:
        yield str(server.make_url("")), requests


async def test_a_lost_answer_is_retried_and_submits_once(url, direct):
    async with breaking(url, [0, 20]) as proxy, AsyncClient(proxy, namespace="vision") as client:
        job = await client.submit("train", **cpus(1))

    assert (job.running, job.seq) == (True, 2)
    assert len([line async for line in direct.journal()]) == 2


async def test_streams_that_break_mid_line_lose_and_repeat_nothing(url, direct):
    for number in range(12):
        await direct.submit(f"job-{number}", **cpus("100m"))
    lines = [line async for line in direct.journal()]
    ids = [decision["id"] for line in lines for decision in json.loads(line)["decisions"]]

    async with breaking(url, [2500, 1500]) as proxy, AsyncClient(proxy) as client:
        assert [line async for line in client.journal()] == lines
    async with breaking(url, [700, 1100]) as proxy, AsyncClient(proxy) as client:
        stream = client.decisions(after=0)
        assert [(await anext(stream)).id for _ in ids] == ids
        await stream.aclose()


async def test_https_is_verified(url, tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with breaking(url, [], tls) as proxy, AsyncClient(proxy) as client:
        with pytest.raises(fairlog.Unavailable, match="certificate verify failed"):
            await client.pools()
        trusting = os.environ | {"SSL_CERT_FILE": str(certificate)}
        get = await asyncio.create_subprocess_exec(
            *FAIRLOG, "get", "pools", "--url", proxy, env=trusting
        )
        assert await get.wait() == 0


async def test_a_script_that_never_closes_its_client_still_resumes(url, direct):
    for name in "ab":
        await direct.submit(name, **cpus(1))
    script = f"""import fairlog
stream = fairlog.Client({url!r}).decisions(group="g")
for _ in range(3):
    next(stream)"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")
    assert (await anext(direct.decisions(group="g"))).id == "default/3/1"


async def test_calls_outlast_a_restart_of_the_service(tmp_path):
    port = free_port()
    async with AsyncClient(f"127.0.0.1:{port}", namespace="vision") as client:
        async with serve_embedded(tmp_path, port):
            await client.apply(*team("vision", cpu=4))
            ended = asyncio.create_task(client.wait(await client.submit("train", **cpus(1))))
        finishing = events.WorkloadFinished(name="train", namespace="vision")
        sending = asyncio.create_task(client.publish(finishing))
        async with serve_embedded(tmp_path, port):
            assert kinds((await sending).decisions) == ["WorkloadEnded"]
            assert (await ended).outcome == "Succeeded"


async def test_a_group_reads_a_fresh_journal_at_the_old_address_from_its_start(
    tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    port = free_port()
    for name in ("old", "new"):
        async with serve_embedded(tmp_path / name, port) as address, AsyncClient(address) as client:
            await client.submit(name, **cpus(1))
            stream = client.decisions(group="billing")
            assert (await anext(stream)).name == name
            await client.commit("billing")
            await stream.aclose()


async def submit_to(folder, port, *names):
    async with serve_embedded(folder, port) as address, AsyncClient(address) as client:
        for name in names:
            await client.submit(name, **cpus(1))


@pytest.mark.parametrize("since", ["", "xyz"], ids=["shorter", "longer"])
@pytest.mark.parametrize("after", [1, 2], ids=["having read a decision", "having read none"])
async def test_a_stream_does_not_resume_in_a_restored_journal(tmp_path, after, since):
    port = free_port()
    await submit_to(tmp_path / "data", port, "a")
    shutil.copytree(tmp_path / "data", tmp_path / "backup")
    await submit_to(tmp_path / "data", port, "b")
    await submit_to(tmp_path / "backup", port, *since)

    async def follow(client):
        async for decision in client.decisions(after=after):
            assert decision.name == "b"

    async with AsyncClient(f"127.0.0.1:{port}") as client:
        async with serve_embedded(tmp_path / "data", port):
            following = asyncio.create_task(follow(client))
            await asyncio.sleep(0.5)
        async with serve_embedded(tmp_path / "backup", port), asyncio.timeout(30):
            with pytest.raises(fairlog.Rejected, match=r"restored or replaced.*HistoryChanged"):
                await following


async def test_a_group_does_not_resume_in_a_restored_journal(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    port = free_port()
    await submit_to(tmp_path / "data", port, "a")
    shutil.copytree(tmp_path / "data", tmp_path / "backup")
    await submit_to(tmp_path / "backup", port, *"xyz")
    async with serve_embedded(tmp_path / "data", port) as address, AsyncClient(address) as client:
        await client.submit("b", **cpus(1))
        stream = client.decisions(group="g")
        assert [(await anext(stream)).name for _ in range(2)] == ["a", "b"]
        await client.commit("g")
        await stream.aclose()
    async with serve_embedded(tmp_path / "backup", port) as address, AsyncClient(address) as client:
        with pytest.raises(fairlog.Rejected, match=r"delete .*/g to read it from its start"):
            await anext(client.decisions(group="g"))


async def test_a_bookmark_with_only_an_id_still_resumes(direct, tmp_path):
    await direct.submit("train", **cpus(1))
    await anext(direct.decisions(group="billing"))
    await direct.commit("billing")
    [bookmark] = tmp_path.glob("state/fairlog/groups/*/billing")
    bookmark.with_name("old").write_text('{"version":1,"after":"default/2/1"}')
    assert (await anext(direct.decisions(group="old"))).id == "default/2/2"


BOOKMARKS = {
    "damaged": (b"{", "delete it"),
    "of a later release": (b'{"version": 2}', "upgrade fairlog"),
}


@pytest.mark.parametrize(("content", "advice"), BOOKMARKS.values(), ids=BOOKMARKS)
async def test_a_bookmark_that_cannot_be_read_is_refused(direct, tmp_path, content, advice):
    await direct.submit("train", **cpus(1))
    stream = direct.decisions(group="billing")
    await anext(stream)
    await direct.commit("billing")
    [bookmark] = tmp_path.glob("state/fairlog/groups/*/billing")
    assert json.loads(bookmark.read_text())["after"] == "default/2/1"

    bookmark.write_bytes(content)
    with pytest.raises(fairlog.FairlogError, match=advice):
        await anext(direct.decisions(group="billing"))


async def test_a_listing_has_every_page(direct):
    pods = [{"requests": {"cpu": 8}}]
    submitted = {"type": "WorkloadSubmitted", "namespace": "vision", "queue": "main"}
    parts = [submitted | {"name": f"job-{n}", "podSets": pods} for n in range(1200)]
    await direct.publish({"type": "Batch", "events": parts})

    page = await direct.workloads()
    assert (page.seq, len({workload.name for workload in page.items})) == (2, 1200)


BUSY = {"code": "Overloaded", "message": "too busy"}


async def test_every_retry_sends_the_same_bytes_with_the_token():
    answers = [(status, BUSY) for status in (429, 502, 503, 504)]
    async with (
        answering(*answers, (200, {"seq": 7, "decisions": []})) as (address, requests),
        AsyncClient(f"{address}/behind/a/proxy/", token="secret\n") as client,
    ):
        assert (await client.publish(events.Tick())).seq == 7

    [(path, authorization, body)] = set(requests)
    assert (len(requests), authorization) == (5, "Bearer secret")
    assert path == "/behind/a/proxy/v1/pools/default/events"
    assert json.loads(body)["id"]


FAILURES = {
    "busy for too long": ((503, BUSY), fairlog.OutcomeUnknown, "too busy.*with the id mine"),
    "forbidden": ((403, {"code": "Forbidden", "message": "no"}), fairlog.Rejected, "Forbidden"),
    "another server's error": ((404, "<html>"), fairlog.NotFound, "check the URL"),
    "another server's page": ((200, "<html>"), fairlog.FairlogError, "as fairlog does"),
    "a redirect": ((307, ""), fairlog.Rejected, "307"),
}


@pytest.mark.parametrize(("answer", "error", "message"), FAILURES.values(), ids=FAILURES)
async def test_failures_say_what_happened(answer, error, message):
    async with answering(answer) as (address, _), AsyncClient(address, timeout=1) as client:
        with pytest.raises(error, match=message):
            await client.publish(events.Tick(id="mine"))


async def test_another_servers_page_is_no_stream():
    async with answering((200, "<html>\n")) as (address, _), AsyncClient(address) as client:
        for stream in (client.journal(), client.decisions()):
            with pytest.raises(fairlog.FairlogError, match="not a fairlog service"):
                await anext(stream)


BAD_ARGUMENTS = {
    "another scheme": {"url": "ftp://127.0.0.1/secret"},
    "a bad port": {"url": "127.0.0.1:secret"},
    "a password in the URL": {"url": "http://me:secret@127.0.0.1"},
    "two lines in a token": {"token": "secret\r\nX: 1"},
    "a path for a pool": {"pool": ".."},
}


@pytest.mark.parametrize("arguments", BAD_ARGUMENTS.values(), ids=BAD_ARGUMENTS)
def test_bad_arguments_are_refused_at_once_and_quote_no_secret(arguments):
    with pytest.raises(fairlog.FairlogError) as refusal:
        fairlog.Client(**arguments)
    assert "secret" not in str(refusal.value)


def test_decisions_of_a_later_release_are_read_or_skipped():
    envelope = {"id": "p/1/1", "pool": "p", "seq": 1, "time": "2026-01-01T00:00:00Z", "new": 1}
    queued = {"type": "WorkloadQueued", "name": "a", "namespace": "b", "uid": "1.0"}
    assert read_decision(json.dumps(envelope | queued).encode()).name == "a"
    assert read_decision(json.dumps(envelope | {"type": "NotYetInvented"}).encode()) is None


def test_a_signal_ends_a_wait_whichever_thread_it_comes_to(url):
    previous = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    try:
        with fairlog.Client(url) as client, pytest.raises(KeyboardInterrupt):
            threading.Timer(0.5, signal.raise_signal, [signal.SIGUSR1]).start()
            next(client.decisions())
    finally:
        signal.signal(signal.SIGUSR1, previous)
