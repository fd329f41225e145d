"""Shortcut: fair-sharing rounds in a tree of one cohort, getting offers only as they are needed.

An admission usually ends such a round, so most offers would be made for nothing. Directly under
the root an offer is judged by its own queue's use alone, which no other turn changes. So a queue
is asked only once the best that it could offer would be the next to go.
"""

import heapq
from collections.abc import Iterable

from fairlog.domain.scheduling.menu import menu_of
from fairlog.domain.scheduling.order import merit
from fairlog.domain.scheduling.proposals import Merit, Offer, Place
from fairlog.domain.scheduling.sum_rounds import SumRounds
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import charge, refund
from fairlog.domain.state.workload import STOPPING


class FlatFairRounds(SumRounds):
    """A place with no offer yet has a bound on the merit."""

    def round(self) -> None:
        at_once: list[Queue] = []
        places: list[Place] = []
        for queue in self.waiting:
            line = queue.line
            if line.urgent or queue.spec.strict_fifo:
                at_once.append(queue)
            else:
                places.append((True, line.best_merit or self._best_merit(queue), queue, None))
        if at_once:
            places += self.places_of(at_once)
        heapq.heapify(places)
        while places:
            _, _, queue, offer = heapq.heappop(places)
            if offer is None:
                for place in self._ask((queue,)):
                    heapq.heappush(places, place)
                continue
            if places and _changes_state_midway(offer):
                places = self._ask_the_rest(places)
            admissions = self.admissions
            self.turn(offer)
            if self.admissions > admissions and queue.line.size:
                places = sorted([p for p in places if p[2].spec.strict_fifo]) if at_once else []
        self.end_round()

    def merit_of(self, offer: Offer) -> Merit:
        return merit(offer.queue, offer)

    def _ask(self, queues: Iterable[Queue]) -> list[Place]:
        """Offers must all come from the state at the start of the round."""
        if not self.pretence:
            return self.places_of(queues)
        refund(self.pretence)
        places = self.places_of(queues)
        charge(self.pretence)
        return places

    def _ask_the_rest(self, places: list[Place]) -> list[Place]:
        unasked = [queue for _, _, queue, offer in places if offer is None]
        return sorted([place for place in places if place[3]] + self._ask(unasked))

    def _best_merit(self, queue: Queue) -> Merit:
        """No offer of this line can do better. It is kept until the line or the use changes."""
        bounds = []
        for head, shape in queue.line.heads:
            menu = shape.menu or menu_of(shape, self.entry.state.config)
            over, share = queue.outlook(menu.only_demand if menu.shrinkable is None else {})
            bounds.append((over, share, head))
        queue.line.best_merit = min(bounds)
        return queue.line.best_merit


def _changes_state_midway(offer: Offer) -> bool:
    """Whether its turn may decide something without ending the round for `BestEffortFIFO`."""
    if victims := offer.plan.victims:
        return any(victim.phase != STOPPING for victim, _ in victims)
    return offer.plan.viable and offer.queue.line.size == 1
