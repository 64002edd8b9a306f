"""Fill in paths, variables and notices such as `headway-{id}_{index}.out`.

A field is `{name}`, or `{name:N}` to pad a number with zeros to N digits. `{{` and `}}` stand for
braces. A field may be without a value: then a variable that uses it stays unset, and a path or a
notice gets nothing in its place. `{item.NAME}` is a value of the task's item.
"""

import re
from collections.abc import Mapping
from functools import lru_cache

from headway.model.errors import Invalid, did_you_mean

FIELDS = {
    "id": "the job's id; for a task, that of its array",
    "own_id": "the integer id of this very job or task",
    "label": "ID, or ID_INDEX for a task",
    "index": "the task's index; no value outside arrays",
    "name": "the job's name",
    "user": "its user",
    "partition": "its partition",
    "queue": "its queue",
    "charged_to": "its project, or else its queue",
    "service_class": "its service class",
    "attempt": "counted from 1",
    "restarts": "attempt - 1; no value on the first attempt",
    "reruns": "likewise, but 0 on the first",
    "last_digit": "that of the task's index",
    "restarted": "0 on the first attempt, then 1",
    "step": "counted from 0 over the job's later steps; no value for its own processes",
    "unique": "nothing; or .2, .3 and so on, if the output file would be one that exists already",
    "started_at": "Unix seconds",
    "ends_at": "Unix seconds at the time limit; no value without one",
    "now": "local time, as in 2030-01-31T18:00:00",
    "node": "this node",
    "node_index": "its place among the nodes of the job or step",
    "node_procs": "processes of the job or step on this node",
    "node_ranks": "the ranks of those processes, with commas",
    "step_cpus": "CPUs that the job or step holds on this node",
    "node_cpus": "CPUs that the job holds on this node",
    "node_memory_mb": "memory that the job holds on this node; no value for none",
    "node_gpus": "how many cards the job holds on this node; no value for none",
    "gpus": "ids of this process's cards, with commas; no value for none",
    "rank": "counted from 0",
    "local_rank": "counted from 0 on each node",
    "cpus": "CPUs of this process",
    "cpu_mask": "the CPUs to which it is pinned, as in 0x0C; no value if it is not",
    "cpu_masks": "those of all its node's ranks, with commas",
    "spare_port": "a port on that node that is meant for this job or step alone",
    "main_address": "where the first node of the job or step is reached",
    "size": "processes of the job or step",
    "node_count": "nodes of the job or step",
    "node_list": "those nodes, folded, in rank order",
    "procs_by_node": "processes on each of them, as in 2(x3),1",
    "job_size": "as size, but for the whole job even inside a step",
    "job_node_count": "as node_count, for the whole job",
    "job_node_list": "as node_list, for the whole job",
    "job_procs_by_node": "as procs_by_node, for the whole job",
    "job_cpus_by_node": "CPUs on each node of the job, as in 4(x2)",
    "part_node_list": "as node_list, for the part of the job's shape that N picks",
    "part_node_count": "likewise",
    "part_procs_by_node": "likewise",
    "part_cpus_by_node": "likewise",
    "home": "the cluster's directory on this node",
    "tmpdir": "the job's own temporary directory",
    "script": "the path of the node's copy of the script; no value without one",
    "output": "the path of standard output",
    "error": "the path of standard error",
    "files": "the directory that holds the extra files",
}
# These have a value only in the variables of hooks.
_OF_HOOKS = [
    "hook",
    "array_id",
    "comment",
    "directory",
    "uid",
    "gid",
    "input",
    "exit_code",
    "signal",
    "status",
]

Values = Mapping[str, object]


@lru_cache(maxsize=1024)
def _pieces(template: str) -> tuple[tuple[str, str, int], ...]:
    """(literal text, field or "", digits) for each stretch of the template."""
    pieces = []
    stretch = r"([^{}]*)(\{\{|\}\}|\{((?:item\.)?\w+)(?::([0-9]{1,2}))?\}|[{}]|\Z)"
    for found in re.finditer(stretch, template):
        text, mark, field, digits = found.groups()
        if field and field not in FIELDS and field not in _OF_HOOKS and "." not in field:
            hint = did_you_mean(field, list(FIELDS))
            raise Invalid(f"There is no field {{{field[:40]}}}.", hint, "bad-template")
        if not field and len(mark) == 1:
            hint = "Write a field like {id}, and double a brace that is meant as text."
            raise Invalid(f"{template[:80]!r} has a stray brace.", hint, "bad-template")
        pieces.append((text, field, int(digits or 0)) if field else (text + mark[:1], "", 0))
    return tuple(pieces)


@lru_cache(maxsize=1024)
def fields_of(template: str) -> frozenset[str]:
    """The fields that a template uses. Raises Invalid for a malformed one."""
    return frozenset(field for _, field, _ in _pieces(template) if field)


def has_item(template: str) -> bool:
    """The paths that such a template makes were seen to differ when the job was submitted."""
    return any("." in field for field in fields_of(template))


def emptied(template: str, of_task: bool, of_step: bool) -> str:
    """When an output file is emptied: `always`, `never`, or `if-older` than its job."""
    fields = fields_of(template)
    if "unique" in fields:
        return "never"  # it has just been created
    if of_task and fields.isdisjoint(("index", "own_id", "label")) and not has_item(template):
        return "never"  # the array's tasks share it
    # A job and its other steps may share a step's file.
    return "if-older" if of_step and "step" not in fields else "always"


def literal(text: str) -> str:
    """A template that stands for exactly `text`."""
    return text.replace("{", "{{").replace("}", "}}")


def fill(template: str, values: Values) -> str:
    filled = ""
    for text, field, digits in _pieces(template):
        value = values.get(field) if field else None
        if type(value) is list:  # it has a value for each part
            value, digits = value[digits] if digits < len(value) else None, 0
        filled += text if value is None else text + str(value).zfill(digits)
    return filled


def fill_variable(template: str, values: Values) -> str | None:
    """As `fill`, but None if one of the fields is without a value."""
    if any(field and values.get(field) is None for _, field, _ in _pieces(template)):
        return None
    return fill(template, values)
