"""One HTML page about one or more replays of a trace. It loads nothing, and has no script."""

import html
from base64 import b64encode
from collections.abc import Callable, Iterable, Sequence
from itertools import cycle, islice

from headway.model.text import counted, printable
from headway.model.units import format_duration
from headway.simulation import charts
from headway.simulation.results import HEADLINES, Key, Replay, ReplayedJob

_MOST_ROWS = 30
# Okabe and Ito's, which stay apart for the colour-blind.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; color: #1c1c1c; background: white;
       max-width: 1100px; margin: 2em auto; padding: 0 1em; overflow-wrap: anywhere }
h2 { margin: 1.8em 0 .3em } h3 { margin: 1em 0 0 } p { color: #555; margin: .3em 0 .8em }
img { width: 100% } .wide { overflow-x: auto }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .8em; text-align: right; border-bottom: 1px solid #e5e5e5 }
td, thead th { white-space: nowrap } tr > :first-child { text-align: left; padding-left: 0 }
tbody th { font-weight: normal; min-width: 7em } .apart { border-left: 1px solid #ccc }
.key { display: inline-block; width: .7em; height: .7em; margin-right: .35em }
"""


def page(replays: Sequence[Replay], remarks: Sequence[str]) -> str:
    title = _text(f"Replay of {replays[0].name}")
    colours = list(islice(cycle(_COLOURS), len(replays)))
    labels = [
        f'<span class="key" style="background: {colour}"></span>{_text(each.scenario.label)}'
        for each, colour in zip(replays, colours, strict=True)
    ]
    figures = (
        f"<th>{heading}</th>"
        + "".join(f"<td>{_text(spell(each.summary[key]))}</td>" for each in replays)
        for key, heading, spell in HEADLINES
    )
    use = charts.use(replays, charts.whole(replays), colours)
    parts = [
        '<!DOCTYPE html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<link rel="icon" href="data:,"><title>{title}</title><style>{_STYLE}</style>',
        f"<h1>{title}</h1>",
        _table(["<td></td>" + "".join(f"<th>{label}</th>" for label in labels)], figures),
        *(f"<p>{_text(remark)}</p>" for remark in remarks),
        f"<h2>Use over time</h2><p>{' &ensp; '.join(labels)}</p>",
        _image(use, "Processors in use and jobs waiting, over time"),
        *_gantt_charts(replays, labels),
        _waits(replays, labels, colours, "job size", lambda each: _size_class(each.job.cpus)),
        _waits(replays, labels, colours, "user", lambda each: each.job.user),
    ]
    if any(each.scenario.config.queues for each in replays):
        parts.append(_waits(replays, labels, colours, "queue", lambda each: each.queue))
    return "\n".join(parts) + "\n</html>\n"


def _gantt_charts(replays: Sequence[Replay], labels: list[str]) -> Iterable[str]:
    clock = charts.busiest(replays)
    yield "<h2>Gantt chart</h2><p>Each box is a job, coloured by how long it waited."
    if len(replays[0].jobs) > charts.GANTT_JOBS:
        yield (
            f"The chart shows the stretch of {charts.GANTT_JOBS:,} jobs with the longest waits "
            f"under {_text(replays[0].scenario.label)}."
        )
    yield "</p>"
    for replay, label in zip(replays, labels, strict=True):
        yield f"<h3>{label}</h3>"
        yield _image(charts.gantt(replay, clock), f"Gantt chart of {replay.scenario.label}")


def _size_class(cpus: int) -> int:
    """The next power of two."""
    return 1 << (cpus - 1).bit_length()


def _row_title(key: int | str) -> str:
    if isinstance(key, str):
        return _text(key)
    return counted(key, "CPU") if key <= 2 else f"{key // 2 + 1:,} to {key:,} CPUs"


def _waits(
    replays: Sequence[Replay],
    labels: list[str],
    colours: list[str],
    noun: str,
    key: Callable[[ReplayedJob], Key],
) -> str:
    groups = [each.waiting_by(key) for each in replays]
    counts = {name: found["jobs"] for each in groups[::-1] for name, found in each.items()}
    names = sorted(counts)
    if isinstance(names[0], str):
        names = sorted(names, key=lambda name: -counts[name])[:_MOST_ROWS]
    longest = max(each[name]["mean_wait"] for each in groups for name in names if name in each)
    rows = [
        f"<th>{_row_title(name)}</th><td>{counts[name]:,}</td>"
        + "".join(
            _wait_cells(each.get(name), longest, colour)
            for each, colour in zip(groups, colours, strict=True)
        )
        for name in names
    ]
    heads = [
        '<td colspan="2"></td>'
        + "".join(f'<th colspan="3" class="apart">{label}</th>' for label in labels),
        f"<th>{noun.capitalize()}</th><th>Jobs</th>"
        + '<th class="apart">Mean wait</th><th>Longest</th><th>Slowdown</th>' * len(labels),
    ]
    cut = f"<p>The {len(names)} with most jobs, of {len(counts):,}.</p>"
    return f"<h2>Waits by {noun}</h2>{cut * (len(names) < len(counts))}{_table(heads, rows)}"


def _wait_cells(found: dict[str, float] | None, longest: float, colour: str) -> str:
    if found is None:
        return '<td colspan="3" class="apart"></td>'
    part = f"{found['mean_wait'] / (longest or 1):.0%}"
    bar = f"background: linear-gradient(to right, {colour}44 {part}, transparent {part})"
    return (
        f'<td class="apart" style="{bar}">{format_duration(found["mean_wait"])}</td>'
        f"<td>{format_duration(found['max_wait'])}</td>"
        f"<td>{found['mean_bounded_slowdown']:,.1f}</td>"
    )


def _table(heads: Iterable[str], rows: Iterable[str]) -> str:
    head, body = ("".join(f"<tr>{row}</tr>\n" for row in part) for part in (heads, rows))
    return f'<div class="wide"><table><thead>{head}</thead><tbody>{body}</tbody></table></div>'


def _image(png: bytes, description: str) -> str:
    return f'<img alt="{_text(description)}" src="data:image/png;base64,{b64encode(png).decode()}">'


def _text(text: str) -> str:
    return html.escape(printable(text))
