import pytest

from fairlog.streams import replay


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    """A checkpoint for every few hundred entries."""
    monkeypatch.setattr(replay, "CHECKPOINT_BYTES", 200_000)
