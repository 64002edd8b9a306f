"""The resources that `-l` can name: Grid Engine's own, and the cluster's attributes."""

from __future__ import annotations

from headway.compat.gridengine import values
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    Value = float | bool | str

_TYPES = {
    **{"number": "DOUBLE", "size": "MEMORY", "time": "TIME", "bool": "BOOL"},
    **{"text": "STRING", "words": "STRING", "caseless": "CSTRING"},
}
_REPORTED = {  # what every host reports, with the shortcuts
    **{"arch": "a", "num_proc": "p", "cpu": "cpu"},
    **{
        f"{kind}_{part}": kind[0] + part[0]
        for kind in ("mem", "swap", "virtual")
        for part in ("free", "total", "used")
    },
    **{
        f"{np}load_{span}": f"{np[:1]}l{span[0]}"
        for np in ("", "np_")
        for span in ("avg", "short", "medium", "long")
    },
}
_SHORTCUTS = {"hostname": "h", "qname": "q", "slots": "s", "exclusive": "excl", "gpu": "gpus"}


class Complex:
    """`attribute` is the cluster's definition; it is empty for one that is only translated."""

    def __init__(self, name: str, kind: str, attribute: Mapping[str, Any] | None = None) -> None:
        self.name = name
        self.shortcut = _SHORTCUTS.get(name) or _REPORTED.get(name, name)
        self.type = kind
        self.is_reported = name in _REPORTED
        self.attribute = attribute or {}
        own = {"exclusive": "EXCL", "qname": "=="}.get(name, "<=")
        self.relation: str = self.attribute.get("relation", own)
        self.consumable: bool = self.attribute.get("consumable", name in _OWN_CONSUMABLES)

    def read(self, text: str | None) -> Value:
        """A name without a value means true."""
        if self.type in ("STRING", "CSTRING", "HOST"):
            if not text:
                raise Invalid(f'attribute "{self.name}" needs a value')
            return text
        reader, noun = _READERS[self.type]
        value: Value | None = reader("true" if text is None else text)
        if value is None:
            raise Invalid(f'attribute "{self.name}" is not a {noun} value')
        return value

    def requirement(self, value: Value) -> str:
        """For one of the cluster's attributes, as a native job writes it."""
        unit = {"MEMORY": "B", "TIME": "s"}.get(self.type, "")
        if value == values.INFINITY:
            raise Invalid(f'attribute "{self.name}" cannot be infinite')
        return f"{self.name}={value:.0f}{unit}" if unit else f"{self.name}={value}"

    def text(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        if value == values.INFINITY:
            return "infinity"
        if self.type == "MEMORY":
            return values.size_text(value)
        if self.type == "TIME":
            return values.clock_text(value)
        return str(int(value)) if self.type == "INT" else f"{value:.6f}"


_READERS: dict[str, tuple[Any, str]] = {
    "TIME": (values.seconds, "time"),
    "MEMORY": (values.size, "memory"),
    "BOOL": (values.truth, "boolean"),
    "INT": (values.integer, "numeric"),
    "DOUBLE": (values.number, "numeric"),
}
_OWN_CONSUMABLES = ("slots", "gpu", "exclusive")
LIMITS = {
    f"{side}_{name}": "TIME" if name in ("rt", "cpu") else "MEMORY"
    for name in ("rt", "cpu", "fsize", "data", "stack", "core", "rss", "vmem")
    for side in "sh"
}
_OWN = {"qname": "STRING", "slots": "INT", "gpu": "DOUBLE", "exclusive": "BOOL", **LIMITS}


class Complexes:
    """Every resource, by its name and by its shortcut."""

    def __init__(self, attributes: Iterable[Mapping[str, Any]]) -> None:
        self.by_name = {name: Complex(name, kind) for name, kind in _OWN.items()}
        for each in attributes:
            kind = {"hostname": "HOST", "num_proc": "INT"}.get(each["name"], _TYPES[each["type"]])
            kind = "INT" if each["consumable"] and kind == "DOUBLE" else kind
            self.by_name[each["name"]] = Complex(each["name"], kind, each)
        self._known = {each.shortcut: each for each in self.by_name.values()} | self.by_name
        for name in ("m_core", "core", "m_thread", "thread"):  # a node is known by its CPUs alone
            self._known.setdefault(name, self.by_name["num_proc"])

    def find(self, name: str) -> Complex:
        if name not in self._known:
            raise Invalid(f'unknown resource "{name[:60]}"')
        return self._known[name]

    def read(self, lists: Iterable[str]) -> dict[Complex, tuple[Value, str]]:
        """The last request for each resource, with its value as qstat shows it."""
        asked = {}
        for name, text in (pair for each in lists for pair in values.assignments(each)):
            resource = self.find(name)
            value = resource.read(text)
            timed = resource.type == "TIME" and value != values.INFINITY
            asked[resource] = value, f"{value:.0f}" if timed else text or "TRUE"
        return asked
