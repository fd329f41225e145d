"""Tables, JSON and YAML on standard output; warnings on standard error."""

import json
import sys
from collections.abc import Iterable, Sequence

import msgspec
from rich.cells import cell_len

from fairlog.cli.options import Format
from fairlog.cli.text import printable

COLUMN_GAP = 3


def say(line: str) -> None:
    print(printable(line))


def warn(message: str) -> None:
    print(f"warning: {printable(message)}", file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print plain columns as kubectl does: never wrapped or cut, so `grep` and `awk` work."""
    lines = [[title.upper() for title in header], *([_cell(v) for v in row] for row in rows)]
    widths = [max(map(cell_len, column)) + COLUMN_GAP for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (c + " " * (width - cell_len(c)) for c, width in zip(line, widths, strict=True))
        print("".join(cells).rstrip())


def _cell(value: object) -> str:
    return "-" if value is None or value == "" else printable(str(value))


def print_data(data: object, output: Format) -> None:
    """Print whatever msgspec can encode, as YAML if that was asked for, or else as JSON."""
    # Through JSON, so that both forms hold the same values, raw payloads included.
    plain = msgspec.json.decode(msgspec.json.encode(data))
    if output is Format.YAML:
        sys.stdout.write(msgspec.yaml.encode(plain).decode())
    else:
        print(json.dumps(plain, indent=2))  # escapes all that is not printable ASCII
