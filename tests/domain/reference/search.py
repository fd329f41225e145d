"""The two victim searches. Victims are claims, each with a reason."""

from fairlog.domain.decisions import Reason
from fairlog.domain.state.workload import RUNNING
from tests.builders import FINAL_SHARE
from tests.domain.reference.quota import QUEUE
from tests.domain.reference.view import Claim, is_stopping


def is_shielded(victim, workload):
    return not is_stopping(victim) and victim.workload.struck_by.get(workload.identity, 0) >= 3


def cheapness(claim):
    return claim.workload.priority, -claim.workload.admitted_at, claim.workload.key


def spared(taken, is_enough):
    """Without each one, from the last to the first, that is not needed."""
    victims = list(taken)
    for victim in reversed(taken):
        if is_enough(rest := [other for other in victims if other is not victim]):
            victims = rest
    return victims


class Search:
    def __init__(self, view, workload, queue, demand, contested, gangs=None):
        self.view = view.stopping_gone() if view.state.has_nodes else view
        self.tree, self.spec = view.tree, view.tree.spec[queue]
        self.workload, self.queue, self.contested, self.gangs = workload, queue, contested, gangs
        self.demand = {pair: amount for pair, amount in demand.items() if amount}

    def run(self):
        if self.view.state.has_nodes and self.is_enough([]):
            return []
        strategies = self.view.state.config.fair_strategies
        return self.fair(strategies) if strategies else self.classical()

    def after(self, taken):
        return self.view.without(claim for claim, _ in taken)

    def is_enough(self, taken, modest=False):
        view = self.after(taken)
        if modest and view.plus([Claim(self.queue, self.demand)]).over(self.queue, self.demand):
            return False
        return view.fits(self.queue, self.demand) and (not self.gangs or view.place(self.gangs))

    def succeed(self, taken, modest=False):
        last = taken[-1:]
        return spared(taken[:-1], lambda rest: self.is_enough(rest + last, modest)) + last

    def is_protected(self, claim):
        times = (self.tree.spec[member].min_runtime for member in self.tree.path(claim.queue))
        end = claim.workload.admitted_at + next((time for time in times if time is not None), 0)
        return claim.workload.phase == RUNNING and self.view.state.clock < end

    def is_candidate(self, claim):
        ours, theirs, spec = self.workload, claim.workload, self.spec
        own = claim.queue == self.queue
        allowed = {
            "Never": False,
            "LowerPriority": theirs.priority < ours.priority,
            "LowerOrNewerEqualPriority": (theirs.priority, ours.created_at)
            < (ours.priority, theirs.created_at),
            "Any": True,
        }
        return (
            allowed[spec.within_cluster_queue if own else spec.reclaim_within_cohort]
            and self.tree.root(claim.queue) == self.tree.root(self.queue)
            and self.tree.active(claim.queue)
            and any(pair in claim.quota for pair in self.contested)
            and not (self.view.is_pinned(claim) or self.is_protected(claim))
            and not is_shielded(claim, ours)
        )

    def branch(self, queue):
        return [m for m in self.tree.path(queue) if m not in self.tree.path(self.queue)]

    def branch_is_over(self, view, claim):
        return all(view.over(member, self.contested) for member in self.branch(claim.queue))

    def classify(self, claim):
        """Its class, its reason, and whether a free try may take it."""
        home = self.tree.home(self.view.used, self.queue, self.demand)
        priority, threshold = claim.workload.priority, self.spec.max_priority_threshold
        if claim.queue == self.queue:
            return 3, Reason.IN_CLUSTER_QUEUE, True
        if home and home not in self.tree.path(claim.queue):
            return 1, Reason.IN_COHORT_RECLAMATION, True
        is_low = priority < self.workload.priority and (threshold is None or priority <= threshold)
        if self.spec.borrow_within_cohort and is_low:
            return 2, Reason.IN_COHORT_RECLAIM_WHILE_BORROWING, True
        return 2, Reason.IN_COHORT_RECLAMATION, False

    def classical(self):
        kept = [
            (claim, *self.classify(claim))
            for claim in self.view.admitted()
            if self.is_candidate(claim) and self.branch_is_over(self.view, claim)
        ]
        kept.sort(key=lambda row: (not is_stopping(row[0]), row[1], cheapness(row[0])))
        classes, is_off = {row[1] for row in kept}, not self.spec.borrow_within_cohort
        use = self.view.used[self.queue]
        is_full = any(use[p] >= self.tree.quota(self.queue, p).nominal for p in self.contested)
        if not classes & {1, 2} or (is_off and is_full):
            tries = [False]
        else:
            tries = [True, False] if is_off and 1 not in classes else [False, True]
        for modest in tries:
            taken = []
            for claim, _, reason, in_any_try in kept:
                if (modest or in_any_try) and self.branch_is_over(self.after(taken), claim):
                    taken.append((claim, reason))
                    if self.is_enough(taken, modest):
                        return self.succeed(taken, modest)
        return None

    def victim_order(self, claim):
        return not is_stopping(claim), claim.queue == self.queue, cheapness(claim)

    def judged(self, taken):
        return self.after(taken).plus([Claim(self.queue, self.demand)])

    def leads_to(self, view, member, listed):
        """The first candidate of the queue that the member leads to."""
        is_ours = member in self.tree.path(self.queue)
        if not is_ours and not view.over(member, self.tree.listed(member)):
            return None
        if member[0] == QUEUE:
            return next((claim for claim in listed if claim.queue == member), None)
        leads = [(c, self.leads_to(view, c, listed)) for c in self.tree.children(member)]
        leads = [(child, first) for child, first in leads if first]
        leads.sort(key=lambda lead: (lead[0][0] == QUEUE, self.victim_order(lead[1])))
        return max(leads, key=lambda lead: view.share(lead[0]))[1] if leads else None

    def passes(self, view, claim, strategy):
        they = self.branch(claim.queue)[-1]
        we = self.tree.path(self.queue)[-len(self.tree.path(they))]
        if strategy == FINAL_SHARE:
            return view.share(we) <= view.without([claim]).share(they)
        return view.share(we) < view.share(they)

    def fair(self, strategies):
        taken, aside, root = [], [], self.tree.root(self.queue)
        outset = self.judged([])
        entitled = not outset.over(self.queue, self.contested)
        listed = [
            claim
            for claim in sorted(self.view.admitted(), key=self.victim_order)
            if self.is_candidate(claim)
            and (claim.queue == self.queue or outset.over(claim.queue, self.contested))
        ]
        while first := self.leads_to(view := self.judged(taken), root, listed):
            for claim in [claim for claim in listed if claim.queue == first.queue]:
                listed.remove(claim)
                if claim.queue == self.queue:
                    reason = Reason.IN_CLUSTER_QUEUE
                elif entitled:
                    reason = Reason.IN_COHORT_RECLAMATION
                elif self.passes(view, claim, strategies[0]):
                    reason = Reason.IN_COHORT_FAIR_SHARING
                else:
                    aside.append(claim)
                    continue
                taken.append((claim, reason))
                if self.is_enough(taken):
                    return self.succeed(taken)
                break
        while strategies[1:] and (first := self.leads_to(view := self.judged(taken), root, aside)):
            aside = [claim for claim in aside if claim.queue != first.queue]
            if self.passes(view, first, strategies[1]):
                taken.append((first, Reason.IN_COHORT_FAIR_SHARING))
                if self.is_enough(taken):
                    return self.succeed(taken)
        return None
