"""Changes to partitions, as the edits of the configuration that the controller keeps."""

from __future__ import annotations

from headway.model.errors import Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from headway.client.wire import Connection


def change(connection: Connection, name: str, settings: Mapping[str, object], create: bool) -> None:
    """`settings` has keys of a table of headway.toml; None gives one its default again."""
    edits: list[dict[str, Any]] = [{"op": "create", "path": ["partitions", name]}] * create
    for each in connection.ask("partitions")["partitions"] if settings.get("default") else ():
        if each["default"] and each["name"] != name:
            edits.append(_edit(each["name"], "default", False))
    edits += (_edit(name, key, value) for key, value in settings.items())
    if edits:
        connection.ask("amend", edits=edits)


def _edit(name: str, key: str, value: object) -> dict[str, Any]:
    return {
        "op": "unset" if value is None else "set",
        "path": ["partitions", name, key],
        "value": value,
    }


def delete(connection: Connection, name: str) -> None:
    if any(
        each["default"] and each["name"] == name
        for each in connection.ask("partitions")["partitions"]
    ):
        raise Refused(
            f"Partition {name} is the default.", "Make another the default first.", "in-use"
        )
    connection.ask("amend", edits=[{"op": "delete", "path": ["partitions", name]}])
