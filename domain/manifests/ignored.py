"""The parts of a valid manifest that fairlog keeps and does not act on."""

from typing import Any

from fairlog.domain.errors import quoted
from fairlog.domain.events import Manifest
from fairlog.domain.manifests import kinds
from fairlog.domain.manifests.outlines import CONTROLLER_SETTINGS

_FIELDS = {
    "AdmissionCheck": ("spec.parameters", "spec.retryDelayMinutes"),
    "ClusterQueue": ("spec.admissionScope", "spec.concurrentAdmissionPolicy"),
    "Configuration": (
        "waitForPodsReady.blockAdmission",
        "waitForPodsReady.recoveryTimeout",
        "waitForPodsReady.requeuingStrategy.timestamp",
    ),
    "LocalQueue": ("spec.fairSharing",),
    "ResourceFlavor": ("spec.topologyName",),
}


def ignored_fields(raw: Manifest) -> list[str]:
    """The paths of such fields, misplaced and misspelt `fairlog/` annotations among them."""
    kind = raw["kind"]
    paths = [*_FIELDS.get(kind, ()), *CONTROLLER_SETTINGS.get(raw["apiVersion"], ())]
    annotations = _lookup(raw, "metadata.annotations") or {}
    return [path for path in paths if _lookup(raw, path) is not None] + [
        f"metadata.annotations[{quoted(key)}]"
        for key in annotations
        if str(key).startswith("fairlog/") and key not in kinds.ANNOTATIONS.get(kind, ())
    ]


def _lookup(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data
