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
_OWN_CPUS = ("", "rank", "threads", "cores")
_SHARED_CPUS = ("no", "none", "sockets", "ldoms", "boards")  # a node counts as one socket
_LIMITS = ("as", "core", "cpu", "data", "fsize", "memlock", "nofile", "nproc", "rss", "stack")
# A login node's limits on time, memory and processes are not meant for jobs.
_USUALLY_PASSED = "stack,core,nofile"


def of(given: Given, inherited: str = "") -> drafts.Program:
    """`inherited` is the binding of a step's job."""
    gpus_of_each_task(given)  # steps act on it, but a mistake should show at once
    hint = given.get("hint").lower()
    if hint and hint not in _HINTS:
        raise values.invalid("--hint", hint, f"Write one of {', '.join(_HINTS)}.")
    threads = values.number(given, "threads-per-core")
    by_core = _HINTS[hint] if hint else threads == 1 if threads else inherited == "cores"
    words = set(given.get("cpu-bind").lower().split(",")) - {"q", "quiet", "v", "verbose"}
    for word in words - {*_OWN_CPUS, *_SHARED_CPUS}:
        raise values.unsupported(f"--cpu-bind={word[:40]}", "Write none, cores or threads.")
    program: drafts.Program = {"binding": "cores"} if by_core else {}
    return program | {"shared_cpus": True} if words.intersection(_SHARED_CPUS) else program


def book_whole_cores(shape: drafts.Shape, nodes: list[NodeView]) -> None:
    """A CPU is a hardware thread, so a core costs several. Memory stays as it was asked for."""
    threads = max((int(node["attributes"].get("threads_per_core", 1)) for node in nodes), default=1)
    if threads == 1 or shape["cpus"] < 0:
        return
    shape["cpus"] = max(1, shape["cpus"]) * threads
    for need in shape["needs"]:
        if need.get("per") == "cpu":
            need["amount"] = -(-need["amount"] // threads)


def gpus_of_each_task(given: Given) -> int | None:
    """By --gpu-bind: 0 if every task is to see them all, and None if nothing is said."""
    text = given.get("gpu-bind").lower().removeprefix("verbose").lstrip(",")
    if text in ("", "closest"):
        return None
    if not (found := re.fullmatch(r"none|single:(1)|per_task:([1-9][0-9]{0,3})", text)):
        raise values.unsupported(f"--gpu-bind={text[:40]}", "Write none, single:1 or per_task:N.")
    return int(found[1] or found[2] or 0)


def passed_limits(given: Given) -> list[tuple[str, int, int | None]]:
    """This process's soft limits, as far as --propagate names them."""
    text = (given["propagate"] or "all").lower() if "propagate" in given else _USUALLY_PASSED
    passed: list[tuple[str, int, int | None]] = []
    for name in {"all": _LIMITS, "none": ()}.get(text, dict.fromkeys(text.split(","))):
        if name not in _LIMITS:
            raise values.invalid("--propagate", name, f"Known: {', '.join(_LIMITS).upper()}.")
        soft = resource.getrlimit(getattr(resource, f"RLIMIT_{name.upper()}"))[0]
        passed.append((name, soft if 0 <= soft < limits.AMOUNT else limits.AMOUNT, None))
    return passed
