"""How long each worker has been silent while the service was there to hear it.

Every API process puts the heartbeats that it hears, and a pulse of its own, on one ordered
channel that all of them read. Silence is counted in pulses and never by a clock. A process that
is down, frozen or cut off from Kafka does not pulse, so an outage does not count.
"""

from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from msgspec import Struct

PULSE_SECONDS = 0.5
"""The least time between two pulses of one process."""
ABSENCE_SECONDS = 300
"""How long a worker has, beyond its lease, to leave an API process that has gone for another."""


class Registration(NamedTuple):
    pool: str
    node: str
    label: str


class Sign(Struct, omit_defaults=True):
    """A worker's heartbeat as an API process heard it, or else that process's own pulse."""

    version: int
    process: str
    worker: Registration | None = None


class _Heard(NamedTuple):
    by: str
    their_pulses: int
    our_pulses: int


class Silence:
    def __init__(self, process: str) -> None:
        self._process = process
        self._pulses: Counter[str] = Counter()
        self._heard: dict[Registration, _Heard] = {}

    def note(self, sign: Sign) -> None:
        if sign.worker is None:
            self._pulses[sign.process] += 1
        else:
            self._heard[sign.worker] = self._now(sign.process)

    def seconds(self, worker: Registration) -> float:
        """At least this long. One that was never heard is silent from the first asking."""
        heard = self._heard.setdefault(worker, self._now(self._process))
        # The first pulse may have followed the heartbeat at once.
        theirs = self._pulses[heard.by] - heard.their_pulses - 1
        ours = self._pulses[self._process] - heard.our_pulses - 1
        return max(0, theirs * PULSE_SECONDS, ours * PULSE_SECONDS - ABSENCE_SECONDS)

    def keep_only(self, workers: Container[Registration]) -> None:
        self._heard = {worker: heard for worker, heard in self._heard.items() if worker in workers}

    def _now(self, process: str) -> _Heard:
        return _Heard(process, self._pulses[process], self._pulses[self._process])
