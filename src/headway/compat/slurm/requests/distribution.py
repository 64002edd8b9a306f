"""--distribution: which node each task of a step runs on."""

from __future__ import annotations

import os
import re
from collections import Counter

from headway.compat.options import Given
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure

_HINT = "Write block, cyclic, plane=N or arbitrary."


def method(given: Given) -> str:
    """That among nodes."""
    text = given.get("distribution").lower()
    first, *inner = re.sub(r",?(no)?pack$", "", text).split(":")
    first = first.partition("=")[0]
    known = all(each in ("", "*", "block", "cyclic", "fcyclic") for each in inner)
    if not known or first not in ("", "*", "block", "cyclic", "plane", "arbitrary"):
        raise values.invalid("--distribution", text, _HINT)
    if first == "plane":
        plane_size(given)
    return first.strip("*") or "block"


def packs(given: Given) -> bool:
    """Whether a step fills each of its job's nodes before it uses the next."""
    return "pack" in given.get("distribution").lower().split(",")


def plane_size(given: Given) -> int:
    size = given["distribution"].partition("=")[2].partition(",")[0].partition(":")[0]
    if not (size := size or os.environ.get("SLURM_DIST_PLANESIZE", "")):
        raise values.invalid("--distribution", given["distribution"], _HINT)
    return values.count(size, "--distribution")


def listed_hosts(given: Given) -> list[str]:
    """A host for each task, under `arbitrary` or from SLURM_HOSTFILE; otherwise none."""
    key, from_variable = given.last_of("nodelist", "nodefile"), os.environ.get("SLURM_HOSTFILE")
    is_arbitrary = "distribution" in given and method(given) == "arbitrary"
    if not is_arbitrary and (key or not from_variable or "distribution" in given):
        return []
    if not key and not from_variable and (text := os.environ.get("SLURM_ARBITRARY_NODELIST")):
        return text.split(",")[: values.number(given, "ntasks") or None]  # those of its job
    if not (text := given[key] if key else from_variable):
        raise Failure("--distribution=arbitrary needs --nodelist or SLURM_HOSTFILE.")
    from headway.model import hostlist

    if key != "nodelist" or "/" in text:
        with open(text, encoding="utf-8-sig", errors="replace") as file:
            text = re.sub(r"#.*", "", file.read(1 << 23))
    text = re.sub(r"([\w.-]+)\*([0-9]{1,4})", lambda found: f"{found[1]}," * int(found[2]), text)
    names = hostlist.expand(
        ",".join(text.replace(",\n", "\n").replace(",,", ",").split()).strip(",")
    )
    tasks = values.number(given, "ntasks") or len(names)
    if not 0 < tasks <= len(names):
        raise Failure(f"The list of hosts has {len(names)} entries, for {tasks} tasks.")
    return names[:tasks]


def with_listed_hosts(given: Given) -> Given:
    """For a new job: each of those nodes gets room for as many tasks as the busiest of them."""
    if not (names := listed_hosts(given)):
        return given
    counts = Counter(names)
    kept = [pair for pair in given.pairs if pair[0] not in ("ntasks", "nodefile")]
    sizes = [("nodes", str(len(counts))), ("ntasks-per-node", str(max(counts.values())))]
    return Given([*kept, ("nodelist", ",".join(counts)), *sizes], given.operands)


def in_planes(size: int, tasks: int, rooms: dict[str, int]) -> list[str]:
    """Blocks of tasks are dealt to the nodes in turn, as far as each has room."""
    names: list[str] = []
    left = dict(rooms)
    while len(names) < tasks:
        left = left if any(left.values()) else dict.fromkeys(rooms, size)
        for name, room in left.items():
            names += [name] * min(size, room)
            left[name] -= min(size, room)
    return names[:tasks]
