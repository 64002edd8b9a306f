"""Put back the defaults that a job's record leaves out on its way. Standard library only.

This is the one place where clients repeat those of `headway.model.jobs`, and a test compares them.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.protocol.typed.records import JobRecord

_JOB = {
    **dict.fromkeys(("command", "after", "labels", "attempts"), ()),
    **{"held": False, "locked": False, "after_any": False, "stranded": False, "array": None},
}
_SHAPE = {
    **dict.fromkeys(("needs", "require", "on", "include", "exclude", "alike", "parts"), ()),
    **dict.fromkeys(("max_procs", "nodes", "max_nodes", "procs_per_node", "reservation")),
    **{
        "cpus": 0,
        "gpu_model": "",
        "service_class": "",
        "procs": 1,
        "exclusive": False,
        "contiguous": False,
    },
    **{"partition": "", "spread": "pack"},
}
_PROGRAM = {
    **dict.fromkeys(("script", "input", "output", "error", "pack"), ""),
    **{"directory": "/", "runs": "per-process", "stop_signal": 15, "grace": 10.0, "limits": ()},
    **{"binding": "threads", "core_size": 1},
    **{"notify_to": (), "notify_on": ("end",)},
}
_RULES = {"rerun": True, "hold_on_exit": None}
_NEED = {"per": "process"}
_DEPENDENCY = {"job": 0, "index": None, "delay": 0.0}
_ARRAY = {"cap": None, "dropped": ()}
_ATTEMPT = {
    **dict.fromkeys(("ended_at", "outcome", "exit_code", "signal")),
    **{"cpu_seconds": 0.0, "peak_memory": 0, "stopped": False, "part_sizes": ()},
}
_SLICE = {"memory": 0, "gpus": ()}
_OUTCOME = {"cause": "exit", "message": "", "stage": ""}


def completed(sent: Any) -> JobRecord:
    job: Any = _JOB | sent
    job["shape"] = _shape(sent["shape"])
    job["program"] = _PROGRAM | sent.get("program", {})
    job["rules"] = _RULES | sent.get("rules", {})
    job["array"] = job["array"] and _ARRAY | job["array"]
    if job["after"]:
        job["after"] = [_DEPENDENCY | each for each in job["after"]]
    if job["attempts"]:
        job["attempts"] = list(map(_attempt, job["attempts"]))
    record: JobRecord = job
    return record


def _shape(sent: Any) -> Any:
    shape = _SHAPE | sent
    if shape["needs"]:
        shape["needs"] = [_NEED | each for each in shape["needs"]]
    if shape["parts"]:
        shape["parts"] = list(map(_shape, shape["parts"]))
    return shape


def _attempt(sent: Any) -> Any:
    attempt = _ATTEMPT | sent
    attempt["slices"] = [_SLICE | each for each in attempt["slices"]]
    attempt["outcome"] = attempt["outcome"] and _OUTCOME | attempt["outcome"]
    return attempt
