"""Shortcut: rounds on plain sums, in a tree of one cohort and one pair with no lending limit.

There a queue learns of the others only through the root's room. An offer that fits therefore stays
the same over a range of that room, until its own queue changes. And a turn need not move use in the
tree: a queue has one offer a round, whose plan already keeps within its borrowing limit.
"""

from collections.abc import Iterable
from itertools import chain
from operator import itemgetter

from fairlog.domain.entry import Entry
from fairlog.domain.scheduling.block import ANY_ROOM, NO_ROOM
from fairlog.domain.scheduling.proposals import KeptOffer, Merit, Offer, Place, Victims
from fairlog.domain.scheduling.rounds import Rounds
from fairlog.domain.state.line import Line
from fairlog.domain.state.queue import Queue, Tree
from fairlog.domain.state.workload import STOPPING


class SumRounds(Rounds):
    """In any other tree of one cohort, it keeps no offers and takes turns as `Rounds` does."""

    def __init__(self, entry: Entry, tree: Tree) -> None:
        super().__init__(entry, tree.waiting)
        self._root = tree.plain_account()
        self._room = NO_ROOM  # the root's
        self._earmarked = 0  # less what the claimed victims use
        self._all_need_room = True  # of this round's offers

    def round(self) -> None:
        self._all_need_room = True
        if places := self.places_of(self.waiting):
            places.sort()
            for _, _, _, offer in places:
                assert offer
                self.turn(offer)
                if self._room <= 0 and self._all_need_room:
                    break
            self.end_round()

    def merit_of(self, offer: Offer) -> Merit:
        return False, offer.plan.height, offer.rank

    def places_of(self, queues: Iterable[Queue]) -> list[Place]:
        places = []
        room = self._room = self._root.room() if self._root else NO_ROOM
        for queue in queues:
            line = queue.line
            if (block := line.block) is not None:
                block.held = room < block.least_room
                if block.held:
                    continue
            if (kept := line.kept_offer) is not None and kept.least <= room < kept.below:
                places.append(kept.place)
            elif offer := self.offers.of(queue):
                place = not offer.urgent, self.merit_of(offer), queue, offer
                places.append(place)
                if offer.plan.contested or not (amount := sum(offer.plan.demand.values())):
                    self._all_need_room = False
                elif self._root and offer.plan.counts == offer.workload.request.counts:
                    line.kept_offer = KeptOffer(amount, _room_to_overtake(line, offer), place)
        return places

    def turn(self, offer: Offer) -> None:
        root, room, plan = self._root, self._room, offer.plan
        if root is None:
            super().turn(offer)
            return
        amount = sum(plan.demand.values())
        if plan.victims:
            self._claim(offer, plan.victims, amount)
        elif not plan.viable:
            if offer.queue.spec.reclaim_within_cohort != "Any":
                (account,) = plan.demand
                self._earmarked += account.earmarkable(amount, plan.height > 0)
        elif (amount <= room and amount <= room - self._earmarked) or not amount:
            self.admit(offer, plan.assignment)
            self._room = root.room()

    def _claim(self, offer: Offer, victims: Victims, amount: int) -> None:
        claimed = self.claimed
        for victim, _ in victims:
            if victim in claimed:
                return
            amount -= victim.footprint.total
        if amount > self._room - self._earmarked:
            return
        self._earmarked += amount
        for victim, reason in victims:
            claimed.add(victim)
            if victim.phase != STOPPING:
                self.entry.preempt(victim, reason, offer.workload)

    def end_round(self) -> None:
        if self._root is None:
            super().end_round()
        else:
            self._earmarked = 0
            self.claimed.clear()


def _room_to_overtake(line: Line, offer: Offer) -> int:
    """With less, all that were tried before the offer are out of reach."""
    least = NO_ROOM
    for rank in chain(line.urgent, map(itemgetter(0), line.heads)):
        if rank[3] is offer.workload:
            break
        shape = rank[3].shape
        least = min(least, shape.lone.least_room if shape and shape.lone else ANY_ROOM)
    return least
