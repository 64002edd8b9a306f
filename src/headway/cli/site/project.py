"""`projects` and `project`."""

from typing import Any

import click

from headway.cli import output
from headway.cli.site import settings
from headway.model.errors import Forbidden

_name = click.argument("name")
_settings = click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
_users = click.argument("users", nargs=-1, required=True, metavar="USER|@GROUP...")
_coordinator = click.option("--coordinator", is_flag=True, help="As coordinators, not as members.")


@click.command()
@output.json_option
def projects(as_json: bool) -> None:
    """List the projects, with their members and limits."""
    views = output.connection().ask("projects")["projects"]
    if as_json:
        output.print_json_list(views)
        return
    rows = (
        (
            view["name"],
            view["parent"] or "",
            ",".join(view["coordinators"]),
            ",".join(view["members"]),
            settings.limits_text(view["settings"]),
        )
        for view in views
    )
    heads = ("PROJECT", "PARENT", "COORDINATORS", "MEMBERS", "LIMITS")
    output.print_table(heads, rows, "No projects; `headway project add` makes one.")


@click.group()
def project() -> None:
    """Make and change projects. The keys are those of [projects.NAME] in headway.toml."""


def _amend(*edits: dict[str, Any], **fields: Any) -> None:
    output.connection().ask("amend", edits=edits, **fields)


@project.command()
@_name
@_settings
def add(name: str, words: tuple[str, ...]) -> None:
    """Make a project, as in: add physics members=ann,bob budget.cpu_hours=5000"""
    entity = ["projects", name]
    _amend({"op": "create", "path": entity}, *settings.edits(entity, words))


@project.command("set")
@_name
@click.argument("words", nargs=-1, required=True, metavar="KEY=VALUE...")
def set_keys(name: str, words: tuple[str, ...]) -> None:
    """Change its keys. KEY= puts one back to its default."""
    _amend(*settings.edits(["projects", name], words))


@project.command()
@_name
def remove(name: str) -> None:
    """Delete a project that has no jobs. Reports keep what it used."""
    _amend({"op": "delete", "path": ["projects", name]})


@project.command()
@_name
@output.json_option
def show(name: str, as_json: bool) -> None:
    """Print its keys."""
    if not (views := output.connection().ask("projects", names=[name])["projects"]):
        raise Forbidden(f"You are not in project {name}.", code="project-forbidden")
    fields = [("name", name), *settings.flattened(views[0]["settings"])]
    output.print_json(views[0]) if as_json else output.print_fields(fields)


@project.command()
@_name
@_users
@_coordinator
def admit(name: str, users: tuple[str, ...], coordinator: bool) -> None:
    """Add members."""
    path = ["projects", name, "coordinators" if coordinator else "members"]
    _amend(*({"op": "add", "path": path, "value": user} for user in users))


@project.command()
@_name
@_users
@_coordinator
def dismiss(name: str, users: tuple[str, ...], coordinator: bool) -> None:
    """Remove members. The jobs that they have submitted stay."""
    key = "coordinators" if coordinator else "members"
    for view in output.connection().ask("projects", names=[name])["projects"]:
        if absent := [user for user in users if user not in view["settings"][key]]:
            listed = ", ".join(view["settings"][key])[:300] or "nobody"
            raise click.ClickException(f"{absent[0]!r} is not among its {key}: {listed}.")
    _amend(*({"op": "remove", "path": ["projects", name, key], "value": user} for user in users))


@project.command()
@_name
@click.option("--user", metavar="NAME", help="For this user. Default: you.")
def use(name: str, user: str | None) -> None:
    """Charge jobs that name no project to this one."""
    connection = output.connection()
    user = user or connection.ask("status")["user"]
    connection.ask("projects", names=[name])
    _amend({"op": "set", "path": ["users", user, "project"], "value": name})


@project.command()
@_name
def reset(name: str) -> None:
    """Forgive what it has spent in this period. Reports are not changed."""
    _amend(afresh=[name])
