"""The window of applied event ids, which makes publishing idempotent."""

from collections import deque
from zlib import crc32

import msgspec

from fairlog.domain.events import Event
from fairlog.domain.limits import REMEMBERED_IDS

_encode = msgspec.json.Encoder(order="sorted").encode


def fingerprint(event: Event) -> int:
    """A retry may be stamped anew, or name its pool another way, and is still the same event."""
    if event.time or event.pool:
        event = msgspec.structs.replace(event, time=None, pool=None)
    return crc32(_encode(event))


class IdWindow:
    def __init__(self) -> None:
        self.recent: deque[str | None] = deque()  # one for each applied event
        self.seen: dict[str, tuple[int, int]] = {}  # to its seq and fingerprint

    def remember(self, event: Event, seq: int) -> None:
        if event.id is not None:
            self.seen[event.id] = (seq, fingerprint(event))
        self.recent.append(event.id)
        if len(self.recent) > REMEMBERED_IDS and (oldest := self.recent.popleft()) is not None:
            self.seen.pop(oldest, None)

    def repeat_of(self, event: Event) -> int | None:
        known = None if event.id is None else self.seen.get(event.id)
        return known[0] if known and known[1] == fingerprint(event) else None
