"""The engine decides as the rules do when they are followed to the letter."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairlog.domain.pool import Pool
from tests.builders import time_of
from tests.domain.reference.settle import settle
from tests.domain.stories import words
from tests.domain.strategies import examples, histories

pytestmark = pytest.mark.patches_the_engine

POOLS = {
    "quota alone": {"never": {"kueue", "nodes"}},
    "nodes": {"always": {"nodes"}, "never": {"kueue"}},
    "as Kueue": {"always": {"kueue"}},
}


@pytest.fixture(autouse=True, scope="module")
def _with_no_budget():
    with patch("fairlog.domain.scheduling.planner.MOST_MIXES_SEARCHED", 1000):
        yield


@pytest.mark.parametrize("features", POOLS.values(), ids=POOLS)
@examples(100)
@given(data=st.data())
def test_the_engine_agrees_with_the_reference(features, data):
    engine, reference = Pool(), Pool()
    for event in data.draw(
        histories(longest=40, may=("relatives", "updates", "loans"), **features)
    ):
        with patch("fairlog.domain.pool.settle", settle):
            expected = reference.handle(event, time_of(event))
        decisions = engine.handle(event, time_of(event))
        assert decisions == expected, f"{words(decisions)} instead of {words(expected)}"
