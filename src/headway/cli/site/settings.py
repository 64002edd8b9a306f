"""`KEY=VALUE` on a command line, for the keys of a table in headway.toml."""

import tomllib
from collections.abc import Iterable, Iterator
from typing import Any

from headway.model.errors import Invalid

_LISTS = ("members", "coordinators", "users", "classes", "preempts")
_TEXTS = ("description", "organization", "parent", "default_class", "period")


def edits(entity: list[str], words: Iterable[str]) -> Iterator[dict[str, Any]]:
    """`KEY=` puts a key back to its default. A list has commas between its entries."""
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals):
            hint = "Write it like max.cpus=64 or budget.cpu_hours=5000."
            raise Invalid(f"{word[:60]!r} is not of the form KEY=VALUE.", hint, "bad-pair")
        path = [*entity, *_path(key)]
        if not text:
            yield {"op": "unset", "path": path}
        else:
            yield {"op": "set", "path": path, "value": _value(path[-1], text)}


def _path(key: str) -> list[str]:
    """As in TOML, a part with a dot in it is quoted."""
    try:
        table: Any = tomllib.loads(f"{key} = 0")
    except tomllib.TOMLDecodeError:
        raise Invalid(f"{key[:60]!r} cannot be a key.", code="bad-pair") from None
    path = []
    while isinstance(table, dict) and table:
        name, table = table.popitem()
        path.append(name)
    return path


def _value(key: str, text: str) -> object:
    if key in _TEXTS:
        return text
    if key in _LISTS:
        return [] if text == "none" else [each.strip() for each in text.split(",") if each.strip()]
    for kind in (int, float):
        try:
            return kind(text) if text.lstrip("+-")[:1] not in "iInN" else text
        except ValueError:
            continue
    return text


def flattened(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    """The keys that are set, as `edits` reads them."""
    for key, value in table.items():
        if isinstance(value, dict):
            yield from flattened(value, f'{prefix}"{key}".' if "." in key else f"{prefix}{key}.")
        elif isinstance(value, list):
            yield prefix + key, ",".join(value) or ("none" if key in ("users", "classes") else "")
        elif value is not None:
            yield prefix + key, f"{value:.15g}" if isinstance(value, float) else value


def limits_text(settings: dict[str, Any]) -> str:
    pairs = flattened({key: value for key, value in settings.items() if key != "users"})
    return " ".join(f"{key}={value}" for key, value in pairs if key.startswith(("max", "each_")))
