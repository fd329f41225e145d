"""Whether a pool can accept an event. A check changes nothing, and raises `Rejection` if not."""

from fairlog.domain import events as e
from fairlog.domain.checks.arrivals import check_adoption, check_submission
from fairlog.domain.checks.config import check_applied, check_deleted
from fairlog.domain.checks.followups import check_followup
from fairlog.domain.checks.nodes import check_node_event
from fairlog.domain.state.state import State


def check_event(state: State, event: e.Part) -> None:
    match event:
        case e.AboutWorkload():
            check_followup(state, event)
        case e.WorkloadSubmitted():
            check_submission(state, event)
        case e.WorkloadAdopted():
            check_adoption(state, event)
        case e.ConfigApplied():
            check_applied(state, event)
        case e.ConfigDeleted():
            check_deleted(state, event)
        case e.Tick():
            pass
        case _:
            check_node_event(state, event)
