"""The conformance suite's own runners, on `fairlog decide`, wherever a checkout has them."""

import shlex
import subprocess
import sys

import pytest

from tests.shared import SHARED, needs_shared

SUITE = SHARED / "conformance"
RUN_TO_REST = ("must-terminate.jsonl", "reports.jsonl")


@needs_shared
@pytest.mark.parametrize("runner", ["check", "at-rest"])
def test_every_case_passes(runner):
    files = [f for f in SUITE.glob("*.jsonl*") if (f.name in RUN_TO_REST) == (runner == "at-rest")]
    command = shlex.join([sys.executable, "-m", "fairlog"])
    arguments = [sys.executable, SUITE / runner, "--command", command, *sorted(files)]
    run = subprocess.run(arguments, capture_output=True, text=True, check=False)
    assert run.returncode == 0, run.stdout + run.stderr
