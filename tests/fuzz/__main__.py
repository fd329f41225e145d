"""Fuzz one reader with atheris, for a bounded time: `python -m tests.fuzz manifest`."""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["fairlog"]):
    from tests.fuzz.targets import SEEDS


def main():
    targets = {target.__name__: target for target in SEEDS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reader", choices=targets)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()
    target = targets[options.reader]
    # Kept after the run: libFuzzer ends the process itself, and leaves any failing input here.
    folder = Path(tempfile.mkdtemp(prefix="fairlog-fuzz-"))
    for number, seed in enumerate(SEEDS[target]):
        (folder / f"seed-{number}").write_bytes(seed)
    flags = [f"-max_total_time={options.seconds}", "-timeout=10", f"-artifact_prefix={folder}/"]
    atheris.Setup([sys.argv[0], str(folder), *flags], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
