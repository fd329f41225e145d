"""Changes that have not been written yet. What comes and goes meanwhile costs the store nothing."""

from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from fairlog.domain.model.pods import keeping_rank_order
from fairlog.projections.store import KEPT_DECISIONS, Change, Table
from fairlog.projections.views import View, WorkloadView, encode_view
from fairlog.streams.records import Record


class Delta:
    """Entries to add to a sorted set, and to remove from it."""

    def __init__(self) -> None:
        self.added: set[str] = set()
        self.removed: set[str] = set()

    def replace(self, old: Iterable[str], new: Iterable[str]) -> None:
        added, removed = self.added, self.removed
        for entry in old:
            if entry in added:
                added.remove(entry)
            else:
                removed.add(entry)
        for entry in new:
            if entry in removed:
                removed.remove(entry)
            else:
                added.add(entry)

    def take(self) -> tuple[list[str], list[str]]:
        taken = list(self.added), list(self.removed)
        self.added, self.removed = set(), set()
        return taken


class PendingChange:
    def __init__(self, before: bytes | None) -> None:
        self.index = Delta()
        self.samples = Delta()
        self._before = before
        self._rows: dict[tuple[Table, str], View | None] = {}
        # Each has a decision at least, so these hold all that the store will keep.
        self._deciding: deque[Record] = deque(maxlen=KEPT_DECISIONS)

    def put(self, table: Table, name: str, view: View | None) -> None:
        """Replace a row, or with None remove it."""
        self._rows[table, name] = view

    def add_decisions(self, record: Record) -> None:
        self._deciding.append(record)

    def take(self, summary: View) -> Change:
        change = Change(self._before, encode_view(summary))
        for (table, name), view in self._rows.items():
            if view is None:
                change.rows_removed.append((table, name))
            else:
                change.rows[table][name] = encode_view(
                    _in_rank_order(view) if type(view) is WorkloadView else view
                )
        change.index, change.index_removed = self.index.take()
        change.samples, change.samples_removed = self.samples.take()
        change.decisions = self._latest_decisions()
        self._before, self._rows = change.summary, {}
        self._deciding.clear()
        return change

    def _latest_decisions(self) -> list[bytes]:
        newest_first: list[bytes] = []
        while self._deciding and len(newest_first) < KEPT_DECISIONS:
            newest_first += reversed(self._deciding.pop().encoded_decisions())
        return newest_first[:KEPT_DECISIONS][::-1]


def _in_rank_order(view: WorkloadView) -> WorkloadView:
    """A copy whose nodes the encoder will not sort."""
    placed = view.placements or (view.assignment and view.nodes())
    if not (placed or view.hold or view.booking):
        return view
    booking = view.booking
    return replace(
        view,
        assignment=view.assignment and keeping_rank_order(view.assignment),
        hold=view.hold and keeping_rank_order(view.hold),
        booking=booking and replace(booking, assignment=keeping_rank_order(booking.assignment)),
        placements=[
            replace(each, assignment=keeping_rank_order(each.assignment))
            for each in view.placements
        ],
    )
