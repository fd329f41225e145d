"""What every store of journals offers. SQLite and Kafka implement it."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Mapping


class Journal(ABC):
    """The committed records of all pools.

    Records pass through as the bytes that were stored, in batches of bounded size. The reader
    decodes and verifies them (`records.read_record`, `replay.Replica.fold`), so that damage stops
    only the pool that has it, and an export costs no decoding.
    """

    @abstractmethod
    async def pools(self) -> list[str]:
        """The names of the pools that have a record, sorted."""

    @abstractmethod
    def read(self, pool: str, after: int = 0) -> AsyncGenerator[list[bytes], None]:
        """A pool's records with a `seq` above `after`, in order, to where its journal ends now."""

    @abstractmethod
    def follow(self, after: Mapping[str, int]) -> AsyncGenerator[tuple[str, list[bytes]], None]:
        """Every pool's records above its `seq` in `after` (0 if absent), for ever.

        A batch holds one pool's records, in order. Nothing is read ahead of a slow reader.
        """

    @abstractmethod
    def checkpoints(
        self, pool: str, *, seq: int | None = None, time: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        """A pool's sealed checkpoints at or before `seq` and `time`, newest first.

        The reader stops at the first that is sound. Yielding none is always correct, only slow.
        """

    @abstractmethod
    async def restore(self, records: Iterable[bytes]) -> None:
        """Store exported records as they are. Their chains have been verified.

        Raises `FairlogError`, before it writes anything, for a pool that it already has.
        """

    @abstractmethod
    async def close(self) -> None:
        """Release files and connections."""
