"""The transport over the HTTP API."""

from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from hashlib import sha256
from typing import Any

import msgspec

from fairlog.client.bookmarks import Bookmark
from fairlog.client.connection import Connection, NeverReached
from fairlog.client.errors import OutcomeUnknown, Rejected
from fairlog.client.outgoing import Outgoing
from fairlog.client.results import Receipt, Status, Uncreated, read_decisions
from fairlog.client.transport import Delivery, Feed, Transport
from fairlog.domain.decisions import Decision
from fairlog.domain.events import DEFAULT_NAMESPACE
from fairlog.domain.explanation import Briefs, Explanation
from fairlog.domain.model.errors import FairlogError
from fairlog.domain.state.links import as_element
from fairlog.projections.views import One, Page, WorkloadState, WorkloadView
from fairlog.protocol import routes, wire
from fairlog.protocol.routes import Route
from fairlog.protocol.wire import ReasonsRequest, RunQuery
from fairlog.streams.checkpoints import Label
from fairlog.streams.errors import NotFound, Unavailable


class _Receipt(msgspec.Struct):
    seq: int
    decisions: list[msgspec.Raw]
    id: str | None = None
    duplicate: bool = False


class HttpTransport(Transport):
    def __init__(self, url: str, pool: str, token: str | None, timeout: float | None) -> None:
        self._connection = Connection(url, token, timeout)
        self._pool = {"pool": pool}
        self._identity: wire.Identity | None = None
        self.event_query: wire.EventQuery | None = None

    async def fetch(self, route: Route, query: wire.Query | None = None, **parts: str) -> Any:
        """A route's answer, as the type that the route names."""
        body = await self._connection.request(route, self._pool | parts, query)
        return self._decode(body, route.answer)

    async def post(
        self, route: Route, body: object, query: wire.Query | None = None, **parts: str
    ) -> Any:
        data = body if isinstance(body, bytes) else msgspec.json.encode(body)
        answer = await self._connection.request(route, self._pool | parts, query, data)
        return self._decode(answer, route.answer)

    def lines(self, route: Route, **parts: str) -> AsyncGenerator[list[bytes], None]:
        """An endless stream that has no position to resume from."""
        return self._connection.lines(route, self._pool | parts, wire.Query, endless=True)

    async def listing(
        self, route: Route, query: wire.PageQuery | wire.WorkloadQuery, **parts: str
    ) -> Page[Any]:
        """All pages as one. Its `seq` is the first's, so watching from it misses nothing."""
        query = msgspec.structs.replace(query, limit=wire.MAX_PAGE)
        first = page = await self.fetch(route, query, **parts)
        items = list(first.items)
        while page.next is not None:
            page = await self.fetch(route, msgspec.structs.replace(query, after=page.next), **parts)
            items += page.items
        return Page(seq=first.seq, items=items)

    async def publish(self, outgoing: Outgoing) -> Receipt:
        try:
            return await self._post(routes.EVENTS, outgoing, self.event_query)
        except Unavailable as failure:
            if isinstance(failure, NeverReached) or outgoing.id is None:
                raise
            raise OutcomeUnknown(str(failure), outgoing.id) from None

    async def dry_run(self, outgoing: Outgoing) -> Receipt:
        return await self._post(routes.DRY_RUN, outgoing)

    async def decisions(self, after: int | str | None) -> AsyncGenerator[list[bytes], None]:
        async with aclosing(self.deliveries(after)) as batches:
            async for batch in batches:
                yield [data for _, data in batch]

    async def decisions_of(self, pool: str, seq: int) -> list[Decision]:
        # Not from the journal, which few may read.
        return read_decisions(
            [data async for batch in self.deliveries(seq - 1, seq, pool) for _, data in batch]
        )

    async def namespace(self) -> str:
        own = (await self.identity()).namespaces if self._connection.token else ()
        return own[0] if len(own) == 1 else DEFAULT_NAMESPACE

    async def identity(self) -> wire.Identity:
        self._identity = self._identity or await self.fetch(routes.WHOAMI)
        return self._identity

    async def deliveries(
        self,
        after: int | str | None,
        until: int | None = None,
        pool: str | None = None,
        seen: wire.Seen | None = None,
    ) -> AsyncGenerator[list[Delivery], None]:
        """The server-sent events, each with its id. Only from a journal that has `seen`."""
        position = None if after is None else str(after)
        fields: dict[bytes, bytes] = {}
        latest = b""  # the last decision or head, which is decoded only to connect again

        def resume() -> wire.StreamQuery:
            known: wire.Seen | None = self._decode(latest, wire.Seen) if latest else seen
            query = wire.StreamQuery(after=position, until=until)
            if known:
                query.seen_seq, query.seen_time = known.seq, known.time
            return query

        stream = self._connection.lines(
            routes.DECISION_STREAM,
            {"pool": pool} if pool else self._pool,
            resume,
            endless=until is None,
        )
        async with aclosing(stream):
            async for lines in stream:
                if not lines:
                    fields.clear()  # half an event, from a connection that broke
                batch = []
                for line in lines:
                    if line.startswith(wire.HEAD_COMMENT):
                        latest = line.removeprefix(wire.HEAD_COMMENT)
                    if line:
                        key, _, value = line.partition(b":")
                        fields[key] = value.strip()
                        continue
                    if b"id" in fields:
                        position = fields[b"id"].decode()
                        if b"data" in fields:
                            batch.append((position, latest := fields[b"data"]))
                    fields.clear()
                if batch:
                    yield batch

    def feed(self, group: str) -> Feed:
        return _HttpFeed(self, group)

    async def journal(
        self, pool: str, after: int, until: int | None
    ) -> AsyncGenerator[list[bytes], None]:
        stream = self._connection.lines(
            routes.JOURNAL,
            {"pool": pool},
            lambda: wire.JournalQuery(after=after, until=until),
            endless=False,
        )
        async with aclosing(stream):
            async for lines in stream:
                after += len(lines)
                yield lines

    async def beginning(self) -> Label | None:
        label: Label | None = await self.fetch(routes.BEGINNING)
        return label

    async def checkpoint(self, seq: int | None, time: int | None) -> bytes:
        query = wire.CheckpointQuery(seq=seq, time=time)
        return await self._connection.request(routes.CHECKPOINT, self._pool, query)

    async def workload(
        self, namespace: str, name: str, uid: str | None = None
    ) -> One[WorkloadView]:
        """That submission, or the latest. Raises `Uncreated` for an element with no view yet.

        The name of such an element may still be an earlier array's in the views.
        """
        if uid and (found := await self._view(namespace, name, uid)):
            return found
        # The array first, so that all that becomes of the element follows this answer's seq.
        named = as_element(name)
        array = await self._view(namespace, named[0]) if named else None
        if named and array and array.item.elements and not array.item.outcome:
            own = f"{array.item.uid}.{named[1]}"
            if uid in (None, own):
                if found := await self._view(namespace, name, own):
                    return found
                if await self._uid_in_pool(namespace, name) == own:
                    raise Uncreated(Status(name=name, namespace=namespace, uid=own, seq=array.seq))
        latest: One[WorkloadView] = await self.fetch(
            routes.WORKLOAD, RunQuery(uid=uid), namespace=namespace, name=name
        )
        return latest

    async def status(self, namespace: str, name: str) -> Status:
        try:
            found = await self.workload(namespace, name)
        except Uncreated as element:
            return element.status
        view = found.item
        return Status(
            name=name,
            namespace=namespace,
            uid=view.uid,
            seq=found.seq,
            admission=view.admission,
            running=view.state is WorkloadState.RUNNING or _has_begun(view),
            outcome=view.outcome,
            reason=view.reason if view.outcome else None,
            exit_code=view.exit_code if view.outcome else None,
            message=view.message if view.outcome else None,
        )

    async def levels(self) -> set[str]:
        objects = (await self.fetch(routes.MANIFESTS)).objects
        topologies = (each.get("spec") or {} for each in objects if each["kind"] == "Topology")
        return {level["nodeLabel"] for spec in topologies for level in spec.get("levels", ())}

    async def explain(self, namespace: str, name: str, at: str | None) -> Explanation:
        query = wire.ExplainQuery(at=at)
        answer: Explanation = await self.fetch(
            routes.EXPLAIN, query, namespace=namespace, name=name
        )
        return answer

    async def reasons(self, keys: list[str], start: bool) -> Briefs:
        answer: Briefs = await self.post(
            routes.REASONS, ReasonsRequest(workloads=keys, start=start)
        )
        return answer

    async def preview(self, outgoing: Outgoing) -> Briefs:
        answer: Briefs = await self.post(routes.PREVIEW, outgoing.data, pool=outgoing.pool)
        return answer

    async def close(self) -> None:
        await self._connection.close()

    async def _view(
        self, namespace: str, name: str, uid: str | None = None
    ) -> One[WorkloadView] | None:
        with suppress(NotFound):
            found: One[WorkloadView] = await self.fetch(
                routes.WORKLOAD, RunQuery(uid=uid), namespace=namespace, name=name
            )
            return found
        return None

    async def _uid_in_pool(self, namespace: str, name: str) -> str | None:
        """Only the pool knows which indexes an array has yet to create."""
        with suppress(NotFound):
            return (await self.explain(namespace, name, None)).uid
        return None

    async def _post(
        self, route: Route, outgoing: Outgoing, query: wire.Query | None = None
    ) -> Receipt:
        body = await self._connection.request(route, {"pool": outgoing.pool}, query, outgoing.data)
        receipt: _Receipt = self._decode(body, _Receipt)
        decisions = read_decisions(map(bytes, receipt.decisions))
        return Receipt(
            id=receipt.id, seq=receipt.seq, decisions=decisions, duplicate=receipt.duplicate
        )

    def _decode(self, body: bytes, kind: Any) -> Any:
        try:
            return msgspec.json.decode(body, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            address = self._connection.address
            raise FairlogError(f"{address} did not answer as fairlog does: {error}") from None


def _has_begun(view: WorkloadView) -> bool:
    counts = view.elements
    return not view.outcome and bool(counts and counts.running + counts.succeeded + counts.failed)


class _HttpFeed(Feed):
    """The service keeps nothing for its readers, so the position is in a local file."""

    _bookmark: Bookmark

    def __init__(self, transport: HttpTransport, group: str) -> None:
        self._transport = transport
        self._group = group

    async def read(self) -> AsyncGenerator[list[Delivery], None]:
        beginning = await self._transport.beginning()
        start = beginning.seq if beginning else 0
        if beginning and beginning.archival:
            first_decision = beginning.archival.first
        else:
            async with aclosing(self._transport.deliveries(start)) as batches:
                first_decision = sha256((await anext(batches))[0][1]).hexdigest()
        self._bookmark = Bookmark(self._group, first_decision)
        after, seen = self._bookmark.load()
        try:
            async with aclosing(self._transport.deliveries(after or start, seen=seen)) as batches:
                async for batch in batches:
                    # A bookmark needs more of a decision than its id.
                    yield [(data.decode(), data) for _, data in batch]
        except Rejected as refusal:
            if refusal.code != wire.HISTORY_CHANGED:
                raise
            advice = f"or delete {self._bookmark.path} to read it from its start"
            raise Rejected(refusal.code, f"{refusal.message}, {advice}") from None

    async def save(self, position: str) -> None:
        self._bookmark.save(position)

    async def close(self) -> None:
        """The transport owns the connection."""
