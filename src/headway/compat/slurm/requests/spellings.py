"""Options that only spell others anew. The rest of the code sees those others."""

from __future__ import annotations

import os

from headway.compat.options import Given
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure

_KEYS = (
    "tres-per-task",
    "tres-bind",
    "accel-bind",
    "external-launcher",
    "oom-kill-step",
    "uid",
    "gid",
    "nodes",
)


def plain(given: Given) -> Given:
    if not given.last_of(*_KEYS):
        return given
    _check_identity(given)
    if given.get("oom-kill-step") == "0":
        raise values.unsupported("--oom-kill-step=0", "Tasks share a limit, and end together.")
    implied = [_for_each_task(item) for item in given.listed("tres-per-task")]
    for key, count in implied:
        if given.get(key, count) != count:
            raise Failure(f"--tres-per-task names {count[:40]}, but --{key} {given[key][:40]}.")
    for item in filter(None, given.get("tres-bind").split("+")):
        name, _, how = item.partition(":")
        if name != "gres/gpu":
            raise values.unsupported(f"--tres-bind={name[:40]}", "Only gres/gpu can be bound.")
        implied.append(("gpu-bind", how))
    if "g" in given.get("accel-bind"):
        implied.append(("gpu-bind", "closest"))
    if "external-launcher" in given:
        implied += [("overlap", ""), ("overcommit", "")]
    if "," in given.get("nodes"):  # a choice of sizes
        sizes = (values.node_range(each.partition(":")[0])[0] for each in given["nodes"].split(","))
        given = Given([*given.pairs, ("nodes", str(min(sizes)))], given.operands)
    return given.over(Given(implied))


def _for_each_task(item: str) -> tuple[str, str]:
    name, _, count = item.rpartition("=" if "=" in item else ":")
    kind, _, model = name.replace("gres:", "gres/").partition(":")
    if kind not in ("cpu", "gres/gpu"):
        raise values.unsupported(f"--tres-per-task={item[:40]}", "Name cpu=N or gres/gpu[:TYPE]=N.")
    return "cpus-per-task" if kind == "cpu" else "gpus-per-task", f"{model}:{count}".lstrip(":")


def _check_identity(given: Given) -> None:
    own = values.own_name()
    is_other = values.user_name(given.get("uid", own)) != own
    if is_other or (
        "gid" in given and given["gid"] not in (str(os.getgid()), values.group_name(own))
    ):
        what = "--uid" if is_other else "--gid"
        raise Failure(f"{what} can name only your own: a job runs as whoever submits it.", 255)
