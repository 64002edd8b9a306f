"""What a job or a step is told: exported variables, SLURM_* variables, file names and notices."""

from __future__ import annotations

import os
import re

from headway.compat.options import Given
from headway.compat.slurm import CLUSTER, values
from headway.compat.slurm.requests import binding, components, distribution, shapes
from headway.model.templates import literal
from headway.model.variables import OF_RANKS

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Final

STREAMS: Final = ("input", "output", "error")
NO_INDEX = "4294967294"  # what Slurm puts for the task of a job that is no array
SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

_OF_JOB = {
    "CLUSTER_NAME": CLUSTER,
    "JOB_ID JOBID": "{own_id}",
    "JOB_NAME": "{name}",
    "JOB_PARTITION": "{partition}",
    "JOB_NODELIST NODELIST": "{job_node_list}",
    "JOB_NUM_NODES NNODES": "{job_node_count}",
    "JOB_CPUS_PER_NODE": "{job_cpus_by_node}",
    "NODE_ALIASES": "(null)",
}
_OF_PROCESS = {
    "JOB_USER": "{user}",
    "PROCID": "{rank}",
    "LOCALID": "{local_rank}",
    "NODEID": "{node_index}",
    "CPUS_ON_NODE": "{step_cpus}",
    "GPUS_ON_NODE": "{node_gpus}",
    "PRIO_PROCESS": "0",
    "RESTART_COUNT": "{restarts}",
    "TOPOLOGY_ADDR": "{node}",
    "TOPOLOGY_ADDR_PATTERN": "node",
}
_OF_BATCH = {
    "GTIDS": "0",
    "JOB_GPUS": "{gpus}",
    "JOB_START_TIME": "{started_at}",
    "JOB_END_TIME": "{ends_at}",
}
_OF_STEP = {
    "GTIDS": "{node_ranks}",
    "STEP_ID STEPID": "{step}",
    "STEP_GPUS": "{gpus}",
    "STEP_NODELIST": "{node_list}",
    "STEP_NUM_NODES": "{node_count}",
    "STEP_NUM_TASKS": "{size}",
    "STEP_TASKS_PER_NODE TASKS_PER_NODE": "{procs_by_node}",
}
_OF_STEP_SIZE = {"NTASKS NPROCS": "{size}", "NNODES": "{node_count}"}
# Options whose value a job finds in a variable of the same name.
_ECHOED = (
    "cpus-per-gpu cpus-per-task distribution gpus gpus-per-node gpus-per-socket gpus-per-task "
    "gpu-bind ntasks-per-core ntasks-per-gpu ntasks-per-node ntasks-per-socket threads-per-core "
    "tres-per-task tres-bind oom-kill-step hint acctg-freq network"
)
_ENDINGS = {
    "cancelled": "",
    "timeout": " DUE TO TIME LIMIT",
    "node_failed": " DUE TO NODE FAILURE",
    "requeued": " DUE TO JOB REQUEUE",
}


def _spelt_out(*groups: dict[str, str]) -> dict[str, str]:
    return {
        f"SLURM_{name}": template
        for group in groups
        for spellings, template in group.items()
        for name in spellings.split()
    }


def _echoed(given: Given, in_step: bool = False) -> dict[str, str]:
    keys = (key for key in _ECHOED.split() if key in given)
    found = {key.upper().replace("-", "_"): given[key] for key in keys}
    found |= binding.variables(given, in_step)
    for key, name in (("cpu-freq", "CPU_FREQ_REQ"), ("profile", "PROFILE")):
        found |= {name: given[key].title()} if key in given else {}
    if distribution.method(given) == "plane":
        found |= {"DISTRIBUTION": "plane", "DIST_PLANESIZE": str(distribution.plane_size(given))}
    return {name: literal(text) for name, text in found.items()}


def of_job(given: Given, directory: str, others: Sequence[Given] = ()) -> dict[str, str]:
    """Templates of what sbatch, salloc and srun all tell a job. `others` are its components."""
    if others:
        own = [of_job(each, directory) for each in (given, *others)]
        for each, variables in zip((given, *others), own, strict=True):
            if tasks := values.number(each, "ntasks"):
                variables |= dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), str(tasks))
            else:
                variables.pop("SLURM_NTASKS", None)
                variables.pop("SLURM_NPROCS", None)
        return components.variables(own)
    found = _echoed(given) | {
        "JOB_ACCOUNT": literal(given.get("account")) or "{charged_to}",
        "JOB_QOS": literal(given.get("qos")) or "{service_class}",
        "SUBMIT_DIR": literal(directory),
        "SUBMIT_HOST": literal(values.host_name()),
        "TASKS_PER_NODE": "{job_procs_by_node}",
    }
    if given.last_of("ntasks", "ntasks-per-node", "ntasks-per-gpu"):
        found["NTASKS NPROCS"] = "{job_size}"
    elif "exclusive" in given and not given.last_of("cpus-per-task", "cpus-per-gpu"):
        found["TASKS_PER_NODE"] = "{job_cpus_by_node}"  # so that mpirun fills the nodes
    if "overcommit" in given:
        found["OVERCOMMIT"] = "1"
        if "ntasks" in given:
            found["NTASKS NPROCS"] = str(values.number(given, "ntasks"))
            found |= _overcommitted(given)
        else:
            found.pop("NTASKS NPROCS", None)
    if hosts := distribution.listed_hosts(given):
        found |= {"NTASKS NPROCS": str(len(hosts)), "ARBITRARY_NODELIST": ",".join(hosts)}
    if key := given.last_of(*shapes.MEMORY_OPTIONS):
        name = "MEM_PER_NODE" if key == "mem" else key.upper().replace("-", "_")
        if size := values.memory(given[key], f"--{key}"):
            found[name] = str(size // values.MEBIBYTE)
    for key in ("dependency", "reservation", "licenses", "constraint"):
        if given.get(key):
            found[f"JOB_{key.upper()}{'S' * (key == 'constraint')}"] = literal(given[key])
    return _spelt_out(_OF_JOB, found)


def _overcommitted(given: Given) -> dict[str, str]:
    """The job holds the CPUs of one task on each node, which says nothing of their number."""
    tasks, nodes = values.number(given, "ntasks"), shapes.overcommitted_nodes(given)
    each, rest = divmod(tasks, nodes)
    groups = ((each + 1, rest), (each, nodes - rest))
    listed = (f"{count}(x{times})".removesuffix("(x1)") for count, times in groups if times)
    return {"TASKS_PER_NODE": ",".join(listed)}


def _of_process(*groups: dict[str, str]) -> dict[str, str]:
    ids = {"JOB_UID": str(os.getuid()), "JOB_GID": str(os.getgid())}
    return _spelt_out(_OF_PROCESS, ids, *groups) | {"SLURMD_NODENAME": "{node}"}


def of_batch(given: Given, array: str) -> dict[str, str]:
    found = _of_array(array) if array else {}
    if not _exports_all(given.get("export")):
        # Values may be secrets, and stay in the environment alone, which is not kept for long.
        found["EXPORT_ENV"] = literal(",".join(names(given["export"])))
    if "get-user-env" in given or not _exports_all(given.get("export")):
        found["GET_USER_ENV"] = "1"
    if "open-mode" in given:
        found["OPEN_MODE"] = literal(given["open-mode"][:1])
    return _of_process(_OF_BATCH, found) | {"ENVIRONMENT": "BATCH", "HOSTNAME": "{node}"}


def _of_array(text: str) -> dict[str, str]:
    from headway.model import indices

    ranges = indices.parse(text)[0]
    return {
        "ARRAY_JOB_ID": "{id}",
        "ARRAY_TASK_ID": "{index}",
        "ARRAY_TASK_MIN": str(ranges[0][0]),
        "ARRAY_TASK_MAX": str(ranges[-1][1]),
        "ARRAY_TASK_STEP": str(max(step for _, _, step in ranges)),
        "ARRAY_TASK_COUNT": str(indices.count(ranges)),
    }


def of_step(given: Given, umask: int, address: str, inherited: dict[str, str]) -> dict[str, str]:
    """What is not `inherited` from the job is added, as for a step started with --jobid."""
    found = {"DISTRIBUTION": "block", "UMASK": f"{umask:04o}"} | _echoed(given, in_step=True)
    found["SRUN_COMM_PORT STEP_LAUNCHER_PORT"] = "{spare_port}"  # srun listens on none
    found["LAUNCH_NODE_IPADDR SRUN_COMM_HOST"] = literal(address)
    if "label" in given:
        found["LABELIO"] = "1"
    if "job-name" in given:
        found["JOB_NAME"] = literal(given["job-name"])
    missing = {name: text for name, text in _spelt_out(_OF_JOB).items() if name not in inherited}
    size = {} if "preserve-env" in given else _OF_STEP_SIZE
    # The script has set these itself. Left alone, the node would replace them.
    torch = (name for name in map(os.fsdecode, OF_RANKS) if name in inherited)
    missing |= {name: literal(inherited[name]) for name in torch}
    if address.startswith("127.") and "JAX_COORDINATOR_ADDRESS" not in inherited:
        # It would take the first node's name, which is an invented one.
        missing["JAX_COORDINATOR_ADDRESS"] = "{main_address}:{spare_port}"
    return missing | _of_process(_OF_STEP, size, found)


def templates(variables: dict[str, str], subject: str, with_pid: bool = True) -> dict[str, Any]:
    """A node's own commands come first on PATH, or a job could reach those of another Slurm."""
    found = {"variables": variables, "end_notices": _notices(subject), "path": "{home}/bin"}
    return found | {"pid_variable": "SLURM_TASK_PID"} if with_pid else found


def _notices(subject: str) -> dict[str, str]:
    """For the end of the error stream. `subject` is like `JOB {own_id}`."""
    lead = "slurmstepd: error: "
    return {
        cause: f"{lead}*** {subject} ON {{node}} CANCELLED AT {{now}}{ending} ***"
        for cause, ending in _ENDINGS.items()
    } | {"out_of_memory": f"{lead}Detected 1 oom-kill event(s) in {subject}: out of memory."}


def _exports_all(export: str) -> bool:
    return not export or "ALL" in map(str.upper, _items(export))


def _items(export: str) -> list[str]:
    return re.findall(r"""(?:"[^"]*"|'[^']*'|[^,])+""", export) if export else []


def names(export: str) -> list[str]:
    return [item.partition("=")[0] for item in _items(export)]


def exported(export: str, available: dict[str, str]) -> dict[str, str]:
    """The variables that --export chooses. Those of the scheduler always pass."""
    if _exports_all(export):
        chosen = dict(available)
    else:
        chosen = {"PATH": SYSTEM_PATH}
        chosen |= {k: v for k, v in available.items() if k.startswith(("SLURM_", "SLURMD_"))}
    for item in _items(export):
        name, assigns, value = item.partition("=")
        if assigns:
            chosen[name] = value
        elif name in available:
            chosen[name] = available[name]
    return chosen


def appends(given: Given) -> bool:
    mode = given.get("open-mode", "truncate")
    if mode[:1].lower() not in ("a", "t"):
        raise values.invalid("--open-mode", mode, "Write append or truncate.")
    return mode[0].lower() == "a"


def path_template(pattern: str, in_array: bool, in_step: bool) -> str:
    """For a pattern such as `%x.%4j.out`. A backslash anywhere turns the fields off."""
    if "\\" in pattern:
        return literal(pattern.replace("\\", ""))
    if "%" not in pattern:
        return literal(pattern)

    def field(found: re.Match[str]) -> str:
        letter, digits = found[2], f":{min(10, int(found[1] or 0))}"
        job, step = f"{{own_id{digits}}}", f"{{step{digits}}}"
        return {
            "%": "%",
            "A": f"{{id{digits}}}",
            "a": f"{{index{digits}}}" if in_array else NO_INDEX,
            "b": f"{{last_digit{digits}}}" if in_array else NO_INDEX[-1],
            "r": f"{{reruns{digits}}}",
            "S": job,
            "J": f"{job}.{{step}}" if in_step else job,
            "j": job,
            "N": "{node}",
            "n": f"{{node_index{digits}}}",
            "s": step if in_step else "batch",
            "t": f"{{rank{digits}}}",
            "u": "{user}",
            "x": "{name}",
        }.get(letter, found[0])

    return re.sub(r"%([0-9]{0,9})([%A-Za-z])", field, literal(pattern))
