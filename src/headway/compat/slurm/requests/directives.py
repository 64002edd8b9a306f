"""The `#SBATCH` lines at the top of a script."""

from __future__ import annotations

import os
import re

from headway.compat.options import Given, Table
from headway.compat.slurm.command import Failure
from headway.compat.slurm.requests import components
from headway.model.errors import Invalid

_MARKS = (b"#SBATCH", b"#SLURM ")
_FOREIGN_MARKS = (b"#PBS ", b"#BSUB ")


def read(table: Table, script: bytes, name: str, ignore_foreign: bool = False) -> Given:
    pairs: list[tuple[str, str]] = []
    foreign: list[tuple[str, list[str]]] = []
    lines = script.split(b"\n")
    for number, line in enumerate(lines, 1):
        place = f"{name}: line {number}"
        if line.startswith(_MARKS):
            pairs += _options(table, line[len(_MARKS[0]) :], place)
        elif line.startswith(_FOREIGN_MARKS):
            foreign.append((place, [os.fsdecode(each) for each in line.split(None, 1)]))
        elif line.lstrip().startswith(_MARKS[0]):
            table.warn(f"{place}: an indented #SBATCH line has no effect.")
        elif line.strip() and not line.lstrip().startswith(b"#"):
            if script.count(b"\n#SBATCH") > sum(
                each.startswith(b"#SBATCH") for each in lines[:number]
            ):
                _warn_of_late_lines(table, lines, number, name)
            break
    given = Given(pairs)
    if not foreign or ignore_foreign or "ignore-pbs" in given:
        return given
    from headway.compat.slurm.requests import foreign_lines

    words = [(place, mark, split("".join(rest))) for place, (mark, *rest) in foreign]
    return given.over(foreign_lines.translated(table, words))


def _warn_of_late_lines(table: Table, lines: list[bytes], first_command: int, name: str) -> None:
    """Not of those in a here-document, which are meant for another script."""
    late, end = [], None
    for number, line in enumerate(lines[first_command - 1 :], first_command):
        if end is not None:
            end = None if line.strip() == end else end
        elif line.startswith(b"#SBATCH"):
            late.append(number)
        elif b"<<" in line and (found := re.search(rb"(?<!<)<<-? *[\'\"\\]?(\w+)", line)):
            end = found[1]
    if late:
        more = f", as do {len(late) - 1} more" if late[1:] else ""
        fact = f"it comes after the first command, in line {first_command}{more}"
        table.warn(f"{name}: line {late[0]}: this #SBATCH line has no effect, since {fact}.")


def _options(table: Table, line: bytes, place: str) -> list[tuple[str, str]]:
    try:
        given = table.parse(split(line.decode(errors="surrogateescape")))
    except Invalid as error:
        raise Invalid(f"{place}: {error.message}", error.hint, error.code) from None
    if given.operands in (["hetjob"], ["packjob"]):
        return [*given.pairs, (components.MARK, "")]
    if given.operands:
        message = f"Invalid directive found in batch script: {given.operands[0][:60]} ({place})"
        raise Failure(message, 255)
    if misplaced := given.last_of("wrap", "version"):
        raise Failure(f"{place}: --{misplaced} belongs on the command line.", 255)
    return given.pairs


def split(line: str) -> list[str]:
    """Words, up to any `#`. Quotes group, a backslash protects a letter, and nothing expands."""
    words: list[str] = []
    word: list[str] = []
    quote, begun = "", False
    for piece in re.findall(r"(?s)\\.|[^\\\s'\"#]+|.", line):
        if piece[0] == "\\":
            word.append(piece[-1])
        elif quote and piece != quote:
            word.append(piece)
        elif piece in ("'", '"'):
            quote = "" if quote else piece
        elif piece == "#":
            break
        elif piece.isspace():
            words += ["".join(word)] if begun else []
            word, begun = [], False
            continue
        else:
            word.append(piece)
        begun = True
    if quote:
        raise Invalid(f"Unmatched `{quote}` in [{line[:80]}]", code="bad-directive")
    return [*words, "".join(word)] if begun else words
