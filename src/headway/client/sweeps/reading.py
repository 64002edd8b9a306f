"""Patterns, lists, tables and grids, each read into columns and rows."""

from __future__ import annotations

import csv
import glob
import io
import math
import os
import re
from collections.abc import Iterable, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from headway.client import options
from headway.model import limits
from headway.model.errors import Invalid
from headway.model.text import counted

_DELIMITERS = "\t;,|"
_TOP_ROWS = 50  # in which the delimiter and the header are looked for


class Table(NamedTuple):
    """The first `shown` columns tell its rows apart."""

    columns: list[str]
    shown: int
    rows: list[tuple[str, ...]]


def bad(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-items")


def check_count(count: int) -> None:
    if count > limits.ITEMS:
        raise bad(f"A sweep may have at most {limits.ITEMS:,} items.", "Divide it into several.")


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _listed(values: Iterable[Any]) -> Table:
    rows: list[tuple[str, ...]] = [(str(each),) for each in islice(values, limits.ITEMS + 1)]
    check_count(len(rows))
    return Table(["item"], 1, rows)


def files(pattern: Any, directory: str | None) -> Table:
    """In the order of their names. A list is taken as it is."""
    if not _is_path(pattern):
        return _listed(pattern)
    found = glob.iglob(os.path.expanduser(pattern), root_dir=directory, recursive=True)
    # A program would take a name that begins with a dash for an option.
    table = _listed("./" + each if each.startswith("-") else each for each in found)
    if not table.rows:
        raise bad(f"No file matches {os.fspath(pattern)[:200]!r}.")
    table.rows.sort()
    return table


def _text(path: Any) -> str:
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            is_large = os.fstat(file.fileno()).st_size > limits.ITEMS_FILE_BYTES
            data = b"" if is_large else file.read(limits.ITEMS_FILE_BYTES + 1)
    except OSError as error:
        raise bad(f"Cannot read {path}: {error.strerror}.") from None
    if is_large or len(data) > limits.ITEMS_FILE_BYTES:
        raise bad(f"{path} is over the limit of {limits.ITEMS_FILE_BYTES // limits.MIB}M.")
    if b"\0" in data:
        raise bad(f"{path} is not UTF-8 text.", "Save it as UTF-8, or as CSV UTF-8.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise bad(f"Line {line} of {path} is not UTF-8.", "Save the file as UTF-8.") from None


def lines(source: Any) -> Table:
    """Without the blanks around each, and without empty ones."""
    if not _is_path(source):
        return _listed(source)
    return _listed(filter(None, map(str.strip, io.StringIO(_text(source), newline=None))))


def _names(titles: Iterable[object], where: str) -> list[str]:
    """As they can stand in braces and in a variable's name."""
    names = [re.sub(r"\W+", "_", str(each).strip()).strip("_") for each in titles]
    if len(names) > limits.COLUMNS:
        raise bad(f"{where} has more than {limits.COLUMNS} columns.")
    seen = set()
    for place, name in enumerate(names, 1):
        if not 0 < len(name) <= 100:
            raise bad(f"Column {place} of {where} needs a name of 1 to 100 letters or digits.")
        if name.upper() in seen:
            raise bad(f"{where} has two columns named {name}.", "Rename one.")
        seen.add(name.upper())
    return names


def _with_label(columns: list[str], rows: list[tuple[str, ...]]) -> Table:
    is_key = len({row[0] for row in rows}) == len(rows)
    return Table(columns, 1 if is_key else len(columns), rows)


def table(source: Any) -> Table:
    """A file with a header, or a dictionary for each row."""
    if _is_path(source):
        return _of_text(_text(source), os.fspath(source))
    records = list(islice(source, limits.ITEMS + 1))
    check_count(len(records))
    for place, record in enumerate(records, 1):
        if record.keys() != records[0].keys() or not record:
            raise bad(f"Row {place} has no columns, or others than the first.")
    titles = list(records[0]) if records else []
    rows = [tuple([str(record[title]) for title in titles]) for record in records]
    return _with_label(_names(titles, "the table"), rows)


def _cells(text: str, delimiter: str, path: str) -> Iterable[tuple[int, list[str]]]:
    """The rows that are not empty, each with its line, and without empty cells at its end."""
    stream = io.StringIO(text, newline=None)
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield reader.line_num, cells + [""] * (len(row) - len(cells))
    except csv.Error as error:
        hint = 'Put a cell that has a quote in quotes, and double that one: "5"" disk".'
        raise bad(f"Line {reader.line_num} of {path} cannot be read: {error}.", hint) from None


def _filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def _delimiter(text: str, path: str) -> str:
    """The one under which most of the top rows have the same number of cells, and several."""
    top = "\n".join(islice(io.StringIO(text[: limits.MIB], newline=None), _TOP_ROWS))

    def fit(delimiter: str) -> tuple[int, int]:
        try:
            rows = csv.reader(io.StringIO(top), delimiter=delimiter, skipinitialspace=True)
            widths = [len(row) for row in rows if any(row)]
        except csv.Error:
            return 0, 0
        scores = [(widths.count(each), each) for each in set(widths) if each > 1]
        return max(scores, default=(0, 0))

    best = max(_DELIMITERS, key=fit)
    return best if fit(best)[0] > 1 or text.strip().count("\n") < 1 else ","


def _of_text(text: str, path: str) -> Table:
    if declared := re.match(r"sep=(.)\r?\n", text):  # as Excel reads it
        text = "\n" + text[declared.end() :]
    found = iter(_cells(text, declared[1] if declared else _delimiter(text, path), path))
    top = list(islice(found, _TOP_ROWS))
    if not top:
        return Table(["item"], 1, [])
    # Titles above the header have only a first cell. So has every row of a single column.
    start = next((at for at, (_, cells) in enumerate(top) if any(cells[1:])), 0)
    if start and start == len(top) - 1:
        start = 0
    line, header = top[start]
    kept = [place for place, title in enumerate(header) if title]
    if all(re.fullmatch(r"[-+]?[0-9.,]+", header[place]) for place in kept):
        raise bad(f"Line {line} of {path} has numbers, not names.", "Add a header.")
    columns, rows = _names((header[place] for place in kept), path), []
    for part in (top[start + 1 :], found):
        for line, cells in part:
            if cells == header:  # as when files have been joined
                continue
            row = tuple([cells[place] for place in kept if place < len(cells)])
            if len(row) < len(kept):
                fact = f"has {counted(len(row), 'cell')}, but the header has {len(kept)}"
                raise bad(f"Line {line} of {path} {fact}.", "Complete or remove it.")
            if _filled(cells) > len(row) - row.count(""):
                hint = "Name every column, and quote a cell that has the delimiter in it."
                raise bad(f"Line {line} of {path} has a cell in a column without a name.", hint)
            rows.append(row)
            check_count(len(rows))
    _check_edges(rows, path)
    return _with_label(columns, rows)


def _check_edges(rows: list[tuple[str, ...]], path: str) -> None:
    """A spreadsheet may have units below its header and totals at its end, which are no items."""
    if len(rows) < 2 or len(rows[0]) < 2:
        return
    if re.fullmatch(r"(?i)(grand )?totals?:?", rows[-1][0]):
        hint = "Remove it or, if it is an item, move it up."
        raise bad(f"The last row of {path} begins with {rows[-1][0]}, like a sum.", hint)
    if not rows[0][0] and all(row[0] for row in islice(rows, 1, None)):
        hint = "Remove it or, if it is an item, move it down."
        raise bad(f"The row below the header of {path} begins empty, like one of units.", hint)


def grid(axes: Any) -> Table:
    """Every combination; the last axis changes fastest."""
    pairs = list(axes.items()) if isinstance(axes, Mapping) else []
    for text in () if isinstance(axes, Mapping) else options.several(axes):
        pairs += options.pairs(text, "lr=0.1,0.01").items()
    listed = []
    for name, values in pairs:
        some = values.split(",") if isinstance(values, str) else options.several(values)
        listed.append([str(each).strip() for each in some])
        if not some or "" in listed[-1]:
            raise bad(f"The grid has an empty value for {name[:40]}.")
    columns = _names((name for name, _ in pairs), "the grid")
    check_count(math.prod(map(len, listed)))
    return Table(columns, len(columns), list(product(*listed)) if listed else [])


def crossed(first: Table, axes: Table) -> Table:
    """Each row with each point of a grid."""
    check_count(len(first.rows) * len(axes.rows))
    columns, cut = first.columns, first.shown
    if "item" not in columns:  # the grid's columns are needed to tell the rows apart
        names = _names([*columns[:cut], *axes.columns, *columns[cut:]], "the sweep")
        rows = [row[:cut] + point + row[cut:] for row in first.rows for point in axes.rows]
        return Table(names, cut + len(axes.columns), rows)
    names = _names([*columns, *axes.columns], "the sweep")
    return Table(names, len(names), [row + point for row in first.rows for point in axes.rows])
