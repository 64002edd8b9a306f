"""Filters and orders, as operations on the bitmaps. Each gives what reading every job would."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from functools import reduce
from itertools import chain, islice
from operator import or_

from headway.controller.index import fields
from headway.controller.index.bitmaps import Bitmaps, Ids
from headway.controller.store.store import Store
from headway.model.jobs import Job, State
from headway.model.text import folded

_AT_A_GO = 200


def union(sets: Iterable[Ids]) -> Ids:
    return reduce(or_, sets, Ids())


def in_states(bitmaps: Bitmaps, states: Iterable[State]) -> Ids:
    """An array is also pending while tasks of it wait."""
    terms = [("state", 0, state.value) for state in states]
    terms += [fields.HAS_WAITING_TASKS] if ("state", 0, "pending") in terms else []
    return union(bitmaps[term] for term in terms)


def in_partitions(bitmaps: Bitmaps, names: Iterable[str]) -> Ids:
    return union(bitmaps["partition", 0, name[: fields.LETTERS]] for name in names)


def having(bitmaps: Bitmaps, field: str, symbols: Sequence[str], at: int = 0) -> Ids:
    """The jobs whose field has these symbols, from that position on."""
    known, places = bitmaps.symbols(field), list(enumerate(symbols, at))
    if not all(symbol in known.get(position, ()) for position, symbol in places):
        return Ids()
    found = bitmaps[field, *places.pop()]  # names mostly differ at their ends
    while found and places:
        found &= bitmaps[field, *places.pop()]
    return found


def equal(bitmaps: Bitmaps, field: str, values: Iterable[str]) -> Ids:
    return union(having(bitmaps, field, fields.spelt(each)) for each in values)


def containing(store: Store, bitmaps: Bitmaps, among: Ids, text: str) -> Generator[None, None, Ids]:
    """Those with this text in their name."""
    found, wanted = Ids(), folded(text)
    for at in range(max(bitmaps.symbols("name"), default=0) - len(wanted) + 1):
        if there := having(bitmaps, "name", wanted, at):
            found |= there
        if at % 8 == 7:
            yield
    long = (among & bitmaps[fields.LONG_NAME]).members()
    while ids := list(islice(long, _AT_A_GO)):
        found |= Ids.of(job.id for job in store.jobs(ids) if wanted in folded(job.name))
        yield
    return found & among


def page(
    store: Store, bitmaps: Bitmaps, among: Ids, field: str, falling: bool, offset: int, limit: int
) -> Generator[None, None, list[Job]]:
    """In the order of a field, and then of their ids.

    This is a radix sort that splits only the sets in which the page begins or ends.
    """
    ids: list[int] = []
    symbols = bitmaps.symbols(field) if field != "id" else {}
    stack = [(iter([among]), 0)]
    while stack and len(ids) < limit:
        parts, position = stack[-1]
        if (part := next(parts, None)) is None:
            stack.pop()
        elif offset >= (count := len(part)):
            offset -= count
        elif (offset or count > limit - len(ids)) and (
            split := _split(bitmaps, part, field, position, symbols.get(position, ()), falling)
        ):
            stack.append((split, position + 1))
            yield
        else:
            ids += islice(part.members(offset, falling), limit - len(ids))
            offset = 0
    value_of = fields.FIELDS.get(field, lambda job: ())
    return sorted(store.jobs(ids), key=lambda job: (value_of(job), job.id), reverse=falling)


def _split(
    bitmaps: Bitmaps, ids: Ids, field: str, position: int, symbols: Iterable[str], falling: bool
) -> Iterator[Ids] | None:
    """By their symbol there. None if they have none, since they are equal to their end."""
    parts = (ids & bitmaps[field, position, each] for each in sorted(symbols, reverse=falling))
    if (first := next(filter(None, parts), None)) is None:
        return None
    return chain([first], parts)
