"""What clients make of an array's failed tasks."""

from typing import TypedDict


class Failures(TypedDict):
    """Tasks that ended alike. In the texts, `{item}` and `{stem}` stand for each task's own."""

    state: str
    message: str
    last_line: str | None  # None if their output was not read
    tasks: list[str]
    items: list[str]


class FailureGroups(TypedDict):
    failures: list[Failures]
