"""Which CPUs and GPUs a task may use, and the limits that it inherits."""

from __future__ import annotations

import re
import resource

from headway.compat.options import Given
from headway.compat.slurm import values
from headway.model import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed import drafts
    from headway.protocol.typed.views import NodeView

_HINTS = {"nomultithread": True, "memory_bound": True, "multithread": False, "compute_bound": False}
_UNITS = {
    **dict.fromkeys(("rank", "threads"), "thread"),
    **dict.fromkeys(("ldoms", "rank_ldom"), "numa"),
    **{"cores": "core", "sockets": "socket"},
}
_SHARED_CPUS = ("no", "none", "boards")
_LIMITS = ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")
_MOST_BOUND = 1024  # entries of a map


def of(given: Given, inherited: str = "") -> drafts.Program:
    """`inherited` is the binding of a step's job."""
    hint = given.get("hint").lower()
    if hint and hint not in _HINTS:
        raise values.invalid("--hint", hint, f"Write one of {', '.join(_HINTS)}.")
    threads = values.number(given, "threads-per-core") or values.number(given, "ntasks-per-core")
    by_core = _HINTS[hint] if hint else threads == 1 if threads else inherited == "cores"
    program: drafts.Program = {"binding": "cores"} if by_core else {}
    pinning = _of_cpus(given) | _of_gpus(given) | _of_memory(given)
    modifiers, kind, _ = split(given.get("cpu-bind"))
    if kind in _SHARED_CPUS:
        program["shared_cpus"] = True
    # Only with a pinning does a node work out the masks that `verbose` prints.
    return program | {"pinning": pinning} if pinning or modifiers & {"v", "verbose"} else program


def split(text: str) -> tuple[set[str], str, str]:
    """For `verbose,map_cpu:0,2`: the words that modify it, its type, and its list."""
    head, _, listed = text.lower().partition(":")
    modifiers = {"q", "quiet", "v", "verbose", "p", "prefer", "sort", "nosort"}
    words = [*head.split(","), *(word for word in listed.split(",") if word in modifiers)]
    kinds = [word for word in words if word and word not in modifiers]
    items = ",".join(word for word in listed.split(",") if word not in modifiers)
    return modifiers.intersection(words), kinds[-1] if kinds else "", items


def _sets(option: str, kind: str, text: str) -> list[list[int]]:
    """A map has a number for each task, and a mask has bits. `*N` repeats an entry."""
    found: list[list[int]] = []
    for item in text.split(","):
        entry = re.fullmatch(r"(0x)?([0-9a-f]{1,2048})(?:\*([0-9]{1,4}))?", item)
        is_mask = kind.startswith("mask")
        if not entry or not (is_mask or (len(entry[2]) < 5 and (entry[1] or entry[2].isdigit()))):
            raise values.invalid(option, text, f"Write it like {kind}:1,2*3.")
        number = int(entry[2], 16 if is_mask or entry[1] else 10)
        bits = [bit for bit in range(number.bit_length()) if number >> bit & 1]
        found += [bits if is_mask else [number]] * int(entry[3] or 1)
        if not all(found) or not 0 < len(found) <= _MOST_BOUND:
            raise values.invalid(
                option, text, f"Give up to {_MOST_BOUND} entries, none of them empty."
            )
    return found


def _of_cpus(given: Given) -> drafts.Pinning:
    _, kind, listed = split(given.get("cpu-bind"))
    if kind in ("map_cpu", "mask_cpu"):
        return {"cpus": _sets("--cpu-bind", kind, listed)}
    if kind in _SHARED_CPUS:
        return {}
    if kind and kind not in _UNITS:
        known = f"Write none, {', '.join(_UNITS)}, map_cpu or mask_cpu."
        raise values.unsupported(f"--cpu-bind={kind[:40]}", known)
    pinning: drafts.Pinning = {"unit": _UNITS.get(kind, "")} if "cpu-bind" in given else {}
    over_sockets = given.get("distribution").lower().partition(":")[2]
    if over_sockets.startswith(("cyclic", "fcyclic")) or "ntasks-per-socket" in given:
        pinning["across_sockets"] = True
    return pinning


def _of_gpus(given: Given) -> drafts.Pinning:
    _, kind, listed = split(given.get("gpu-bind"))
    if kind in ("map_gpu", "mask_gpu"):
        return {"gpus": _sets("--gpu-bind", kind, listed)}
    if kind not in ("", "closest", "none", "single", "per_task"):
        hint = "Write none, closest, single:N, per_task:N, map_gpu or mask_gpu."
        raise values.unsupported(f"--gpu-bind={kind[:40]}", hint)
    if kind == "single" and (tasks := values.count(listed, "--gpu-bind")) > 1:
        return {"ranks_per_gpu": min(tasks, _MOST_BOUND)}
    gpus_of_each_task(given)  # steps act on it, but a mistake should show at once
    return {"near_gpus": True} if kind == "closest" else {}


def _of_memory(given: Given) -> drafts.Pinning:
    modifiers, kind, listed = split(given.get("mem-bind"))
    pinning: drafts.Pinning = {"memory": "prefer" if modifiers & {"p", "prefer"} else "only"}
    if kind in ("map_mem", "mask_mem"):
        return pinning | {"domains": _sets("--mem-bind", kind, listed)}
    if kind not in ("", "no", "none", "local", "rank"):
        raise values.invalid("--mem-bind", kind, "Write none, local, rank, map_mem or mask_mem.")
    return pinning if kind in ("local", "rank") else {}


def variables(given: Given, in_step: bool) -> dict[str, str]:
    """Without their SLURM_."""
    found: dict[str, str] = {}
    for key in ("cpu-bind", "mem-bind"):
        if key in given:
            modifiers, kind, listed = split(given[key])
            name, kind = key.upper().replace("-", "_"), kind + ":" * bool(listed)
            tone = "verbose" if modifiers & {"v", "verbose"} else "quiet"
            found |= {f"{name}_VERBOSE": tone, f"{name}_TYPE": kind, f"{name}_LIST": listed}
            found[name] = f"{tone}," * (in_step or tone != "quiet") + kind + listed
    return found


def book_whole_cores(shape: drafts.Shape, nodes: list[NodeView]) -> int:
    """A CPU is a hardware thread, so a core costs several. Memory stays as it was asked for.

    Gives the threads of a core.
    """
    threads = max((int(node["attributes"].get("threads_per_core", 1)) for node in nodes), default=1)
    if threads == 1 or shape["cpus"] < 0:
        return threads
    shape["cpus"] = max(1, shape["cpus"]) * threads
    for need in shape["needs"]:
        if need.get("per") == "cpu":
            need["amount"] = -(-need["amount"] // threads)
    return threads


def gpus_of_each_task(given: Given) -> int | None:
    """By --gpu-bind: 0 if every task is to see them all, and None if nothing is said."""
    _, kind, listed = split(given.get("gpu-bind"))
    count = values.count(listed, "--gpu-bind") if kind in ("single", "per_task") else 0
    if kind == "per_task" or count == 1:
        return count
    return None if kind in ("", "closest") else 0


def passed_limits(given: Given) -> list[tuple[str, int, int | None]]:
    """This process's soft limits, as far as --propagate names them."""
    text = given.get("propagate").lower() or "all"
    passed: list[tuple[str, int, int | None]] = []
    for name in {"all": _LIMITS, "none": ()}.get(text, dict.fromkeys(text.split(","))):
        if name not in _LIMITS:
            raise values.invalid("--propagate", name, f"Known: {', '.join(_LIMITS).upper()}.")
        soft = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[0]
        passed.append((name, soft if 0 <= soft < limits.AMOUNT else limits.AMOUNT, None))
    return passed
