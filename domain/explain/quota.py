"""Why an amount does not fit: which limit binds, who keeps quota back, and who uses the rest."""

from collections.abc import Iterator

from fairlog.domain.explain.finding import Finding
from fairlog.domain.explain.words import MOST_NAMED, amount_of, figure, listed
from fairlog.domain.explanation import Cause, Shortage
from fairlog.domain.state.quota import Account, Demand, fits


def quota_finding(asked: Demand) -> Finding | None:
    short = {account: amount for account, amount in asked.items() if not fits({account: amount})}
    if not short:
        return None
    for account, amount in short.items():
        if not account.could_ever_hold(amount):
            return Finding(Cause.EXCEEDS_QUOTA, _never(account, amount), short=short)
    (account, amount), *others = short.items()
    also = f"; it is also short of {listed(a.pair[1] for a, _ in others)}" if others else ""
    return Finding(Cause.INSUFFICIENT_QUOTA, _not_now(account, amount) + also, short=short)


def shortages(short: Demand) -> list[Shortage]:
    return [
        Shortage(
            resource=account.pair[1],
            needed=figure(account, amount),
            available=figure(account, account.available()),
            potential=figure(account, account.potential),
        )
        for account, amount in short.items()
    ]


def bottleneck(account: Account) -> Account:
    """The first account upward whose borrowingLimit binds now, or else the root's."""
    while account.parent and account.room() == account.unspent() + account.parent.room():
        account = account.parent
    return account


def keepers(account: Account, top: Account) -> list[Account]:
    """Those at or below `top` that keep quota from this account, the most idle first."""
    path = account.member.path
    found = [each for each in _below(top) if each.kept and each.member not in path]
    return sorted(found, key=lambda each: (-each.unspent(), each.member.name))


def _below(top: Account) -> Iterator[Account]:
    for child in top.member.children:
        if account := child.accounts.get(top.pair):
            yield account
            if child.children:
                yield from _below(account)


def _never(account: Account, amount: int) -> str:
    top = account
    while top.parent and top.potential == top.kept + top.parent.potential:
        top = top.parent
    reasons = [_keeps(each, each.kept) for each in keepers(account, top)]
    if top.parent:
        reasons.insert(0, _capped(top))
    whole = "its nominalQuota" if top is account else f"all that the cohort {top.member.name} has"
    return (
        f"needs {amount_of(account, amount)}; {account.member.name} could never have more than "
        f"{figure(account, account.potential)}: {listed(reasons) or f'that is {whole}'}"
    )


def _not_now(account: Account, amount: int) -> str:
    top = bottleneck(account)
    reasons = [_capped(top)] if top.parent else []
    if idle := [_keeps(each, each.unspent()) for each in keepers(account, top) if each.unspent()]:
        reasons.append(listed(idle))
    users = [each for each in (top, *_below(top)) if each.use and not each.member.children]
    users.sort(
        key=lambda each: (-each.borrowed(), each is not account, -each.use, each.member.name)
    )
    reasons += map(_uses, users[:MOST_NAMED])
    if rest := users[MOST_NAMED:]:
        reasons.append(f"other queues use {figure(account, sum(each.use for each in rest))}")
    available = figure(account, account.available())
    left = {"0": "none is", "1": "1 is"}.get(available, f"{available} are")
    message = f"needs {amount_of(account, amount)}; {left} available"
    return f"{message}: {', '.join(reasons)}" if reasons else message


def _capped(account: Account) -> str:
    limit = figure(account, account.member.spec.quotas[account.pair].borrowing_limit or 0)
    own = figure(account, account.own)
    return f"{account.member.name} owns {own} and has a borrowingLimit of {limit}"


def _keeps(account: Account, amount: int) -> str:
    return f"{account.member.name} keeps {figure(account, amount)} under its lendingLimit"


def _uses(account: Account) -> str:
    uses = f"{account.member.name} uses {figure(account, account.use)}"
    if account.borrowed() and account.parent:
        return f"{uses} ({figure(account, account.borrowed())} borrowed)"
    return f"{uses} of its {figure(account, account.own)}"
