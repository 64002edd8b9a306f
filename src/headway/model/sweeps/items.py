"""A sweep's items: how they are stored, and what one gives its task. Standard library only.

Task N has row N of a table. The rows are stored in pieces, each a blob, and a further blob, the
*manifest*, lists those. So a job's record holds one digest, and a task needs one piece.
"""

from __future__ import annotations

import os
import re
import zlib

from headway.model import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence

IN_A_PIECE = 256
FIELD = "item."  # before a name, it makes the field by which a stored path refers to that value
# `${name}` is a shell's, and `{{name}}` stands for `{name}`.
PLACEHOLDER = re.compile(r"(?<!\$)\{\{(\w+)\}\}|(?<!\$)\{(\w+)\}")


def pack(rows: Iterable[Sequence[str]]) -> bytes:
    return zlib.compress("\0".join(["\0".join(row) for row in rows]).encode(), 1)


def unpack(piece: bytes) -> list[str]:
    """The values of all its rows in turn. Raises ValueError or zlib.error for a malformed one."""
    unpacker = zlib.decompressobj()
    text = unpacker.decompress(piece, IN_A_PIECE * (limits.ITEM_BYTES + limits.COLUMNS))
    if not unpacker.eof:
        raise ValueError("The piece is incomplete, or too large.")
    return text.decode().split("\0")


def values_of(columns: Sequence[str], shown: int, row: Sequence[str]) -> dict[str, str]:
    """By name, with `item` and `stem`. The first `shown` columns tell the rows apart."""
    values = dict(zip(columns, row, strict=True))
    if "item" not in values:
        pairs = (f"{name}={values[name]}" for name in columns[:shown])
        values["item"] = row[0] if shown == 1 else ",".join(pairs)
    if "stem" not in values:
        is_path = shown == 1 or "item" in columns
        values["stem"] = stem(values["item"]) if is_path else values["item"].replace("/", "_")
    return values


def label(columns: Sequence[str], shown: int, row: Sequence[str]) -> str:
    """What its task is shown by. An item that is crossed with a grid comes with its point."""
    values = values_of(columns, shown, row)
    others = [name for name in columns[:shown] if name != "item"] if "item" in columns else []
    return " ".join([values["item"], *(f"{name}={values[name]}" for name in others if shown > 1)])


def stem(item: str) -> str:
    """A path's last part without its extension. What follows the point in `0.01` is none."""
    name = os.path.basename(item.rstrip("/"))
    start, extension = os.path.splitext(name)
    return start if re.fullmatch(r"\.[0-9]?[A-Za-z][A-Za-z0-9]*", extension) else name


def fill_word(word: str, values: Mapping[str, str]) -> str:
    """Other braces stay as they are, since a command may be full of them."""

    def filled(found: re.Match[str]) -> str:
        if found[1]:
            return found[0][1:-1] if found[1] in values else found[0]
        return values.get(found[2], found[0])

    return PLACEHOLDER.sub(filled, word) if "{" in word else word


def variable(name: str) -> str:
    return f"HEADWAY_{name.upper()}" if name in ("item", "stem") else f"HEADWAY_ITEM_{name.upper()}"


def fields(values: Mapping[str, str]) -> dict[str, object]:
    return {FIELD + name: value for name, value in values.items()}
