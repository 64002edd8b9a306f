"""Say what an unexpected exception was raised over, so that the controller can set that aside."""

from typing import TypeVar

Culprit = TypeVar("Culprit")


def blame(error: Exception, culprit: object) -> None:
    """Call this, and raise again. Of the culprits of one type, the first to be blamed stays."""
    vars(error).setdefault("culprits", {}).setdefault(type(culprit), culprit)


def blamed(error: Exception, kind: type[Culprit]) -> Culprit | None:
    found: Culprit | None = vars(error).get("culprits", {}).get(kind)
    return found
