"""Stands in for a training job: `python train.py STEPS`, at one step a second."""

import os
import signal
import sys
import time

signal.signal(signal.SIGTERM, lambda *_: sys.exit("SIGTERM: a real job would save its work here"))
steps = int(sys.argv[1])
for step in range(1, steps + 1):
    print(f"rank {os.environ['RANK']}: step {step} of {steps}", flush=True)
    time.sleep(1)
print("done")
