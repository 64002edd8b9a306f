"""Layouts that ask more of a job's nodes than room: in a row, all alike, or in unlike parts."""

from collections.abc import Callable, Iterator
from itertools import groupby

from headway.model.jobs import Allocation
from headway.scheduling.resources.hosts import Host
from headway.scheduling.resources.request import CompiledRequest, Offer

Suits = Callable[[CompiledRequest], int]  # the hosts that a part may use
Meets = Callable[[str], int]  # and those that meet a requirement


def arrange(
    request: CompiledRequest, offers: list[Offer], suits: Suits, meets: Meets, most: int
) -> Allocation | None:
    """On the same hosts this always gives the same, so what was admitted will also start."""
    offers = sorted(offers, key=lambda offer: offer[0].index)
    if request.parts:
        return _in_parts(request, offers, suits, meets)
    for mask in map(meets, request.shape.alike) if request.shape.alike else (-1,):
        able = [each for each in offers if each[0].bit & mask and request.room(*each)]
        for some in _rows(request, able) if request.shape.contiguous else (able,):
            if slices := _on(request, some, most):
                return slices
    return None


def _on(request: CompiledRequest, offers: list[Offer], most: int) -> Allocation | None:
    named = set(request.shape.include)
    first = [each for each in offers if each[0].name in named]
    if len(first) < len(named):
        return None
    return request.arrange([*first, *(each for each in offers if each[0].name not in named)], most)


def _rows(request: CompiledRequest, offers: list[Offer]) -> Iterator[list[Offer]]:
    """The shortest stretches of neighbours that could hold it, one from each host on."""
    able = [each for each in offers if request.worth(*each)]
    for _, run in groupby(enumerate(able), key=lambda pair: pair[1][0].index - pair[0]):
        row, first, worth = [offer for _, offer in run], 0, 0
        for last, offer in enumerate(row, 1):
            worth += request.worth(*offer)
            while worth >= request.wanted:
                shorter = worth - request.worth(*row[first])
                if shorter < request.wanted:
                    yield row[first:last]
                    break
                first, worth = first + 1, shorter


def _in_parts(
    request: CompiledRequest, offers: list[Offer], suits: Suits, meets: Meets
) -> Allocation | None:
    """The part with the least choice goes first, and takes the hosts that the others want least."""
    able: dict[int, set[Host]] = {}
    for place, part in enumerate(request.parts):
        mask = suits(part)
        able[place] = {host for host, free in offers if host.bit & mask and part.room(host, free)}
    found: dict[int, Allocation] = {}
    for place in sorted(
        able, key=lambda place: (not request.parts[place].shape.include, len(able[place]))
    ):
        part, own = request.parts[place], able.pop(place)
        usable = [each for each in offers if each[0] in own]
        usable.sort(key=lambda offer: sum(offer[0] in others for others in able.values()))
        slices = (
            arrange(part, usable, suits, meets, part.procs)
            if part.special
            else _on(part, usable, part.procs)
        )
        if not slices:
            return None
        found[place], names = slices, {each.node for each in slices}
        offers = [each for each in offers if each[0].name not in names]
    return tuple(each for place in sorted(found) for each in found[place])
