"""Shortcut: fair-sharing rounds in a tree of one cohort, getting offers only as they are needed.

An admission usually ends such a round, so most offers would be made for nothing. Directly under
the root an offer is judged by its own queue's use alone, which no other turn changes. So a queue
is asked only once the best that it could offer would be the next to go.
"""

import heapq

from fairlog.domain.scheduling.menu import menu_of
from fairlog.domain.scheduling.offers import Offer
from fairlog.domain.scheduling.order import Merit, merit
from fairlog.domain.scheduling.rounds import Rounds
from fairlog.domain.state.queue import Queue
from fairlog.domain.state.quota import charge, refund
from fairlog.domain.state.workload import STOPPING

# Not urgent, then the merit or a bound on it, then the queue, and its offer once it is known.
_Place = tuple[bool, Merit, Queue, Offer | None]


class FlatFairRounds(Rounds):
    def round(self) -> None:
        places: list[_Place] = []
        for queue in self.waiting:
            if queue.spec.strict_fifo or queue.line.urgent:
                self._ask(queue, places)
            else:
                best = queue.line.best_merit or self._best_merit(queue)
                heapq.heappush(places, (True, best, queue, None))
        while places:
            _, _, queue, offer = heapq.heappop(places)
            if offer is None:
                self._ask(queue, places)
                continue
            if _changes_state_midway(offer):
                places = self._ask_the_rest(places)
            admissions = self.admissions
            self.turn(offer)
            if self.admissions > admissions and queue.line.size:
                places = sorted([place for place in places if place[2].spec.strict_fifo])
        self.end_round()

    def _ask(self, queue: Queue, places: list[_Place]) -> None:
        """Offers must all come from the state at the start of the round."""
        if self.pretence:
            refund(self.pretence)
        if offer := self.offers.of(queue):
            heapq.heappush(places, (not offer.urgent, merit(queue, offer), queue, offer))
        if self.pretence:
            charge(self.pretence)

    def _ask_the_rest(self, places: list[_Place]) -> list[_Place]:
        asked = sorted([place for place in places if place[3]])
        for _, _, queue, offer in places:
            if offer is None:
                self._ask(queue, asked)
        return asked

    def _best_merit(self, queue: Queue) -> Merit:
        """No offer of this line can do better. It is kept until the line or the use changes."""
        bounds = []
        for head, shape in queue.line.heads:
            menu = menu_of(shape, self.entry.state.config)
            demand = menu.only_demand if menu.shrinkable is None else {}
            bounds.append((*queue.outlook(demand), head))
        queue.line.best_merit = min(bounds)
        return queue.line.best_merit


def _changes_state_midway(offer: Offer) -> bool:
    """Whether its turn may decide something without ending the round for `BestEffortFIFO`."""
    if victims := offer.plan.victims:
        return any(victim.phase != STOPPING for victim, _ in victims)
    return offer.plan.viable and offer.queue.line.size == 1
