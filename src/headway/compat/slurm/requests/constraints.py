"""--constraint with brackets or counts: `[a|b]` for nodes of one kind, `a*2` for so many of one."""

from __future__ import annotations

import re

from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts

_HINT = "Write it like a&b, [a|b]&c or [a*2&(b&c)*1]."


def applied(text: str, shape: drafts.Shape) -> drafts.Shape:
    plain: list[str] = []
    counts: list[tuple[str, int]] = []
    for term in _split(text, "&,"):
        is_bracketed = term[:1] + term[-1:] == "[]"
        inner = term[1:-1] if is_bracketed else term
        if is_bracketed and "*" not in inner and not shape.get("alike"):
            shape["alike"] = [_requirement(each, text) for each in _split(inner, "|")]
            continue
        for each in _split(inner, "&,"):
            if found := re.fullmatch(r"(.+)\*([1-9][0-9]{0,5})", each):
                counts.append((_requirement(found[1], text), int(found[2])))
            else:
                plain.append(_requirement(each, text))
    shape["require"] = plain
    return _in_parts(shape, counts, text) if counts else shape


def _split(text: str, marks: str) -> list[str]:
    """At those marks that are outside all brackets."""
    terms, depth = [""], 0
    for letter in text:
        depth += (letter in "[(") - (letter in "])")
        if letter in marks and not depth:
            terms.append("")
        else:
            terms[-1] += letter
    return terms


def _requirement(features: str, whole: str) -> str:
    if not features or re.search(r"[][*?!]", features):
        raise Invalid(f"{whole[:60]!r} is not a constraint.", _HINT, "bad-feature")
    return "features=" + features.replace(",", "&")


def _in_parts(shape: drafts.Shape, counts: list[tuple[str, int]], text: str) -> drafts.Shape:
    """A part for each count, and one for the nodes that are left. Tasks are split evenly."""
    counted = sum(count for _, count in counts)
    is_open = not shape.get("nodes") or (shape.get("max_nodes") or 0) >= counted
    nodes = max(shape.get("nodes") or 0, counted if is_open else 0)
    if nodes < counted:
        raise Invalid(f"{text[:60]!r} counts {counted} nodes, of {nodes}.", code="bad-feature")
    if shape.get("include") or shape.get("alike") or shape.get("contiguous"):
        hint = "Leave out --nodelist, --contiguous and [a|b]."
        raise Invalid(f"{text[:60]!r} chooses the nodes by itself.", hint, "bad-feature")
    each = shape.get("procs_per_node")
    tasks = nodes * each if each else max(nodes, shape["procs"])
    parts: list[drafts.Shape] = []
    first = 0
    for requirement, count in [*counts, ("", nodes - counted)][: len(counts) + (nodes > counted)]:
        procs = sum(tasks // nodes + (at < tasks % nodes) for at in range(first, first + count))
        needs = [_share(need, procs, tasks, is_first=not first) for need in shape["needs"]]
        part: drafts.Shape = {"nodes": count, "procs": procs, "max_nodes": None, "needs": needs}
        part["require"] = shape["require"] + [requirement] * bool(requirement)
        parts.append(shape | part)
        first += count
    return {"parts": parts, "needs": [], "time": shape["time"]}


def _share(need: drafts.Need, procs: int, tasks: int, is_first: bool) -> drafts.Need:
    """Of what the whole job has asked for. Licences go with the first part."""
    if need.get("per") != "job":
        return need
    if need["name"] not in ("gpus", "memory"):
        return need | {"amount": need["amount"] * is_first}
    unit = 1000 if need["name"] == "gpus" else 1
    return need | {"amount": -(-need["amount"] * procs // (tasks * unit)) * unit}
