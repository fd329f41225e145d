import sys
from pathlib import Path

import fairlog
from tests.client.support import checked_team, cpus
from tests.servers.process import Process

EXAMPLE = Path(__file__).parents[2] / "examples" / "check_controller.py"
PAID = {"cost-center": "research"}


def test_the_example_passes_rejects_and_defers_work(url, tmp_path):
    freeze = tmp_path / "frozen"
    command = [sys.executable, EXAMPLE, "--url", url, "--freeze-file", freeze]
    with fairlog.Client(url, namespace="vision") as client:
        client.apply(*checked_team("vision", cpu=4))
        early = client.submit("before-the-controller", **cpus(1, labels=PAID))
        assert not early.running

        with Process(command, tmp_path / "log"):
            assert client.wait(early, "admitted", timeout=60).running

            unpaid = client.wait(client.submit("unpaid", **cpus(1)), timeout=60)
            assert (unpaid.outcome, unpaid.reason) == ("Failed", "CheckRejected")

            freeze.touch()
            frozen = client.submit("frozen", **cpus(1, labels=PAID))
            deferred = next(client.decisions(after=frozen.seq))
            assert (deferred.name, deferred.reason) == ("frozen", "CheckRetry")
            assert (deferred.until - deferred.time).total_seconds() == 60
