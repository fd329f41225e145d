"""Silence: a worker's, and the service's own.

A busy machine may cost a pod so short a lease at any moment, so no admission is counted here.
"""

from tests.executor.lab import Lab
from tests.service.running import Running, distributed

LEASE = ("--lease", "4s")


def removed(lab):
    return [(event["name"], event["silent"]) for event in lab.events("NodeRemoved")]


def test_pods_are_dead_before_their_node_is_removed(lab):
    relay = lab.relay()
    lab.publish("NodeUpdated", name="static", allocatable={})
    lab.worker("cut-off", *LEASE, url=relay.url)
    killed, frozen = lab.worker("killed", *LEASE), lab.worker("frozen", *LEASE)
    nodes = {"cut-off", "killed", "frozen"}
    lab.until(lambda: nodes <= set(lab.nodes()))
    for node in nodes:
        pinned = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        lab.submit(node, "stubborn", podSets=[{"requests": {"cpu": 1}, "nodeAffinity": [pinned]}])
    lab.until(lambda: all(map(lab.alive, nodes)))
    lab.publish("NodeCordoned", name="killed")
    relay.freeze()
    killed.kill()
    frozen.freeze()

    def all_are_gone():
        gone = nodes - set(lab.nodes())
        assert not any(map(lab.alive, gone))
        return gone == nodes

    lab.until(all_are_gone)
    assert all(lab.starts(node)[0].got_sigterm for node in nodes)
    assert sorted(removed(lab)) == [(node, True) for node in sorted(nodes)]

    relay.wake()
    killed.start()
    frozen.wake()
    lab.until(lambda: lab.alive("cut-off") and lab.alive("frozen"))
    lab.until(lambda: lab.view("killed")["state"] == "Pending" and "killed" in lab.nodes())
    assert lab.nodes()["killed"]["unschedulable"]
    assert "static" in lab.nodes()
    assert not lab.events("WorkloadFinished")


def test_a_cut_off_worker_kills_its_pods_within_the_stop_timeout(lab):
    relay = lab.relay()
    lab.configure(stopTimeout="4s").workers("a", url=relay.url)
    lab.submit("job", "stubborn")
    lab.until(lambda: lab.alive("job"))
    relay.freeze()
    lab.publish("SuspendRequested", name="job")
    lab.until(lambda: lab.view("job")["state"] == "Suspended")
    assert not lab.alive("job")


def test_an_outage_removes_only_the_worker_that_died_in_it(embedded_service, tmp_path):
    with Lab(embedded_service, tmp_path) as lab:
        _, dies = lab.configure().workers("ab", *LEASE)
        lab.submit("job")
        [pod] = lab.until(lambda: lab.alive("job"))
        embedded_service.kill()
        dies.kill()
        lab.until(lambda: not pod.alive)
        embedded_service.start()

        assert set(lab.nodes()) == {"a", "b"}
        lab.until(lambda: lab.alive("job") and "b" not in lab.nodes())
        assert removed(lab) == [("b", True)]


def test_several_api_processes_count_silence_together(kafka, own_redis, prefix, tmp_path):
    servers = ["--kafka", kafka, "--redis", own_redis.url, "--prefix", prefix]
    with (
        distributed(tmp_path, kafka, own_redis.url, prefix) as up,
        Running(tmp_path, "api", *servers) as stays,
        Running(tmp_path, "api", *servers) as fails,
        Lab(up, tmp_path) as lab,
    ):
        lab.configure()
        lab.worker("stranded", *LEASE, url=fails.url)
        lab.worker("elsewhere", *LEASE, url=stays.url)
        dies = lab.worker("dies", "--lease", "6s", url=stays.url)
        lab.until(lambda: len(lab.nodes()) == 3)
        # A pod starts only after a heartbeat, so each of them has then been heard.
        lab.submit("job", count=3, requests={"cpu": 2})
        lab.until(lambda: len(lab.alive("job")) == 3)

        own_redis.kill()
        fails.kill()
        dies.kill()
        # Its lease is the longest, so by then the others would have gone too.
        lab.until(lambda: removed(lab))
        assert removed(lab) == [("dies", True)]
        assert stays.request("/v1/pools/default/nodes/elsewhere/heartbeat", {})[0] == 200
        assert not lab.decisions("EventRejected")
