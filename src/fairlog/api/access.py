"""Who a caller is, and which events each role may send."""

import hashlib
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import msgspec
import yaml
from msgspec import Meta, Struct

from fairlog.api.leases import RESERVED_IDS
from fairlog.domain import events
from fairlog.domain.errors import FairlogError, quoted
from fairlog.domain.names import check_label
from fairlog.domain.reading import read_event

SHORTEST_TOKEN = 16
_MAX_FILE_BYTES = 1024 * 1024


class Role(StrEnum):
    ADMIN = "admin"
    EXECUTOR = "executor"
    SUBMITTER = "submitter"
    READER = "reader"


# A submitter may not report an end or a stop: that would free quota that its pods still use.
_MAY_SEND: dict[Role, tuple[type, ...]] = {
    Role.SUBMITTER: (
        events.WorkloadSubmitted,
        events.WorkloadCancelled,
        events.SuspendRequested,
        events.ResumeRequested,
        events.EvictionRequested,
        events.PriorityChanged,
    ),
    Role.EXECUTOR: (
        events.WorkloadStarted,
        events.WorkloadStopped,
        events.WorkloadFinished,
        events.PodsFinished,
        events.CheckReported,
        events.NodeRegistered,
        events.NodeRemoved,
    ),
}


class Forbidden(FairlogError):
    pass


class Caller(Struct, frozen=True):
    name: str
    role: Role
    namespaces: tuple[str, ...] = ()

    def check_may_send(self, data: bytes) -> None:
        """Raise `Forbidden` unless every part is allowed. An unreadable event has none."""
        if self.role is Role.ADMIN:
            return
        if self.role is Role.READER:
            raise Forbidden(f"{self.name} has the role reader, which may send no event")
        event = read_event(data)
        if self.role is Role.SUBMITTER and event.id and event.id.startswith(RESERVED_IDS):
            raise Forbidden(
                f"{self.name} has the role submitter, whose ids may not begin with "
                f"{' or '.join(RESERVED_IDS)}; choose another id"
            )
        for place, part in enumerate(events.parts_of(event)):
            if problem := self._problem(part):
                where = f"events[{place}]: " if isinstance(event, events.Batch) else ""
                raise Forbidden(f"{where}{self.name} has the role {self.role}, which {problem}")

    def _problem(self, part: events.Part) -> str | None:
        if type(part) not in _MAY_SEND[self.role]:
            return f"may not send {type(part).__name__}"
        if self.role is Role.SUBMITTER and isinstance(part, events.WorkloadEvent):
            if part.namespace not in self.namespaces:
                allowed = ", ".join(self.namespaces)
                return f"may act only in {allowed}, not in the namespace {quoted(part.namespace)}"
            if isinstance(part, events.Arrival) and part.created_at is not None:
                return "may not set createdAt, since that moves a workload up the line"
        return None


LOCAL = Caller("local", Role.ADMIN)
"""Whoever reaches a service that has no tokens, and so listens on loopback alone."""


class _Grant(Struct, forbid_unknown_fields=True):
    name: Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f]{1,128}\Z")]
    role: str
    token: str | None = None
    sha256: Annotated[str, Meta(pattern=r"^[0-9a-fA-F]{64}\Z")] | None = None
    namespaces: tuple[str, ...] = ()


class _TokenFile(Struct, forbid_unknown_fields=True):
    tokens: Annotated[list[_Grant], Meta(min_length=1)]


class Tokens:
    """Callers by their token's digest, so that the time a look-up takes reveals no token."""

    def __init__(self, file: Path | None = None, admin_token: str | None = None) -> None:
        self._callers: dict[str, Caller] = {}
        if admin_token:
            self._grant(_Grant("admin", Role.ADMIN, admin_token), "--admin-token")
        for place, grant in enumerate(_read(file).tokens if file else ()):
            self._grant(grant, f"{file}: tokens[{place}]")

    def __bool__(self) -> bool:
        return bool(self._callers)

    def caller(self, token: str) -> Caller | None:
        return self._callers.get(_digest(token))

    def _grant(self, grant: _Grant, where: str) -> None:
        try:
            digest, caller = _digest_of(grant), _caller_of(grant)
        except ValueError as problem:
            raise FairlogError(f"{where}: {problem}") from None
        if digest in self._callers:
            raise FairlogError(f"{where}: {self._callers[digest].name} has the same token")
        self._callers[digest] = caller


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


def _digest_of(grant: _Grant) -> str:
    if grant.sha256 and grant.token is None:
        return grant.sha256.lower()
    if grant.sha256 or grant.token is None:
        raise ValueError("give either `token` or its `sha256`")
    if len(grant.token) < SHORTEST_TOKEN or not all("!" <= c <= "~" for c in grant.token):
        raise ValueError(
            f"a token is {SHORTEST_TOKEN} or more ASCII characters with no space; "
            "make one with `openssl rand -hex 32`"
        )
    return _digest(grant.token)


def _caller_of(grant: _Grant) -> Caller:
    if grant.role.lower() not in list(Role):
        raise ValueError(f"role must be one of {', '.join(Role)}")
    role = Role(grant.role.lower())
    if bool(grant.namespaces) != (role is Role.SUBMITTER):
        raise ValueError("a submitter needs `namespaces`, and no other role takes them")
    for namespace in grant.namespaces:
        check_label(namespace)
    return Caller(grant.name, role, grant.namespaces)


def _read(file: Path) -> _TokenFile:
    """No message quotes the file, since any word in it may be a token."""
    with file.open("rb") as stream:
        data = stream.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise FairlogError(f"{file} is over {_MAX_FILE_BYTES} bytes; is it the file of tokens?")
    try:
        # Every scalar is text, so that a token of digits keeps its spelling.
        return msgspec.convert(yaml.load(data, yaml.BaseLoader), _TokenFile)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else " in UTF-8"
        raise FairlogError(f"{file} is not YAML{where}") from None
    except msgspec.ValidationError as error:
        _, at, path = str(error).rpartition(" - at ")
        raise FairlogError(
            f"{file} is wrong{f' at {path}' if at else ''}: it must hold a list `tokens`, each "
            "with `name`, `role`, `token` or `sha256`, and for a submitter a list `namespaces`"
        ) from None
