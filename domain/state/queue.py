"""A ClusterQueue at work, and the trees that the configuration makes of queues and cohorts."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from itertools import chain
from typing import ClassVar, NamedTuple

from fairlog.domain.model.objects import WORKLOADS, AdmissionCheck, ClusterQueue
from fairlog.domain.model.pods import Assignment
from fairlog.domain.state.config import Config
from fairlog.domain.state.flavor_options import Suitable
from fairlog.domain.state.footprint import Footprint, Footprints
from fairlog.domain.state.hold import Booking
from fairlog.domain.state.nodes import Node
from fairlog.domain.state.pending import PendingWorkloads
from fairlog.domain.state.quota import Account, Demand, QuotaNode
from fairlog.domain.state.workload import STOPPING, VictimRank, Workload

ABOVE_ALL = 1 << 32
"""A priority that no workload has."""

_MANY = 200  # so many running workloads are worth an index by flavor


class Spare(NamedTuple):
    """What a queue's booking takes and leaves at its start, and all that this follows from."""

    basis: tuple[object, ...]
    replaces: Booking  # the one on record when it was worked out
    assignment: Assignment
    footprint: Footprint
    start: int
    quota: Demand
    room: dict[Node, dict[str, int]]


class Queue(QuotaNode):
    kind: ClassVar[str] = "ClusterQueue"
    spec: ClusterQueue
    tree: "Tree"

    def __init__(self, spec: ClusterQueue, parent: QuotaNode | None, config: Config) -> None:
        super().__init__(spec, parent)
        self.inactive = _why_inactive(spec, parent, config)
        self.reclaims = parent is not None and spec.reclaim_within_cohort != "Never"
        self.preempts = self.reclaims or spec.within_cluster_queue != "Never"
        self.tries_every_flavor_first = (  # before it preempts
            spec.when_can_preempt == "TryNextFlavor" and not spec.preemption_over_borrowing
        )
        self.pending = PendingWorkloads()
        self.pending_pinned = PendingWorkloads()
        # Admitted workloads, cheapest to preempt first. Those that await checks count as running.
        self.running: list[VictimRank] = []
        self.stopping: list[VictimRank] = []
        self._running_on: dict[str, list[VictimRank]] = {}  # for the flavors that were asked about
        self._admissions: list[int] = []  # of those that run, sorted
        self.footprints = Footprints(self)
        self.rules = config.queue_rules[spec.name]
        self.spare: Spare | None = None  # only a cache
        self.is_usage_based = spec.usage_based and config.admission_fair_sharing is not None
        self.by_user: dict[str, dict[str, int]] = {}  # running or held, if users have limits
        self._quota_by_resource: dict[str, int] | None = None
        self._asked_zero: set[Account] = set()  # which a workload has had, unseen in the sums
        self.suitable: dict[object, Suitable] = {}  # what its shapes' flavor options have in common

    @property
    def quota_by_resource(self) -> dict[str, int]:
        """The nominal quota or, of a resource that it can only borrow, the most that it can get."""
        if self._quota_by_resource is None:
            self._quota_by_resource = self._sum_quotas()
        return self._quota_by_resource

    def _sum_quotas(self) -> dict[str, int]:
        nominal: Counter[str] = Counter()
        potential: Counter[str] = Counter()
        for pair in self.spec.quotas:
            nominal[pair[1]] += self.accounts[pair].nominal
            potential[pair[1]] += self.accounts[pair].potential
        return {name: nominal[name] or most for name, most in potential.items()}

    def booking_due(self, workload: Workload) -> int:
        """From when on it gets a booking, if it is first."""
        return (
            0 if self.spec.strict_fifo else workload.waiting_since() + self.rules.backfill_patience
        )

    def count_for_user(self, user: str, usage: Demand, sign: int) -> None:
        has = self.by_user.setdefault(user, {})
        for name, amount in ((WORKLOADS, 1), *((a.pair[1], n) for a, n in usage.items())):
            has[name] = has.get(name, 0) + sign * amount
        if not has[WORKLOADS]:
            del self.by_user[user]

    def admitted(self) -> Iterator[Workload]:
        return (rank[3] for ranks in (self.stopping, self.running) for rank in ranks)

    def pending_count(self) -> int:
        return self.pending.size + self.pending_pinned.size

    def checks_for(self, assignment: Assignment) -> list[str]:
        flavors = {flavor for entry in assignment for flavor in entry.flavors.values()}
        rules = self.spec.checks
        return sorted({r.name for r in rules if not r.on_flavors or flavors & set(r.on_flavors)})

    def enter(self, workload: Workload) -> None:
        if workload.phase == STOPPING:
            insort(self.stopping, workload.victim_rank())
        else:
            insort(self.running, workload.victim_rank())
            insort(self._admissions, workload.admitted_after)
            for flavor, ranks in self._running_on.items():
                if _uses(workload, flavor):
                    insort(ranks, workload.victim_rank())

    def leave(self, workload: Workload) -> None:
        ranks = self.stopping if workload.phase == STOPPING else self.running
        del ranks[bisect_left(ranks, workload.victim_rank())]
        if ranks is self.running:
            del self._admissions[bisect_left(self._admissions, workload.admitted_after)]
            for flavor, ranks in self._running_on.items():
                if _uses(workload, flavor):
                    del ranks[bisect_left(ranks, workload.victim_rank())]

    def running_on(self, flavor: str) -> list[VictimRank]:
        """Those of `running` that use the flavor and, where few run, maybe others too."""
        if flavor not in self._running_on:
            if len(self.running) < _MANY:
                return self.running
            self._running_on[flavor] = [rank for rank in self.running if _uses(rank[3], flavor)]
        return self._running_on[flavor]

    def latest_admission(self) -> int:
        return self._admissions[-1] if self._admissions else 0

    def tally(self, workload: Workload, sign: int) -> None:
        """Keep the sums by priority that bound what preemption could free."""
        priority = workload.priority
        for account, amount in workload.footprint.usage.items():
            if not amount:
                self._asked_zero.add(account)
            if workload.phase == STOPPING:
                account.stopping += sign * amount
                continue
            sums = account.by_priority
            if total := sums.get(priority, 0) + sign * amount:
                sums[priority] = total
            else:
                sums.pop(priority, None)

    def may_have(self, accounts: list[Account], highest: int) -> bool:
        """False if no possible victim that runs here, up to that priority, has one of these."""
        for account in accounts:
            sums = account.by_priority
            if (sums and min(sums) <= highest) or account in self._asked_zero:
                return True
        return False

    def preemptible(self, account: Account, priority: int) -> int:
        """No less than what a workload of this priority could free by preempting in this queue."""
        policy = self.spec.within_cluster_queue
        if policy == "Never":
            return 0
        total = 0 if self.tree.stopping_gone else account.stopping
        for level, amount in account.by_priority.items():
            if level < priority or (level == priority and policy != "LowerPriority"):
                total += amount
        return total

    def exposed_below(self, priority: int) -> int:
        """A workload of this priority may preempt here only those below the answer."""
        policy = self.spec.within_cluster_queue
        return -ABOVE_ALL if policy == "Never" else priority + (policy != "LowerPriority")


class Tree:
    def __init__(self, index: int, root: QuotaNode) -> None:
        self.index = index
        self.root = root
        self.queues: list[Queue] = []
        self.waiting: dict[Queue, None] = {}  # the active queues that have pending workloads
        self._borrowers: dict[str, tuple[int, list[Queue]]] = {}
        self._all_borrowers: tuple[int, frozenset[Queue]] = (-1, frozenset())
        self._changed: tuple[object, set[str]] = (None, set())
        self.holds = 0
        self.has_nodes = self.frees_stopping = False  # whether stopping ones can count as gone
        self.stopping_gone = False  # and whether they do now, while it looks ahead
        self.looks_ahead = False
        self._expected: Demand = {}  # what is held, less what is stopping

    def look_ahead(self, on: bool) -> None:
        """While it is on, use is what it will be when victims have stopped and holders started.

        On quota alone that takes a hold. Until there is one, stopping workloads count as they do
        in Kueue, and are the first victims.
        """
        self.looks_ahead = on
        shows = on and (self.has_nodes or self.holds > 0)
        self.stopping_gone = shows and self.frees_stopping
        if shows != self.root.shows_expected:
            self.root.shows_expected = shows
            for account, amount in self._expected.items():
                account.add(amount if shows else -amount)

    def borrowers_of(self, flavor: str) -> list[Queue]:
        """The queues that are over in some resource of it. Do not ask in the middle of a trial."""
        version, known = self._borrowers.get(flavor, (-1, []))
        if version != self.root.version:
            pairs = [pair for pair in self.root.accounts if pair[0] == flavor]
            if any(self.root.accounts[pair].changed_at > version for pair in pairs):
                known = [queue for queue in self.queues if queue.is_over(pairs)]
            self._borrowers[flavor] = self.root.version, known
        return known

    def flavors_changed_since(self, version: int) -> set[str]:
        if self._changed[0] != (versions := (version, self.root.version)):
            accounts = self.root.accounts.items()
            self._changed = versions, {pair[0] for pair, a in accounts if a.changed_at > version}
        return self._changed[1]

    def borrowers(self) -> frozenset[Queue]:
        """Of any flavor."""
        if self._all_borrowers[0] != self.root.version:
            each = map(self.borrowers_of, {flavor for flavor, _ in self.root.accounts})
            self._all_borrowers = self.root.version, frozenset(chain.from_iterable(each))
        return self._all_borrowers[1]

    def count_hold(self, usage: Demand, sign: int) -> None:
        self.expect(usage, sign, committed=sign)
        self.holds += sign
        if self.holds == (sign > 0):
            self.look_ahead(self.looks_ahead)
            for account in self._expected:
                account.change(0, 0)

    def expect(self, usage: Demand, sign: int, *, committed: int = 0) -> None:
        """This much will come or go."""
        expected, now = self._expected, sign if self.root.shows_expected else 0
        for account, amount in usage.items():
            account.change(now * amount, committed * amount)
            if total := expected.get(account, 0) + sign * amount:
                expected[account] = total
            else:
                expected.pop(account, None)


class Forest:
    """Every queue and cohort of one configuration, with no use yet."""

    def __init__(self, config: Config) -> None:
        self.cohorts: dict[str, QuotaNode] = {}
        self._config = config
        for name in sorted(config.cohorts, key=lambda name: (config.depths[name] or 0, name)):
            spec = config.cohorts[name]
            self.cohorts[name] = QuotaNode(spec, self._parent(spec.parent))
        self.queues = {
            name: Queue(queue, self._parent(queue.parent), config)
            for name, queue in config.cluster_queues.items()
        }
        roots = [member for member in self.members() if member.parent is None]
        roots.sort(key=lambda root: (root.name, isinstance(root, Queue)))
        self.trees = [Tree(index, root) for index, root in enumerate(roots)]
        by_root = {tree.root: tree for tree in self.trees}
        for queue in self.queues.values():
            queue.tree = by_root[queue.path[-1]]
            queue.tree.queues.append(queue)
        for root in roots:
            root.open_accounts()
        for tree in self.trees:
            # A booking binds every borrower in its tree, by their time limits.
            has_backfill = any(queue.rules.backfill for queue in tree.queues)
            for queue in tree.queues:
                by_user = queue.rules.fair_users or bool(queue.rules.max_per_user)
                queue.pending.has_lanes = has_backfill or by_user or queue.is_usage_based

    def members(self) -> list[QuotaNode]:
        return [*self.queues.values(), *self.cohorts.values()]

    def member(self, kind: str, name: str) -> QuotaNode | None:
        return self.queues.get(name) if kind == Queue.kind else self.cohorts.get(name)

    def _parent(self, name: str | None) -> QuotaNode | None:
        """Whatever is in or under a loop has no parent."""
        return None if name is None or self._config.depths[name] is None else self.cohorts[name]


def _uses(workload: Workload, flavor: str) -> bool:
    return any(account.pair[0] == flavor for account in workload.footprint.usage)


def _why_inactive(spec: ClusterQueue, parent: QuotaNode | None, config: Config) -> str | None:
    if spec.stop_policy != "None":
        return f"its stopPolicy is {spec.stop_policy}"
    if spec.parent and parent is None:
        return f"the ancestors of its cohort {spec.parent} form a loop"
    for group in spec.groups:
        for flavor in group.flavors:
            if flavor not in config.flavors:
                return f"it lists the flavor {flavor}, which does not exist"
            topology = config.flavors[flavor].topology_name
            if topology and topology not in config.topologies:
                return f"its flavor {flavor} names the Topology {topology}, which does not exist"
    for check in spec.checks:
        if config.get(AdmissionCheck, check.name) is None:
            return f"it names the AdmissionCheck {check.name}, which does not exist"
    return None
