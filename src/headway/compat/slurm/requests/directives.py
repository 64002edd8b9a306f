"""The `#SBATCH` lines at the top of a script."""

from __future__ import annotations

import re

from headway.compat.options import Given, Table
from headway.compat.slurm.command import Failure
from headway.model.errors import Invalid

_MARKS = (b"#SBATCH", b"#SLURM ")
_FOREIGN_MARKS = (b"#PBS ", b"#BSUB ")


def read(table: Table, script: bytes, name: str, ignore_foreign: bool = False) -> Given:
    pairs: list[tuple[str, str]] = []
    foreign = b""
    for number, line in enumerate(script.split(b"\n"), 1):
        if line.startswith(_MARKS):
            pairs += _options(table, line[len(_MARKS[0]) :], f"{name}: line {number}")
        elif line.startswith(_FOREIGN_MARKS):
            foreign = line.split()[0]
        elif line.lstrip().startswith(_MARKS[0]):
            table.warn(f"{name}: line {number}: an indented #SBATCH line has no effect.")
        elif line.strip() and not line.lstrip().startswith(b"#"):
            break
    given = Given(pairs)
    if foreign and not (ignore_foreign or "ignore-pbs" in given):
        if not pairs:
            hint = "Write them as #SBATCH lines, or give --ignore-pbs."
            raise Failure(f"{name}: {foreign.decode()} lines are not read. {hint}", 255)
        table.warn(f"{foreign.decode()} lines have no effect; the #SBATCH lines count.")
    return given


def _options(table: Table, line: bytes, place: str) -> list[tuple[str, str]]:
    try:
        given = table.parse(split(line.decode(errors="surrogateescape")))
    except Invalid as error:
        raise Invalid(f"{place}: {error.message}", error.hint, error.code) from None
    if given.operands in (["hetjob"], ["packjob"]):
        raise Failure(f"{place}: heterogeneous jobs are not supported. Submit each part.", 255)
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
