"""The plan as a Gantt chart: a row for each node, in which a bar is as tall as its CPUs."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import NamedTuple

from headway.model.units import format_duration, parse_duration
from headway.protocol.typed.views import BookingView, Holder, NodeView, ReservationView
from headway.web.drawing import percent

SPANS = {
    name: parse_duration(name) for name in ("6m", "1h", "3h", "12h", "2d", "6d", "30d", "360d")
}

_TICKS = 6  # ahead of now; one more lies behind it
_LINE_PIXELS = 20  # what a bar needs for its label
_ROW_PIXELS = (44, 160)
_FIRST_STARTS = 3  # that the default span includes


class Bar(NamedTuple):
    """Places and sizes are percentages of the row."""

    kind: str  # running, booked or reserved
    subject: Mapping[str, object]  # the job or the reservation
    cpus: int
    start: float
    end: float  # the likely one; infinite if it cannot be told
    left: float
    width: float
    top: float
    height: float

    @property
    def is_endless(self) -> bool:
        return self.end == math.inf


class Row(NamedTuple):
    node: NodeView
    pixels: int
    bars: list[Bar]


class Gantt:
    """A row for each node, with a bar for each job that runs or is booked on it."""

    def __init__(
        self,
        nodes: list[NodeView],
        bookings: list[BookingView],
        reservations: list[ReservationView],
        now: float,
        span: str | None,
        likely_ends: Mapping[str, float],
    ) -> None:
        self._now, self._likely_ends = now, likely_ends
        ends = [self._end_of(holder) for node in nodes for holder in node["holders"]]
        ends += [each["end"] or each["start"] for each in bookings]
        ends = [end for end in ends if end < math.inf]
        self.span = span or _span_for(ends, _must_show(bookings, reservations, bool(ends)), now)
        self._step = SPANS[self.span] / _TICKS
        booked: dict[str, list[tuple[BookingView, int]]] = defaultdict(list)
        for booking in sorted(bookings, key=lambda each: each["start"]):
            for name, cpus in zip(booking["nodes"], booking["cpus"], strict=True):
                booked[name].append((booking, cpus))
        self.rows = [
            self._row(node, booked[node["name"]], reservations) for node in nodes if node["cpus"]
        ]

    def ticks(self) -> list[str]:
        return ["now", *(f"+{format_duration(self._step * n)}" for n in range(1, _TICKS))]

    def _end_of(self, holder: Holder) -> float:
        """The likely one, since that is what the starts of the others go by."""
        by_limit = holder["started_at"] + _or_never(holder["time_limit"])
        return self._likely_ends.get(str(holder["id"]), by_limit)

    def _x(self, moment: float) -> float:
        return percent(moment - self._now + self._step, self._step * (_TICKS + 1))

    def _row(
        self,
        node: NodeView,
        booked: list[tuple[BookingView, int]],
        reservations: list[ReservationView],
    ) -> Row:
        total = node["cpus"]

        def bar(
            kind: str, of: Mapping[str, object], cpus: int, start: float, end: float, strip: range
        ) -> Bar:
            left, right = self._x(start), self._x(end)
            top, height = percent(strip.start, total), percent(len(strip), total)
            return Bar(kind, of, cpus, start, end, left, round(right - left, 2), top, height)

        bars = [
            bar(
                "reserved", each, total, each["starts_at"], _or_never(each["ends_at"]), range(total)
            )
            for each in reservations
            if node["name"] in each["nodes"]
        ]
        # With the longest on top, the CPUs that come free first lie together.
        holders = sorted(node["holders"], key=lambda each: (-self._end_of(each), each["id"]))
        wanted: list[tuple[str, Mapping[str, object], int, float, float]]
        wanted = [("running", h, h["cpus"], h["started_at"], self._end_of(h)) for h in holders]
        wanted += [("booked", b, cpus, b["start"], _or_never(b["end"])) for b, cpus in booked]
        free_at = [-math.inf] * total
        for kind, subject, cpus, start, end in wanted:
            end = max(end, self._now)  # one that is being stopped at its limit still runs
            if self._x(start) < 100:
                for strip in _take(free_at, cpus, start, end):
                    bars.append(bar(kind, subject, cpus, start, end, strip))
        thinnest = min((each.height for each in bars), default=100)
        pixels = round(_LINE_PIXELS * 100 / max(1, thinnest))
        low, high = _ROW_PIXELS
        return Row(node, max(low, min(high, pixels)), [each for each in bars if each.left < 100])


def _take(free_at: list[float], count: int, start: float, end: float) -> Iterator[range]:
    """Book the first CPUs that are free by `start`, or else the soonest; give them as strips."""
    order = sorted(range(len(free_at)), key=lambda cpu: max(free_at[cpu], start))
    chosen = sorted(order[:count])
    for cpu in chosen:
        free_at[cpu] = end
    for _, group in groupby(enumerate(chosen), key=lambda pair: pair[1] - pair[0]):
        cpus = [cpu for _, cpu in group]
        yield range(cpus[0], cpus[-1] + 1)


def _or_never(moment: float | None) -> float:
    return math.inf if moment is None else moment


def _must_show(
    bookings: list[BookingView], reservations: list[ReservationView], has_ends: bool
) -> list[float]:
    """The next starts; or if no job has an end to show, that of the next reservation."""
    starts = sorted(each["start"] for each in bookings)[:_FIRST_STARTS]
    return starts or sorted(each["starts_at"] for each in reservations if not has_ends)[:1]


def _span_for(ends: list[float], starts: list[float], now: float) -> str:
    """The shortest in which three jobs in four end, so that one long job squashes no others."""
    moments = sorted(end - now for end in ends)
    ahead = moments[len(moments) * 3 // 4] if moments else 0 if starts else SPANS["1h"]
    ahead = max([ahead, *(1.1 * (start - now) for start in starts)])
    return next((name for name, seconds in SPANS.items() if ahead <= seconds), list(SPANS)[-1])
