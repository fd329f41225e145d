"""What would have to change before some waiting workloads could be viable."""

from typing import Final

from fairlog.domain.state.quota import Account

# Bounds on room that every room passes, and that none does.
NO_ROOM: Final = 1 << 256
ANY_ROOM: Final = -NO_ROOM


class Block:
    """Good while its queue's `revision` is the same."""

    __slots__ = ("claims", "growth", "held", "least_room", "revision", "rooms")

    def __init__(self, revision: int) -> None:
        self.revision = revision
        # It holds while each of these accounts has less room than this,
        self.rooms: dict[Account, int] = {}
        # while this much more use of each of these gives no claim on other queues,
        self.claims: dict[Account, int] = {}
        # and, if set, until a node gains room.
        self.growth: int | None = None
        self.held = True  # when last looked at
        self.least_room = ANY_ROOM  # for a whole line: it holds while every room is less than this

    def include(self, other: "Block | None") -> None:
        assert other
        for account, amount in other.rooms.items():
            lower(self.rooms, account, amount)
        for account, amount in other.claims.items():
            lower(self.claims, account, amount)
        if other.growth is not None:
            self.growth = other.growth


def lower(bounds: dict[Account, int], account: Account, amount: int) -> None:
    if account not in bounds or amount < bounds[account]:
        bounds[account] = amount
