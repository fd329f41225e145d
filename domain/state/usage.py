"""Past use, of each user and LocalQueue of a queue, and how long each user's last job ran."""

from collections.abc import Callable
from fractions import Fraction
from typing import Any, Final, Literal, NamedTuple, TypeVar

from fairlog.domain.model.decay import BITS, ONE, remaining
from fairlog.domain.model.quantity import unit_scale
from fairlog.domain.model.times import MINUTE
from fairlog.domain.state.config import Config
from fairlog.domain.state.queue import Queue

T = TypeVar("T")

DEFAULT_SAMPLING_INTERVAL: Final = 5 * MINUTE
MOST_REMEMBERED: Final = 100_000
"""Past this many users or LocalQueues, the half that were active longest ago are forgotten."""

LAST: Final = 1 << 512

Kind = Literal["User", "LocalQueue"]
LedgerKey = tuple[Kind, str, str]
"""With the ClusterQueue, and the user's name or `namespace/name`."""

Undo = list[tuple[dict[Any, Any], object, object]]


class Ledger(NamedTuple):
    """`past` is the decaying average at the time `at`, times `ONE`."""

    at: int
    past: dict[str, int]
    running: dict[str, int]


_UNUSED: Final = Ledger(0, {}, {})


class Run(NamedTuple):
    at: int
    length: int


class UserUsage(NamedTuple):
    user: str
    share: Fraction  # of the queue's quota, in the resource of which that is most
    past: dict[str, Fraction]


class Ranks(dict[str, int]):
    """Of a queue's users or LocalQueues at one sampling, on demand. The lowest goes first."""

    def __init__(
        self,
        ledgers: dict[LedgerKey, Ledger],
        kind: Kind,
        queue: Queue,
        config: Config,
        sampled_at: int,
    ) -> None:
        self._config, self._sampled_at = config, sampled_at
        self._ledgers, self._kind, self._queue = ledgers, kind, queue.name
        self._quotas = queue.quota_by_resource
        self._half_life = _half_life(kind, queue.name, config)

    def __missing__(self, name: str) -> int:
        if self._kind == "User":
            rank = self[name] = _dominant_share(self.past(name), self._quotas)
        else:
            rank = self[name] = _weighted(self.past(name), name, self._config)
        return rank

    def past(self, name: str) -> dict[str, int]:
        ledger = self._ledgers.get((self._kind, self._queue, name), _UNUSED)
        return _decayed(ledger, self._sampled_at, self._half_life)


class Usage:
    """Use is read as of the last sampling, or of a later admission or release."""

    def __init__(self) -> None:
        self.ledgers: dict[LedgerKey, Ledger] = {}
        self.runs: dict[str, Run] = {}  # each user's last
        self.undo: Undo | None = None
        self._ranks: dict[tuple[Kind, str], Ranks] = {}
        self._ranked: tuple[Config | None, int] = (None, 0)

    def change(
        self, key: LedgerKey, amounts: dict[str, int], sign: int, config: Config, now: int
    ) -> None:
        """From now on this much more, or less, is running."""
        ledger = self.ledgers.get(key, _UNUSED)
        past, running = (
            _decayed(ledger, now, _half_life(key[0], key[1], config)),
            ledger.running.copy(),
        )
        for name, amount in amounts.items():
            running[name] = running.get(name, 0) + sign * amount
        running = {name: amount for name, amount in sorted(running.items()) if amount}
        self._put(self.ledgers, key, Ledger(now, past, running))
        if ranks := self._ranks.get(key[:2]):
            ranks.pop(key[2], None)
        if len(self.ledgers) > MOST_REMEMBERED:
            self._forget(self.ledgers, lambda each: (bool(each.running), each.at))

    def count_admission(self, key: LedgerKey, amounts: dict[str, int], config: Config) -> None:
        """As one sampling interval of use, so that a burst cannot slip through between two."""
        ledger = self.ledgers[key]
        weight = ONE - remaining(0, sampling_interval(config), _half_life(key[0], key[1], config))
        past = {name: ledger.past.get(name, 0) + n * weight for name, n in amounts.items() if n}
        self._put(self.ledgers, key, Ledger(ledger.at, ledger.past | past, ledger.running))

    def record_run(self, user: str, length: int, now: int) -> None:
        self._put(self.runs, user, Run(now, length))
        if len(self.runs) > MOST_REMEMBERED:
            self._forget(self.runs, lambda each: each.at)

    def expected_run(self, user: str | None, limit: int | None) -> int | None:
        """As long as the user's last run, and never above the limit."""
        run = self.runs.get(user) if user else None
        return limit if run is None or (limit is not None and limit < run.length) else run.length

    def of_users(self, queue: Queue, config: Config, now: int) -> list[UserUsage]:
        found, ranks = [], self.ranks("User", queue, config, now)
        for key in sorted(key for key in self.ledgers if key[:2] == ("User", queue.name)):
            past, share = ranks.past(key[2]), Fraction(ranks[key[2]], ONE)
            found.append(UserUsage(key[2], share, {r: Fraction(n, ONE) for r, n in past.items()}))
        return found

    def ranks(self, kind: Kind, queue: Queue, config: Config, now: int) -> Ranks:
        sampled_at = now - now % sampling_interval(config)
        if self._ranked[0] is not config or self._ranked[1] != sampled_at:
            self._ranks, self._ranked = {}, (config, sampled_at)
        if (ranks := self._ranks.get((kind, queue.name))) is None:
            ranks = self._ranks[kind, queue.name] = Ranks(
                self.ledgers, kind, queue, config, sampled_at
            )
        return ranks

    def set_back(self, shift: Callable[[int], int]) -> None:
        for key, ledger in self.ledgers.items():
            self._put(self.ledgers, key, ledger._replace(at=shift(ledger.at)))
        for user, run in self.runs.items():
            self._put(self.runs, user, run._replace(at=shift(run.at)))
        self._ranks = {}

    def roll_back(self, undo: Undo) -> None:
        for table, key, before in reversed(undo):
            if before is None:
                del table[key]
            else:
                table[key] = before
        if undo:
            self._ranks = {}

    def _put(self, table: dict[Any, T], key: object, value: T | None) -> None:
        if self.undo is not None:
            self.undo.append((table, key, table.get(key)))
        if value is None:
            del table[key]
        else:
            table[key] = value

    def _forget(self, table: dict[Any, T], age: Callable[[T], Any]) -> None:
        for key in sorted(table, key=lambda key: (age(table[key]), key))[: len(table) // 2]:
            if not getattr(table[key], "running", None):
                self._put(table, key, None)
        self._ranks = {}


def sampling_interval(config: Config) -> int:
    sharing = config.admission_fair_sharing
    return sharing.sampling_interval if sharing else DEFAULT_SAMPLING_INTERVAL


def _decayed(ledger: Ledger, time: int, half_life: int) -> dict[str, int]:
    at, before, running = ledger
    if time <= at:
        return before
    left = remaining(at, time, half_life)
    past = {name: rest for name, amount in before.items() if (rest := amount * left >> BITS)}
    if gained := ONE - left:
        for name, amount in running.items():
            past[name] = past.get(name, 0) + amount * gained
    return past


def _half_life(kind: Kind, queue: str, config: Config) -> int:
    if kind == "LocalQueue":
        return config.admission_fair_sharing.half_life if config.admission_fair_sharing else 0
    rules = config.queue_rules.get(queue)
    return rules.fair_users_half_life if rules else 0


def _dominant_share(past: dict[str, int], quotas: dict[str, int]) -> int:
    most = 0
    for name, amount in past.items():
        if (quota := quotas.get(name)) and (share := amount // quota) > most:
            most = share
    return most


def _weighted(past: dict[str, int], key: str, config: Config) -> int:
    namespace, _, name = key.partition("/")
    local, sharing = config.local_queue(namespace, name), config.admission_fair_sharing
    if not (local and sharing):
        return LAST
    shares, whole = local.weight.as_integer_ratio()
    if not shares:
        return LAST
    # An exact sum, but without a Fraction's costly reduction at each step.
    total, scale = 0, 1
    for resource, amount in past.items():
        factor, divisor = sharing.resource_weights.get(resource, 1).as_integer_ratio()
        divisor *= unit_scale(resource)
        total, scale = total * divisor + amount * factor * scale, scale * divisor
    return total * whole // (scale * shares)
