"""Shortcut: recognise waiting workloads that cannot be viable, without planning for them.

A workload is out of reach if one of its pod sets, at its smallest count, is barred from every
suitable flavor of some group. A flavor bars it if a resource would not fit even with all that it
may preempt in its own queue gone, and it has no claim on any other queue.

What would have to change is kept as a `Block`, for the shape and merged for the whole line. Later
rounds then only check the block. It is thrown away when the use of its own queue changes.
"""

from collections.abc import Iterator

from fairlog.domain.scheduling.menu import Course, Option, menu_of
from fairlog.domain.state.line import Shape
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import NOT_BORROWING, Account, Member
from fairlog.domain.state.state import State
from fairlog.domain.state.vacancies import Gang


class Block:
    __slots__ = ("claims", "growth", "revision", "rooms")

    def __init__(self, revision: int) -> None:
        self.revision = revision
        # It holds while each of these accounts has less room than this,
        self.rooms: dict[Account, int] = {}
        # while this much more use of each of these gives no claim on other queues,
        self.claims: dict[Account, int] = {}
        # and, if set, until a node gains room.
        self.growth: int | None = None

    def include(self, other: "Block") -> None:
        for account, amount in other.rooms.items():
            _lower(self.rooms, account, amount)
        for account, amount in other.claims.items():
            _lower(self.claims, account, amount)
        if other.growth is not None:
            self.growth = other.growth


def _lower(bounds: dict[Account, int], account: Account, amount: int) -> None:
    if account not in bounds or amount < bounds[account]:
        bounds[account] = amount


class Reach:
    """Good for one look at the state. With nodes, stopping workloads must be gone from quota."""

    def __init__(self, state: State, *, rooms_are_lasting: bool = False) -> None:
        self._state = state
        self._fair = bool(state.config.fair_strategies)
        self._rooms_are_lasting = rooms_are_lasting  # no reservation is taking room just now
        self._leaders: dict[Member, list[tuple[float, int]]] = {}

    def holds(self, block: Block) -> bool:
        for account, amount in block.rooms.items():
            if account.room() >= amount:
                return False
        if block.claims:
            for account, amount in block.claims.items():
                if self._gives_claim(account, amount):
                    return False
        return block.growth is None or block.growth == self._state.growth

    def shapes(self, queue: Queue) -> Iterator[Shape]:
        """Those of the line that may be viable, in the order of their heads."""
        line = queue.line
        line.block = None
        blocks = []
        for _, shape in line.heads:
            block = shape.block
            if block is None or block.revision != queue.revision or not self.holds(block):
                block = shape.block = self._find_block(queue, shape)
            if block is None:
                yield shape
            else:
                blocks.append(block)
        if len(blocks) == len(line.heads):
            line.block = Block(queue.revision)
            for block in blocks:
                line.block.include(block)

    def _find_block(self, queue: Queue, shape: Shape) -> Block | None:
        for course in menu_of(shape, self._state.config).courses:
            if not course.pods.least:
                continue
            if course.uncovered:
                return Block(queue.revision)
            for choice in course.choices:
                block = Block(queue.revision)
                for option in choice.options:
                    if not (
                        self._quota_bars(block, queue, shape, option, course.pods.least)
                        or self._nodes_bar(block, queue, course, option)
                    ):
                        break
                else:
                    return block
        return None

    def _quota_bars(
        self, block: Block, queue: Queue, shape: Shape, option: Option, count: int
    ) -> bool:
        for account, each in option.asks:
            if not (amount := each * count):
                continue
            if not account.could_ever_hold(amount):
                return True
            freeable, staying = queue.split_use(account, shape.priority)
            if account.room() >= amount - freeable:
                continue
            if not queue.reclaims or self._has_no_claim(
                block, queue, account, amount, freeable, staying
            ):
                _lower(block.rooms, account, amount - freeable)
                return True
        return False

    def _has_no_claim(
        self, block: Block, queue: Queue, account: Account, amount: int, freeable: int, staying: int
    ) -> bool:
        if self._fair:
            if account.nominal_covers(freeable + staying + amount):
                return False  # it may be entitled
            amount -= freeable
        elif queue.spec.borrow_within_cohort or account.nominal_covers(staying + amount):
            return False  # it may preempt while borrowing, or a modest try may succeed
        elif len(queue.path) == 2:
            return True  # the queue itself is the only home there could be below the root
        if self._gives_claim(account, amount):
            return False
        _lower(block.claims, account, amount)
        return True

    def _gives_claim(self, account: Account, amount: int) -> bool:
        if not self._fair:
            return account.has_home_below_root(amount)
        # Both strategies need our share to be no higher than a borrowing rival's.
        for member, share in account.least_shares(amount):
            if share <= self._top_rival(member):
                return True
        return False

    def _top_rival(self, member: Member) -> float:
        parent = member.parent
        assert parent
        leaders = self._leaders.get(parent)
        if leaders is None:
            standings = sorted([(c.standing(), place) for place, c in enumerate(parent.children)])
            leaders = self._leaders[parent] = standings[:-3:-1]
        for standing, place in leaders:
            if parent.children[place] is not member:
                return standing
        return NOT_BORROWING

    def _nodes_bar(self, block: Block, queue: Queue, course: Course, option: Option) -> bool:
        """Without preemption, pods that find no room now will find none until some is freed."""
        if not self._rooms_are_lasting or queue.preempts or len(course.choices) > 1:
            return False
        gang = Gang(course.pods, course.pods.least, (option.flavor,))
        if self._state.node_index.vacancies(gang).total() >= gang.size:
            return False
        block.growth = self._state.growth
        return True
