"""What qstat and qacct tell of a request but the native job has no field for, kept as labels."""

from __future__ import annotations

from headway.compat.gridengine import values
from headway.model import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

    from headway.compat.gridengine.requests.request import Request
    from headway.compat.gridengine.requests.shaping import Shaping

EXIT_AGAIN, EXIT_ERROR = 99, 100  # by which a script asks to be run again, or put in Eqw
_PREFIX = "gridengine."
# Like the command and the directory, these are not for other users' eyes.
_PRIVATE = ("o", "e", "i", "S", "v", "M", "cwd", "script", "args", "context")
_LISTS = ("q", "soft q", "masterq", "hold_jid", "hold_jid_ad")


def facts_of(request: Request, shaping: Shaping, origin: Mapping[str, str]) -> dict[str, str]:
    """Most are named as their options. Those that were not given are left out."""
    given = request.given
    facts = {key: given.get(key) for key in ("A", "P", "M", "o", "e", "i", "S", "js")}
    facts |= {key: ",".join(given.listed(key)) for key in _LISTS}
    facts |= {key: "y" if request.says(key) else "n" for key in ("j", "r", "R") if key in given}
    facts |= {f"origin {name}": value for name, value in origin.items()}
    for key, asked in (("l", shaping.hard), ("soft l", shaping.soft)):
        facts[key] = ",".join(f"{each.name}={text}" for each, (_, text) in asked.items())
    kinds = ["binary"] * (request.script is None) + ["noshell"] * (given.get("shell")[:1] == "n")
    facts |= {
        "m": "".join(letter for letter in "abes" if letter in "".join(given.every("m"))),
        "notify": "y" if "notify" in given else "n",
        "cwd": request.directory if given.last_of("cwd", "wd") else "",
        "script": request.file,
        "args": ",".join(request.words[1:]),
        "type": ",".join(kinds),
        "t": values.range_text(*request.tasks) if request.tasks else "",
        "pe": shaping.environment and f"{shaping.environment} {given['pe'].rpartition(' ')[2]}",
        # A value may be a secret, and stays in the environment alone, which is not kept for long.
        "v": ",".join(request.entries("v")),
        "context": _listed(_context(request).items()),
    }
    return {key: value for key, value in facts.items() if value}


def _context(request: Request) -> dict[str, str | None]:
    context: dict[str, str | None] = {}
    for key, text in request.given.pairs:
        if key == "dc":
            context = {
                name: value for name, value in context.items() if name not in text.split(",")
            }
        elif key in ("ac", "sc"):
            context = (context if key == "ac" else {}) | dict(values.assignments(text))
    return context


def _listed(entries: Iterable[tuple[str, str | None]]) -> str:
    return ",".join(name if value is None else f"{name}={value}" for name, value in entries)


def packed(facts: Mapping[str, str]) -> list[tuple[str, str]]:
    return [
        (
            "." * (key in _PRIVATE or key.startswith("origin ")) + _PREFIX + key,
            value[: limits.TEXT_LENGTH],
        )
        for key, value in facts.items()
    ]


def unpacked(labels: Iterable[tuple[str, str]]) -> dict[str, str]:
    named = ((name.removeprefix("."), value) for name, value in labels)
    return {name[len(_PREFIX) :]: value for name, value in named if name.startswith(_PREFIX)}
