"""XML as Grid Engine lays it out. An element is a list of lines."""

from __future__ import annotations

from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_SCHEMAS = "http://arc.liv.ac.uk/repos/darcs/sge/source/dist/util/resources/schemas"
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&apos;"})


def _start(tag: str, attributes: dict[str, object], quote: str) -> str:
    pairs = (f" {name}={quote}{_escaped(value)}{quote}" for name, value in attributes.items())
    return f"<{tag}{''.join(pairs)}>"


def _escaped(value: object) -> str:
    return printable(str(value)).translate(_ESCAPES)


def leaf(tag: str, text: object, quote: str = '"', /, **attributes: object) -> str:
    return f"{_start(tag, attributes, quote)}{_escaped(text)}</{tag}>"


def leaves(**texts: object) -> list[str]:
    """Those that are None are left out."""
    return [leaf(tag, text) for tag, text in texts.items() if text is not None]


def branch(tag: str, lines: Iterable[str], quote: str = '"', /, **attributes: object) -> list[str]:
    return [_start(tag, attributes, quote), *("  " + line for line in lines), f"</{tag}>"]


def document(tag: str, schema: str, lines: Iterable[str]) -> list[str]:
    start = f'<{tag}  xmlns:xsd="{_SCHEMAS}/{schema}.xsd">' if schema else f"<{tag} >"
    return ["<?xml version='1.0'?>", start, *branch(tag, lines)[1:]]
