"""JSON Lines as editors and shells leave them, read in bounded memory."""

import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import BinaryIO

STANDARD_STREAM = Path("-")
_SKIP_BYTES = 64 * 1024


def open_input(path: Path) -> AbstractContextManager[BinaryIO]:
    """A file, or standard input for `-`."""
    return nullcontext(sys.stdin.buffer) if path == STANDARD_STREAM else path.open("rb")


def read_lines(stream: BinaryIO, limit: int) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number, and without a byte order mark or line end.

    A line of more than `limit` bytes is cut short, though still to more than `limit`.
    """
    number = 0
    longest = limit + len(BOM_UTF8) + len(b"\r\n")
    while line := stream.readline(longest):
        number += 1
        if len(line) == longest and not line.endswith(b"\n"):
            while (rest := stream.readline(_SKIP_BYTES)) and not rest.endswith(b"\n"):
                pass
            yield number, line
        # On any line, since files that each begin with the mark get concatenated.
        elif line := line.removeprefix(BOM_UTF8).strip():
            yield number, line
