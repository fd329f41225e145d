"""What makes a well-shaped manifest wrong, judged alone. Each check raises Fault."""

from collections.abc import Callable, Sized
from fractions import Fraction
from typing import TypeVar

from fairlog.domain.errors import quoted
from fairlog.domain.manifests import kinds, schema
from fairlog.domain.manifests.shaping import Fault
from fairlog.domain.names import check_key, check_label, check_name, check_value
from fairlog.domain.objects import DEEPEST_COHORT, SINGLETON_KINDS
from fairlog.domain.quantity import parse_quantity
from fairlog.domain.times import MINUTE, parse_duration

T = TypeVar("T")
R = TypeVar("R")

_INT32 = 2**31 - 1
_SMALLEST_WEIGHT = Fraction(1, 10**9)
_FINAL, _INITIAL = "LessThanOrEqualToFinalShare", "LessThanInitialShare"


def check_rules(manifest: schema.Manifest) -> None:
    _check_metadata(manifest)
    match manifest:
        case schema.ResourceFlavor():
            _check_flavor(manifest.spec)
        case schema.Cohort():
            _check_member(manifest.spec, "parentName", manifest.spec.parent_name)
            _check_delays(manifest.metadata.annotations)
        case schema.ClusterQueue() | schema.ClusterQueueV1():
            _check_queue(manifest.spec)
            _check_delays(manifest.metadata.annotations)
            _check_pinning(manifest.metadata.annotations)
        case schema.LocalQueue() if manifest.spec.cluster_queue:
            _at("spec.clusterQueue", check_name, manifest.spec.cluster_queue)
        case schema.WorkloadPriorityClass():
            _check_range("value", manifest.value, -_INT32 - 1)
            _check_size("description", manifest.description, 0, 2048, "characters")
        case schema.Namespace():
            _check_labels("metadata.labels", manifest.metadata.labels)
        case schema.Configuration() | schema.ConfigurationV1():
            _check_fair_sharing(manifest.fair_sharing)
            _check_wait_for_pods(manifest.wait_for_pods_ready)
        case schema.PoolSettings():
            _check_pool_settings(manifest.spec)


def _at(path: str, read: Callable[[T], R], value: T) -> R:
    try:
        return read(value)
    except ValueError as error:
        raise Fault(path, str(error)) from None


def _check_size(path: str, items: Sized, least: int, most: int, unit: str = "entries") -> None:
    if not least <= len(items) <= most:
        raise Fault(path, f"has {len(items)} {unit}; it may have from {least} to {most}")


def _check_range(path: str, number: int | None, least: int, most: int = _INT32) -> None:
    if number is not None and not least <= number <= most:
        raise Fault(path, f"{quoted(number)} is out of range; use {least} to {most}")


def _check_positive_duration(path: str, text: str | None) -> None:
    if text is not None and not _at(path, parse_duration, text):
        raise Fault(path, "must be above zero, such as 5m")


def _check_labels(path: str, labels: dict[str, str]) -> None:
    for key, value in labels.items():
        _at(path, check_key, key)
        _at(f"{path}[{key!r}]", check_value, value)


def _check_metadata(manifest: schema.Manifest) -> None:
    metadata = manifest.metadata
    if manifest.kind in SINGLETON_KINDS:
        return
    if not metadata.name:
        raise Fault("metadata.name", "is required; add it")
    _at("metadata.name", check_label if manifest.kind == "Namespace" else check_name, metadata.name)
    if manifest.kind == "LocalQueue" and metadata.namespace:
        _at("metadata.namespace", check_label, metadata.namespace)


def _check_flavor(spec: schema.FlavorSpec) -> None:
    _check_size("spec.nodeLabels", spec.node_labels, 0, 8)
    _check_size("spec.nodeTaints", spec.node_taints, 0, 8)
    _check_size("spec.tolerations", spec.tolerations, 0, 8)
    _check_labels("spec.nodeLabels", spec.node_labels)
    seen = set()
    for place, taint in enumerate(spec.node_taints):
        path = f"spec.nodeTaints[{place}]"
        _at(f"{path}.key", check_key, taint.key)
        _at(f"{path}.value", check_value, taint.value)
        if (taint.key, taint.effect) in seen:
            raise Fault(path, "an earlier taint has the same key and effect; keep one")
        seen.add((taint.key, taint.effect))
    for place, toleration in enumerate(spec.tolerations):
        _check_toleration(f"spec.tolerations[{place}]", toleration)


def _check_toleration(path: str, toleration: schema.Toleration) -> None:
    if toleration.key:
        _at(f"{path}.key", check_key, toleration.key)
    elif toleration.operator != "Exists":
        raise Fault(f"{path}.key", "is required unless the operator is Exists")
    if toleration.operator == "Exists" and toleration.value:
        raise Fault(f"{path}.value", "Exists takes no value; remove it, or use Equal")
    _at(f"{path}.value", check_value, toleration.value)
    if toleration.toleration_seconds is not None and toleration.effect != "NoExecute":
        raise Fault(f"{path}.effect", "must be NoExecute where there are tolerationSeconds")
    _check_range(f"{path}.tolerationSeconds", toleration.toleration_seconds, -(2**63), 2**63 - 1)


def _check_member(spec: schema.MemberSpec, parent_key: str, parent: str) -> None:
    if parent:
        _at(f"spec.{parent_key}", check_name, parent)
    weight = _at("spec.fairSharing.weight", parse_quantity, spec.fair_sharing.weight)
    if weight and weight <= _SMALLEST_WEIGHT:
        raise Fault("spec.fairSharing.weight", "must be 0, or above 1e-9")
    _check_size("spec.resourceGroups", spec.resource_groups, 0, 16)
    resources: set[str] = set()
    flavors: set[str] = set()
    for place, group in enumerate(spec.resource_groups):
        path = f"spec.resourceGroups[{place}]"
        _check_size(f"{path}.coveredResources", group.covered_resources, 1, 64)
        _check_size(f"{path}.flavors", group.flavors, 1, 64)
        for index, resource in enumerate(group.covered_resources):
            _check_new(f"{path}.coveredResources[{index}]", check_key, resource, resources)
        for index, flavor in enumerate(group.flavors):
            flavor_path = f"{path}.flavors[{index}]"
            _check_new(f"{flavor_path}.name", check_name, flavor.name, flavors)
            if [quota.name for quota in flavor.resources] != group.covered_resources:
                covered = quoted(", ".join(group.covered_resources))
                problem = f"must be the coveredResources, in their order: {covered}"
                raise Fault(f"{flavor_path}.resources", problem)
            for number, quota in enumerate(flavor.resources):
                quota_path = f"{flavor_path}.resources[{number}]"
                _check_quota(quota_path, quota, spec, None if parent else parent_key)


def _check_new(path: str, check: Callable[[str], None], name: str, seen: set[str]) -> None:
    _at(path, check, name)
    if name in seen:
        raise Fault(path, f"{quoted(name)} appears twice in resourceGroups; keep one")
    seen.add(name)


def _check_quota(
    path: str, quota: schema.ResourceQuota, spec: schema.MemberSpec, missing_parent: str | None
) -> None:
    nominal = _at(f"{path}.nominalQuota", parse_quantity, quota.nominal_quota)
    limits = {"borrowingLimit": quota.borrowing_limit, "lendingLimit": quota.lending_limit}
    for key, limit in limits.items():
        if limit is None:
            continue
        amount = _at(f"{path}.{key}", parse_quantity, limit)
        if missing_parent:
            raise Fault(f"{path}.{key}", f"needs a parent; set spec.{missing_parent} or remove it")
        # A cohort may lend more than its nominalQuota, since it also has its children's.
        if key == "lendingLimit" and not isinstance(spec, schema.CohortSpec) and amount > nominal:
            problem = f"{limit} is above the nominalQuota of {quota.nominal_quota}; lower it"
            raise Fault(f"{path}.{key}", problem)


def _check_queue(spec: schema.QueueSpec | schema.QueueSpecV1) -> None:
    older = isinstance(spec, schema.QueueSpecV1)
    _check_member(spec, "cohort" if older else "cohortName", spec.cohort_name)
    _check_queue_size(spec.resource_groups)
    if spec.namespace_selector:
        _check_selector("spec.namespaceSelector", spec.namespace_selector)
    preemption, path = spec.preemption, "spec.preemption.borrowWithinCohort"
    borrow = preemption.borrow_within_cohort
    if borrow.policy != "Never" and preemption.reclaim_within_cohort == "Never":
        raise Fault(f"{path}.policy", "needs a reclaimWithinCohort other than Never")
    _check_range(f"{path}.maxPriorityThreshold", borrow.max_priority_threshold, -_INT32 - 1)
    fungibility = spec.flavor_fungibility
    policies = {fungibility.when_can_borrow, fungibility.when_can_preempt}
    if fungibility.preference and policies != {"TryNextFlavor"}:
        problem = "needs both whenCanBorrow and whenCanPreempt to be TryNextFlavor"
        raise Fault("spec.flavorFungibility.preference", problem)
    _check_admission_checks(spec)


def _check_queue_size(groups: list[schema.ResourceGroup]) -> None:
    path = "spec.resourceGroups"
    _check_size(path, [f for group in groups for f in group.flavors], 0, 256, "flavors")
    _check_size(path, [r for group in groups for r in group.covered_resources], 0, 256, "resources")
    for place, group in enumerate(groups):
        pairs = range(len(group.flavors) * len(group.covered_resources))
        _check_size(f"{path}[{place}]", pairs, 1, 512, "pairs of a flavor and a resource")


def _check_admission_checks(spec: schema.QueueSpec | schema.QueueSpecV1) -> None:
    if isinstance(spec, schema.QueueSpecV1):
        _check_size("spec.admissionChecks", spec.admission_checks, 0, 64)
        for place, name in enumerate(spec.admission_checks):
            _at(f"spec.admissionChecks[{place}]", check_name, name)
    if spec.admission_checks_strategy:
        path = "spec.admissionChecksStrategy.admissionChecks"
        _check_size(path, spec.admission_checks_strategy.admission_checks, 0, 64)
        for place, rule in enumerate(spec.admission_checks_strategy.admission_checks):
            _at(f"{path}[{place}].name", check_name, rule.name)
            _check_size(f"{path}[{place}].onFlavors", rule.on_flavors, 0, 64)
            for index, flavor in enumerate(rule.on_flavors):
                _at(f"{path}[{place}].onFlavors[{index}]", check_name, flavor)


def _check_selector(path: str, selector: schema.Selector) -> None:
    _check_labels(f"{path}.matchLabels", selector.match_labels)
    for place, expression in enumerate(selector.match_expressions):
        here, operator = f"{path}.matchExpressions[{place}]", expression.operator
        _at(f"{here}.key", check_key, expression.key)
        needs_values = operator in ("In", "NotIn")
        if needs_values != bool(expression.values):
            problem = "needs at least one value" if needs_values else "takes no values"
            raise Fault(f"{here}.values", f"{operator} {problem}")
        for index, value in enumerate(expression.values):
            _at(f"{here}.values[{index}]", check_value, value)


def _annotation_path(key: str) -> str:
    return f"metadata.annotations[{key!r}]"


def _check_delays(annotations: dict[str, str]) -> None:
    if (text := annotations.get(kinds.MIN_RUNTIME)) is not None:
        _at(_annotation_path(kinds.MIN_RUNTIME), parse_duration, text)
    if (text := annotations.get(kinds.QUOTA_PREEMPTION_DELAY)) is not None:
        path = _annotation_path(kinds.QUOTA_PREEMPTION_DELAY)
        if 0 < _at(path, parse_duration, text) <= MINUTE:
            raise Fault(path, f"{quoted(text)} is too short; use more than 60s, or 0s for off")


def _check_pinning(annotations: dict[str, str]) -> None:
    text = annotations.get(kinds.ALLOW_REQUIRED_NODE, "false")
    if text not in ("true", "false"):
        problem = f'{quoted(text)} is not allowed; use "true" or "false"'
        raise Fault(_annotation_path(kinds.ALLOW_REQUIRED_NODE), problem)


def _check_fair_sharing(sharing: schema.FairSharing | None) -> None:
    if sharing is None:
        return
    strategies = sharing.preemption_strategies
    if isinstance(sharing, schema.FairSharingV1) and not strategies:
        return
    if len(strategies) != 1 and strategies != [_FINAL, _INITIAL]:
        problem = f"must be [{_FINAL}, {_INITIAL}], or either alone"
        raise Fault("fairSharing.preemptionStrategies", problem)


def _check_wait_for_pods(wait: schema.WaitForPodsReady | None) -> None:
    if wait is None:
        return
    _at("waitForPodsReady.timeout", parse_duration, wait.timeout)
    if wait.recovery_timeout is not None:
        _at("waitForPodsReady.recoveryTimeout", parse_duration, wait.recovery_timeout)
    requeuing, path = wait.requeuing_strategy, "waitForPodsReady.requeuingStrategy"
    _check_range(f"{path}.backoffLimitCount", requeuing.backoff_limit_count, 0)
    _check_range(f"{path}.backoffBaseSeconds", requeuing.backoff_base_seconds, 0)
    _check_range(f"{path}.backoffMaxSeconds", requeuing.backoff_max_seconds, 0)


def _check_pool_settings(spec: schema.PoolSettingsSpec) -> None:
    for resource, weight in (spec.resource_weights or {}).items():
        _at("spec.resourceWeights", check_key, resource)
        _at(f"spec.resourceWeights[{resource!r}]", parse_quantity, weight)
    _check_positive_duration("spec.stopTimeout", spec.stop_timeout)
    _check_positive_duration("spec.checkBackoffBase", spec.check_backoff_base)
    _check_positive_duration("spec.checkBackoffMax", spec.check_backoff_max)
    _check_range("spec.maxPendingWorkloads", spec.max_pending_workloads, 1)
    _check_range("spec.maxPodsPerWorkload", spec.max_pods_per_workload, 1)
    _check_range("spec.maxCohortDepth", spec.max_cohort_depth, 1, DEEPEST_COHORT)
