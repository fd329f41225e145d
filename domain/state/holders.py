"""The workloads that have a hold, indexed so that an event costs the same however many wait."""

from collections.abc import Iterable, Iterator

from fairlog.domain.state.footprint import Footprint
from fairlog.domain.state.nodes import Node, PoolNodes
from fairlog.domain.state.ordered import Ordered
from fairlog.domain.state.pending import shape_key
from fairlog.domain.state.queue import Queue, Tree
from fairlog.domain.state.request import PODS
from fairlog.domain.state.shortage import LargestRoom
from fairlog.domain.state.workload import Workload

_SEVERAL = 4  # fewer kinds of holder are quicker planned than refused from sums over all nodes


class Holder:
    __slots__ = ("alike", "footprint", "largest", "queue", "rank", "short", "workload")

    def __init__(self, workload: Workload, queue: Queue, footprint: Footprint) -> None:
        assert workload.hold
        self.workload, self.queue, self.footprint = workload, queue, footprint
        self.rank = workload.hold.age, self
        given = tuple((e.count, *e.flavors.values()) for e in workload.hold.assignment)
        self.alike = queue, shape_key(workload), given
        self.short = {node for node, _, _ in footprint.spots if self.lacks_room_on(node)}
        self.largest: dict[str, int] = {}  # the most of each resource that one of its pods needs
        for need in {need for _, need, pods in footprint.spots if pods}:
            for resource, amount in need:
                self.largest[resource] = max(amount, self.largest.get(resource, 0))

    def lacks_room_on(self, node: Node) -> bool:
        """Other holds aside."""
        needs: dict[str, int] = {}
        for _, need, pods in self.footprint.on(node):
            for resource, amount in (*need, (PODS, 1)):
                needs[resource] = needs.get(resource, 0) + amount * pods
        return any(node.room_for(resource) < amount for resource, amount in needs.items())

    def count_for_user(self, sign: int) -> None:
        if self.workload.user and self.queue.rules.max_per_user:
            self.queue.count_for_user(self.workload.user, self.footprint.usage, sign)

    def keep(self, sign: int) -> None:
        self.queue.tree.count_hold(self.footprint.usage, sign)
        for node, need, pods in self.footprint.spots:
            node.committed.occupy(need, sign * pods)
            node.ahead.occupy(need, sign * pods)


class AlikeHolders:
    """Those that hold the same quota for the same request, the oldest first."""

    __slots__ = ("all", "with_room")

    def __init__(self) -> None:
        self.all: Ordered[tuple[int, Holder]] = Ordered()
        self.with_room: Ordered[tuple[int, Holder]] = Ordered()  # on every node that they hold


class Holders:
    """Valid for one configuration."""

    def __init__(self, nodes: PoolNodes) -> None:
        self._nodes, self._version = nodes, nodes.rooms.version
        self._by_workload: dict[Workload, Holder] = {}
        self._groups: dict[object, AlikeHolders] = {}
        self._tree_versions: dict[Tree, int] = {}
        self.on_node: dict[Node, dict[Holder, None]] = {}
        self._largest_room = LargestRoom(nodes.committed)
        self.disturbed = True  # something other than scheduling may have taken what is held
        self.reviewed = -1  # the pool's `growth` when none could start

    def __iter__(self) -> Iterator[Holder]:
        return iter(sorted(self._by_workload.values(), key=lambda holder: holder.rank[0]))

    def add(self, holder: Holder) -> None:
        self._by_workload[holder.workload] = holder
        group = self._groups.get(holder.alike) or AlikeHolders()
        self._groups[holder.alike] = group
        group.all.add(holder.rank)
        if not holder.short:
            group.with_room.add(holder.rank)
        for node, _, _ in holder.footprint.spots:
            self.on_node.setdefault(node, {})[holder] = None
        self._tree_versions.pop(holder.queue.tree, None)
        holder.keep(1)
        holder.count_for_user(1)

    def remove(self, workload: Workload) -> Iterable[Node]:
        """Gives the nodes that it held."""
        holder = self._by_workload.pop(workload, None)
        if holder is None:
            return ()
        holder.keep(-1)
        holder.count_for_user(-1)
        group = self._groups[holder.alike]
        group.all.remove(holder.rank)
        if not holder.short:
            group.with_room.remove(holder.rank)
        if not group.all.front:
            del self._groups[holder.alike]
        nodes = dict.fromkeys(node for node, _, _ in holder.footprint.spots)
        for node in nodes:
            del self.on_node[node][holder]
            if not self.on_node[node]:
                del self.on_node[node]
        return nodes

    def to_review(self) -> list[AlikeHolders]:
        """On quota alone, none can start in a tree that is as the last review found it."""
        groups, before, now = [], self._tree_versions, {}
        for group in self._groups.values():
            tree = group.all.front[0][1].queue.tree
            version = now[tree] = tree.root.version
            if tree.has_nodes or version != before.get(tree):
                groups.append(group)
        self._tree_versions = now
        return groups

    def could_move(self, holder: Holder) -> bool:
        """False if one of its pods needs more of something than any node has to give."""
        return len(self._groups) < _SEVERAL or self._largest_room.covers(holder.largest)

    def could_any_start(self) -> bool:
        if len(self._groups) < _SEVERAL:
            return True
        self.catch_up()
        covers = self._largest_room.covers
        for group in self._groups.values():
            if group.with_room.front or covers(group.all.front[0][1].largest):
                return True
        return False

    def catch_up(self) -> None:
        """Bring `with_room` up to date."""
        for node in self._nodes.rooms.since(self._version) if self.on_node else ():
            for holder in self.on_node.get(node, ()):
                had_room = not holder.short
                (holder.short.add if holder.lacks_room_on(node) else holder.short.discard)(node)
                if had_room == bool(holder.short):
                    with_room = self._groups[holder.alike].with_room
                    (with_room.remove if had_room else with_room.add)(holder.rank)
        self._version = self._nodes.rooms.version
