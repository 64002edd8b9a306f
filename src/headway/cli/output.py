"""How commands print: data to standard output, all else to standard error."""

from __future__ import annotations

import json
import sys
from itertools import chain, islice

from headway.cli.plain import Parameter
from headway.client.news import tell
from headway.client.wire import Connection
from headway.model.text import counted, printable
from headway.model.units import format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Sequence

__all__ = [
    "amounts_text",
    "connection",
    "json_option",
    "print_fields",
    "print_json",
    "print_json_list",
    "print_table",
    "tell",
]

json_option = Parameter("--json", "as_json", is_flag=True, help="Print JSON.")

_SAMPLED_ROWS = 1000  # column widths go by these, so that a long table can stream


def connection() -> Connection:
    return Connection(tell=tell)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_json_list(items: Iterable[object]) -> None:
    """An item to a line, as they come."""
    before = "[\n  "
    for item in items:
        sys.stdout.write(before + json.dumps(item))
        before = ",\n  "
    print("[]" if before.startswith("[") else "\n]")


def print_table(
    heads: Sequence[str], rows: Iterable[Sequence[object]], empty: str = "", indent: str = ""
) -> None:
    texts = ([printable(str(cell)) for cell in row] for row in rows)
    first = list(islice(texts, _SAMPLED_ROWS))
    if not first:
        if empty:
            print(empty, file=sys.stderr)
        return
    widths = [min(40, max(map(len, column))) for column in zip(heads, *first, strict=True)]
    for row in chain([heads], first, texts):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        line = indent + line.rstrip()
        print(f"\x1b[1m{line}\x1b[0m" if row is heads and sys.stdout.isatty() else line)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    """Those without a value are left out."""
    shown = [(name, value) for name, value in fields if value not in (None, "")]
    width = max(len(name) for name, _ in shown)
    for name, value in shown:
        print(f"{name:{width}}  {printable(str(value))}")


def amounts_text(amounts: dict[str, float]) -> str:
    def one(name: str, amount: float) -> str:
        if name == "memory":
            return format_size(amount)
        return (
            counted(amount, name[:3].upper()) if name in ("cpus", "gpus") else f"{amount:g} {name}"
        )

    return " + ".join(one(name, amount) for name, amount in amounts.items() if amount)
