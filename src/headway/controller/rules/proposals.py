"""A job as the rule sees it, and the rule's verdict as changes to that job."""

from collections.abc import Sequence
from typing import Any

import msgspec

from headway.controller.rules.runner import Verdict
from headway.model import limits, units
from headway.model.errors import Invalid, Refused
from headway.model.jobs import WHOLE_GPU, Job
from headway.model.policy import NORMAL
from headway.protocol.requests import Changes, Submission
from headway.scheduling.resources.inventory import partitions_of
from headway.scheduling.scheduler import Scheduler
from headway.scheduling.site import terms


def proposal(
    scheduler: Scheduler,
    job: Job | Submission,
    user: str,
    groups: Sequence[str],
    tasks: int,
    script: bytes | None,
) -> bytes:
    """With the project, class and partition that the job would get if it names none."""
    shape, config = job.shape, scheduler.policy
    project = shape.project or next(iter(scheduler.projects_of(user, groups)), "")
    classes = terms.classes_of(config, terms.member(config, project, user), user, groups)
    nodes = shape.nodes or -(-shape.procs // (shape.procs_per_node or shape.procs))
    times = {"cpu": shape.procs * max(1, shape.cpus), "process": shape.procs, "node": nodes}
    totals = {need.name: need.amount * times.get(need.per, 1) for need in shape.needs}
    fields = {
        **{name: getattr(job, name) for name in ("name", "comment", "priority", "queue")},
        **{name: getattr(shape, name) for name in ("time", "procs", "nodes", "require")},
        "project": project,
        "service_class": shape.service_class or next(iter(classes), NORMAL),
        "partition": shape.partition or partitions_of(config)[1],
        "cpus": shape.cpus or 1,
        "memory": totals.get("memory", 0),
        "gpus": totals.get("gpus", 0) / WHOLE_GPU,
        "user": user,
        "groups": groups,
        "command": job.command,
        "script": script and script.decode(errors="replace"),
        "directory": job.program.directory,
        "tasks": tasks,
        "exclusive": shape.exclusive,
        "interactive": job.rules.attached,
        "is_update": isinstance(job, Job),
    }
    return msgspec.json.encode(fields)


def changes_of(verdict: Verdict) -> tuple[Changes, str]:
    """With the rule's note. Raises if the rule refuses the job, or is broken."""
    if verdict.refusal:
        raise Refused(verdict.refusal[: limits.TEXT_LENGTH], code="refused-by-rule")
    if not (fault := verdict.fault):
        try:
            changes = msgspec.convert(_read(dict(verdict.changes)), Changes)
            return changes, verdict.note[: limits.TEXT_LENGTH]
        except (msgspec.ValidationError, Invalid, TypeError, ValueError, OverflowError) as error:
            fault = f"set a value that cannot be used: {error}"
    message = f"The site's submit rule {fault[:1000].rstrip('.')}."
    raise Refused(message, "Please tell an operator.", "rule-failed")


def _read(fields: dict[str, Any]) -> dict[str, Any]:
    needs = fields["needs"] = []
    if "memory" in fields:
        size = fields.pop("memory") or 0
        size = units.parse_size(size) if isinstance(size, str) else int(size)
        needs.append({"name": "memory", "amount": size, "per": "job"})
    if "gpus" in fields:
        amount = round(float(fields.pop("gpus") or 0) * WHOLE_GPU)
        needs.append({"name": "gpus", "amount": amount, "per": "job"})
    if "time" in fields:
        time = fields["time"] or 0
        fields["time"] = units.parse_duration(time) if isinstance(time, str) else time
    return fields
