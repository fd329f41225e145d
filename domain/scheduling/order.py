"""The order in which offers take their turns."""

from collections.abc import Callable, Iterator

from fairlog.domain.scheduling.offers import Offer
from fairlog.domain.state.quota import Member, charge, refund
from fairlog.domain.state.workload import LineRank

_Merit = tuple[bool, float, LineRank]


def classical_order(offers: list[Offer]) -> list[Offer]:
    """The urgent first, then whoever borrows least far up the tree, then line order."""
    return sorted(offers, key=lambda offer: (not offer.urgent, offer.plan.height, offer.rank))


def fair_order(offers: list[Offer], changes: Callable[[], int]) -> Iterator[Offer]:
    """Take the offers out of the list one by one, judging them anew whenever use has changed.

    `changes` counts such changes. The caller may drop offers from the list between turns.
    """
    merits: dict[tuple[Offer, Member], _Merit] = {}
    judged_at = changes()
    while offers:
        if changes() != judged_at:
            merits, judged_at = {}, changes()
        rivals = [offer for offer in offers if offer.urgent] or offers
        winner = rivals[0] if len(rivals) == 1 else _pick(rivals, merits)
        offers.remove(winner)
        yield winner


def _pick(offers: list[Offer], merits: dict[tuple[Offer, Member], _Merit]) -> Offer:
    """Each cohort, from the bottom up, picks among the offers that its children put forward."""
    forward: dict[Member, list[tuple[Member, Offer]]] = {}
    finalists = []
    for offer in offers:
        if offer.queue.parent:
            forward.setdefault(offer.queue.parent, []).append((offer.queue, offer))
        else:
            finalists.append(offer)
    while forward:
        cohort = max(forward, key=lambda member: len(member.path))
        entrants = forward.pop(cohort)
        if len(entrants) == 1:
            winner = entrants[0][1]
        else:
            winner = min(entrants, key=lambda entrant: _merit(*entrant, merits))[1]
        if cohort.parent:
            forward.setdefault(cohort.parent, []).append((cohort, winner))
        else:
            finalists.append(winner)
    return min(finalists, key=lambda offer: offer.rank)


def _merit(child: Member, offer: Offer, merits: dict[tuple[Offer, Member], _Merit]) -> _Merit:
    merit = merits.get((offer, child))
    if merit is None:
        demand = offer.plan.demand
        charge(demand)
        merit = merits[offer, child] = child.borrows_any(demand), child.share(), offer.rank
        refund(demand)
    return merit
