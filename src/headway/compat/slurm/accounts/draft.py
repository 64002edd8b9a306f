"""The cluster's projects and classes as a command changes them, and the edits that say so."""

from __future__ import annotations

from headway.compat.slurm.command import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Path = tuple[str, ...]


class Draft:
    """`settings` are those of the `config` request. Nothing is sent until all has been read."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings
        self.projects: dict[str, Any] = settings["projects"]
        self.classes: dict[str, Any] = settings["classes"]
        self.classes.setdefault("normal", {"users": ["*"]})
        self.edits: list[dict[str, Any]] = []
        self.afresh: list[str] = []
        self.remarks: dict[str, None] = {}

    def get(self, *path: str) -> Any:
        value: Any = self.settings
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def _table(self, path: Path) -> dict[str, Any]:
        table = self.settings
        for key in path:
            table = table.setdefault(key, {})
        return table

    def create(self, *path: str) -> None:
        self._table(path)
        self.edits.append({"op": "create", "path": path})

    def delete(self, section: str, name: str) -> None:
        del self.settings[section][name]
        self.edits.append({"op": "delete", "path": (section, name)})

    def put(self, path: Path, value: object) -> None:
        """None and empty text stand for the default."""
        before = self.get(*path)
        if value in (None, "") and before not in (None, ""):
            del self._table(path[:-1])[path[-1]]
            self.edits.append({"op": "unset", "path": path})
        elif value not in (None, "", before):
            self._table(path[:-1])[path[-1]] = value
            self.edits.append({"op": "set", "path": path, "value": value})

    def enter(self, path: Path, name: str, listed: bool = True) -> None:
        names = self._table(path[:-1]).setdefault(path[-1], [])
        if listed != (name in names):
            names.append(name) if listed else names.remove(name)
            self.edits.append({"op": "add" if listed else "remove", "path": path, "value": name})

    def named(self, section: str, name: str) -> str | None:
        """Slurm's names are in lower case, and case does not count in looking one up."""
        known = self.settings[section]
        spellings = (each for each in known if each.lower() == name.lower())
        return name if name in known else next(spellings, None)

    def account(self, name: str) -> str:
        if (found := self.named("projects", name)) is None:
            raise Failure(f"This account '{name[:64]}' doesn't exist. Add it first.")
        return found

    def qos(self, name: str) -> str:
        if (found := self.named("classes", name)) is None:
            raise Failure(f"You gave a bad qos '{name[:64]}'. Known: {','.join(self.classes)}.")
        return found

    def lineage(self, project: str) -> list[str]:
        found: list[str] = []
        while project in self.projects and project not in found:
            found.append(project)
            project = self.projects[project].get("parent")
        return found

    def inherited(self, project: str, user: str, key: str) -> Any:
        """A member's own setting, else the project's, else one from further up."""
        own = self.get("projects", project, "users", user, key)
        values = (own, *(self.get("projects", each, key) for each in self.lineage(project)))
        return next((each for each in values if each not in (None, "")), None)

    def classes_in(self, project: str, user: str = "") -> list[str]:
        if (listed := self.inherited(project, user, "classes")) is not None:
            return list(listed)
        return [n for n, each in self.classes.items() if {"*", user} & {*each.get("users", ())}]

    def accounts_of(self, user: str) -> list[str]:
        """Those that list the user by name, the default first."""
        found = [name for name, each in self.projects.items() if user in each.get("members", ())]
        return sorted(found, key=lambda name: name != self.get("users", user, "project"))
