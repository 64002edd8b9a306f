"""Changes that commands have made to projects, classes and users. They lie over headway.toml."""

import json
from collections.abc import Iterable
from typing import Any, Literal

from headway.model.jobs import Value

Path = tuple[str, ...]


class Edit(Value, frozen=True):
    """`path` is a key of the file. `add` and `remove` change one entry of a list."""

    op: Literal["create", "delete", "set", "unset", "add", "remove"]
    path: Path
    value: Any = None
    by: str = ""  # the controller fills these two in
    at: float = 0.0

    @property
    def entity(self) -> Path:
        """The table that it changes, such as `projects.physics` or `cluster`."""
        return self.path[: 1 if self.path[0] in ("cluster", "accounting") else 2]

    def spelt(self) -> str:
        key, value = ".".join(self.path), json.dumps(self.value, ensure_ascii=False)
        signs = {"set": "=", "add": "+=", "remove": "-="}
        return f"{key} {signs[self.op]} {value}" if self.op in signs else f"{self.op} {key}"


def applied(table: dict[str, Any] | None, edits: Iterable[Edit]) -> dict[str, Any] | None:
    """One entity's table after its edits, or None if it is not there. It is changed in place."""
    for edit in edits:
        if edit.op == "delete":
            table = None
            continue
        table = inner = {} if table is None else table
        if edit.op == "create":
            continue
        *outer, last = edit.path[len(edit.entity) :]
        for key in outer:
            if not isinstance(inner.get(key), dict):
                inner[key] = {}
            inner = inner[key]
        if edit.op == "set":
            inner[last] = json.loads(json.dumps(edit.value))
        elif edit.op == "unset":
            inner.pop(last, None)
        else:
            others = [each for each in inner.get(last) or () if each != edit.value]
            inner[last] = [*others, edit.value] if edit.op == "add" else others
    return table


def joined(earlier: list[Edit], edit: Edit) -> list[Edit]:
    """One entity's edits, less those that this one makes pointless."""
    if edit.op in ("add", "remove"):
        same = edit.path, edit.value
        kept = [e for e in earlier if e.op == "set" or (e.path, e.value) != same]
    elif edit.op == "create":
        kept = earlier
    else:
        kept = [each for each in earlier if each.path[: len(edit.path)] != edit.path]
    return [*kept, edit]


def look_up(tables: Any, path: Path) -> Any:
    for key in path:
        tables = tables.get(key) if isinstance(tables, dict) else None
    return tables
