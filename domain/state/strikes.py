"""Which pending workloads are urgent: those that have twice preempted somebody who now waits."""

from bisect import insort

from fairlog.domain.state.workload import URGENT_STRIKES, Identity, LineRank, Workload


class Urgency:
    def __init__(self, workloads: dict[str, Workload]) -> None:
        self._workloads = workloads
        self.victims_waiting: dict[Identity, int] = {}
        self.urgent: dict[str, Workload] = {}

    def enter(self, workload: Workload) -> list[Workload]:
        """A workload became pending. Returns the others whose urgency this changes."""
        if workload.identity in self.victims_waiting:
            self._set(workload, True)
        return self._count(workload, 1) if workload.struck_by else []

    def leave(self, workload: Workload) -> list[Workload]:
        """Call while it still has its shape."""
        if workload.key in self.urgent:
            self._set(workload, False)
        return self._count(workload, -1) if workload.struck_by else []

    def relist(self) -> None:
        """The lines are new ones."""
        for workload in self.urgent.values():
            if workload.shape and (line := workload.shape.line) is not None:
                insort(line.urgent, workload.line_rank())

    def _set(self, workload: Workload, urgent: bool) -> None:
        if urgent == (workload.key in self.urgent):
            return
        assert workload.shape
        ranks: list[LineRank] = []
        if (line := workload.shape.line) is not None:
            ranks, line.kept_offer = line.urgent, None
        if urgent:
            self.urgent[workload.key] = workload
            insort(ranks, workload.line_rank())
        else:
            del self.urgent[workload.key]
            ranks[:] = [rank for rank in ranks if rank[3] is not workload]

    def _count(self, victim: Workload, step: int) -> list[Workload]:
        changed = []
        for identity, strikes in victim.struck_by.items():
            if strikes < URGENT_STRIKES:
                continue
            if waiting := self.victims_waiting.pop(identity, 0) + step:
                self.victims_waiting[identity] = waiting
            preemptor = self._workloads.get(identity[0])
            if preemptor and preemptor.shape and preemptor.identity == identity:
                changed.append(preemptor)
                self._set(preemptor, waiting > 0)
        return changed
