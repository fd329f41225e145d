"""Events and manifests as the JSON that a producer sends."""

KUEUE = "kueue.x-k8s.io/v1beta2"
FLAVOR = {"apiVersion": KUEUE, "kind": "ResourceFlavor", "metadata": {"name": "standard"}}


def queue(name, quota, *, cohort=None, resource="cpu", annotations=None, **limits):
    """A ClusterQueue that preempts and reclaims, and a LocalQueue of the same name."""
    flavors = [
        {"name": "standard", "resources": [{"name": resource, "nominalQuota": quota, **limits}]}
    ]
    spec = {
        "namespaceSelector": {},
        "preemption": {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"},
        "resourceGroups": [{"coveredResources": [resource], "flavors": flavors}],
    } | ({"cohortName": cohort} if cohort else {})
    return [
        _manifest("ClusterQueue", {"name": name, "annotations": annotations or {}}, spec),
        _manifest("LocalQueue", {"name": name, "namespace": "default"}, {"clusterQueue": name}),
    ]


def cohort(name, parent):
    return _manifest("Cohort", {"name": name}, {"parentName": parent})


def pool_settings(**spec):
    return _manifest("PoolSettings", {"name": "default"}, spec) | {"apiVersion": "fairlog/v1"}


def one_queue(quota, **options):
    return [FLAVOR, *queue("main", quota, **options)]


def submitted(name, amount=1, *, queue="main", resource="cpu", **keys):
    pod_sets = [{"requests": {resource: amount}}]
    return {"type": "WorkloadSubmitted", "name": name, "queue": queue, "podSets": pod_sets} | keys


def _manifest(kind, metadata, spec):
    return {"apiVersion": KUEUE, "kind": kind, "metadata": metadata, "spec": spec}
