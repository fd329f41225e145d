"""A pod that a test steers through files: `python pod.py FOLDER [stubborn|polite|daemon]`.

Each start leaves FOLDER/NAME.ADMISSION.RANK.PID.json. It exits with the status that is written
into FOLDER/NAME.RANK.exit, and by itself once the test's time is up.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

folder, manners = Path(sys.argv[1]), sys.argv[2:]
name, rank = os.environ["WORKLOAD_NAME"], os.environ["RANK"]


def on_sigterm(*_):
    (folder / f"{os.getpid()}.sigterm").touch()
    if "stubborn" not in manners:
        sys.exit(0 if "polite" in manners else 143)


signal.signal(signal.SIGTERM, on_sigterm)
if "daemon" in manners:
    if os.fork():
        while not list(folder.glob(f"{name}.*.json")):
            time.sleep(0.02)
        sys.exit(0)
    os.setsid()

print("to stdout", flush=True)
print("to stderr", file=sys.stderr, flush=True)
start = {"pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd(), "argv": manners}
draft = folder / f"{os.getpid()}.draft"
draft.write_text(json.dumps(start))
draft.rename(folder / f"{name}.{os.environ['WORKLOAD_ADMISSION']}.{rank}.{os.getpid()}.json")

order, deadline = folder / f"{name}.{rank}.exit", time.monotonic() + 240
while time.monotonic() < deadline and not (folder / "over").exists():
    if order.exists() and (status := order.read_text()):
        sys.exit(int(status))
    time.sleep(0.02)
