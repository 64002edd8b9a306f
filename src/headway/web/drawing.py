"""The geometry of the node map and of the charts of use. The templates turn it into SVG."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from headway.model.units import format_duration
from headway.protocol.typed.views import Holder, NodeView

_COLOURS = 8  # as many as the style sheet has
_CELL = 12  # a CPU's square and the gap after it
_READINGS = 24  # across a chart, for the pointer


def colour(label: str | int) -> str:
    """A job has one colour on every page, and an array's tasks share theirs."""
    return f"c{int(str(label).partition('_')[0]) % _COLOURS}"


def percent(part: float, whole: float) -> float:
    return round(max(0.0, min(100.0, 100 * part / whole)), 2) if whole else 0.0


class Grid(NamedTuple):
    width: int
    height: int
    held: list[tuple[Holder, str]]  # each holder, and the path through its CPUs
    free: str


def cpu_grid(node: NodeView) -> Grid:
    """The squares are the dashes of a line, so that a large node costs no more than a small one."""
    cpus = node["cpus"]
    columns = 8 if cpus <= 8 else 16 * math.ceil(math.sqrt(cpus / 128))

    def through(first: int, end: int) -> Iterator[str]:
        while first < end:
            row, column = divmod(first, columns)
            count = min(end - first, columns - column)
            yield f"M{column * _CELL} {row * _CELL + 5}h{count * _CELL - 2}"
            first += count

    held, taken = [], 0
    for holder in node["holders"]:
        end = min(cpus, taken + holder["cpus"])
        held.append((holder, "".join(through(taken, end))))
        taken = end
    height = max(1, math.ceil(cpus / columns)) * _CELL - 2
    return Grid(columns * _CELL - 2, height, held, "".join(through(taken, cpus)))


def card_holders(node: NodeView) -> list[list[tuple[Holder, float]]]:
    """For each GPU, who holds it, and what share of it."""
    cards: list[list[tuple[Holder, float]]] = [[] for _ in node["cards"]]
    for holder in node["holders"]:
        for card, share in holder["cards"]:
            if card < len(cards):  # the node may have come back with fewer
                cards[card].append((holder, share))
    return cards


class Chart:
    """The rows of a summary's history, on a square of 100 by 100 whose right edge is now."""

    def __init__(self, history: list[list[float]]) -> None:
        self.rows, self._now = history, history[-1][0]
        # As wide as the history so far, of which a full one is a little longer than its span.
        covered = 0.99 * (self._now - history[0][0])
        step = 120 if covered <= 3600 else 3600 if covered <= 86400 else 86400
        self._window = step * max(1, math.ceil(covered / step))

    def _x(self, moment: float) -> float:
        return 100 - percent(self._now - moment, self._window)

    def line(self, column: int, top: float) -> str:
        points = (f"{self._x(r[0]):.2f} {100 - percent(r[column], top):.1f}" for r in self.rows)
        return "M" + "L".join(points)

    def area(self, column: int, top: float) -> str:
        return f"{self.line(column, top)}V100H{self._x(self.rows[0][0]):.2f}Z"

    def top(self, *columns: int) -> int:
        """A round number, whose half is round too, that no value in these columns exceeds."""
        most = max(row[column] for row in self.rows for column in columns)
        unit: int = 10 ** max(0, len(str(int(most))) - 1)
        return next(step * unit for step in (2, 4, 6, 8, 10) if step * unit >= most)

    def ticks(self) -> list[str]:
        return [*(f"{format_duration(self._window / n)} ago" for n in (1, 2)), "now"]

    def readings(self) -> Iterator[tuple[float, float, float, Sequence[float]]]:
        """Strips of the chart: the left edge, the width, and the age of its last row, with that."""
        width = 100 / _READINGS
        strips = {min(_READINGS - 1, int(self._x(row[0]) / width)): row for row in self.rows}
        for place, row in strips.items():
            yield round(place * width, 2), round(width, 2), self._now - row[0], row


class UsePlot:
    """One figure of a job's samples, on a square of 100 by 100 that spans its run so far."""

    def __init__(self, samples: Sequence[Mapping[str, Any]], key: str, booked: float) -> None:
        self._end = samples[-1]["seconds"]
        starts = [0.0, *(each["seconds"] for each in samples)]
        self._steps = [
            (start, each["seconds"], each[key])
            for start, each in zip(starts, samples, strict=False)
            if each[key] is not None
        ]
        self.most: float = max((value for *_, value in self._steps), default=0)
        is_near = booked and self.most <= 1.05 * booked
        self.top = booked if is_near else _round_above(self.most, is_size="memory" in key)
        self.booked_at = 100 - percent(booked, self.top) if booked else None

    def __bool__(self) -> bool:
        return bool(self._steps)

    def line(self) -> str:
        """Each sample stands for the time since the one before."""
        corners = (
            f"{percent(moment, self._end)} {100 - percent(value, self.top):.1f}"
            for start, end, value in self._steps
            for moment in (start, end)
        )
        return "M" + "L".join(corners)

    def area(self) -> str:
        return f"{self.line()}V100H{percent(self._steps[0][0], self._end)}Z"

    def ticks(self) -> list[str]:
        return ["0", *(format_duration(round(self._end / part)) for part in (2, 1))]

    def readings(self) -> Iterator[tuple[float, float, float, float]]:
        """Strips of the plot: the left edge, the width, the time of its sample, and the value."""
        for start, end, value in self._steps:
            yield percent(start, self._end), percent(end - start, self._end), end, value


def _round_above(value: float, is_size: bool) -> float:
    if is_size:
        return float(1 << int(value).bit_length())
    return max(1, math.ceil(value - 0.05))
