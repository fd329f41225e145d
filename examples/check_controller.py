"""A controller for an admission check called `budget`.

A workload passes if it carries a `cost-center` label. While a freeze file exists, it is sent back
to try later. To use it, apply an AdmissionCheck named `budget`, list it in a ClusterQueue's
`admissionChecksStrategy`, and run:

    python examples/check_controller.py [--url URL] [--freeze-file FILE]
"""

import argparse
import asyncio
import os
import sys
from pathlib import Path

from fairlog import AsyncClient, FairlogError, decisions, events

CHECK = "budget"
RETRY_SECONDS = 60


def judge(reserved: decisions.QuotaReserved, frozen: bool) -> events.CheckReported:
    report = events.CheckReported(
        name=reserved.name,
        namespace=reserved.namespace,
        # With these two, a late answer cannot pass for one about a later reservation.
        uid=reserved.uid,
        admission=reserved.admission,
        check=CHECK,
        state="Ready",
    )
    if "cost-center" not in reserved.labels:
        report.state, report.message = "Rejected", "it has no cost-center label"
    elif frozen:
        report.state, report.message = "Retry", "spending is frozen"
        report.requeue_after_seconds = RETRY_SECONDS
    return report


async def control(url: str, freeze_file: Path) -> None:
    async with AsyncClient(url, token=os.environ.get("FAIRLOG_TOKEN"), timeout=None) as client:
        # A group resumes where it left off, so reservations made while this was down are answered.
        async for decision in client.decisions(group=f"check-{CHECK}"):
            if isinstance(decision, decisions.QuotaReserved) and CHECK in decision.checks:
                report = judge(decision, freeze_file.exists())
                # If it was answered, preempted or cancelled meanwhile, the report is rejected.
                receipt = await client.publish(report, check=False)
                print(f"seq {receipt.seq}: {report.namespace}/{report.name} {report.state}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--url", default="http://127.0.0.1:8080")
    parser.add_argument("--freeze-file", type=Path, default=Path("spending-frozen"))
    options = parser.parse_args()
    try:
        asyncio.run(control(options.url, options.freeze_file))
    except FairlogError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
