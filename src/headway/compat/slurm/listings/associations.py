"""Projects, or else queues, as Slurm's accounts, each with the users who may submit to it."""

from __future__ import annotations

from headway.compat.slurm import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection

_USERS_AT_A_GO = 100


class Account:
    """A queue, with those of the users asked about who may submit to it."""

    def __init__(self, view: dict[str, Any], users: list[str]) -> None:
        self.view, self.users = view, users
        self.name: str = view["name"]
        self.depth: int = view.get("depth", self.name.count("."))

    def is_named(self, names: list[str]) -> bool:
        return not names or values.names_account(names, self.name)


def accounts(connection: Connection, users: list[str]) -> list[Account]:
    """A user has an account of their own name, even before their first job makes it."""
    settings = connection.ask("config")["settings"]
    configured = settings["queues"]
    views = {view["name"]: view for view in connection.ask("queues")["queues"] if view["name"]}
    if settings["projects"]:
        return _of_projects(connection, views, users)
    parents = {view["parent"] for view in views.values()}
    own = [name for name in views if name not in configured and name not in parents]
    users = users or list(dict.fromkeys([values.own_name(), *(n.rpartition(".")[2] for n in own)]))
    open_to: dict[str, list[str]] = {}
    for start in range(0, len(users), _USERS_AT_A_GO):
        open_to |= connection.ask("access", users=users[start : start + _USERS_AT_A_GO])["queues"]
    found = []
    for name in dict.fromkeys([*views, *users]):
        view: Any = views.get(name, {"name": name, "parent": None, "weight": 1})
        if name in configured and name not in parents:
            members = [user for user in users if name in open_to[user]]
        else:
            members = [user for user in users if user == name.rpartition(".")[2]]
        found.append(Account(view, members))
    return found


def _of_projects(connection: Connection, queues: dict[str, Any], users: list[str]) -> list[Account]:
    """One without a queue has no decayed usage, so what it has spent in this period stands in."""
    found, paths = [], {"": ""}
    for project in connection.ask("projects")["projects"]:
        name, weight = project["name"], project["settings"]["weight"]
        path = paths[name] = f"{paths[project['parent'] or '']}.{name}".lstrip(".")
        spent = {"decayed_usage": {"cpus": 3600 * project["spent"]["cpu_hours"]}}
        view = queues.get(path, spent | {"weight": 1 if weight is None else weight})
        view = view | {"name": name, "parent": project["parent"], "depth": path.count(".")}
        view |= {"budget": project["settings"]["budget"], "spent": project["spent"]}
        found.append(Account(view, [u for u in project["members"] if u in users or not users]))
    return found
