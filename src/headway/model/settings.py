"""The kinds of value that headway.toml holds. Each reads itself from what the user wrote."""

from typing import Self

from msgspec import Struct

from headway.model import hostlist, units


class Section(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table of the file. `__post_init__` may raise ValueError about its values."""


class Seconds(float):
    @classmethod
    def read(cls, written: object) -> Self:
        return cls(units.parse_duration(str(written)))

    def written(self) -> str:
        short = units.format_duration(self)
        return short if units.parse_duration(short) == self else f"{self:f}s"


class Bytes(int):
    @classmethod
    def read(cls, written: object) -> Self:
        return cls(units.parse_size(str(written)))

    def written(self) -> str:
        short = units.format_size(self)
        return short if units.parse_size(short) == self else f"{self:d}B"


class Hosts(frozenset[str]):
    @classmethod
    def read(cls, written: object) -> Self:
        text = ",".join(map(str, written)) if isinstance(written, list) else str(written)
        return cls(hostlist.expand(text))

    def written(self) -> str:
        return hostlist.fold(sorted(self, key=lambda name: (len(name), name)))
