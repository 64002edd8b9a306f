"""Give numbers to the processors that each attempt held. The scheduler itself only counts them."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

from headway.model.jobs import Attempt
from headway.simulation.scenario import Nodes

Span = tuple[int, int]  # the first processor, and the one after the last


def numbered(attempts: Sequence[Attempt], nodes: Nodes) -> Iterator[tuple[Attempt, list[Span]]]:
    """In order of start. The numbers run on from node to node."""
    free: dict[str, list[Span]] = {}
    first = 0
    for name, hardware in nodes.items():
        free[name] = [(first, first + hardware.cpus)]
        first += hardware.cpus
    events = [(each.started_at, True, place) for place, each in enumerate(attempts)]
    events += [(each.ended_at or 0, False, place) for place, each in enumerate(attempts)]
    held: dict[int, list[tuple[str, Span]]] = {}
    for time, starts, place in sorted(events):
        attempt = attempts[place]
        if not starts:
            for node, span in held.pop(place, ()):
                _give_back(free[node], span)
        elif attempt.ended_at == time:
            yield attempt, []  # too short for the clock to tell
        else:
            taken = [(s.node, span) for s in attempt.slices for span in _take(free[s.node], s.cpus)]
            held[place] = taken
            yield attempt, _joined(sorted(span for _, span in taken))


def _take(free: list[Span], count: int) -> list[Span]:
    """One span if any is long enough, which keeps a job in one piece on a chart."""
    place = next((at for at, (first, end) in enumerate(free) if end - first >= count), 0)
    taken = []
    while count:
        first, end = free[place]
        if end - first > count:
            free[place], end = (first + count, end), first + count
        else:
            del free[place]
        taken.append((first, end))
        count -= end - first
    return taken


def _give_back(free: list[Span], span: Span) -> None:
    place = bisect_left(free, span)
    around = slice(max(0, place - 1), place + 1)
    free[around] = _joined(sorted([*free[around], span]))


def _joined(spans: list[Span]) -> list[Span]:
    joined = spans[:1]
    for first, end in spans[1:]:
        if joined[-1][1] == first:
            joined[-1] = joined[-1][0], end
        else:
            joined.append((first, end))
    return joined
