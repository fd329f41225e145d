"""The queries and answers of the HTTP API that are not views."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from fairlog.domain.events import Instant
from fairlog.history.usage_report import By
from fairlog.projections.filters import WorkloadFilter

MAX_PAGE = 1000
DEFAULT_PAGE = 200
MOST_HISTORIES = 50
MOST_ASKED = 1000
NO_AUTH_NAME = "local"
"""Every caller's name, to a service that runs with --no-auth."""
MIRRORED_LABEL = "fairlog/kubernetes"
"""The label of a node that the Kubernetes bridge reported."""
HISTORY_CHANGED = "HistoryChanged"
HEAD_COMMENT = b": head "
"""Begins a decision stream's first line, whose rest is the journal's last entry as a `Seen`."""

Seq = Annotated[int, Meta(ge=0, le=2**53)]
Limit = Annotated[int, Meta(ge=1, le=MAX_PAGE)]
Cursor = Annotated[str | None, Meta(description="The `next` of the page before.")]


class Wire(Struct, rename="camel", omit_defaults=True, kw_only=True):
    """The spelling that all queries and answers share."""


class Receipt(Wire, kw_only=True):
    """The durable outcome of an event. A rejected one has `EventRejected` among its decisions."""

    id: str | None = None
    seq: int
    decisions: list[dict[str, Any]]
    duplicate: bool = False


class DryRun(Wire, kw_only=True):
    """What an event would cause if it came straight after the entry `seq`."""

    seq: int
    decisions: list[dict[str, Any]]


class Manifests(Wire, kw_only=True):
    """A pool's configuration, in a form that `ConfigApplied` takes."""

    seq: int
    objects: list[dict[str, Any]]


class Identity(Wire, kw_only=True):
    """Who the service takes the caller to be."""

    name: str
    role: str
    namespaces: tuple[str, ...] = ()
    lead: bool = False
    max_priority: int | None = None
    nodes: tuple[str, ...] = ()


class Problem(Wire, kw_only=True):
    """The body of every answer that is not 2xx. `id` names an event whose outcome is unknown."""

    code: str
    message: str
    id: str | None = None


class Query(Wire, forbid_unknown_fields=True, kw_only=True):
    """No parameters. An unknown one is an error, since a typo would pass as no filter."""


class EventQuery(Query, kw_only=True):
    role: Annotated[
        Literal["bridge"] | None, Meta(description="An admin acts in this role, and not as itself.")
    ] = None


class PageQuery(Query, kw_only=True):
    limit: Limit = DEFAULT_PAGE
    after: Cursor = None


class WorkloadQuery(WorkloadFilter, Query, forbid_unknown_fields=True, kw_only=True):
    limit: Limit = DEFAULT_PAGE
    after: Cursor = None


class RecentQuery(Query, kw_only=True):
    limit: Limit = DEFAULT_PAGE


class RunQuery(Query, kw_only=True):
    uid: Annotated[str | None, Meta(description="Left out: the latest under that name.")] = None


class UserQuery(Query, kw_only=True):
    queue: Annotated[str | None, Meta(description="A ClusterQueue.")] = None


class HistoryQuery(Query, kw_only=True):
    resource: str = "cpu"
    span: Literal["hour", "day", "week"] = "hour"
    flavor: Annotated[str | None, Meta(description="Left out: the sum of all.")] = None
    cohort: Annotated[str | None, Meta(description="Only the queues below this cohort.")] = None
    queue: Annotated[str | None, Meta(description="Only this ClusterQueue.")] = None
    limit: Annotated[int, Meta(ge=1, le=MOST_HISTORIES)] = MOST_HISTORIES
    after: Cursor = None


class ExplainQuery(Query, kw_only=True):
    at: Annotated[str | None, Meta(description="A seq or a time. Left out: now.")] = None
    uid: Annotated[str | None, Meta(description="Left out: the latest of that name.")] = None


class UsageQuery(Query, kw_only=True):
    since: Annotated[str | None, Meta(description="A date, a time, or how long ago: 7d.")] = None
    until: Annotated[str | None, Meta(description="The end, which is left out.")] = None
    by: By = By.QUEUE


class Seen(Wire, kw_only=True):
    """An entry that a reader knows of. Every decision has these two keys."""

    seq: int
    time: Instant


class StreamQuery(Query, kw_only=True):
    after: Annotated[
        str | None,
        Meta(description="A seq or a decision's id. Last-Event-ID overrides it. Left out: now."),
    ] = None
    until: Annotated[Seq | None, Meta(description="End after this seq. Left out: never.")] = None
    seen_seq: Annotated[Seq | None, Meta(description="Refuse unless it has this entry.")] = None
    seen_time: Annotated[Instant | None, Meta(description="That entry's time.")] = None


class CheckpointQuery(Query, kw_only=True):
    seq: Annotated[Seq | None, Meta(description="At or before this entry.")] = None
    time: Annotated[int | None, Meta(description="At or before these Unix microseconds.")] = None


class JournalQuery(Query, kw_only=True):
    after: Annotated[Seq, Meta(description="Begin with the entry after this seq.")] = 0
    until: Annotated[Seq | None, Meta(description="The last seq. Left out: the latest.")] = None


class ReasonsRequest(Wire, forbid_unknown_fields=True, kw_only=True):
    workloads: Annotated[list[str], Meta(max_length=MOST_ASKED, description="`namespace/name`")]
    start: Annotated[bool, Meta(description="Also work out when each may start.")] = False
