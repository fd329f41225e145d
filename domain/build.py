"""Which build of the scheduler is installed."""

from importlib.util import find_spec


def is_compiled() -> bool:
    """Whether it was installed with FAIRLOG_COMPILE=1. The name is that of setup.py's group."""
    return find_spec("fairlog.domain.compiled__mypyc") is not None
