"""What comes of another scheduler's configuration: tables for headway.toml, and remarks."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from headway.model import limits
from headway.model.errors import Invalid

Table = dict[str, Any]


class Remark(NamedTuple):
    place: str  # such as "line 12"
    setting: str
    text: str


@dataclass
class Conversion:
    """Filled in by a converter as it reads."""

    tables: Table = field(default_factory=dict)
    dropped: list[Remark] = field(default_factory=list)  # settings that were not carried over
    notes: list[Remark] = field(default_factory=list)  # carried over, with something to know

    def table(self, *path: str) -> Table:
        table = self.tables
        for key in path:
            table = table.setdefault(key, {})
        return table


def mistake(place: str, message: str, hint: str = "") -> Invalid:
    return Invalid(f"{place}: {message}", hint, "bad-config")


def duration(seconds: int) -> str:
    """Exact, in the largest unit that divides it. What is longer than any limit is cut to that."""
    seconds = min(seconds, limits.SECONDS)
    units = {"d": 86400, "h": 3600, "m": 60, "s": 1}
    return next(f"{seconds // size}{unit}" for unit, size in units.items() if not seconds % size)
