"""A Node, a Job and a Workload, as kubectl prints them."""

import yaml

NODE, JOB, WORKLOAD = yaml.safe_load("""
- apiVersion: v1
  kind: Node
  metadata: {name: n1, labels: {zone: a}, creationTimestamp: "2026-01-05T09:00:00Z"}
  spec:
    podCIDR: 10.0.0.0/24
    unschedulable: true
    taints: [{key: gpu, effect: NoSchedule, timeAdded: "2026-01-05T09:00:00Z"}]
  status:
    allocatable: {cpu: 7910m, memory: 29060112Ki, pods: "110"}
    capacity: {cpu: "8", memory: 32Gi, pods: "110"}
    nodeInfo: {architecture: amd64}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: train, labels: {kueue.x-k8s.io/queue-name: main}}
  spec:
    parallelism: 3
    suspend: true
    template: &template
      spec:
        restartPolicy: Never
        containers:
        - name: main
          image: trainer
          command: [python]
          args: [train.py]
          env: [{name: EPOCHS, value: "2"}]
          resources: {requests: {cpu: 500m}, limits: {cpu: 1, nvidia.com/gpu: 1}}
- apiVersion: kueue.x-k8s.io/v1beta2
  kind: Workload
  metadata: {name: train, namespace: vision}
  spec:
    queueName: main
    priority: 7
    podSets: [{name: workers, count: 4, minCount: 2, template: *template}]
""")
