"""Shortcut: whether an amount that does not fit could let its queue preempt in other queues.

If it could not, only the queue's own workloads can be victims, which is far cheaper to work out.
"""

from typing import Final

from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Account

# What the queue's own use says about its claim.
NO_CLAIM: Final = 0
DEPENDS: Final = 1
MAY_CLAIM: Final = 2


def claim_of(
    queue: Queue, account: Account, amount: int, priority: int, fair: bool
) -> tuple[int, int, int]:
    """What the queue's own use says, the amount for `others_side`, and what it could free itself.

    The answer is good while the queue's `revision` is the same.
    """
    freeable, staying = queue.split_use(account, priority)
    if not queue.reclaims:
        return NO_CLAIM, amount, freeable
    if fair:
        entitled = account.nominal_covers(freeable + staying + amount)
        return MAY_CLAIM if entitled else DEPENDS, amount - freeable, freeable
    # It is below nominal and could stay so: a modest try may succeed.
    modest = account.nominal_covers(staying + (amount if amount > freeable else freeable + 1))
    if modest or queue.spec.borrow_within_cohort:
        return MAY_CLAIM, amount, freeable
    # That leaves a home below the root, and directly under the root there is only the queue.
    return NO_CLAIM if len(queue.path) == 2 else DEPENDS, amount, freeable


def others_side(account: Account, amount: int, fair: bool) -> bool:
    """Settles `DEPENDS`."""
    # Both fair strategies need our share to be no higher than that of a rival who borrows.
    return account.is_matched_by_rival(amount) if fair else account.has_home_below_root(amount)


def has_claim(queue: Queue, account: Account, amount: int, priority: int, fair: bool) -> bool:
    side, claimed, _ = claim_of(queue, account, amount, priority, fair)
    return side == MAY_CLAIM or (side == DEPENDS and others_side(account, claimed, fair))
