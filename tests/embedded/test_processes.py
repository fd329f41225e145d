"""`fairlog up` as a real process: killed, doubled, and short of disk."""

import itertools
import json
import random
import resource
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from tests.service.running import embedded
from tests.streams.stories import about, config, run, submit

EVENTS = "/v1/pools/default/events"
SENDERS = 8


@pytest.fixture
def server(tmp_path):
    with embedded(tmp_path) as server:
        server.publish(config())
        yield server


def test_kill_loses_and_repeats_nothing(server):
    answers, numbers, stop = {}, itertools.count(), threading.Event()

    def send_until_answered(event):
        for _ in range(2000):
            with suppress(OSError, HTTPException):
                status, answer = server.request(EVENTS, event)
                if status == 200:
                    return answers.setdefault(event["id"], json.loads(answer))
            time.sleep(0.05)
        raise TimeoutError(event)

    def work():
        while not stop.is_set():
            name = f"job-{next(numbers)}"
            send_until_answered(submit(name, id=f"{name}-submitted"))
            send_until_answered(about("WorkloadFinished", name, id=f"{name}-finished"))

    with ThreadPoolExecutor(SENDERS) as threads:
        senders = [threads.submit(work) for _ in range(SENDERS)]
        try:
            for more in random.Random(1).sample(range(50, 300), 4):
                enough = len(answers) + more
                server.wait_until(lambda enough=enough: len(answers) >= enough)
                server.kill()
                server.start()
        finally:
            stop.set()
    for sender in senders:
        sender.result()

    export = server.request("/v1/pools/default/journal")[1]
    journal = [json.loads(line) for line in export.splitlines()][1:]
    assert Counter(record["event"]["id"] for record in journal) == Counter(list(answers))
    for record in journal:
        answer = answers[record["event"]["id"]]
        assert answer["seq"] == record["seq"]
        assert answer.get("duplicate") or answer["decisions"] == record["decisions"]
        assert record["decisions"][0]["type"] != "EventRejected"
    [summary] = json.loads(run("audit", "--url", server.url, "-o", "json").stdout)["pools"]
    assert (summary["entries"], summary["head"]) == (len(answers) + 1, journal[-1]["hash"])


def test_a_second_process_is_refused(server, tmp_path):
    second = embedded(tmp_path)
    with pytest.raises(RuntimeError, match=rf"in use by .* \(process {server.child.pid}\)"):
        second.start()
    assert (second.child.returncode, "Traceback" in second.output) == (1, False)
    assert server.publish(submit("a"))["seq"] == 2


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit another process")
@pytest.mark.parametrize("mend", ["room", "restart"])
def test_files_that_cannot_grow_give_an_error_and_no_damage(server, tmp_path, mend):
    def limit_files(size):
        resource.prlimit(server.child.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(400_000)
    for number in range(100):
        event = submit(f"job-{number}", id=f"e{number}", payload="x" * 50_000)
        status, problem = server.request(EVENTS, event)
        if status != 200:
            break
    assert status == 507
    assert b"free some disk space" in problem

    if mend == "room":
        limit_files(resource.RLIM_INFINITY)
        server.wait_until(server.is_ready)
    else:
        server.kill()
        server.start()
    answer = server.publish(event)
    assert (answer["seq"], answer.get("duplicate", False)) == (number + 2, False)
    assert run("audit", "--data", tmp_path / "data").exit_code == 0
