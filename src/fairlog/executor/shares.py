"""All that is placed on one node: listed once, and then followed decision by decision."""

import asyncio
from collections import defaultdict
from contextlib import aclosing

from fairlog.api.leases import Heartbeat
from fairlog.domain import decisions as d
from fairlog.executor import placement
from fairlog.executor.lease import Lease
from fairlog.executor.reports import report
from fairlog.executor.runner import Admission, Pod
from fairlog.executor.share import Share
from fairlog.executor.site import Site
from fairlog.projections.views import WorkloadState
from fairlog.streams.errors import Unavailable

_RELEASES = (
    d.WorkloadQueued,
    d.WorkloadReleased,
    d.WorkloadDeferred,
    d.WorkloadSuspended,
    d.WorkloadEnded,
)


class Shares:
    def __init__(self, site: Site, tasks: asyncio.TaskGroup) -> None:
        self.all: set[Share] = set()
        self.seq = 0
        """How far the journal has been followed. A listing from before it would mislead."""
        self._site = site
        self._node = site.machine.name
        self._tasks = tasks
        self._current: dict[str, Share] = {}
        """By uid, those that are not released."""

    async def recover(self) -> None:
        found: dict[Admission, list[Pod]] = defaultdict(list)
        for pod in await self._site.runner.recover():
            found[pod.admission].append(pod)
        for admission in sorted(found, key=lambda admission: admission.time):
            self._add(admission, found[admission])

    async def follow(self) -> None:
        await self._catch_up()
        async with aclosing(self._site.client.decisions(after=self.seq)) as decisions:
            async for decision in decisions:
                self.seq = decision.seq
                if isinstance(decision, d.WorkloadDecision):
                    self._obey(decision)

    def confirm(self, beat: Heartbeat, sent_at: float, lease: Lease) -> bool:
        """Renew what it names, and stop the rest. False if it came too early for some of them."""
        running = {(each.uid, each.admission): each for each in beat.running}
        current = True
        for share in self._current.values():
            if found := running.get((share.admission.uid, share.admission.number)):
                share.confirm(found, sent_at, lease)
            elif share.placement and share.placement.seq > beat.seq:
                current = False
            elif not share.told_to_stop:
                share.order_stop("the scheduler no longer has it running")
        self._site.stir()
        return current

    def release_all(self) -> None:
        for uid in list(self._current):
            self._release(uid)

    async def _catch_up(self) -> None:
        page = await self._site.client.workloads(node=self._node)
        if page.seq < self.seq:
            raise Unavailable("the service's views are behind its journal")
        self.seq = page.seq
        placed = set()
        for view in page.items:
            if (found := placement.listed(self._node, view, page.seq)) and found.pods:
                placed.add(view.uid)
                share = self._place(found)
                if view.state is WorkloadState.STOPPING:
                    share.order_stop(view.reason or "it was told to")
        for uid in self._current.keys() - placed:
            self._release(uid)

    def _obey(self, decision: d.WorkloadDecision) -> None:
        share = self._current.get(decision.uid)
        if share and decision.time < share.admission.time:
            return  # a later page of the listing was ahead of the stream
        if isinstance(decision, d.WorkloadAdmitted):
            if placement.is_on(self._node, decision.assignment):
                self._place(placement.decided(self._node, decision))
        elif share and isinstance(decision, d.StopOrder):
            share.order_stop(_why(decision))
        elif share and isinstance(decision, _RELEASES):
            self._release(decision.uid)

    def _place(self, found: placement.Placement) -> Share:
        share = self._current.get(found.admission.uid)
        if share is None or share.admission != found.admission:
            share = self._add(found.admission, [])
        share.place(found)
        if self._site.leaving:
            share.halt("the worker is leaving")
        self._site.heartbeat_wanted.set()
        return share

    def _add(self, admission: Admission, recovered: list[Pod]) -> Share:
        self._release(admission.uid)
        share = self._current[admission.uid] = Share(self._site, admission, recovered)
        self.all.add(share)
        self._tasks.create_task(self._see_through(share))
        return share

    def _release(self, uid: str) -> None:
        if share := self._current.pop(uid, None):
            share.release()

    async def _see_through(self, share: Share) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(share.run())
            reporting = tasks.create_task(report(self._site, share))
            await self._site.until(lambda: share.released)
            reporting.cancel()
        # Only now: until its release, a restart without the record would run it again.
        for pod in share.pods:
            await self._site.runner.forget(pod)
        self.all.remove(share)
        self._site.stir()


def _why(order: d.StopOrder) -> str:
    if isinstance(order, d.WorkloadPreempted):
        return f"preempted by {order.preemptor or 'a quota change'} ({order.reason})"
    return f"evicted ({order.reason})" if isinstance(order, d.WorkloadEvicted) else "cancelled"
