"""Shortcut: whether an amount that does not fit could let its queue preempt in other queues.

If it could not, only the queue's own workloads can be victims, which is far cheaper to work out.
"""

from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import Account

# What the queue's own use says about its claim.
NO_CLAIM, DEPENDS, MAY_CLAIM = range(3)


def own_side(
    queue: Queue, account: Account, amount: int, freeable: int, staying: int, fair: bool
) -> int:
    """`freeable` and `staying` are as `Queue.split_use` gives them."""
    if not queue.reclaims:
        return NO_CLAIM
    if fair:
        entitled = account.nominal_covers(freeable + staying + amount)
        return MAY_CLAIM if entitled else DEPENDS
    if queue.spec.borrow_within_cohort:
        return MAY_CLAIM
    if account.nominal_covers(staying + max(amount, freeable + 1)):
        return MAY_CLAIM  # it is below nominal and could stay so: a modest try may succeed
    # That leaves a home below the root, and directly under the root there is only the queue.
    return NO_CLAIM if len(queue.path) == 2 else DEPENDS


def others_side(account: Account, amount: int, fair: bool) -> bool:
    """Settles `DEPENDS`. With fair sharing, `amount` is net of what it could free itself."""
    # Both fair strategies need our share to be no higher than that of a rival who borrows.
    return account.is_matched_by_rival(amount) if fair else account.has_home_below_root(amount)


def has_claim(queue: Queue, account: Account, amount: int, priority: int, fair: bool) -> bool:
    freeable, staying = queue.split_use(account, priority)
    side = own_side(queue, account, amount, freeable, staying, fair)
    if side == DEPENDS:
        return others_side(account, amount - freeable if fair else amount, fair)
    return side == MAY_CLAIM
