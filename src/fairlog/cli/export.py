"""`fairlog export`: a pool's journal, byte for byte."""

import sys
from typing import Annotated

import typer

from fairlog.cli.options import DEFAULT_URL, PoolName, Token, Url
from fairlog.cli.source import live_lines
from fairlog.domain.events import DEFAULT_POOL


def export(
    after: Annotated[
        int, typer.Option(min=0, metavar="SEQ", help="Only the entries after this one.")
    ] = 0,
    url: Url = DEFAULT_URL,
    pool: PoolName = DEFAULT_POOL,
    token: Token = None,
) -> None:
    """Print a pool's journal, one JSON record a line: a backup, and what `audit` reads.

    Examples:
      fairlog export > default.jsonl
      fairlog export --after 12 >> default.jsonl
    """
    for line in live_lines(url, pool, token, after):
        sys.stdout.buffer.write(line + b"\n")
