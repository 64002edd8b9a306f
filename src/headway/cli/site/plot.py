"""A report as a picture: stacked over time if it has periods, and else a bar for each row."""

from collections import Counter, defaultdict
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from headway.model.errors import Invalid, Refused
from headway.model.text import printable
from headway.protocol.typed.accounting import Report

_MOST_BARS, _MOST_COLOURS = 30, 9
_OTHERS = "(others)"
_TITLES = {"cpu_hours": "CPU-hours", "gpu_hours": "GPU-hours", "mean_wait": "mean wait, in hours"}


def draw(report: Report, path: str) -> None:
    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise Invalid("A plot's name ends in .png, .svg or .pdf.", code="bad-option")
    if not report["rows"]:
        raise Refused("Nothing ran then, so there is nothing to draw.", code="empty-report")
    measures = ["cpu_hours", *(["gpu_hours"] if report["total"]["gpu_hours"] else [])]
    with rc_context({"text.parse_math": False}):  # a name with dollar signs is a name
        figure = Figure(figsize=(11, 7), layout="constrained")
        (_over_time if "period" in report["keys"] else _bars)(figure, report, measures)
        figure.savefig(path)


def _name(report: Report, row: Any) -> str:
    names = (row[key] or "(none)" for key in report["keys"] if key != "period")
    return printable(" / ".join(names))[:40] or "all"


def _bars(figure: Figure, report: Report, measures: list[str]) -> None:
    rows: list[Any] = sorted(report["rows"], key=lambda row: row["cpu_hours"])[-_MOST_BARS:]
    panels = figure.subplots(1, len(measures) + 1, sharey=True)
    for axes, measure in zip(panels, [*measures, "mean_wait"], strict=True):
        values = [(row[measure] or 0) / (3600 if measure == "mean_wait" else 1) for row in rows]
        axes.barh(range(len(rows)), values, tick_label=[_name(report, row) for row in rows])
        axes.set_xlabel(_TITLES[measure])
    if len(rows) < len(report["rows"]):
        figure.suptitle(f"The {len(rows)} of {len(report['rows']):,} that used most")


def _over_time(figure: Figure, report: Report, measures: list[str]) -> None:
    rows: list[Any] = report["rows"]
    periods = list(dict.fromkeys(row["period"] for row in rows))
    sizes: Counter[str] = Counter()
    for row in rows:
        sizes[_name(report, row)] += row["cpu_hours"]
    names = [name for name, _ in sizes.most_common(_MOST_COLOURS)]
    names += [_OTHERS] * (len(sizes) > len(names))
    panels = figure.subplots(len(measures), 1, sharex=True, squeeze=False)[:, 0]
    for axes, measure in zip(panels, measures, strict=True):
        sums: defaultdict[tuple[str, str], float] = defaultdict(float)
        for row in rows:
            name = _name(report, row)
            sums[name if name in names else _OTHERS, row["period"]] += row[measure]
        bottom, bars = [0.0] * len(periods), []
        for name in names:
            heights = [sums[name, period] for period in periods]
            bars.append(axes.bar(periods, heights, bottom=bottom))
            bottom = [low + height for low, height in zip(bottom, heights, strict=True)]
        axes.set_ylabel(_TITLES[measure])
        axes.xaxis.set_major_locator(MaxNLocator(10, integer=True, min_n_ticks=1))
    figure.legend(bars, names, loc="outside right upper")
