"""The report's pictures, as PNG. They hold no text from the trace."""

import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from headway.model.units import format_duration
from headway.simulation.numbering import numbered
from headway.simulation.results import Replay

GANTT_JOBS = 1000  # more would be a blur
_POINTS = 400  # of a line, each the mean over its stretch of time
_WIDTH = 11  # inches
_OUTLINED_NODES = 32
_WAITS = (60, 600, 3600, 6 * 3600, 86400, 7 * 86400)
_UNITS = (("days", 86400), ("hours", 3600), ("minutes", 60), ("seconds", 1))


class Clock(NamedTuple):
    """A stretch of the replay, and the moment from which the time axis counts."""

    origin: float
    start: float
    end: float

    @property
    def unit(self) -> tuple[str, int]:
        fitting = (each for each in _UNITS if self.end - self.start >= 3 * each[1])
        return next(fitting, _UNITS[-1])

    @property
    def title(self) -> str:
        return f"{self.unit[0]} since the first submission"

    def place(self, time: float) -> float:
        return (time - self.origin) / self.unit[1]


def whole(replays: Sequence[Replay]) -> Clock:
    start = min(each.jobs[0].job.submitted_at for each in replays)
    end = max(job.ended_at for each in replays for job in each.jobs)
    return Clock(start, start, max(end, start + 1))


def busiest(replays: Sequence[Replay]) -> Clock:
    """The whole of a short replay; of a long one, the stretch whose jobs waited longest."""
    clock, jobs = whole(replays), replays[0].jobs
    if len(jobs) <= GANTT_JOBS:
        return clock
    waited = np.cumsum([job.wait for job in jobs])
    first = int(np.argmax(waited[GANTT_JOBS:] - waited[:-GANTT_JOBS]))
    chosen = jobs[first : first + GANTT_JOBS]
    start, end = min(job.started_at for job in chosen), max(job.started_at for job in chosen)
    usual = float(np.median([job.ended_at - job.started_at for job in chosen]))
    return Clock(clock.origin, start, max(end + usual, start + 1))


def gantt(replay: Replay, clock: Clock) -> bytes:
    waits = {
        attempt: attempt.started_at - job.submitted_at
        for _, job in replay.ran
        for attempt in job.attempts
        if attempt.started_at < clock.end and (attempt.ended_at or 0) > clock.start
    }
    boxes, shades = [], []
    for attempt, spans in numbered(list(waits), replay.scenario.nodes):
        left, right = clock.place(attempt.started_at), clock.place(attempt.ended_at or 0)
        for low, high in spans:
            boxes.append(((left, low), (right, low), (right, high), (left, high)))
            shades.append(max(waits[attempt], _WAITS[0]))
    figure = Figure((_WIDTH, 4), layout="constrained")
    axes = figure.subplots()
    drawn = PolyCollection(boxes, edgecolor="white", linewidth=0.15, cmap="viridis_r")
    drawn.set(array=shades, norm=LogNorm(_WAITS[0], _WAITS[-1]))
    axes.add_collection(drawn)
    axes.set(xlim=(clock.place(clock.start), clock.place(clock.end)), xlabel=clock.title)
    axes.set(ylim=(0, replay.scenario.processors), ylabel="processor")
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    axes.ticklabel_format(useOffset=False)
    if len(replay.scenario.nodes) <= _OUTLINED_NODES:
        for edge in np.cumsum([each.cpus for each in replay.scenario.nodes.values()])[:-1]:
            axes.axhline(edge, color="#444", linewidth=0.5)
    scale = figure.colorbar(drawn, label="wait", pad=0.01, extend="both")
    scale.set_ticks(_WAITS, labels=[format_duration(each) for each in _WAITS])
    scale.minorticks_off()
    return _png(figure)


def use(replays: Sequence[Replay], clock: Clock, colours: Sequence[str]) -> bytes:
    edges = np.linspace(clock.start, clock.end, _POINTS + 1)
    places = [clock.place(edge) for edge in edges]
    figure = Figure((_WIDTH, 4.4), layout="constrained")
    above, below = figure.subplots(2, sharex=True)
    for replay, colour in zip(replays, colours, strict=False):
        held = [
            (attempt.started_at, attempt.ended_at or 0, sum(each.cpus for each in attempt.slices))
            for _, job in replay.ran
            for attempt in job.attempts
        ]
        waiting = [(each.job.submitted_at, each.started_at, 1) for each in replay.jobs]
        part = 100 * means(held, edges) / replay.scenario.processors
        above.stairs(part, places, color=colour, baseline=None)
        below.stairs(means(waiting, edges), places, color=colour, baseline=None)
    above.set(ylabel="processors in use, %", ylim=(0, 103))
    below.set(ylabel="jobs waiting", xlabel=clock.title, xlim=(places[0], places[-1]))
    below.set_ylim(0, max(1, below.get_ylim()[1]))
    for axes in (above, below):
        axes.grid(color="#e5e5e5")
    return _png(figure)


def means(
    spells: Sequence[tuple[float, float, int]], edges: NDArray[np.float64]
) -> NDArray[np.float64]:
    """The mean sum of amounts between each two edges. A spell is a start, an end and an amount."""
    starts, ends, amounts = np.array(spells, dtype=float).T
    times = np.concatenate([starts, ends])
    order = np.argsort(times)
    levels = np.cumsum(np.concatenate([amounts, -amounts])[order])
    area = np.concatenate([[0], np.cumsum(levels[:-1] * np.diff(times[order]))])
    return np.asarray(np.diff(np.interp(edges, times[order], area)) / np.diff(edges), np.float64)


def _png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=150, metadata={"Software": None})
    return file.getvalue()
