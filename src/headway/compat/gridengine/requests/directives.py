"""Options that are written in files: a script's `#$` lines, request files, and `-@`."""

from __future__ import annotations

import os
import re

from headway.compat.gridengine.command import BadOption, Failure
from headway.compat.options import Given, Table
from headway.model import limits
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_MOST_LINES = 10_000
_DEEPEST = 8  # of files that name one another with -@


def split(line: str) -> list[str]:
    """Quotes keep blanks, and a bare `#` begins a comment. Nothing else is special."""
    words: list[list[str]] = []
    within = False
    for found in re.finditer(r"""'([^']*)'|"([^"]*)"|([^\s'"#]+)|(\s+)|(.)""", line, re.ASCII):
        if found[5] == "#":
            break
        if found[5]:
            raise BadOption(f"unmatched quote {found[5]}", status=2)
        if not found[4]:
            if not within:
                words.append([])
            words[-1].append(found[1] or found[2] or found[3] or "")
        within = not found[4]
    return ["".join(parts) for parts in words]


def of_script(table: Table, script: bytes, prefix: str, name: str) -> Given:
    """Every line that begins with the prefix counts, even after the first command."""
    if not prefix:
        return Given()
    start = os.fsencode(prefix)
    lines = enumerate(script.split(b"\n"), 1)
    found = ((number, line[len(start) :]) for number, line in lines if line.startswith(start))
    return _read(table, found, name)


def of_file(table: Table, path: str, depth: int = 0) -> Given:
    try:
        with open(path, "rb") as file:
            content = file.read(limits.MIB + 1)
    except OSError as error:
        raise Failure(f"error opening {path}: {error.strerror}") from None
    if len(content) > limits.MIB:
        raise Failure(f"{path} is over the limit of 1M for a file of options")
    lines = content.removeprefix(b"\xef\xbb\xbf").splitlines()
    return _read(table, enumerate(lines, 1), path, depth)


def of_defaults(table: Table, paths: Iterable[str]) -> list[Given]:
    """Those of the files that exist, each once."""
    present = dict.fromkeys(os.path.realpath(path) for path in paths if os.path.isfile(path))
    return [of_file(table, path) for path in present]


def with_files(table: Table, given: Given, depth: int = 0) -> Given:
    """Each `-@` is replaced by the options in its file."""
    pairs = []
    for key, value in given.pairs:
        if key != "@":
            pairs.append((key, value))
        elif depth >= _DEEPEST or len(pairs) > _MOST_LINES:
            raise Failure(f"{value}: -@ files name one another too often")
        else:
            pairs += of_file(table, value, depth + 1).pairs
    return Given(pairs, given.operands)


def _read(table: Table, lines: Iterable[tuple[int, bytes]], name: str, depth: int = 0) -> Given:
    pairs = []
    for count, (number, line) in enumerate(lines):
        where = f"(line {number} of {name})"
        if count >= _MOST_LINES:
            raise BadOption(f"more than {_MOST_LINES:,} lines of options", where, status=2)
        try:
            if b"\0" in line:
                raise BadOption("a NUL character; save the file as UTF-8", status=2)
            words = split(os.fsdecode(line))
            if "-help" in words:
                raise BadOption('invalid option argument "-help"', status=2)
            given = table.parse(words)
            if given.operands:
                raise BadOption(f'Unknown option "{given.operands[0][:60]}"', status=5)
        except BadOption as error:
            raise BadOption(*error.lines, where, status=error.status) from None
        except Invalid as error:
            raise Invalid(f"{error.message} {where}", error.hint, error.code) from None
        pairs += given.pairs
    return with_files(table, Given(pairs), depth)
