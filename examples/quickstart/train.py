"""Stands in for a training job of three steps.

With --until-preempted its first run never ends, so that you can take your time.
"""

import itertools
import os
import signal
import sys
import time

signal.signal(signal.SIGTERM, lambda *_: sys.exit("SIGTERM: a real job would save its work here"))
endless = "--until-preempted" in sys.argv and os.environ["WORKLOAD_ADMISSION"] == "1"
for step in itertools.count(1) if endless else (1, 2, 3):
    print(f"rank {os.environ['RANK']} of {os.environ['WORLD_SIZE']}: step {step}", flush=True)
    time.sleep(0.5)
print("done")
