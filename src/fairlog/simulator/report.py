"""One HTML file, with no script and nothing fetched from outside."""

from collections import Counter
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import NamedTuple

from fairlog.simulator import charts
from fairlog.simulator.comparison import Affected
from fairlog.simulator.observer import Observer
from fairlog.simulator.results import TOTAL, Results, span_of
from fairlog.simulator.tables import Table, affected_table, caption, queue_table

MOST_QUEUES_DRAWN = 40
_WIDE, _NARROW = 1080, 528


class Run(NamedTuple):
    label: str
    observer: Observer
    results: Results


def report(
    title: str, runs: Sequence[Run], notes: Sequence[str], affected: Sequence[Affected] = ()
) -> str:
    """One run, or two side by side on the same scales."""
    results = {run.label: run.results for run in runs}
    queues, left_out = _busiest(runs)
    some = f" The {left_out:,} least used queues are only in the table." if left_out else ""
    waits = [
        (f"{queue} {run.label}", figures)
        for queue in queues
        for run in runs
        for figures in run.results.queues
        if figures.queue == queue and figures.workloads
    ]
    sections = [
        f"<h1>{escape(title)}</h1>",
        *(f"<p>{escape(text)}</p>" for text in (caption(results), *notes)),
        "<h2>Use against quota</h2>",
        f"<p>{escape(runs[0].results.unit)}, by time since the first submission: "
        f"{_key('own', 'within own quota')} {_key('borrowed', 'borrowed')} "
        f"{_key('quota', 'nominal quota')}{some}</p>",
        _use_charts(runs, [TOTAL], _WIDE // len(runs)),
        _use_charts(runs, queues, _NARROW),
        "<h2>Waits by queue</h2>",
        f"<p>All the time that a workload was not running, after a preemption too: "
        f"{_key('p50', 'median')} {_key('p95', '95th percentile')}</p>",
        charts.wait_chart(waits),
        "<h2>Figures</h2>",
        _table(queue_table(results)),
    ]
    if affected:
        sections += ["<h2>Most affected workloads</h2>", _table(affected_table(list(affected)))]
    style = files("fairlog.simulator").joinpath("report.css").read_text(encoding="utf-8")
    body = "\n".join(sections)
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy" '
        "content=\"default-src 'none'; style-src 'unsafe-inline'\">"
        f"<title>{escape(title)}</title><style>{style}</style></head>\n<body>{body}</body></html>\n"
    )


def _busiest(runs: Sequence[Run]) -> tuple[list[str], int]:
    """The queues to draw, and how many are left out."""
    use: Counter[str] = Counter()
    for run in runs:
        use.update({each.queue: round(each.used_hours * 3600) for each in run.results.queues})
    drawn = sorted(queue for queue, _ in use.most_common(MOST_QUEUES_DRAWN))
    return drawn, len(use) - len(drawn)


def _use_charts(runs: Sequence[Run], queues: list[str], width: int) -> str:
    span = max(end - start for start, end in (span_of(run.observer) for run in runs))
    figures = []
    for queue in queues:
        curves = [charts.curve_of(run.observer, queue, run.results.resource, span) for run in runs]
        ceiling = charts.ceiling_of(curves)
        name = "All queues" if queue == TOTAL else queue
        for run, curve in zip(runs, curves, strict=True):
            figures.append(charts.use_chart(f"{name} {run.label}", curve, span, ceiling, width))
    return f'<div class="{"wide" if width == _WIDE else "pairs"}">{"".join(figures)}</div>'


def _key(kind: str, text: str) -> str:
    return f'<span class="key"><i class="{kind}"></i>{text}</span>'


def _table(table: Table) -> str:
    def row(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    header = row("th", [title.replace("-", " ") for title in table.header])
    rows = "".join(row("td", cells) for cells in table.rows)
    return f'<div class="scroll"><table><thead>{header}</thead><tbody>{rows}</tbody></table></div>'
