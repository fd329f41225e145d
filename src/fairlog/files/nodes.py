"""A Kubernetes Node, as `kubectl get nodes -o yaml` prints it, to an event."""

from typing import Literal

from msgspec import field

from fairlog.domain.events import Manifest, NodeUpdated
from fairlog.domain.fields import Fault
from fairlog.domain.pods import Taint
from fairlog.domain.quantity import Quantity
from fairlog.domain.shaping import shaped
from fairlog.files.kubernetes import Excerpt, Metadata


class _Taint(Excerpt):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class _Spec(Excerpt):
    taints: list[_Taint] = []
    unschedulable: bool = False


class _Status(Excerpt):
    allocatable: dict[str, Quantity] | None = None
    capacity: dict[str, Quantity] | None = None


class _Node(Excerpt):
    metadata: Metadata
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


def node_event(raw: Manifest) -> NodeUpdated:
    """Raises Fault."""
    node = shaped(raw, _Node)
    # As in Kubernetes, what is allocatable defaults to the capacity.
    allocatable = node.status.allocatable or node.status.capacity
    if allocatable is None:
        raise Fault("status.allocatable", "is required; add it, such as {cpu: 8, memory: 32Gi}")
    return NodeUpdated(
        name=node.metadata.name,
        allocatable=allocatable,
        labels=node.metadata.labels,
        taints=[Taint(key=t.key, value=t.value, effect=t.effect) for t in node.spec.taints],
        unschedulable=node.spec.unschedulable,
    )
