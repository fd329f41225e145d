"""The pool's workloads, listed once and then kept current by its decisions.

Views would do, but they trail the journal by up to a quarter of a second, three times for each job.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from msgspec.structs import replace

from fairlog.client.asynchronous import AsyncClient
from fairlog.client.errors import Rejected
from fairlog.domain import decisions as d
from fairlog.domain import events as e
from fairlog.domain.model.errors import Code
from fairlog.domain.model.pods import Assignment, PodSet
from fairlog.kubernetes import marks
from fairlog.kubernetes.mirror import Key
from fairlog.kubernetes.outages import RETRY_SECONDS
from fairlog.projections.views import WorkloadState, WorkloadView
from fairlog.protocol.wire import HISTORY_CHANGED
from fairlog.streams.errors import NotFound, Unavailable

_VIEW_POLL_SECONDS = 0.05
_PATIENCE_SECONDS = 60.0
_NOT_HOLDING = {
    d.WorkloadQueued: WorkloadState.PENDING,
    d.WorkloadDeferred: WorkloadState.DEFERRED,
    d.WorkloadSuspended: WorkloadState.SUSPENDED,
    d.WorkloadEnded: WorkloadState.ENDED,
}


@dataclass
class Workload:
    namespace: str
    name: str
    uid: str
    seq: int = 0
    """Decisions up to this entry were in its view."""
    state: WorkloadState = WorkloadState.PENDING
    admission: int = 0
    assignment: Assignment = field(default_factory=list)
    cluster_queue: str | None = None
    started: bool = False
    reason: str | None = None
    preemptor: str | None = None
    outcome: str | None = None
    changed_at: float = field(default_factory=time.monotonic)
    # What was asked for, which no decision tells. It is unknown while there are no pod sets.
    pod_sets: list[PodSet] = field(default_factory=list)
    queue: str | None = None
    priority: int = 0
    labels: dict[str, str] = field(default_factory=dict)
    created_at: datetime | None = None

    @property
    def key(self) -> Key:
        return self.namespace, self.name

    @property
    def owner(self) -> str | None:
        """The uid of its object, unless it was submitted in some other way."""
        return self.labels.get(marks.OWNER)

    @property
    def run(self) -> str:
        """What marks a job and its pods as those of its latest admission."""
        return f"{self.uid}/{self.admission}"

    @property
    def runs_as_adopted(self) -> bool:
        return marks.ADOPTED in self.labels and self.admission == 1

    @property
    def about(self) -> dict[str, Any]:
        """The keys of an event that is void if the workload has been admitted again since."""
        named = {"name": self.name, "namespace": self.namespace, "uid": self.uid}
        return named | ({"admission": self.admission} if self.assignment else {})

    def follow(self, decision: d.WorkloadDecision) -> None:
        match decision:
            case d.WorkloadAdmitted() | d.QuotaReserved():
                admitted = isinstance(decision, d.WorkloadAdmitted)
                self.state = WorkloadState.RUNNING if admitted else WorkloadState.RESERVED
                self.admission, self.assignment = decision.admission, decision.assignment
                self.cluster_queue = decision.cluster_queue
                self.started, self.reason, self.preemptor = False, None, None
            case d.StopOrder():
                self.state = WorkloadState.STOPPING
                self.admission, self.assignment = decision.admission, decision.assignment
                self.reason = getattr(decision, "reason", d.Reason.CANCELLED)
                self.preemptor = getattr(decision, "preemptor", None)
            case d.PodsReleased():
                self.assignment = decision.assignment
            case _ if type(decision) in _NOT_HOLDING:
                self.state, self.assignment = _NOT_HOLDING[type(decision)], []
                self.changed_at = time.monotonic()
                if isinstance(decision, d.WorkloadEnded):
                    self.outcome, self.reason = decision.outcome, decision.reason

    def note(self, event: e.WorkloadEvent) -> None:
        """Take in an event of ours that was accepted."""
        match event:
            case e.WorkloadSubmitted() | e.WorkloadAdopted():
                self.pod_sets, self.queue, self.labels = event.pod_sets, event.queue, event.labels
                self.created_at, self.priority = event.created_at, event.priority
            case e.PriorityChanged():
                self.priority = event.priority
            case e.WorkloadUpdated():
                self.pod_sets = event.pod_sets or self.pod_sets
                self.queue = event.queue or self.queue
                self.labels = event.labels or self.labels
            case e.PodsFinished(permanent=True):
                self.pod_sets = [
                    replace(each, count=each.count - event.count * (each.name == event.pod_set))
                    for each in self.pod_sets
                ]
            case e.WorkloadStarted() if event.admission == self.admission:
                self.started = True


def _from_view(view: WorkloadView) -> Workload:
    return Workload(
        namespace=view.namespace,
        name=view.name,
        uid=view.uid,
        seq=view.history[-1].seq,
        state=view.state,
        admission=view.admission,
        assignment=view.assignment or [],
        cluster_queue=view.cluster_queue,
        started=view.started,
        reason=view.reason,
        preemptor=view.history[-1].preemptor,
        outcome=view.outcome,
        pod_sets=view.pod_sets,
        queue=view.queue,
        priority=view.priority,
        labels=view.labels,
        created_at=view.created_at,
    )


class PoolMirror:
    """Good for one connection: after `Unavailable` nobody knows what was applied, so list again."""

    def __init__(self, client: AsyncClient, changed: Callable[[Workload], None]) -> None:
        self.client = client
        self.workloads: dict[Key, Workload] = {}
        self.sent = 0
        self._changed = changed
        self._position = (0, 0)
        self._moved = asyncio.Event()

    @property
    def seq(self) -> int:
        return self._position[0]

    async def load(self) -> None:
        # A view from before the last leader's last events would have us undo them.
        barrier = (await self.client.publish(e.Tick())).seq
        while (listing := await self.client.workloads()).seq < barrier:
            await asyncio.sleep(RETRY_SECONDS)
        self.workloads = {(view.namespace, view.name): _from_view(view) for view in listing.items}
        self._position = (listing.seq, 0)

    async def run(self) -> None:
        try:
            await self._follow_decisions()
        except Rejected as refusal:
            if refusal.code != HISTORY_CHANGED:
                raise
            raise Unavailable("the pool's history has changed") from None

    async def _follow_decisions(self) -> None:
        async with aclosing(self.client.decisions(after=self.seq)) as decisions:
            async for decision in decisions:
                if isinstance(decision, d.WorkloadDecision):
                    self._follow(decision)
                self._position = _position_of(decision)
                self._moved.set()

    async def get(self, key: Key) -> Workload | None:
        """The workload of this name, with what it asked for."""
        while (workload := self.workloads.get(key)) and not workload.pod_sets:
            if workload.state is WorkloadState.ENDED:
                return None
            if (seen := await self.look_up(key)) and seen.uid == workload.uid:
                workload.pod_sets, workload.queue = seen.pod_sets, seen.queue
                workload.labels, workload.created_at = seen.labels, seen.created_at
            else:
                await asyncio.sleep(_VIEW_POLL_SECONDS)
        return workload

    async def look_up(self, key: Key) -> Workload | None:
        """By its view, which also knows those that ended before the list was made."""
        try:
            return _from_view((await self.client.workload("/".join(key))).item)
        except NotFound:
            return None

    async def send(self, *events: e.Part) -> None:
        """All or none. Returns once the mirror shows their effect. Raises Rejected."""
        before = self.seq
        receipt = await self.client.publish(
            events[0] if len(events) == 1 else e.Batch(events=list(events))
        )
        if receipt.seq <= before:
            raise Unavailable("the pool's history has changed")
        self.sent += 1
        if receipt.decisions:
            await self._reach(_position_of(receipt.decisions[-1]))
        for event in events:
            if not isinstance(event, e.WorkloadEvent):
                continue
            if isinstance(event, e.WorkloadAdopted):
                await self._find_adopted((event.namespace, event.name), receipt.seq)
            if workload := self.workloads.get((event.namespace, event.name)):
                workload.note(event)
                self._changed(workload)

    async def _find_adopted(self, key: Key, seq: int) -> None:
        """An adoption causes no decision, so only its view can tell its uid."""
        while not (seen := await self.look_up(key)) or seen.seq < seq:
            await asyncio.sleep(_VIEW_POLL_SECONDS)
        if key not in self.workloads or self.workloads[key].uid != seen.uid:
            self.workloads[key] = seen

    async def _reach(self, position: tuple[int, int]) -> None:
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while self._position < position:
                    self._moved.clear()
                    await self._moved.wait()
        except TimeoutError:
            raise Unavailable("the stream of decisions has stalled") from None

    def _follow(self, decision: d.WorkloadDecision) -> None:
        key = decision.namespace, decision.name
        workload = self.workloads.get(key)
        if workload and decision.seq <= workload.seq:
            return
        if workload is None or workload.uid != decision.uid:
            workload = self.workloads[key] = Workload(*key, decision.uid)
        workload.follow(decision)
        self._changed(workload)


def _position_of(decision: d.Decision) -> tuple[int, int]:
    return decision.seq, int(decision.id.rpartition("/")[2])


def is_outdated(rejection: Rejected) -> bool:
    """Whether the event only came too late, so that a decision will tell what to do instead."""
    late = (Code.STALE, Code.WRONG_STATE, Code.UNKNOWN_WORKLOAD, Code.ALREADY_EXISTS)
    return rejection.code in late
