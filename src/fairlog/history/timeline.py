"""All that happened to one workload, from its records in the journal."""

from contextlib import aclosing
from dataclasses import dataclass, field

from fairlog.domain.decisions import WorkloadDecision
from fairlog.domain.events import Arrival, WorkloadAdopted, WorkloadEvent
from fairlog.domain.explanation import Moment
from fairlog.domain.state.workload import workload_key
from fairlog.projections import history as steps
from fairlog.projections.views import Step
from fairlog.streams.journal import History
from fairlog.streams.records import Record, read_record

_TOLD = {
    "WorkloadQueued": "queued",
    "WorkloadAdopted": "adopted, already running",
    "QuotaReserved": "reserved quota, to await its checks",
    "CheckReported": "a check answered",
    "WorkloadAdmitted": "admitted",
    "WorkloadStarted": "its pods started",
    "WorkloadPreempted": "preempted",
    "WorkloadEvicted": "evicted",
    "WorkloadWithdrawn": "told to stop, since it was cancelled",
    "WorkloadStopped": "its pods stopped",
    "WorkloadReleased": "released, though nobody reported that it stopped",
    "WorkloadFinished": "its pods finished",
    "WorkloadCancelled": "cancelled",
    "PodsFinished": "some of its pods finished",
    "PodsReleased": "gave back their quota",
    "WorkloadDeferred": "left the line to back off",
    "WorkloadSuspended": "suspended",
    "WorkloadEnded": "ended",
    "HoldPlaced": "had room kept for it while its victims stop",
    "HoldDropped": "lost the room that was kept for it",
    "SuspendRequested": "was asked to be suspended",
    "ResumeRequested": "was asked to be resumed",
    "EvictionRequested": "was asked to be evicted",
    "PriorityChanged": "its priority changed",
}


@dataclass
class Life:
    """The steps of the latest workload of one name, up to the entry `seq`."""

    key: str
    seq: int = 0
    uid: str = ""
    outcome: str | None = None
    steps: list[Step] = field(default_factory=list)

    async def follow(self, history: History, pool: str, until: int) -> None:
        if self.seq >= until:
            return
        name = b'"%b"' % self.key.partition("/")[2].encode()
        async with aclosing(history.mentioning(pool, name, self.seq, until)) as batches:
            async for batch in batches:
                for data in batch:
                    self._read(read_record(data))
        self.seq = until

    def _read(self, record: Record) -> None:
        for place, part in enumerate(record.applied_parts()):
            if not (isinstance(part, WorkloadEvent) and self._is_named(part)):
                continue
            if isinstance(part, Arrival):
                self.uid, self.outcome, self.steps = f"{record.seq}.{place}", None, []
            if isinstance(part, WorkloadAdopted) or not isinstance(part, Arrival):
                assert isinstance(part, steps.Report)
                self._report(steps.reported(record, part))
        for decision in record.decisions:
            if isinstance(decision, WorkloadDecision) and decision.uid == self.uid:
                self.steps.append(steps.decided(decision))
                self.outcome = getattr(decision, "outcome", None)

    def _is_named(self, event: WorkloadEvent) -> bool:
        return workload_key(event.namespace, event.name) == self.key

    def _report(self, step: Step) -> None:
        latest = self.steps[-1:]
        steps.add_report(latest, step)
        self.steps[-1:] = latest

    def moments(self) -> list[Moment]:
        return [
            Moment(seq=step.seq, time=step.time, type=step.type, message=self.told(step))
            for step in self.steps
        ]

    def told(self, step: Step) -> str:
        text = _TOLD.get(step.type, step.type)
        if step.type == "WorkloadAdmitted" and (step.admission or 0) > 1:
            text += f" again (admission {step.admission})"
        elif step.type == "WorkloadEnded":
            text += f": {self.outcome}"
        text += f" by {step.preemptor}" if step.preemptor else ""
        text += f" ({step.reason})" if step.reason else ""
        return f"{text}: {step.message}" if step.message else text
