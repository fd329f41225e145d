"""Real events and manifests, from only what matters to a test. Times are in seconds."""

import msgspec

from fairlog.domain import events as e
from fairlog.domain.model.pods import PodSet, Taint
from fairlog.domain.model.times import SECOND, to_datetime, to_micros
from fairlog.domain.pool import Pool, is_rejected
from fairlog.domain.reading import read_event

KUEUE = "kueue.x-k8s.io/v1beta2"
FINAL_SHARE, INITIAL_SHARE = "LessThanOrEqualToFinalShare", "LessThanInitialShare"


def _given(**keys):
    """The keys that have a value. Builders take Python's spelling, and manifests Kubernetes'."""
    return {_camel(key): value for key, value in keys.items() if value is not None}


def _camel(key):
    first, *rest = key.split("_")
    return first + "".join(word.title() for word in rest)


def manifest(kind, name, *, namespace=None, annotations=None, **spec):
    metadata = _given(name=name, namespace=namespace, annotations=annotations or None)
    return {"apiVersion": KUEUE, "kind": kind, "metadata": metadata, "spec": _given(**spec)}


def flavor(name="plain", *, labels=None, taints=None, tolerations=None):
    taints = taints and [taint(text) for text in taints]
    return manifest(
        "ResourceFlavor", name, node_labels=labels, node_taints=taints, tolerations=tolerations
    )


def taint(text):
    """From kubectl's spelling, such as `spot=true:NoSchedule`."""
    pair, _, effect = text.partition(":")
    key, _, value = pair.partition("=")
    return {"key": key, "value": value, "effect": effect}


def toleration(key=None, operator="Exists", value=None, *, effect=None, seconds=None):
    effect = effect if seconds is None else "NoExecute"
    return _given(
        key=key, operator=operator, value=value, effect=effect, toleration_seconds=seconds
    )


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def quota(nominal, *, borrow=None, lend=None):
    return _given(nominal_quota=nominal, borrowing_limit=borrow, lending_limit=lend)


def group(**flavors):
    """`group(a={"cpu": 4}, b={"cpu": quota(2, lend=1)})`, or for cpu alone, `group(a=4, b=2)`."""
    listed = []
    for name, resources in flavors.items():
        cpu_alone = not isinstance(resources, dict) or "nominalQuota" in resources
        quotas = [
            {"name": resource} | (given if isinstance(given, dict) else quota(given))
            for resource, given in ({"cpu": resources} if cpu_alone else resources).items()
        ]
        listed.append({"name": name, "resources": quotas})
    covered = [resource["name"] for resource in listed[0]["resources"]]
    return {"coveredResources": covered, "flavors": listed}


def _member(
    kind, name, cpu, *, borrow=None, lend=None, groups=None, weight=None, delay=None,
    min_runtime=None, pins=None, rules=None, **spec,
):  # fmt: skip
    """`rules` are more annotations, without their prefix: `{"backfill": "true"}`."""
    if cpu is not None:
        groups = [group(plain=quota(cpu, borrow=borrow, lend=lend))]
    annotations = {
        "fairlog/quota-preemption-delay": delay,
        "fairlog/min-runtime": min_runtime,
        "fairlog/allow-required-node": None if pins is None else str(pins).lower(),
        **{f"fairlog/{key}": value for key, value in (rules or {}).items()},
    }
    return manifest(
        kind,
        name,
        annotations=_given(**annotations),
        resource_groups=groups,
        fair_sharing=None if weight is None else {"weight": weight},
        **spec,
    )


def cohort(name, cpu=None, *, parent=None, **options):
    return _member("Cohort", name, cpu, parent_name=parent, **options)


def cluster_queue(
    name="main", cpu=None, *, cohort=None, strict=False, within=None, reclaim=None,
    while_borrowing=False, threshold=None, when_can_borrow=None, when_can_preempt=None,
    preference=None, checks=None, **options,
):  # fmt: skip
    """`checks` maps each admission check to the flavors that it is for, or to [] for all."""
    borrowing = _given(policy="LowerPriority", max_priority_threshold=threshold)
    rules = [{"name": check, "onFlavors": on} for check, on in (checks or {}).items()]
    return _member(
        "ClusterQueue",
        name,
        cpu,
        cohort_name=cohort,
        queueing_strategy="StrictFIFO" if strict else None,
        preemption=_given(
            within_cluster_queue=within,
            reclaim_within_cohort=reclaim,
            borrow_within_cohort=borrowing if while_borrowing else None,
        ),
        flavor_fungibility=_given(
            when_can_borrow=when_can_borrow,
            when_can_preempt=when_can_preempt,
            preference=preference,
        ),
        admission_checks_strategy={"admissionChecks": rules} if rules else None,
        **{"namespace_selector": {}} | options,
    )


def local_queue(name="main", cluster_queue=None, **options):
    return manifest("LocalQueue", name, cluster_queue=cluster_queue or name, **options)


def admission_check(name):
    return manifest("AdmissionCheck", name, controller_name="example.com/checks")


def priority_class(name, value):
    metadata = {"name": name}
    return _given(api_version=KUEUE, kind="WorkloadPriorityClass", metadata=metadata, value=value)


def namespace(name, **labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}


def configuration(*strategies, start_within=None, **requeuing):
    """With strategies, fair sharing is on. `start_within` is the timeout of waitForPodsReady."""
    wait = {"timeout": start_within, "requeuingStrategy": _given(**requeuing)}
    return _given(
        api_version=f"config.{KUEUE}",
        kind="Configuration",
        fair_sharing={"preemptionStrategies": list(strategies)} if strategies else None,
        wait_for_pods_ready=wait if start_within else None,
    )


def fair_sharing():
    return configuration(FINAL_SHARE, INITIAL_SHARE)


def admission_fair_sharing(half_life="1h", interval="1m", **weights):
    spec = {"usageHalfLifeTime": half_life, "usageSamplingInterval": interval}
    return configuration() | {"admissionFairSharing": spec | {"resourceWeights": weights}}


def pool_settings(**spec):
    return manifest("PoolSettings", "default", **spec) | {"apiVersion": "fairlog/v1"}


def applied(*objects, **keys):
    return e.ConfigApplied(objects=list(objects), **keys)


def configured(*objects, **keys):
    """`applied`, with each flavor that the queues list and a LocalQueue for each, by its name."""
    queues = [each for each in objects if each["kind"] == "ClusterQueue"]
    groups = [each for queue in queues for each in queue["spec"].get("resourceGroups", ())]
    flavors = dict.fromkeys(each["name"] for found in groups for each in found["flavors"])
    implied = [*map(flavor, flavors), *(local_queue(q["metadata"]["name"]) for q in queues)]
    rules = (q["spec"].get("admissionChecksStrategy", {}) for q in queues)
    checks = dict.fromkeys(r["name"] for each in rules for r in each.get("admissionChecks", ()))
    implied += map(admission_check, checks)
    stated = {_identity(each) for each in objects}
    return applied(*(each for each in implied if _identity(each) not in stated), *objects, **keys)


def _identity(raw):
    metadata = raw.get("metadata", {})
    return raw["kind"], metadata.get("namespace"), metadata.get("name")


def deleted(kind, name="", **keys):
    return e.ConfigDeleted(kind=kind, name=name, **keys)


def pod_set(name="main", cpu=1, count=1, *, requests=None, **keys):
    requests = {"cpu": cpu} if requests is None else requests
    return msgspec.convert(_given(name=name, count=count, requests=requests, **keys), PodSet)


def _arrival(cpu, count, keys):
    """The keys of an event, with those that belong to a pod set made into one."""
    of_pods = {key: keys.pop(key) for key in PodSet.__struct_fields__ if key in keys}
    for key in keys.keys() & {"created_at", "admitted_at"}:
        keys[key] = instant(keys[key])
    return {"pod_sets": [pod_set("main", cpu, count, **of_pods)]} | keys


def submitted(name, queue="main", cpu=1, count=1, *, after=(), after_any=(), **keys):
    keys |= {"after": tuple(after), "after_any": tuple(after_any)}
    return e.WorkloadSubmitted(name=name, queue=queue, **_arrival(cpu, count, keys))


def adopted(name, queue="main", cpu=1, count=1, *, flavor="plain", nodes=None, **keys):
    """Running in the ClusterQueue `queue`. `nodes` is one node's name, or pods by node."""
    keys = _arrival(cpu, count, keys)
    nodes = {nodes: count} if isinstance(nodes, str) else nodes
    assignment = [
        e.AdoptedPodSet(each.name, None, dict.fromkeys(each.requests, flavor), nodes)
        for each in keys["pod_sets"]
    ]
    return e.WorkloadAdopted(
        name=name, **{"queue": queue, "cluster_queue": queue, "assignment": assignment} | keys
    )


def _about(kind):
    return lambda name, **keys: kind(name=name, **keys)


started = _about(e.WorkloadStarted)
finished = _about(e.WorkloadFinished)
stopped = _about(e.WorkloadStopped)
cancelled = _about(e.WorkloadCancelled)
pods_finished = _about(e.PodsFinished)
suspend = _about(e.SuspendRequested)
resume = _about(e.ResumeRequested)
evict = _about(e.EvictionRequested)
node_removed = _about(e.NodeRemoved)
cordoned = _about(e.NodeCordoned)
uncordoned = _about(e.NodeUncordoned)


def reprioritized(name, priority, **keys):
    return e.PriorityChanged(name=name, priority=priority, **keys)


def limited(name, seconds, **keys):
    return e.TimeLimitChanged(name=name, maximum_execution_time_seconds=seconds, **keys)


def check_reported(name, check, state="Ready", **keys):
    return e.CheckReported(name=name, check=check, state=state, **keys)


def node(name, cpu=4, *, labels=None, taints=(), unschedulable=False, **allocatable):
    return e.NodeUpdated(
        name=name,
        allocatable={"cpu": cpu, **allocatable},
        labels=labels or {},
        taints=[Taint(**taint(text)) for text in taints],
        unschedulable=unschedulable,
    )


def node_registered(name, cpu=4, **keys):
    return e.NodeRegistered(name=name, allocatable={"cpu": cpu}, **keys)


def batch(*events, **keys):
    return e.Batch(events=list(events), **keys)


def instant(seconds):
    return to_datetime(round(seconds * SECOND))


def at(seconds, event=None):
    """The event at that time, or with none, a `Tick`."""
    return msgspec.structs.replace(event or e.Tick(), time=instant(seconds))


def time_of(event):
    return event.time and to_micros(event.time)


def give(pool, event):
    """Handle an event, a dict or bytes as a producer's would be, at the time that it names."""
    event = read_event(event if isinstance(event, bytes) else msgspec.json.encode(event))
    return pool.handle(event, time_of(event))


def pool_after(*events, **options):
    """A new pool that has accepted these."""
    pool = Pool(**options)
    for event in events:
        decisions = give(pool, event)
        assert not is_rejected(decisions), decisions[0].message
    return pool


def pool_with(*objects, **options):
    return pool_after(configured(*objects), **options)
