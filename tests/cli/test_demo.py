import re

import fairlog
from tests.servers.process import Process, free_port
from tests.service.running import FAIRLOG


def test_the_demo_borrows_reclaims_preempts_and_audits(offline):
    story = offline("demo --export demo.jsonl")

    assert "a100: nvidia.com/gpu 24/8" in story
    assert re.search(r"preempted by speech/transcribe.*InCohortReclamation", story)
    assert re.search(r"vision/\S+ preempted by vision/hotfix.*InClusterQueue", story)
    assert re.search(r"preempted by ranking/nightly.*InCohortReclamation", story)
    assert story.count("ended: Succeeded") == 9
    head = re.search(r"chain: (\w+)", story)[1]
    offline(f"audit demo.jsonl --expect-head {head}")


def test_the_served_demo_has_traffic_and_cleans_up(tmp_path):
    port, scratch = free_port(), tmp_path / "scratch"
    scratch.mkdir()
    command = [*FAIRLOG, "demo", "--serve", "--port", port]
    with Process(command, tmp_path / "log", {"TMPDIR": str(scratch)}) as demo:
        demo.wait_until(lambda: "live page" in demo.output)
        with fairlog.Client(f"127.0.0.1:{port}") as client:
            seen = set()
            for decision in client.decisions(after=0):
                seen.add(type(decision).__name__)
                if getattr(decision, "admission", 0) > 1 or "WorkloadEnded" in seen:
                    break
            assert "WorkloadPreempted" in seen
            parents = {cohort.name: cohort.parent for cohort in client.cohorts().items}
            assert parents == {"company": None, "product": "company", "research": "company"}
            assert any(node.pods for node in client.nodes().items)
        assert demo.terminate() == 0
    assert "Traceback" not in demo.output
    assert list(scratch.iterdir()) == []
