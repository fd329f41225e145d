"""Where a group that reads over HTTP left off, in a file under the user's state folder."""

import os
from pathlib import Path

import msgspec

from fairlog.protocol.wire import Seen
from fairlog.streams.errors import Damaged, NewerFormat

VERSION = 1


def state_folder() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state"), "fairlog")


class _Saved(msgspec.Struct):
    version: int
    after: str | None = None
    seen: Seen | None = None


class _Decision(Seen, kw_only=True):
    id: str


class Bookmark:
    """Filed under the journal's first decision, not under the URL.

    So it follows a pool that is restored elsewhere, and a fresh journal at the old address is
    read from its start instead of from the middle.
    """

    def __init__(self, group: str, first_decision_sha256: str) -> None:
        self.path = state_folder() / "groups" / first_decision_sha256[:16] / group

    def load(self) -> tuple[str | None, Seen | None]:
        """The id of the last decision that was handled, and its entry."""
        try:
            saved = msgspec.json.decode(self.path.read_bytes(), type=_Saved)
        except FileNotFoundError:
            return None, None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Damaged(f"{self.path} is damaged; delete it to read from the start") from None
        if saved.version > VERSION:
            raise NewerFormat(str(self.path), saved.version, VERSION)
        return saved.after, saved.seen

    def save(self, decision: str) -> None:
        """The last one that was handled, as JSON."""
        last = msgspec.json.decode(decision, type=_Decision)
        saved = _Saved(VERSION, last.id, Seen(seq=last.seq, time=last.time))
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f".{os.getpid()}-{id(self)}")
        draft.write_bytes(msgspec.json.encode(saved))
        draft.replace(self.path)
