"""Exit statuses. Typer itself gives 2 for a wrong command line and 130 for Ctrl-C."""

from fairlog.domain.errors import FairlogError

FAILED = 1
BROKEN_PIPE = 141  # what a shell shows for any program that `| head` cut short


def status_for(error: FairlogError) -> int:
    return FAILED
