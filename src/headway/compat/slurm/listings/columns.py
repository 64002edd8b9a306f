"""The two format languages of squeue and sinfo: `%.8j %T` and `Name:.8,State`."""

from __future__ import annotations

import re
import sys
import time

from headway.compat.slurm.command import say
from headway.compat.slurm.values import count
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Sequence
    from typing import Any, TypeVar

    from headway.compat.options import Given

    Row = TypeVar("Row")

    # Its letter for -o or "", its names for -O, its heading, and its value for a row.
    Field = tuple[str, str, str, Callable[[Row], object]]

_DEFAULT_WIDTH = 20


class Column:
    """A width of 0 takes the value whole; one of None fits the longest."""

    def __init__(self, field: Field[Any], width: int | None, right: bool, suffix: str) -> None:
        self.letter, _, self.heading, self.value = field
        self.width, self.right, self.suffix = width, right, suffix

    def cell(self, text: str) -> str:
        if self.width:
            text = text[: self.width]
            text = text.rjust(self.width) if self.right else text.ljust(self.width)
        return text + self.suffix


def _literal(text: str) -> Column:
    return Column(("", "", "", lambda row: ""), 0, False, text)


def by_letters(layout: str, fields: Sequence[Field[Any]], complaint: str) -> list[Column]:
    """As in Slurm, an unknown field is reported and stays as it was written."""
    lettered = {field[0]: field for field in fields if field[0]}
    if layout == "%all":
        layout = "|".join(f"%{letter}" for letter in sorted(lettered, key=str.swapcase))
    prefix, *tokens = layout.split("%")
    columns = [_literal(prefix)]
    for token in filter(None, tokens):
        right = token.startswith(".")
        rest = token[right:].lstrip("#0123456789")
        size = token[right : len(token) - len(rest)]
        if rest[:1] in lettered and (size == "#" or ("#" not in size and len(size) < 5)):
            width = None if size == "#" else int(size or 0)
            columns.append(Column(lettered[rest[0]], width, right, rest[1:]))
        else:
            say(f"{complaint}: {rest[:1]}")
            columns.append(_literal(f"%{token}"))
    return columns


def by_names(layout: str, fields: Sequence[Field[Any]], complaint: str) -> list[Column]:
    if layout.lower() == "all":
        return by_letters("%all", fields, complaint)
    named = {name: field for field in fields for name in field[1].lower().split()}
    columns = []
    for item in filter(None, layout.split(",")):
        name, has_size, rest = item.partition(":")
        if name.strip().lower() not in named:
            say(f"{complaint}: {name}")
            continue
        dot, size, suffix = re.split(r"^(\.?)([0-9]{0,4})", rest, maxsplit=1)[1:]
        width = int(size or 0) if has_size else _DEFAULT_WIDTH
        columns.append(Column(named[name.strip().lower()], width, bool(dot), suffix))
    return columns


def show(columns: Sequence[Column], rows: Iterable[Any], heading: bool) -> None:
    lines: Iterable[list[str]] = ([printable(str(c.value(row))) for c in columns] for row in rows)
    for place, column in enumerate(columns):
        if column.width is None:
            lines = list(lines)
            column.width = max([9, *(len(line[place]) for line in lines)])
    if heading:
        sys.stdout.write("".join(column.cell(column.heading) for column in columns) + "\n")
    for line in lines:
        sys.stdout.write("".join(map(Column.cell, columns, line)) + "\n")


def natural(value: object) -> list[tuple[int, str]]:
    """A sort key by which n2 comes before n10, and 59:00 before 1:00:00."""
    text = str(value)
    if isinstance(value, int):
        return [(value, "")]
    pieces = re.findall(r"([0-9]{1,30})|([^0-9]+)", text)
    length = len(pieces) if text[:1].isdigit() and ":" in text else 100
    return [(length, ""), *((int(digits or -1), letters) for digits, letters in pieces)]


def sort(rows: list[Any], order: str, keys: dict[str, Callable[[Any], Any]]) -> None:
    """`order` is like `P,t,-p`: the letters of fields, each descending after a minus."""
    for sign, letter in reversed(re.findall(r"([-+]?)([A-Za-z])", order)):
        if key := keys.get(letter):
            rows.sort(key=key, reverse=sign == "-")


def sort_keys(fields: Sequence[Field[Any]]) -> dict[str, Callable[[Any], Any]]:
    def key_of(value: Callable[[Any], object]) -> Callable[[Any], Any]:
        return lambda row: natural(value(row))

    return {letter: key_of(value) for letter, _, _, value in fields if letter}


def repeat(given: Given, show: Callable[[], None]) -> None:
    """Call `show` once, or with --iterate for ever."""
    show()
    while "iterate" in given:
        print(flush=True)
        time.sleep(count(given["iterate"], "--iterate"))
        show()
