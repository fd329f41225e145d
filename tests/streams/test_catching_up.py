from hypothesis import given
from hypothesis import strategies as st

from fairlog.domain import snapshot
from fairlog.domain.pool import Pool
from tests.builders import time_of
from tests.domain.strategies import examples, histories


def check_catching_up(events, start, end):
    straight, other, entries = Pool(), Pool(), []
    for event in events[:start]:
        assert other.handle(event, time_of(event)) == straight.handle(event, time_of(event))
    for event in events[start:end]:
        decisions = straight.handle(event, time_of(event))
        entries.append((event, straight.clock, decisions))
    with other.catching_up():
        for entry in entries:
            other.fold(*entry)
        assert snapshot.dump(other) == snapshot.dump(straight)
    for event in events[end:]:
        assert other.next_deadline() == straight.next_deadline()
        assert other.handle(event, time_of(event)) == straight.handle(event, time_of(event))


@examples(25)
@given(histories(), st.integers(0, 30), st.integers(0, 40))
def test_a_pool_that_caught_up_decides_as_one_that_ran_through(events, start, length):
    check_catching_up(events, start, start + length)
