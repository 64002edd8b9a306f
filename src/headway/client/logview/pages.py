"""Pages of a log, each of about so much text as can be seen, and the lines that hold a word."""

from __future__ import annotations

from headway.client.logview import terminal
from headway.client.logview.source import CHUNK_BYTES, Source
from headway.model.text import folded

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from headway.protocol.typed.logs import LogMatch, LogMatches, LogPage

PAGE_BYTES = 64 * 1024
REACH_BYTES = 16 << 20  # that are read for one page, which counts if a bar is redrawn in them
_SEARCHED_BYTES = 64 << 20  # at a go
_MOST_MATCHES = 100
_CONTEXT = 120  # characters on each side of a match


def before(
    source: Source, end: int | None = None, most: int = PAGE_BYTES, reach: int = REACH_BYTES
) -> LogPage:
    """The page that ends there, or with the log."""
    start = end = source.size if end is None else min(end, source.size)
    texts, length, rest, resume = [], 0, "", end
    for first, stop, line in _backwards(source, end, most, reach):
        start = first
        if stop == source.size and not line.endswith(b"\n"):
            rest, resume = terminal.shown(line), stop - len(line) + terminal.redrawn(line)
            length += len(rest)
        elif line.endswith(b"\n") or not terminal.redrawn(b" " + line):  # else a later state shows
            texts.append(_text(line))
            length += len(texts[-1])
        if length >= most:
            break
    return _page(source, reversed(texts), rest, start, resume, end)


def after(source: Source, start: int, most: int = PAGE_BYTES) -> LogPage:
    """The page that begins there."""
    start = end = stop = min(start, source.size)
    texts, length, rest = [], 0, ""
    for stop, line in _forwards(source, start, most):
        if not line.endswith(b"\n") and (stop == source.size or stop - start >= REACH_BYTES):
            rest, end = terminal.shown(line) if stop == source.size else "", stop - len(line)
            break
        texts.append(_text(line))
        end, length = stop, length + len(texts[-1])
        if length >= most or end - start >= REACH_BYTES:
            break
    return _page(source, texts, rest, start, end, stop)


def _page(
    source: Source, texts: Iterable[str], rest: str, start: int, end: int, read_to: int
) -> LogPage:
    return {
        "text": "".join(texts),
        "rest": rest,
        "start": start,
        "end": end,
        "size": source.size,
        "is_last": read_to == source.size,
    }


def _text(line: bytes) -> str:
    return terminal.shown(line.removesuffix(b"\n")) + "\n" * line.endswith(b"\n")


def _whole_characters(data: bytes, offset: int) -> int:
    """The first place from that one on which is not inside a character of UTF-8."""
    places = range(offset, min(offset + 4, len(data)))
    return next((place for place in places if data[place] & 0xC0 != 0x80), offset)


def _backwards(source: Source, end: int, most: int, reach: int) -> Iterator[tuple[int, int, bytes]]:
    """Where each line starts and stops, and at least as much of its end as can be seen.

    One that is longer than a page, or whose start is out of reach, comes in parts.
    """
    position = stop = end
    line, step = b"", max(most, 4096)
    while position:
        first = max(0, position - step)
        data = source.read(first, position) + line
        position, step, cut = first, min(CHUNK_BYTES, 4 * step), len(data)
        while (place := data.rfind(b"\n", 0, cut - 1) + 1) > 0:
            yield first + place, stop, data[place:cut]
            stop, cut = first + place, place
        line = data[terminal.redrawn(data[:cut]) : cut]
        if not first:
            yield 0, stop, line
        elif len(line) == cut > most:
            place = _whole_characters(line, cut - most)
            yield first + place, stop, line[place:]
            return
        elif end - first >= reach:
            yield from [(first, stop, line)] if stop == end or b"\r" in line else []
            return


def _forwards(source: Source, start: int, most: int) -> Iterator[tuple[int, bytes]]:
    """Where each line stops, and as much of its end as can be seen. Likewise in parts."""
    position, line = start, b""
    for chunk in source.chunks(start):
        data, first, cut = line + chunk, position - len(line), 0
        position += len(chunk)
        while True:
            stop = data.find(b"\n", cut) + 1 or len(data)
            cut += terminal.redrawn(data[cut:stop])
            if stop - cut > 2 * most:
                stop = _whole_characters(data, cut + most)
            elif not data.endswith(b"\n", cut, stop):
                break
            yield first + stop, data[cut:stop]
            cut = stop
        line = data[cut:]
        if position - start >= REACH_BYTES:
            break
    if line:
        yield position, line


def search(source: Source, text: str, start: int = 0, line: int = 1) -> LogMatches:
    """The next lines that have the text in any letter case. `line` is the number of the first."""
    wanted, matches = folded(text), list["LogMatch"]()
    for offset, data in _blocks(source, start):
        if offset - start >= _SEARCHED_BYTES:
            return {"matches": matches, "next": offset, "next_line": line}
        if wanted not in folded(terminal.plain(data)):
            line += data.count(b"\n")
            continue
        for number, raw in enumerate(data.split(b"\n"), line):
            if len(matches) == _MOST_MATCHES:
                return {"matches": matches, "next": offset, "next_line": number}
            matches += _match(raw, wanted, offset, number)
            offset += len(raw) + 1
        line += data.count(b"\n")
    return {"matches": matches, "next": None, "next_line": line}


def _blocks(source: Source, offset: int) -> Iterator[tuple[int, bytes]]:
    """With their offsets. Each is of whole lines, unless one is longer than a chunk."""
    while data := source.read(offset, source.size):
        if offset + len(data) < source.size:
            data = data[
                : data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1 or data.rfind(b" ") + 1 or None
            ]
        yield offset, data
        offset += len(data)


def _match(raw: bytes, wanted: str, offset: int, number: int) -> list[LogMatch]:
    """Also in what a progress bar has overwritten, which no page shows."""
    for state in reversed(terminal.plain(raw).split("\r")):
        if (place := folded(state).find(wanted)) >= 0:
            first, last = max(0, place - _CONTEXT), place + len(wanted) + _CONTEXT
            text = "…" * bool(first) + state[first:last] + "…" * (last < len(state))
            if place > PAGE_BYTES // 2 and b"\r" not in raw:  # or the page would end before it
                offset += _whole_characters(raw, min(len(raw), len(state[:first].encode())))
            return [{"offset": offset, "line": number, "text": text}]
    return []
