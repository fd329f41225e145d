"""`make compiled` runs this, with the compiled build on PYTHONPATH and the source behind it."""

import os
import subprocess
import sys

import pytest

from fairlog.domain.build import is_compiled
from tests.compiled.digests import digests

SEEDS = 50


def on_the_source(*arguments):
    env = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    return subprocess.check_output([sys.executable, *map(str, arguments)], env=env, text=True)


def test_the_two_builds_are_told_apart():
    assert is_compiled()
    assert "compiled" not in on_the_source("-m", "fairlog", "--version")


@pytest.mark.parametrize("batch", range(6 * int(os.environ.get("PROPERTY_SCALE", "1"))))
def test_it_decides_stores_explains_and_projects_as_the_source_does(batch):
    seeds = range(batch * SEEDS, (batch + 1) * SEEDS)
    expected = on_the_source("-m", "tests.compiled.digests", seeds.start, seeds.stop)
    assert [line for seed in seeds for line in digests(seed)] == expected.splitlines()
