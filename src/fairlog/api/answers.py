"""From values and errors to HTTP answers."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
from aiohttp import web

from fairlog.api.access import Forbidden
from fairlog.domain.model.errors import FairlogError, Unreachable, quoted
from fairlog.protocol.logs import NODE_UNREACHABLE
from fairlog.protocol.routes import JSON
from fairlog.protocol.wire import HISTORY_CHANGED, Problem
from fairlog.streams import errors

log = logging.getLogger(__name__)


_encode = msgspec.json.Encoder().encode


class BadRequest(FairlogError):
    pass


class Unauthorized(FairlogError):
    pass


class NodeUnreachable(FairlogError):
    """Not a 503, which clients would retry for half a minute."""


class HistoryChanged(FairlogError):
    pass


class TooLarge(FairlogError):
    pass


# An error takes the line of its nearest class.
_STATUS: dict[type, tuple[int, str]] = {
    FairlogError: (400, "BadRequest"),
    Unauthorized: (401, "Unauthorized"),
    Forbidden: (403, "Forbidden"),
    errors.NotFound: (404, "NotFound"),
    NodeUnreachable: (409, NODE_UNREACHABLE),
    HistoryChanged: (409, HISTORY_CHANGED),
    TooLarge: (413, "TooLarge"),
    errors.Overloaded: (429, "Overloaded"),
    errors.Damaged: (500, "Damaged"),
    errors.NewerFormat: (500, "NewerFormat"),
    errors.Unavailable: (503, "Unavailable"),
    errors.PoolPaused: (503, "PoolPaused"),
    Unreachable: (503, "Unavailable"),
    errors.TimedOut: (504, "TimedOut"),
    errors.DiskFull: (507, "DiskFull"),
}
_RETRY = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY, 504: _RETRY}


def answer(value: object, status: int = 200) -> web.Response:
    return web.Response(
        body=_encode(value), status=status, content_type=JSON, headers=_HEADERS.get(status)
    )


def problem(request: web.Request, error: Exception) -> web.Response:
    if isinstance(error, FairlogError):
        status, code = next(_STATUS[kind] for kind in type(error).__mro__ if kind in _STATUS)
        event_id = error.event_id if isinstance(error, errors.TimedOut) else None
        return answer(Problem(code=code, message=str(error), id=event_id), status)
    if isinstance(error, web.HTTPException):
        message = f"{request.method} {quoted(request.path)}: {error.reason}; see /openapi.json"
        response = answer(
            Problem(code=error.reason.replace(" ", ""), message=message), error.status
        )
        if "Allow" in error.headers:
            response.headers["Allow"] = error.headers["Allow"]
        return response
    log.error("a request failed", exc_info=error, extra={"path": request.path})
    return answer(Problem(code="Internal", message="a fault in fairlog; see its log"), 500)


class Allowance:
    """A bound on what is under way. Past it the caller is refused, never queued."""

    def __init__(self, what: str, most: int) -> None:
        self._what = what
        self._left = most

    @contextmanager
    def take(self, amount: int = 1) -> Iterator[None]:
        if amount > self._left:
            raise errors.Overloaded(f"too many {self._what} are under way; try again shortly")
        self._left -= amount
        try:
            yield
        finally:
            self._left += amount
