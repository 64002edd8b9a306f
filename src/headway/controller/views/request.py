"""The rest of what a job asks for, by the names of the options that ask for it."""

from typing import Any

from headway.model import hostlist
from headway.model.jobs import WHOLE_GPU, Job, Shape


def of_shape(shape: Shape) -> dict[str, Any]:
    """Beyond the amounts that every view has. What was not asked for is left out."""
    found = {
        "nodes": shape.nodes,
        "procs_per_node": shape.procs_per_node,
        "max_procs": shape.max_procs,
        "spread": shape.spread != "pack" and shape.spread,
        "gpu_model": shape.gpu_model,
        "use": [
            f"{need.name}={need.amount}/{need.per}"
            for need in shape.needs
            if need.name not in ("memory", "gpus")
        ],
        "require": shape.require,
        "on": shape.on and hostlist.fold(shape.on),
        "include": shape.include and hostlist.fold(shape.include),
        "prefer": shape.prefer and hostlist.fold(shape.prefer),
        "exclude": shape.exclude and hostlist.fold(shape.exclude),
        "exclusive": shape.exclusive,
        "contiguous": shape.contiguous,
        "reservation": shape.reservation,
    }
    return {name: value for name, value in found.items() if value}


def of_job(job: Job, private: bool) -> dict[str, Any]:
    rules, program, warn = job.rules, job.program, job.program.warn
    found: dict[str, Any] = {
        "retries": rules.retries,
        "grow_mem": rules.grow_memory > 1 and rules.grow_memory,
        "grow_time": rules.grow_time > 1 and rules.grow_time,
        "auto": rules.auto,
        "requeue_on_timeout": rules.requeue_on_timeout,
        "no_rerun": not rules.rerun,
        "no_preempt": not rules.preemptible,
        "outlive_nodes": rules.outlives_nodes,
    }
    if private:
        found |= {
            "keep_going": not program.fail_together,
            "warn": warn and f"{warn.signal}@{warn.before:g}s",
            "bind": program.pinning and program.pinning.unit,
            "pmix": program.pmix,
            "mount": [f"{a}:{b}{':ro' * read_only}" for a, b, read_only in program.mounts],
            "notify": [*program.notify_to, *filter(None, [program.notify])],
            "notify_on": program.notify_to and program.notify_on,
        }
    own = {name: value for name, value in found.items() if value}
    return own if job.shape.parts else of_shape(job.shape) | own


def cards_held(job: Job) -> list[dict[str, Any]]:
    """By its latest attempt."""
    return [
        {"node": held.node, "id": card, "share": share / WHOLE_GPU}
        for held in job.attempts[-1].slices
        for card, share in held.gpus
    ]
