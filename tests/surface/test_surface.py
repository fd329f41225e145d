import pytest

from tests.surface.listing import current, promised


@pytest.fixture(scope="module")
def surface():
    return current()


def test_nothing_that_was_promised_has_gone(surface):
    assert sorted(promised() - surface) == []


def test_nothing_is_public_by_accident(surface):
    assert sorted(surface - promised()) == [], "if it is meant, run python -m tests.surface"
