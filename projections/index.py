"""The entries of a pool's index, and its samples: words joined by spaces, which no name holds.

Every entry ends in the name of a row, so a list is the range of entries that share a prefix.
"""

from fairlog.projections.store import Table
from fairlog.projections.views import WorkloadState, WorkloadView


def listing(table: Table) -> str:
    """All rows of a table, ended workloads aside."""
    return f"{table} "


def workloads(queue: str | None, state: WorkloadState | None) -> str:
    if queue is None:
        return listing(Table.WORKLOADS) if state is None else f"state {state} "
    return f"queue {queue} " if state is None else f"queue-state {queue} {state} "


def on_node(node: str) -> str:
    return f"node {node} "


def line(queue: str) -> str:
    return f"line {queue} "


def samples(table: Table, name: str) -> str:
    """After it come the period's number and the sample."""
    return f"{table} {name} "


def line_order(priority: int, created_at: int, order: int) -> str:
    """Text that sorts as the line does: by higher priority, earlier creation, earlier arrival."""
    return f"{2**31 - 1 - priority:08x}{created_at + 2**63:016x}{order:012x}"


def entries_of(key: str, view: WorkloadView, order: str | None) -> tuple[str, ...]:
    """Where a workload is listed. `order` is given if it is in line."""
    queue, state = view.cluster_queue, view.state
    prefixes = [workloads(None, state)]
    if queue:
        prefixes.append(workloads(queue, state))
    if state is not WorkloadState.ENDED:
        prefixes.append(workloads(None, None))
        if queue:
            prefixes.append(workloads(queue, None))
        if queue and order:
            prefixes.append(f"{line(queue)}{order} ")
        if view.assignment:
            nodes = {node for pod_set in view.assignment for node in pod_set.nodes or ()}
            prefixes.extend(map(on_node, nodes))
    return tuple([prefix + key for prefix in prefixes])
