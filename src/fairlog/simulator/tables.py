"""Results as rows of text, the same on a terminal and in the report."""

from typing import NamedTuple

from fairlog.simulator.comparison import Affected, Life
from fairlog.simulator.results import Figures, Results

_COLUMNS = (
    "workloads", "finished", "wait-p50", "wait-p95", "utilisation",
    "used-h", "borrowed-h", "preemptions", "lost-h",
)  # fmt: skip


class Table(NamedTuple):
    header: list[str]
    rows: list[list[str]]


def queue_table(runs: dict[str, Results]) -> Table:
    """A row for each queue and the total: one for each run, under its label, if there are two."""
    by_run = {label: {f.queue: f for f in (*r.queues, r.total)} for label, r in runs.items()}
    names = sorted({figures.queue for results in runs.values() for figures in results.queues})
    labelled = len(runs) > 1
    rows = [
        [name, *([label] if labelled else []), *_cells(queues.get(name))]
        for name in [*names, next(iter(runs.values())).total.queue]
        for label, queues in by_run.items()
    ]
    return Table(["queue", *(["run"] if labelled else []), *_COLUMNS], rows)


def affected_table(affected: list[Affected]) -> Table:
    header = [
        "workload",
        "queue",
        "wait-before",
        "wait-after",
        "preempted-before",
        "preempted-after",
    ]
    return Table(
        header,
        [
            [
                each.workload,
                each.after.queue,
                *(_wait(life) for life in (each.before, each.after)),
                *(str(life.preemptions) for life in (each.before, each.after)),
            ]
            for each in affected
        ],
    )


def caption(runs: dict[str, Results]) -> str:
    unit = next(iter(runs.values())).unit
    spans = " and ".join(f"{duration(r.span_seconds)} {label}".strip() for label, r in runs.items())
    return f"Hours are of one {unit}. From the first submission to the end: {spans}."


def duration(seconds: float | None) -> str:
    """In one unit, to about three digits."""
    if seconds is None:
        return "-"
    for unit, size, least in (("d", 86400, 2), ("h", 3600, 1), ("m", 60, 1)):
        if seconds >= size * least:
            return f"{seconds / size:.1f}{unit}"
    return f"{seconds:.3g}s"


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{round(value, 3):.3g}"


def _wait(life: Life) -> str:
    return duration(life.wait_seconds) if life.admitted else "never admitted"


def _cells(figures: Figures | None) -> list[str]:
    if figures is None:
        return ["-"] * len(_COLUMNS)
    return [
        f"{figures.workloads:,}",
        f"{figures.finished:,}",
        duration(figures.wait_p50_seconds),
        duration(figures.wait_p95_seconds),
        "-" if figures.utilisation is None else f"{figures.utilisation:.1%}",
        amount(figures.used_hours),
        amount(figures.borrowed_hours),
        f"{figures.preemptions:,}",
        amount(figures.lost_hours),
    ]
