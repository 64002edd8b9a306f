"""The lines of a slurm.conf, and of the files that it includes, as settings."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from headway.compat.conversion import Conversion, Remark, mistake
from headway.model import limits

# The value may be quoted, or empty: `Nodes= Default=NO` is two settings.
_SETTING = re.compile(r'\s*([A-Za-z][\w.]*)\s*=(?:\s*"([^"]*)"|\s+(?=[\w.]+\s*=)|\s*([^\s"]*))')
_MOST_FILES = 1000
_DEEPEST = 10


class Setting(NamedTuple):
    place: str
    name: str  # as written
    value: str


Line = dict[str, Setting]  # by name in lower case; the first says what the line is about


class Reader:
    """Reads a slurm.conf line by line, with the files that it includes."""

    def __init__(self, directory: str, result: Conversion) -> None:
        self.directory = directory
        self.result = result
        self.cluster_name = ""
        self.files = self.size = 0

    def lines(self, data: bytes, file: str = "", depth: int = 0) -> Iterator[Line]:
        self.size += len(data)
        if self.size > limits.CONFIG_BYTES:
            raise mistake(file, "The files together are larger than the limit of 4M.")
        for number, text in _joined(data.decode("utf-8-sig", "replace")):
            place = f"{file} line {number}".lstrip()
            word, *rest = text.split(maxsplit=1)
            if word.lower() == "include" and rest:
                yield from self._include(place, rest[0].strip('"'), depth + 1)
            else:
                line = _settings(place, text)
                if "clustername" in line:
                    self.cluster_name = line["clustername"].value.lower()[:64]
                yield line

    def beside(self, name: str) -> Iterator[Line]:
        """Those of another file in the same directory."""
        return self._include(name, name, 1)

    def _include(self, place: str, name: str, depth: int) -> Iterator[Line]:
        self.files += 1
        if depth > _DEEPEST or self.files > _MOST_FILES:
            message = f"More than {_MOST_FILES:,} files are included, or more than {_DEEPEST} deep."
            raise mistake(place, message, "Does one include itself?")
        name = name.replace("%c", self.cluster_name)
        path = os.path.join(self.directory, name)
        if not os.path.isfile(path):
            why = f"There is no file {path[:200]} here, so all that it holds is missing."
            self.result.dropped.append(Remark(place, "Include", why))
            return
        with open(path, "rb") as file:
            data = file.read(limits.CONFIG_BYTES + 1)
        yield from self.lines(data, name, depth)


def _joined(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, and continued past a backslash, each with its first number."""
    pieces: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], 1):
        line = re.split(r"(?<!\\)#", line, maxsplit=1)[0].replace("\\#", "#").rstrip()
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pieces).strip():
                yield number - len(pieces) + 1, whole
            pieces.clear()


def _settings(place: str, text: str) -> Line:
    line, start = {}, 0
    while start < len(text):
        if not (found := _SETTING.match(text, start)):
            hint = "Is this a slurm.conf or a fair-scheduler.xml, saved as UTF-8?"
            raise mistake(place, f"{text[start:].strip()[:40]!r} is not Name=Value.", hint)
        line[found[1].lower()] = Setting(place, found[1], found[2] or found[3] or "")
        start = found.end()
    return line
