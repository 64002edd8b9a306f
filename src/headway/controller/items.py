"""Look up a task's item among the blobs. `headway.model.sweeps.items` has the format."""

import zlib
from collections.abc import Callable
from functools import lru_cache
from typing import Annotated

import msgspec

from headway.model import limits
from headway.model.errors import Invalid
from headway.model.sweeps import items

Blob = Callable[[str], bytes | None]
_Column = Annotated[str, msgspec.Meta(pattern=r"\A\w{1,100}\Z")]


class Manifest(msgspec.Struct, frozen=True):
    """What a sweep's program names."""

    columns: Annotated[tuple[_Column, ...], msgspec.Meta(min_length=1, max_length=limits.COLUMNS)]
    shown: int
    count: Annotated[int, msgspec.Meta(ge=1, le=limits.ITEMS)]
    pieces: tuple[str, ...]  # digests, which in a request are also the blobs' keys


@lru_cache(maxsize=64)
def manifest(data: bytes) -> Manifest:
    try:
        found = msgspec.json.decode(data, type=Manifest)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"The items are malformed: {error}.", code="bad-items") from None
    if len(found.pieces) != -(-found.count // items.IN_A_PIECE):
        raise Invalid("The items are malformed: pieces are missing.", code="bad-items")
    return found


_unpacked = lru_cache(maxsize=16)(items.unpack)


def of_task(blob: Blob, digest: str, index: int | None) -> dict[str, str]:
    """Empty if it is not stored, or not sound. The task's node then fails the launch."""
    found = _row(blob, digest, index)
    return items.values_of(*found) if found else {}


def label(blob: Blob, digest: str, index: int | None) -> str | None:
    found = _row(blob, digest, index)
    return items.label(*found) if found else None


def _row(
    blob: Blob, digest: str, index: int | None
) -> tuple[tuple[str, ...], int, list[str]] | None:
    if index is None or (data := blob(digest)) is None:
        return None
    listed = manifest(data)
    number, place = divmod(index - 1, items.IN_A_PIECE)
    if not 1 <= index <= listed.count or (piece := blob(listed.pieces[number])) is None:
        return None
    width = len(listed.columns)
    try:
        row = _unpacked(piece)[place * width : (place + 1) * width]
    except (ValueError, zlib.error):
        return None
    return (listed.columns, listed.shown, row) if len(row) == width else None


def digests(blob: Blob, digest: str) -> tuple[str, ...]:
    """Of all the blobs that hold a sweep's items."""
    data = blob(digest)
    return (digest, *(manifest(data).pieces if data else ()))
