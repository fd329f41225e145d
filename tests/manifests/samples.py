"""One valid manifest of each kind, and a way to change one value in it."""

import copy

import yaml

_TEXT = """
flavor:
  apiVersion: kueue.x-k8s.io/v1beta2
  kind: ResourceFlavor
  metadata: {name: a100}
  spec:
    nodeLabels: {example.com/gpu: a100}
    nodeTaints: [{key: spot, value: "true", effect: NoSchedule}]
    tolerations: [{key: gpu, operator: Exists}]
queue: &queue
  apiVersion: kueue.x-k8s.io/v1beta2
  kind: ClusterQueue
  metadata: {name: vision, annotations: {}}
  spec:
    cohortName: research
    namespaceSelector: {}
    resourceGroups: &groups
    - coveredResources: [cpu, memory]
      flavors:
      - name: a100
        resources:
        - {name: cpu, nominalQuota: 4, borrowingLimit: 500m, lendingLimit: "1"}
        - {name: memory, nominalQuota: 2Gi}
old_queue:
  <<: *queue
  apiVersion: kueue.x-k8s.io/v1beta1
  spec: {cohort: research, namespaceSelector: {}, resourceGroups: *groups}
cohort:
  apiVersion: kueue.x-k8s.io/v1beta2
  kind: Cohort
  metadata: {name: research, annotations: {}}
  spec: {parentName: company, resourceGroups: *groups}
local:
  apiVersion: kueue.x-k8s.io/v1beta2
  kind: LocalQueue
  metadata: {name: main}
  spec: {clusterQueue: vision}
class: {apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: high},
        value: 100}
check: {apiVersion: kueue.x-k8s.io/v1beta2, kind: AdmissionCheck, metadata: {name: budget},
        spec: {controllerName: example.com/budget}}
namespace: {apiVersion: v1, kind: Namespace, metadata: {name: vision, labels: {team: vision}}}
config: {apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration}
old_config: {apiVersion: config.kueue.x-k8s.io/v1beta1, kind: Configuration, webhook: {port: 9443}}
settings: {apiVersion: fairlog/v1, kind: PoolSettings, spec: {resourceWeights: {cpu: 1}}}
topology: {apiVersion: kueue.x-k8s.io/v1beta2, kind: Topology, metadata: {name: racks},
           spec: {levels: [{nodeLabel: rack}]}}
"""
SAMPLES = yaml.safe_load(_TEXT)


def changed(manifest, path, value):
    """A copy with `value` at a path such as `spec resourceGroups 0 flavors`."""
    result = inner = copy.deepcopy(manifest)
    *steps, last = [int(step) if step.isdigit() else step for step in path.split()]
    for step in steps:
        inner = inner[step] if isinstance(inner, list) else inner.setdefault(step, {})
    inner[last] = value
    return result


def sample(name, path=None, value=None):
    return changed(SAMPLES[name], path, value) if path else copy.deepcopy(SAMPLES[name])


def damaged(manifest):
    """Every copy of a manifest that has one value replaced by something that does not belong."""
    for path in _paths(manifest):
        for junk in (None, True, -1, 10**40, 1.5, "", "?\n", [], [None], [[1]], {}, {"?": [1]}):
            yield changed(manifest, path, junk)


def _paths(data):
    if isinstance(data, dict | list):
        for key, value in data.items() if isinstance(data, dict) else enumerate(data):
            yield str(key)
            yield from (f"{key} {rest}" for rest in _paths(value))
