"""The rows of workloads: those in the pool, and those that left it last."""

from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

from fairlog.domain.decisions import (
    WorkloadAdmitted,
    WorkloadDecision,
    WorkloadEnded,
    WorkloadRepaired,
)
from fairlog.domain.events import Part, WorkloadAdopted
from fairlog.domain.model.pods import Assignment
from fairlog.domain.model.times import to_datetime
from fairlog.domain.state.changes import Changes
from fairlog.domain.state.state import State
from fairlog.domain.state.workload import PENDING, Workload, workload_key
from fairlog.projections import history, index
from fairlog.projections.describing import ended_view, live_view, passing_view
from fairlog.projections.pending import PendingChange
from fairlog.projections.reader import read_workload
from fairlog.projections.routing import Route, Routes
from fairlog.projections.store import Table
from fairlog.projections.views import Placement, Step, WorkloadState, WorkloadView
from fairlog.streams.records import Record

KEPT_ENDED = 10_000
KEPT_PLACEMENTS = 20

Leaving = dict[str, tuple[Workload, Route]]
"""By uid."""
Waits = list[tuple[str, float]]


@dataclass(eq=False, slots=True)
class _Row:
    """What is needed to write a workload's row again, beyond the pool's own state."""

    name: str
    uid: str
    history: list[Step]
    placements: list[Placement]
    state: WorkloadState | None = None
    entries: tuple[str, ...] = ()
    ended: WorkloadView | None = None

    def table(self) -> Table:
        return Table.EARLIER if "@" in self.name else Table.WORKLOADS

    def begin_with(self, workload: Workload) -> None:
        """Its history is archived. Readers still count on a first step, which says how it came."""
        # Policy 1 kept no such fact, but only an adopted workload can lack a queue.
        adopted = workload.adopted or workload.local_queue is None
        seq, time = int(workload.uid.partition(".")[0]), to_datetime(workload.created_at)
        kind = "WorkloadAdopted" if adopted else "WorkloadQueued"
        self.history.append(Step(seq=seq, time=time, type=kind))
        if workload.assignment:
            self.place(workload.admission, to_datetime(workload.admitted_at), workload.assignment)

    def place(self, admission: int, time: datetime, assignment: Assignment) -> None:
        if not any(entry.nodes for entry in assignment):
            return
        placements = self.placements
        if placements and placements[-1].admission == admission:
            time = placements.pop().time
        placements.append(Placement(admission=admission, time=time, assignment=assignment))
        del placements[:-KEPT_PLACEMENTS]


class Workloads:
    def __init__(
        self, state: State, stored: Mapping[Table, Mapping[str, bytes]], change: PendingChange
    ) -> None:
        self.counts: Counter[WorkloadState] = Counter()
        self._state = state
        self._change = change
        self._routes = Routes(state)
        self._rows: dict[str, _Row] = {}
        # Elements apart from the rest, or one sweep would push out everybody else's ended work.
        self._ended: tuple[deque[_Row], deque[_Row]] = deque(), deque()
        self._just_ended: list[_Row] = []
        self._stale: set[str] = set()
        for table in Table.WORKLOADS, Table.EARLIER:
            for name, data in stored[table].items():
                self._take_over(name, read_workload(data))
        self._keep_ended()

    def _take_over(self, name: str, view: WorkloadView) -> None:
        row = _Row(name, view.uid, view.history, view.placements, view.state)
        if view.state is WorkloadState.ENDED:
            row.ended, order = view, None
            self._just_ended.append(row)
        else:
            workload = self._state.workloads[name]
            order = _line_order(workload, self._routes.of(workload))
        row.entries = index.entries_of(name, view, order)
        self.counts[view.state] += 1
        if row.table() is Table.WORKLOADS:
            self._rows[name] = row

    def before(self, record: Record) -> Leaving:
        """Take hold of the workloads that an entry ends, while the pool still has them."""
        leaving = {}
        for decision in record.decisions:
            if type(decision) is WorkloadEnded:
                key = workload_key(decision.namespace, decision.name)
                if workload := self._state.workloads.get(key):
                    leaving[workload.uid] = workload, self._routes.now(workload)
        return leaving

    def after(self, record: Record, leaving: Leaving) -> Waits:
        """Note an entry that was applied. Gives the queue and the wait of each admission."""
        waits: Waits = []
        # A Batch may end a workload and use its name again, so its parts are taken in order.
        parts, done = record.applied_parts(), 0
        for decision in record.decisions:
            if isinstance(decision, WorkloadDecision):
                while done < len(parts) and (decision.part is None or done <= decision.part):
                    self._note_report(record, parts[done])
                    done += 1
                self._note_decision(record, decision, leaving, waits)
        for part in parts[done:]:
            self._note_report(record, part)
        if self._just_ended:
            self._keep_ended()
        return waits

    def update(self, changes: Changes) -> None:
        """Write the row of each workload in the pool that may have changed."""
        workloads = self._state.workloads
        stale, self._stale = self._stale.union(changes.workloads, self._routes.moved()), set()
        live = {workloads[key] for key in stale if key in workloads}
        arrays = {workload_key(each.namespace, each.array) for each in live if each.array}
        for workload in live.union(workloads[key] for key in arrays if key in workloads):
            row, route = self._row(workload.key, workload.uid), self._routes.of(workload)
            if not row.history:
                row.begin_with(workload)
            view = live_view(self._state, workload, route, row.history)
            self._put(row, view, _line_order(workload, route))

    def _note_report(self, record: Record, report: Part) -> None:
        if not isinstance(report, history.Report):
            return
        key = workload_key(report.namespace, report.name)
        if isinstance(report, WorkloadAdopted) and (adopted := self._state.workloads.get(key)):
            row = self._row(key, adopted.uid)
            row.place(1, to_datetime(adopted.admitted_at), adopted.assignment or [])
        if (known := self._rows.get(key)) and not known.ended:
            history.add_report(known.history, history.reported(record, report))
            self._stale.add(key)

    def _note_decision(
        self, record: Record, decision: WorkloadDecision, leaving: Leaving, waits: Waits
    ) -> None:
        key = workload_key(decision.namespace, decision.name)
        row = self._row(key, decision.uid)
        if type(decision) is WorkloadAdmitted:
            waits.append((decision.cluster_queue, _waited(row.history, decision.time)))
        history.add(row.history, history.decided(decision))
        self._stale.add(key)
        if type(decision) is WorkloadAdmitted or type(decision) is WorkloadRepaired:
            row.place(decision.admission, decision.time, decision.assignment)
        elif type(decision) is WorkloadEnded:
            if known := leaving.get(decision.uid):
                row.ended = ended_view(self._state, *known, row.history, decision)
            else:
                row.ended = passing_view(record, row.history, decision)
            self._put(row, row.ended, None)
            self._just_ended.append(row)

    def _row(self, key: str, uid: str) -> _Row:
        row = self._rows.get(key)
        if row is not None and row.uid != uid:
            self._remove(row)
            if row.ended:
                row.name = index.earlier_name(key, row.uid)
                self._put(row, row.ended, None)
            row = None
        if row is None:
            row = self._rows[key] = _Row(key, uid, [], [])
        return row

    def _put(self, row: _Row, view: WorkloadView, order: str | None) -> None:
        view.placements = row.placements
        entries = index.entries_of(row.name, view, order)
        self._change.index.replace(row.entries, entries)
        self._change.put(row.table(), row.name, view)
        if row.state:
            self.counts[row.state] -= 1
        self.counts[view.state] += 1
        row.state, row.entries = view.state, entries

    def _remove(self, row: _Row) -> None:
        self._change.index.replace(row.entries, ())
        self._change.put(row.table(), row.name, None)
        self._rows.pop(row.name, None)
        if row.state:
            self.counts[row.state] -= 1
        row.state, row.entries = None, ()

    def _keep_ended(self) -> None:
        # In an order that the stored rows give again after a restart.
        for row in sorted(self._just_ended, key=lambda row: (row.history[-1].seq, row.uid)):
            assert row.ended
            kept = self._ended[row.ended.array is not None]
            kept.append(row)
            if len(kept) > KEPT_ENDED:
                self._remove(kept.popleft())
        self._just_ended.clear()


def _line_order(workload: Workload, route: Route) -> str | None:
    if route.refusal or workload.phase != PENDING:
        return None
    return index.line_order(workload.priority, workload.created_at, workload.order)


def _waited(steps: list[Step], now: datetime) -> float:
    queued = history.latest(steps, "WorkloadQueued")
    return (now - queued.time).total_seconds() if queued else 0.0
