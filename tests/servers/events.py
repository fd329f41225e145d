"""Events as the JSON that a producer sends, and the queues that they go to."""

from tests import builders

FLAVOR = builders.flavor()


def queue(name, quota, *, resource="cpu", borrow=None, **options):
    """A ClusterQueue that preempts and reclaims, and a LocalQueue of the same name."""
    groups = [builders.group(plain={resource: builders.quota(quota, borrow=borrow)})]
    preempting = {"within": "LowerPriority", "reclaim": "Any"}
    return [
        builders.cluster_queue(name, groups=groups, **preempting, **options),
        builders.local_queue(name),
    ]


def one_queue(quota, **options):
    return [FLAVOR, *queue("main", quota, **options)]


def submitted(name, amount=1, *, queue="main", resource="cpu", **keys):
    """Plain JSON, since a load made of checked Structs would cost as much as it measures."""
    pod_sets = [{"requests": {resource: amount}}]
    return {"type": "WorkloadSubmitted", "name": name, "queue": queue, "podSets": pod_sets} | keys
