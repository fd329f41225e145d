"""Run every benchmark in turn, each in a process of its own. Leave the machine otherwise idle.

`kubernetes` builds Kueue, and so is left to `make kubernetes`.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path

KTH, CERIT = Path("kth/kth-sp2.swf.gz"), Path("cerit/wagap-2013.swf.gz")
RUNS = [
    ["scheduler"],
    ["placement", Path("openb")],
    ["backfill", KTH, "--cpus=100"],
    ["backfill", CERIT, "--cpus=1600"],
    ["start_times", KTH, "--cpus=100"],
    ["simulate", Path("itp")],
    ["itp_on_kafka", Path("itp")],
    ["user_rules"],
    ["topology"],
    ["growth"],
    ["shapes"],
    ["throughput"],
    ["throughput", "--load=campus"],
    ["latency"],
    ["failover"],
    ["embedded"],
    ["fold"],
    ["age"],
    ["explain"],
    ["views"],
    ["page"],
]
"""Each benchmark with its arguments. A path is that of a trace, in the folder of traces."""
AGAIN_COMPILED = {"scheduler", "throughput", "latency", "failover"}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--traces", type=Path, default=Path(), help="a folder with itp/, openb/, kth/ and cerit/"
    )
    parser.add_argument("--compiled", help="a folder in which the compiled build is installed")
    options, failed = parser.parse_args(), []
    for name, *given in RUNS:
        arguments = [options.traces / each if isinstance(each, Path) else each for each in given]
        print("\n==", name, *arguments, flush=True)
        if missing := [each for each in arguments if isinstance(each, Path) and not each.exists()]:
            print(f"left out: there is no trace at {missing[0]}")
            continue
        command = [sys.executable, "-m", f"benchmarks.{name}", *arguments]
        if subprocess.run(command, check=False).returncode:
            failed.append(name)
        if options.compiled and name in AGAIN_COMPILED:
            print("\n==", name, *arguments, "(compiled)", flush=True)
            env = os.environ | {"PYTHONPATH": options.compiled}
            if subprocess.run(command, env=env, check=False).returncode:
                failed.append(f"{name} (compiled)")
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
