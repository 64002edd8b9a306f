"""The tables of sacct, sshare and sacctmgr: fields such as `JobID,State%20`, fixed or parsable."""

from __future__ import annotations

import re
import sys

from headway.compat.options import Given, Option, honoured
from headway.compat.slurm.command import Failure
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    Column = tuple[str, int]  # a negative width aligns to the left


def options(no_heading: str = "-n --noheader") -> list[Option]:
    return [
        honoured(no_heading, "", "No heading."),
        honoured("-p --parsable", "", "A bar after each value."),
        honoured("-P --parsable2", "", "A bar between values."),
    ]


def widths(text: str) -> dict[str, int]:
    """For fields written like `JobID:-12 State:10`."""
    return {name: int(width) for name, width in (each.split(":") for each in text.split())}


def list_fields(known: Iterable[str]) -> None:
    names = [f"{name:19}" for name in known]
    print("\n".join(" ".join(names[at : at + 4]) for at in range(0, len(names), 4)))


def choose(layout: str, known: Mapping[str, int], aliases: Mapping[str, str] = {}) -> list[Column]:
    """A name may be in any case, and cut short: the first field that begins so is meant."""
    by_lower = {name.lower(): name for name in known} | dict(aliases)
    chosen = []
    for item in filter(None, re.split(r"[,\s]+", layout)):
        word, has_width, width = item.lower().partition("%")
        near = (name for lower, name in by_lower.items() if word and lower.startswith(word))
        names = list(known) if word == "all" else [by_lower.get(word) or next(near, "")]
        if not names[0] or (has_width and not re.fullmatch(r"[-+]?[0-9]{1,4}", width)):
            raise Failure(f'Invalid field requested: "{item[:60]}"')
        chosen += [(name, int(width or 0) or known[name]) for name in names]
    return chosen


def show(given: Given, chosen: list[Column], rows: Iterable[Iterable[object]]) -> None:
    style, bar = given.last_of("parsable", "parsable2"), given.get("delimiter") or "|"
    # Otherwise a job's name could shift the columns after it. Times keep their colons.
    escaped = "".join(f"\\x{ord(letter):02x}" for letter in bar) if bar not in ":-" else bar

    def write(cells: Iterable[object], cut_mark: str = "+") -> None:
        texts = [printable(str(cell)) for cell in cells]
        if style:
            line = bar.join(text.replace(bar, escaped) for text in texts)
            sys.stdout.write(line + (bar if style == "parsable" else "") + "\n")
            return
        fitted = (_fit(t, width, cut_mark) for t, (_, width) in zip(texts, chosen, strict=True))
        sys.stdout.write("".join(fitted) + "\n")

    if "noheader" not in given:
        write((name.replace("_", " ") for name, _ in chosen), cut_mark="")
        if not style:
            write("-" * abs(width) for _, width in chosen)
    for row in rows:
        write(row)


def _fit(text: str, width: int, cut_mark: str) -> str:
    if len(text) > abs(width):
        text = text[: abs(width) - len(cut_mark)] + cut_mark
    return (text.rjust(width) if width > 0 else text.ljust(-width)) + " "
