"""The wall clock, which the domain never reads."""

import time


def now() -> int:
    """In microseconds since the epoch."""
    return time.time_ns() // 1000
