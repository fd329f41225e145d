"""The one mechanism behind every deadline. Deadlines are derived from facts, and never stored."""

from typing import Final

from sortedcontainers import SortedList

WORKLOAD: Final = "Workload"
PROTECTION: Final = "Protection"


class Timers:
    """A timer is named by a kind (one of the above, or a member's) and a name."""

    def __init__(self) -> None:
        self._due: dict[tuple[str, str], int] = {}
        self._order: SortedList[tuple[int, str, str]] = SortedList()
        self.first: int | None = None

    def set(self, kind: str, name: str, due: int | None) -> None:
        before = self._due.pop((kind, name), None)
        if before is not None:
            self._order.remove((before, kind, name))
        if due is not None:
            self._due[kind, name] = due
            self._order.add((due, kind, name))
        if due != before:
            self.first = self._order[0][0] if self._due else None

    def get(self, kind: str, name: str) -> int | None:
        return self._due.get((kind, name))

    def due(self, kind: str, now: int) -> list[str]:
        if self.first is None or self.first > now:
            return []
        reached = self._order.irange(maximum=(now + 1, "", ""))
        return [name for _, its_kind, name in reached if its_kind == kind]
