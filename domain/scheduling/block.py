"""What would have to change before some waiting workloads could be viable."""

from fairlog.domain.state.quota import Account


class Block:
    """Good while its queue's `revision` is the same."""

    __slots__ = ("claims", "growth", "held", "revision", "rooms")

    def __init__(self, revision: int) -> None:
        self.revision = revision
        # It holds while each of these accounts has less room than this,
        self.rooms: dict[Account, int] = {}
        # while this much more use of each of these gives no claim on other queues,
        self.claims: dict[Account, int] = {}
        # and, if set, until a node gains room.
        self.growth: int | None = None
        self.held = True  # when last looked at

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
