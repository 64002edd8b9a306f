"""`classes` and `class`."""

import click

from headway.cli import output
from headway.cli.site import settings


@click.command()
@output.json_option
def classes(as_json: bool) -> None:
    """List the service classes, with their priorities, prices and limits."""
    views = output.connection().ask("classes")["classes"]
    if as_json:
        output.print_json_list(views)
        return
    rows = (
        (
            view["name"],
            view["priority"],
            f"{view['charge']:g}",
            ",".join(view["preempts"]),
            ",".join(view["settings"]["users"]),
            settings.limits_text(view["settings"]),
        )
        for view in views
    )
    output.print_table(("CLASS", "PRIORITY", "CHARGE", "PREEMPTS", "USERS", "LIMITS"), rows)


@click.group("class")
def class_() -> None:
    """Make and change service classes. The keys are those of [classes.NAME] in headway.toml."""


@class_.command()
@click.argument("name")
@click.argument("words", nargs=-1, metavar="[KEY=VALUE]...")
def add(name: str, words: tuple[str, ...]) -> None:
    """Make a class, as in: add debug priority=100 max_time=30m each_user.max_jobs=2"""
    entity = ["classes", name]
    edits = [{"op": "create", "path": entity}, *settings.edits(entity, words)]
    output.connection().ask("amend", edits=edits)


@class_.command("set")
@click.argument("name")
@click.argument("words", nargs=-1, required=True, metavar="KEY=VALUE...")
def set_keys(name: str, words: tuple[str, ...]) -> None:
    """Change its keys. KEY= puts one back to its default."""
    output.connection().ask("amend", edits=list(settings.edits(["classes", name], words)))


@class_.command()
@click.argument("name")
def remove(name: str) -> None:
    """Delete a class that has no jobs."""
    output.connection().ask("amend", edits=[{"op": "delete", "path": ["classes", name]}])
