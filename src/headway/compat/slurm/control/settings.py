"""The `Key=Value` words of scontrol's create, update and delete."""

from __future__ import annotations

from headway.compat.slurm.command import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable


def read(words: list[str], known: Iterable[str], entity: str) -> dict[str, str]:
    """By key in lower case, which may be cut short. `Users+=x` gives `+x`, and so does `Users=+x`.

    The entity's name is under "name": from `EntityName=x`, `Entity=x` or `Entity x`.
    """
    found, keys, rest = {}, [f"{entity}name", *known], list(words)
    if "=" not in rest[0] and rest[1:] and "=" not in rest[1]:
        rest[:2] = [f"{entity}={rest[1]}"]
    for word in rest if "=" in rest[0] else rest[1:]:
        written, equals, value = word.partition("=")
        stem = written.lower().rstrip("+-")
        near = [key for key in keys if stem and key.startswith(stem)]
        if not equals or not near:
            lead = "Update of this parameter is not supported" if equals else "Invalid input"
            raise Failure(f"{lead}: {word}. Request aborted", bare=True)
        key = stem if stem in near else near[0]
        found["name" if key == keys[0] else key] = written[len(stem) :] + value.strip("\"'")
    return found


def changed_list(before: Iterable[str], text: str) -> list[str]:
    """`a,b` replaces the list, `+a,b` adds to it, and `-a,b` takes from it."""
    names = [each.lstrip("+-") for each in text.split(",") if each.lstrip("+-")]
    if text[:1] == "-":
        return [each for each in before if each not in names]
    return list(dict.fromkeys([*before, *names] if text[:1] == "+" else names))


def is_yes(key: str, text: str) -> bool:
    if text.lower() not in ("yes", "y", "true", "1", "no", "n", "false", "0"):
        raise Failure(f"Invalid input: {key}={text}. Acceptable values are YES and NO", bare=True)
    return text.lower() in ("yes", "y", "true", "1")
