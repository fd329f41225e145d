"""The nodes as they would be with everything gone that a queue's own preemption could remove.

Pods that find no room even there need no victim search, which would take every candidate in turn
only to fail.
"""

from fairlog.domain.state.config import Config
from fairlog.domain.state.nodes import Node, Nodes
from fairlog.domain.state.vacancies import Gang, NodeIndex
from fairlog.domain.state.workload import STOPPING, Workload

_MOST_NODES_IN_ALL = 500_000


class _Clearing:
    def __init__(self, real: Nodes, config: Config, queue: str | None, below: int) -> None:
        self._real, self._queue, self._below = real, queue, below
        self._nodes = Nodes()
        self._index = NodeIndex(self._nodes, config)
        self._version = 0

    def slots(self, gang: Gang) -> int:
        for node in self._real.facts.since(self._version):
            self._copy(node)
        self._version = self._real.facts.version
        return self._index.vacancies(gang).total()

    def _copy(self, real: Node) -> None:
        node = self._nodes.named(real.name)
        respecified = node.spec is not real.spec
        node.room = {}
        node.spec = None
        node.respecify(real.spec)
        for workload in real.workloads.values():
            for spot, need, pods in workload.footprint.spots if self._stays(workload) else ():
                if spot is real:
                    node.occupy(need, pods)
        if respecified:
            self._index.review(node)

    def _stays(self, workload: Workload) -> bool:
        if workload.phase == STOPPING:
            return False
        exposed = workload.cluster_queue == self._queue and workload.priority < self._below
        return not exposed or workload.pinned or workload.protected


class Clearings:
    """Valid for one configuration. Each is made when first asked for, and catches up when asked."""

    def __init__(self, nodes: Nodes, config: Config) -> None:
        self._nodes, self._config = nodes, config
        self._clearings: dict[tuple[str | None, int], _Clearing] = {}

    def could_place(self, gang: Gang, queue: str | None, below: int) -> bool:
        """False only if there is no room with that queue's work below that priority gone."""
        clearing = self._clearings.get((queue, below))
        if clearing is None:
            if len(self._clearings) * len(self._nodes.by_name) > _MOST_NODES_IN_ALL:
                return True
            clearing = _Clearing(self._nodes, self._config, queue, below)
            self._clearings[queue, below] = clearing
        return clearing.slots(gang) >= gang.size
