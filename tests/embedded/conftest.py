from tests.streams.conftest import frequent_checkpoints

__all__ = ["frequent_checkpoints"]
