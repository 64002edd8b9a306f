"""How a job's processes are divided among the nodes that have room for them."""

from collections.abc import Iterable
from itertools import islice
from typing import TypeVar

from headway.model.jobs import ALL_CPUS, Shape, Slice

Place = TypeVar("Place")


def cpus_of_ranks(shape: Shape, held: Slice) -> list[int]:
    """The CPUs of each process on one node, in rank order."""
    if shape.cpus != ALL_CPUS and not shape.parts:
        return [max(shape.cpus, 1)] * held.procs
    each, rest = divmod(held.cpus, held.procs)
    return [each + (rank < rest) for rank in range(held.procs)]


def fewest_nodes(shape: Shape) -> int | None:
    """None if the shape leaves the number of nodes open."""
    if shape.procs_per_node:
        return max(shape.nodes or 1, -(-shape.procs // shape.procs_per_node))
    return shape.nodes or (1 if shape.max_nodes else None)


def most_procs(shape: Shape) -> int:
    grown = (shape.max_nodes or 0) * (shape.procs_per_node or 1)
    return max(shape.procs, shape.max_procs or 0, grown)


def split(
    shape: Shape, offers: Iterable[tuple[Place, int]], most: int, strict: bool = False
) -> list[tuple[Place, int]] | None:
    """The processes on each node, as many as fit up to `most`, or None if too few do.

    `offers` are nodes, best first, with the processes that each has room for. Those that the shape
    must include come first. With `strict`, every node needs room for the largest group.
    """
    offers = iter(offers)
    forced = list(islice(offers, len(shape.include)))
    if not all(room for _, room in forced):
        return None
    others = (offer for offer in offers if offer[1])
    nodes = fewest_nodes(shape)
    if nodes is None:
        return _free_form(shape, forced, others, most)
    if each := shape.procs_per_node:
        widest = min(most // each, shape.max_nodes or shape.nodes or most)
        chosen = forced + list(
            islice((o for o in others if o[1] >= each), max(0, widest - len(forced)))
        )
        if len(chosen) < nodes or any(room < each for _, room in forced):
            return None
        return [(place, each) for place, _ in chosen]
    if most == shape.procs and not shape.max_nodes:
        if shape.spread == "fill-first":
            return _first_filled(forced, others, nodes, shape.procs)
        return _evenly(forced, others, nodes, shape.procs, strict)
    return _widest(shape, forced, list(others), nodes, most)


def _evenly(
    forced: list[tuple[Place, int]],
    others: Iterable[tuple[Place, int]],
    nodes: int,
    procs: int,
    strict: bool,
) -> list[tuple[Place, int]] | None:
    each, rest = divmod(procs, nodes)
    least = each + (strict and rest > 0)
    if any(room < least for _, room in forced):
        return None
    chosen = forced[:]
    short = rest - sum(room > each for _, room in forced)  # nodes still needed for a larger group
    if len(chosen) < nodes:
        for place, room in others:
            if room > each or (room >= least and nodes - len(chosen) > short):
                chosen.append((place, room))
                short -= room > each
                if len(chosen) == nodes:
                    break
    if len(chosen) != nodes or short > 0:
        return None
    larger: list[tuple[Place, int]] = []
    smaller = []
    for place, room in chosen:
        if room > each and len(larger) < rest:
            larger.append((place, each + 1))
        else:
            smaller.append((place, each))
    return larger + smaller


def _first_filled(
    forced: list[tuple[Place, int]], others: Iterable[tuple[Place, int]], nodes: int, procs: int
) -> list[tuple[Place, int]] | None:
    """On the nodes of an even split, so that it fits exactly when that does."""
    offers = [(offer, offer[1]) for offer in forced], ((offer, offer[1]) for offer in others)
    chosen = _evenly(*offers, nodes, procs, False)
    return _in_turn([offer for offer, _ in chosen], procs) if chosen else None


def _widest(
    shape: Shape,
    forced: list[tuple[Place, int]],
    others: list[tuple[Place, int]],
    fewest: int,
    most: int,
) -> list[tuple[Place, int]] | None:
    """The most nodes of a range that will do, and on them the most processes."""
    rooms = sorted((room for _, room in forced + others), reverse=True)
    for nodes in range(min(shape.max_nodes or fewest, len(rooms), most), fewest - 1, -1):
        least, floor = max(shape.procs, nodes), rooms[nodes - 1]
        if floor < least // nodes:
            continue
        floor = min([floor, *(room for _, room in forced)])
        fitting = sum(min(room, floor + 1) for room in rooms[:nodes])
        largest = min(most, fitting, max(least, shape.max_procs or 0))
        for procs in (largest, least) if largest >= least else ():
            if layout := _evenly(forced, others, nodes, procs, False):
                return layout
    return None


def _free_form(
    shape: Shape, forced: list[tuple[Place, int]], others: Iterable[tuple[Place, int]], most: int
) -> list[tuple[Place, int]] | None:
    laps = shape.spread == "round-robin"
    chosen, total = forced[:], sum(room for _, room in forced)
    if shape.spread == "pack" and total < most:
        seen = []
        for offer in others:
            if offer[1] >= most - total:
                seen = [offer]
                break
            seen.append(offer)
        others = sorted(seen, key=lambda offer: -offer[1])
    if (len(chosen) if laps else total) < most:
        for offer in others:
            chosen.append(offer)
            total += offer[1]
            if (len(chosen) if laps else total) >= most:
                break
    left = min(total, most)
    if left < max(shape.procs, len(chosen)):
        return None
    return _in_laps(chosen, left) if laps else _in_turn(chosen, left)


def _in_turn(offers: list[tuple[Place, int]], procs: int) -> list[tuple[Place, int]]:
    """Each is filled, but leaves one process for each that follows."""
    layout = []
    for after, (place, room) in zip(range(len(offers) - 1, -1, -1), offers, strict=True):
        layout.append((place, min(room, procs - after)))
        procs -= layout[-1][1]
    return layout


def _in_laps(offers: list[tuple[Place, int]], procs: int) -> list[tuple[Place, int]]:
    laps, open_nodes = 0, len(offers)
    for room in sorted(room for _, room in offers):
        whole = min(room - laps, procs // open_nodes)
        laps, procs = laps + whole, procs - whole * open_nodes
        if laps < room:
            break
        open_nodes -= 1
    layout = []
    for place, room in offers:
        extra = procs > 0 and room > laps
        procs -= extra
        layout.append((place, min(room, laps) + extra))
    return layout
