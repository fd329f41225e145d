"""Run every benchmark in turn, each in a process of its own. Leave the machine otherwise idle."""

import argparse
import subprocess
import sys
from pathlib import Path

SELF_CONTAINED = [
    ["scheduler"],
    ["growth", "backlog"],
    ["growth", "turnover"],
    ["fold"],
    ["explain"],
    ["embedded"],
    ["views"],
    ["page"],
    ["throughput"],
    ["latency"],
    ["failover"],
]
WITH_TRACES = {"placement": "openb", "simulate": "itp", "itp_on_kafka": "itp"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--traces", type=Path, help="a folder with the traces, in itp/ and openb/")
    traces = parser.parse_args().traces
    runs = list(SELF_CONTAINED)
    for name, trace in WITH_TRACES.items():
        if traces and (traces / trace).is_dir():
            runs.append([name, str(traces / trace)])
        else:
            print(f"{name} is left out: it needs the {trace} trace")
    failed = []
    for name, *arguments in runs:
        print("\n==", name, *arguments, flush=True)
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
