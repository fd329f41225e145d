"""Shortcut: recognise waiting workloads that cannot be viable, without planning for them.

A workload is out of reach if one of its pod sets, at its smallest count, is barred from every
suitable flavor of some group. A flavor bars it if a resource would not fit even with all that it
may preempt in its own queue gone, and it has no claim on any other queue.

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
            if not (count := course.pods.least):
                continue
            if course.uncovered:
                return Block(queue.revision)
            for choice in course.choices:
                block = Block(queue.revision)
                for option in choice.options:
                    if not (
                        self._quota_bars(block, queue, shape.priority, option, count)
                        or (
                            self.rooms_are_lasting and self._nodes_bar(block, queue, course, option)
                        )
                    ):
                        break
                else:
                    return block
        return None

    def _quota_bars(
        self, block: Block, queue: Queue, priority: int, option: Option, count: int
    ) -> bool:
        for account, each in option.asks:
            amount, room = each * count, account.room()
            if not amount or amount <= room:
                continue
            if not account.could_ever_hold(amount):
                return True
            freeable, staying = queue.split_use(account, priority)
            if amount - freeable <= room:
                continue
            side = own_side(queue, account, amount, freeable, staying, self._fair)
            if side == MAY_CLAIM:
                continue
            if side == DEPENDS:
                claim = amount - freeable if self._fair else amount
                if others_side(account, claim, self._fair):
                    continue
                lower(block.claims, account, claim)
            lower(block.rooms, account, amount - freeable)
            return True
        return False

    def _nodes_bar(self, block: Block, queue: Queue, course: Course, option: Option) -> bool:
        """Without preemption, pods that find no room now will find none until some is freed."""
        if queue.preempts or len(course.choices) > 1:
            return False
        gang = Gang(course.pods, course.pods.least, (option.flavor,))
        if self._state.node_index.vacancies(gang).total() >= gang.size:
            return False
        block.growth = self._state.growth
        return True
