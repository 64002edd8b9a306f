"""Queues as Slurm's accounts, each with the users who may submit to it."""

from __future__ import annotations

from headway.compat.slurm import values

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection


class Account:
    """A queue, with those of the users asked about who may submit to it."""

    def __init__(self, view: dict[str, Any], users: list[str]) -> None:
        self.view, self.users = view, users
        self.name: str = view["name"]

    def is_named(self, names: list[str]) -> bool:
        return not names or values.names_account(names, self.name)


def accounts(connection: Connection, users: list[str]) -> list[Account]:
    """A user has an account of their own name, even before their first job makes it."""
    settings = connection.ask("config")["settings"]
    configured = settings["queues"]
    views = {view["name"]: view for view in connection.ask("queues")["queues"] if view["name"]}
    parents = {view["parent"] for view in views.values()}
    own = [name for name in views if name not in configured and name not in parents]
    users = users or list(dict.fromkeys([values.own_name(), *(n.rpartition(".")[2] for n in own)]))
    found = []
    for name in dict.fromkeys([*views, *users]):
        view: Any = views.get(name, {"name": name, "parent": None, "weight": 1})
        if name in configured and name not in parents:
            members = [user for user in users if _may_submit(settings, name, user)]
        else:
            members = [user for user in users if user == name.rpartition(".")[2]]
        found.append(Account(view, members))
    return found


def _may_submit(settings: dict[str, Any], queue: str, user: str) -> bool:
    import grp

    parts = queue.split(".")
    lineage = (".".join(parts[: length + 1]) for length in range(len(parts)))
    sections = [settings["sharing"], *(settings["queues"].get(name, {}) for name in lineage)]
    lists = [section["submit"] for section in sections if section.get("submit") is not None]
    if not lists:
        return True
    groups = [values.group_name(user), *(g.gr_name for g in grp.getgrall() if user in g.gr_mem)]
    own = {"*", user, *(f"@{group}" for group in groups)}
    return any(own.intersection(each) for each in lists)
