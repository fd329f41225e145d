"""Which pending workloads are urgent: those that have twice preempted somebody who now waits."""

from fairlog.domain.state.workload import URGENT_STRIKES, Identity, Workload


class Urgency:
    def __init__(self, workloads: dict[str, Workload]) -> None:
        self._workloads = workloads
        self.victims_waiting: dict[Identity, int] = {}
        self.urgent: dict[str, Workload] = {}

    def enter(self, workload: Workload) -> list[Workload]:
        """A workload became pending. Returns the others whose urgency this changes."""
        if workload.identity in self.victims_waiting:
            self.urgent[workload.key] = workload
        return self._count(workload, 1)

    def leave(self, workload: Workload) -> list[Workload]:
        self.urgent.pop(workload.key, None)
        return self._count(workload, -1)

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
                if waiting:
                    self.urgent[preemptor.key] = preemptor
                else:
                    self.urgent.pop(preemptor.key, None)
        return changed
