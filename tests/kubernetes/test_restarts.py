"""The bridge's first start, its death, its stand-by, and outages on either side of it."""

import random
import shutil
import time
from collections import Counter

import pytest

from fairlog.files.jobs import labels as kueue
from tests import builders as b
from tests.kubernetes.api import Api
from tests.kubernetes.control_plane import ControlPlane
from tests.kubernetes.operators import long
from tests.kubernetes.site import SITE, Site, template
from tests.service.running import distributed

HIGH = {kueue.PRIORITY_CLASS: "high"}


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def test_what_runs_is_adopted_even_beyond_quota_and_again_if_the_journal_is_lost(site):
    site.add_nodes("ab")
    site.configure(*site.queue_objects(4), b.priority_class("high", 10))
    here = {"nodeSelector": {SITE: site.name}}
    site.job("old", 3, template(2, **here), suspend=False)
    site.job("stray", 1, template(1, **here), {kueue.QUEUE: "unknown"}, suspend=False)
    site.job("waiting")
    nodes, _ = site.running("old", 3), site.running("stray")
    before = uids(site.pods("old") + site.pods("stray"))
    site.start_bridge()
    site.reaches("old", "Running", started=True)
    site.reaches("waiting", "Pending")
    assert site.assigned("old") == nodes
    assert "'unknown'" in site.told("stray", "NotAdopted")

    site.service.kill()
    shutil.rmtree(site.folder / "data")
    site.service.start()
    site.configure(*site.queue_objects(4), b.priority_class("high", 10))
    site.reaches("old", "Running", started=True)
    assert uids(site.pods("old") + site.pods("stray")) == before

    site.configure(*site.queue_objects(8))
    site.running("waiting")
    site.fairlog("evict", f"{site.name}/old")
    site.reaches("old", "Running", admission=2, started=True)
    assert site.running("old", 3) == site.assigned("old")
    assert all("fairlog/node" in pod["metadata"]["annotations"] for pod in site.pods("old"))


def test_a_lost_journal_is_noticed_though_the_new_one_has_grown_longer(site):
    site.start(quota=6)
    site.job("old")
    site.reaches("old", "Running", started=True)
    before = uids(site.pods("old"))

    site.bridge.freeze()
    site.service.kill()
    shutil.rmtree(site.folder / "data")
    site.service.start()
    site.configure(*site.queue_objects(6))
    for _ in range(50):
        site.publish(type="Tick")
    site.bridge.wake()

    site.reaches("old", "Running", started=True)
    assert uids(site.pods("old")) == before


def test_it_catches_up_with_all_that_happened_while_it_was_dead(site):
    site.start(quota=6)
    site.configure(b.pool_settings(stop_timeout="1s"))
    names = ("untouched", "finished", "recreated", "readmitted", "cancelled")
    for name in names:
        site.job(name)
    for name in names:
        site.reaches(name, started=True)
    pods = {name: uids(site.pods(name)) for name in names}
    site.kill_bridge()

    site.finish("finished")
    site.api.delete("Job", site.name, "recreated")
    site.job("recreated", 2)
    site.job("new")
    site.publish(type="EvictionRequested", **site.about("readmitted"))
    site.publish(type="WorkloadCancelled", **site.about("cancelled"))
    site.reaches("readmitted", "Running", admission=2)
    site.bridge.start()

    site.reaches("finished", outcome="Succeeded")
    site.reaches("readmitted", admission=2, started=True)
    site.until(lambda: site.view("recreated")["podSets"][0]["count"] == 2)
    for name, count in {"untouched": 1, "recreated": 2, "readmitted": 1, "new": 1}.items():
        site.reaches(name, started=True)
        assert site.running(name, count) == site.assigned(name)
    assert uids(site.pods("untouched")) == pods["untouched"]
    site.until(lambda: not uids(site.pods("readmitted")) & pods["readmitted"])
    site.until(lambda: site.get("cancelled")["spec"]["suspend"] and not site.pods("cancelled"))
    assert site.view("cancelled")["outcome"] == "Cancelled"


def test_one_of_two_leads_and_both_outlast_the_service(site):
    site.start("--lease-duration", "6s")
    first, second = site.bridge, site.start_bridge("--lease-duration", "6s", wait=False)
    site.job("first")
    site.reaches("first", started=True)
    second.wait_until(lambda: "standing for the lease" in second.output)
    assert "elected" not in second.output

    first.freeze()
    site.await_bridge()
    first.wake()
    first.wait_until(lambda: "waiting to be elected again" in first.output)

    pods = uids(site.pods("first"))
    site.service.kill()
    site.job("second")
    assert second.terminate() == 0
    first.wait_until(lambda: "waiting for fairlog" in first.output)
    site.service.start()
    assert site.running("second") == site.assigned("second")
    assert uids(site.pods("first")) == pods and site.view("first")["admission"] == 1


@long
@pytest.mark.timeout(900)
def test_it_outlasts_the_api_server(tmp_path):
    with ControlPlane(tmp_path / "plane") as plane:
        with Site(Api(plane.folder / "kubeconfig"), tmp_path) as site:
            site.start(quota=1)
            site.job("before")
            site.reaches("before", started=True)
            plane.terminate()
            site.publish(type="EvictionRequested", **site.about("before"))
            site.bridge.wait_until(lambda: "listing jobs again" in site.bridge.output)
            plane.start()
            site.job("after")
            site.reaches("before", admission=2, started=True)
            site.finish("before")
            assert site.running("after") == site.assigned("after")
        assert site.bridge.output.count("standing for the lease") == 1


@long
@pytest.mark.timeout(900)
def test_it_works_with_a_service_on_kafka(api, tmp_path, kafka, redis_url, prefix):
    def service(folder, *options, **settings):
        return distributed(folder, kafka, redis_url, prefix, *options, **settings)

    with Site(api, tmp_path, service) as site:
        site.add_nodes("ab")
        site.configure(*site.queue_objects(4), b.priority_class("high", 10))
        site.job("old", 2, template(2, nodeSelector={SITE: site.name}), suspend=False)
        site.running("old", 2)
        site.start_bridge()
        site.job("urgent", 3, template(run=1), HIGH)
        site.reaches("urgent", outcome="Succeeded")
        site.reaches("old", admission=2, started=True)
        assert site.running("old", 2) == site.assigned("old")


@long
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(3))
def test_kills_at_random_points_break_no_quota_and_lose_no_job(site, seed):
    chance, quota = random.Random(seed), 10
    site.start(nodes="abc", quota=quota)
    names, kills, most = [f"job-{number}" for number in range(40)], 0, Counter()
    unsent = list(names)

    def check_pods():
        """All pods together are within the quota. `most` counts them by admission and node."""
        pods = [pod for pod in site.api.list("Pod", site.name) if "nodeName" in pod["spec"]]
        assert not any(pod["status"].get("reason", "").startswith("OutOf") for pod in pods)
        live = Counter(
            (pod["metadata"]["annotations"]["fairlog/admission"], pod["spec"]["nodeName"])
            for pod in pods
            if pod["status"]["phase"] in ("Pending", "Running")
        )
        assert live.total() <= quota
        most.update(live - most)

    def all_ended():
        return all(site.view(name).get("outcome") for name in names)

    while unsent or (kills < 60 and not all_ended()):
        for name in [unsent.pop() for _ in range(min(2, len(unsent)))]:
            pods, work = chance.randint(1, 4), template(run=chance.uniform(0, 3), stop=0.5)
            labels = HIGH if chance.random() < 0.3 else None
            site.job(name, pods, work, labels, completions=pods + chance.randint(0, 2))
        until = time.monotonic() + chance.choice([0.02, 0.1, 0.5, 2]) * chance.random()
        while time.monotonic() < until:
            check_pods()
        kills += 1
        if chance.random() < 0.2:
            site.service.kill()
            site.service.start()
        else:
            site.kill_bridge()
            site.bridge.start()
            site.await_bridge()
    site.until(lambda: check_pods() or all_ended(), timeout=600)

    assert {site.view(name)["outcome"] for name in names} == {"Succeeded"}
    assert len(site.decisions("WorkloadEnded")) == len(names)
    assert site.decisions("WorkloadPreempted") and not site.decisions("WorkloadReleased")
    assert not any(job["status"].get("failed") for job in site.api.list("Job", site.name))
    given = {
        (f"{each['uid']}/{each['admission']}", node): count
        for each in site.decisions("WorkloadAdmitted")
        for node, count in each["assignment"][0]["nodes"].items()
    }
    assert most and most <= Counter(given)
    site.fairlog("audit")
