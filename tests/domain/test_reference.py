"""The engine decides as the rules do when they are followed to the letter."""

from unittest.mock import patch

from hypothesis import given

from fairlog.domain.pool import Pool
from tests.builders import time_of
from tests.domain.reference.settle import settle
from tests.domain.stories import words
from tests.domain.strategies import examples, histories


@examples(25)
@given(histories(longest=35))
def test_the_engine_agrees_with_the_reference(history):
    engine, reference = Pool(), Pool()
    for event in history:
        with patch("fairlog.domain.pool.settle", settle):
            expected = reference.handle(event, time_of(event))
        decisions = engine.handle(event, time_of(event))
        assert decisions == expected, f"{words(decisions)} instead of {words(expected)}"
