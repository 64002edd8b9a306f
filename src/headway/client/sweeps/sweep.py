"""Make an array of a table of items: check what refers to them, and pack them into blobs."""

from __future__ import annotations

import difflib
import hashlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

from headway.client.sweeps import reading
from headway.client.sweeps.reading import Table, bad
from headway.model import indices, limits, templates
from headway.model.sweeps import items
from headway.model.text import carried

_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh", "fish")
_STREAMS = ("output", "error")


class Sweep:
    """`given` is the job's options as an array needs them, and `blobs` are named by digest."""

    def __init__(self, command: Sequence[str], given: Mapping[str, Any]) -> None:
        self._table = table = _read(given)
        if not table.rows:
            raise bad("There are no items, so there is nothing to run.")
        self._names = list(self._values(table.rows[0]))
        self._check_command(command)
        array = given.get("array")
        if array is None or str(array).startswith("%"):
            array = f"1-{len(table.rows)}{array or ''}"
        paths = {key: self._path(os.fspath(given[key])) for key in _STREAMS if given.get(key)}
        self.given = {**given, **paths, "array": array}
        self.blobs = self._pack()
        listed = {"columns": table.columns, "shown": table.shown, "count": len(table.rows)}
        self.manifest = json.dumps(listed | {"pieces": self._pieces}).encode()

    def _values(self, row: Sequence[str]) -> dict[str, str]:
        return items.values_of(self._table.columns, self._table.shown, row)

    def _check_command(self, command: Sequence[str]) -> None:
        shell, takes_text = "", False
        for word in command:
            used = [found[2] for found in items.PLACEHOLDER.finditer(word) if found[2]]
            for name in set(used).difference(self._names, ["index"]):
                folded = {each.lower(): each for each in self._names}
                if near := difflib.get_close_matches(name.lower(), folded, 1, 0.75):
                    hint = f"Did you mean {{{folded[near[0]]}}}?"
                    raise bad(f"The items have no {{{name[:40]}}}.", hint)
            if takes_text and not word.startswith("-"):
                for name in (each for each in used if each in self._names):
                    raise bad(
                        f"{{{name}}} stands in text for {shell}, which would run an item as code.",
                        f'Write "${items.variable(name)}" there.',
                    )
                shell, takes_text = "", False
            elif os.path.basename(word) in _SHELLS:
                shell = word
            elif shell and re.fullmatch(r"-[a-z]*c[a-z]*", word):
                takes_text = True

    def _path(self, template: str) -> str:
        """A column goes before a field of the same name."""

        def field(found: re.Match[str]) -> str:
            return f"{{{items.FIELD}{found[1]}}}" if found[1] in self._names else found[0]

        path = re.sub(r"\{\{|\}\}|\{(?:item\.)?(\w+)\}", field, template)
        for name in re.findall(r"\{\{|\{([\w.]+)\}", path):
            if name not in ("", *templates.FIELDS, *(items.FIELD + each for each in self._names)):
                known = ", ".join(f"{{{each}}}" for each in (*self._names, "id", "index"))
                raise bad(f"The items have no {{{name[:40]}}}.", f"A path may use {known}.")
        return path

    def check_paths(self, program: Mapping[str, Any], array: str, directory: str) -> None:
        """No two tasks may write one file, unless the path plainly names one for all."""
        paths = [each for key in _STREAMS if templates.has_item(each := program.get(key, ""))]
        paths = list(dict.fromkeys(paths))
        rows, taken = self._table.rows, dict[str, int]()
        place = self._table.columns.index("item") if "item" in self._table.columns else 0

        def whole(path: str) -> str:
            return os.path.normpath(os.path.join(directory, path))

        inputs = {whole(row[place]) for row in rows} if paths else set()
        for index in indices.members(indices.parse(array)[0]) if paths else ():
            if not 1 <= index <= len(rows):
                break  # which the controller refuses
            values = items.fields(self._values(rows[index - 1]))
            values |= {"id": "ID", "index": index, "own_id": f"T{index}", "label": f"ID_{index}"}
            for template in paths:
                path = whole(templates.fill(template, values))
                if path in inputs and os.path.isfile(path):
                    raise bad(
                        f"Task {index} would write over the item {path}.", "Add an extension."
                    )
                if (other := taken.setdefault(path, index)) != index:
                    message = f"Tasks {other} and {index} would both write {path}."
                    raise bad(message, "Put {index} in the path too.")

    def _pack(self) -> dict[str, bytes]:
        rows, blobs, size = self._table.rows, {}, 0
        self._pieces: list[str] = []
        for start in range(0, len(rows), items.IN_A_PIECE):
            some = rows[start : start + items.IN_A_PIECE]
            whole = "".join(["".join(row) for row in some])
            if not whole.isascii():
                some = [tuple(map(carried, row)) for row in some]
            for place, row in enumerate(some, start + 1):
                if "\0" in (text := "".join(row)):
                    raise bad(f"Item {place} contains a NUL character.")
                if len(text.encode()) > limits.ITEM_BYTES:
                    raise bad(f"Item {place} is over the limit of {limits.ITEM_BYTES:,} bytes.")
            piece = items.pack(some)
            self._pieces.append(hashlib.sha256(piece).hexdigest())
            blobs[self._pieces[-1]] = piece
            if (size := size + len(piece)) > limits.PACKED_ITEMS_BYTES:
                most = limits.PACKED_ITEMS_BYTES // limits.MIB
                raise bad(f"Compressed, the items are over {most}M.", "Divide them into several.")
        return blobs


def _read(given: Mapping[str, Any]) -> Table:
    sources = [key for key in ("each", "each_line", "each_row") if given.get(key) is not None]
    if sources[1:]:
        raise bad("A sweep takes one of --each, --each-line and --each-row.")
    if not sources:
        return reading.grid(given["grid"])
    source = given[sources[0]]
    if isinstance(source, Table):
        table = source
    elif sources == ["each"]:
        table = reading.files(source, given.get("chdir"))
    else:
        table = reading.lines(source) if sources == ["each_line"] else reading.table(source)
    return reading.crossed(table, reading.grid(given["grid"])) if given.get("grid") else table
