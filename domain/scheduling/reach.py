"""Shortcut: recognise waiting workloads that cannot be viable, without planning for them.

A workload is out of reach if one of its pod sets, at its smallest count, is barred from every
suitable flavor of some group. A flavor bars it if a resource would not fit even with all that it
may preempt in its own queue gone, and it has no claim on any other queue. The same goes for room.

What would have to change is kept as a `Block`, for the shape and merged for the whole line. Later
rounds then only check the block. It is thrown away when the use of its own queue changes.
"""

from collections.abc import Iterator

from fairlog.domain.scheduling.block import Block, lower
from fairlog.domain.scheduling.claims import DEPENDS, MAY_CLAIM, others_side, own_side
from fairlog.domain.scheduling.lone import Lone
from fairlog.domain.scheduling.menu import Course, Option, menu_of
from fairlog.domain.state.line import Shape
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Account
from fairlog.domain.state.state import State
from fairlog.domain.state.vacancies import Gang


class Reach:
    """With nodes, ask only while the stopping workloads are gone from quota."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._fair = bool(state.config.fair_strategies)
        self.rooms_are_lasting = False  # there are nodes, and no reservation is taking room

    def holds(self, block: Block) -> bool:
        for account, amount in block.rooms.items():
            if account.room() >= amount:
                return False
        if block.claims:
            for account, amount in block.claims.items():
                if others_side(account, amount, self._fair):
                    return False
        return block.growth is None or block.growth == self._state.growth

    def shapes(self, queue: Queue) -> Iterator[Shape]:
        """Those of the line that may be viable, in the order of their heads."""
        if queue.spec.strict_fifo:
            return  # its head makes an offer, viable or not
        line, revision = queue.line, queue.revision
        all_blocked = True
        for _, shape in line.heads:
            block = shape.block
            if block is None or block.revision != revision:
                block = shape.block = self._find_block(queue, shape)
            if block is not None:
                if self.holds(block):
                    continue
                if type(block) is not Lone:
                    shape.block = self._find_block(queue, shape)
                    if shape.block is not None:
                        continue
            all_blocked = False
            yield shape
        if all_blocked:
            line.block = Block(revision)
            for _, shape in line.heads:
                assert shape.block
                line.block.include(shape.block)

    def lone(self, queue: Queue, shape: Shape) -> Lone | None:
        if shape.block is None or shape.block.revision != queue.revision:
            shape.block = (
                self._find_block(queue, shape) if menu_of(shape, self._state.config).lone else None
            )
        return shape.block if isinstance(shape.block, Lone) else None

    def _find_block(self, queue: Queue, shape: Shape) -> Block | None:
        menu = menu_of(shape, self._state.config)
        if menu.lone and not self._state.has_nodes:
            return Lone(queue, menu, shape.priority, self._state.config.fair_strategies)
        for course in menu.courses:
            if not course.pods.least:
                continue
            if course.uncovered:
                return Block(queue.revision)
            for choice in course.choices:
                block = Block(queue.revision)
                for option in choice.options:
                    terms = block, queue, shape.priority, course, option
                    if not (self._quota_bars(*terms) or self._nodes_bar(*terms)):
                        break
                else:
                    return block
        return None

    def _quota_bars(
        self, block: Block, queue: Queue, priority: int, course: Course, option: Option
    ) -> bool:
        for account, each in option.asks:
            amount, room = each * course.pods.least, account.room()
            if not amount or amount <= room:
                continue
            if not account.could_ever_hold(amount):
                return True
            needed = amount - queue.split_use(account, priority)[0]
            if needed > room and self._has_no_claim(block, queue, priority, account, amount):
                lower(block.rooms, account, needed)
                return True
        return False

    def _has_no_claim(
        self, block: Block, queue: Queue, priority: int, account: Account, amount: int
    ) -> bool:
        freeable, staying = queue.split_use(account, priority)
        side = own_side(queue, account, amount, freeable, staying, self._fair)
        if side == DEPENDS:
            claim = amount - freeable if self._fair else amount
            if others_side(account, claim, self._fair):
                return False
            lower(block.claims, account, claim)
        return side != MAY_CLAIM

    def _nodes_bar(
        self, block: Block, queue: Queue, priority: int, course: Course, option: Option
    ) -> bool:
        """Pods that find no room with all that they may preempt gone must wait for some to grow."""
        state, count = self._state, course.pods.least
        if not state.has_nodes or len(course.choices) > 1:
            return False
        gang = Gang(course.pods, count, (option.flavor,))
        if state.node_index.vacancies(gang).total() >= count:
            return False
        if queue.preempts:
            # With no room, every pair is contested, so one without a claim is enough.
            asks = ((account, each * count) for account, each in option.asks if each)
            if not any(self._has_no_claim(block, queue, priority, *ask) for ask in asks):
                return False
            whose = None if queue.spec.within_cluster_queue == "Never" else queue.name
            if state.clearings.could_place(gang, whose, queue.exposed_below(priority)):
                return False
        elif not self.rooms_are_lasting:
            return False
        block.growth = state.growth
        return True
