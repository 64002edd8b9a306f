"""Where a job's output is: as its nodes have reported, or until then as far as can be foreseen."""

import os
from collections.abc import Iterator
from typing import Literal

from headway.model import fields, templates
from headway.model.jobs import Job, Logs
from headway.model.sweeps import items

_MOST_RANKS = 4096  # of one node


def of_stream(job: Job, stream: Literal["output", "error"], item: dict[str, str]) -> str | None:
    """That of rank 0. Fields that are not known yet stand for themselves."""
    program = job.program
    if program.pack:
        return os.path.join(program.directory, program.pack)
    stream = stream if program.error else "output"
    if not (template := program.error if stream == "error" else program.output):
        return None
    attempt = job.attempts[-1] if job.attempts else None
    reported = attempt.logs.get(attempt.slices[0].node) if attempt and attempt.logs else None
    if reported:  # errors have no entry of their own if their file is the output's
        path = next((path for kind, path in reported if kind == stream), reported[0][1])
    else:
        unknown = {
            name: f"{{{name.removeprefix(items.FIELD)}}}" for name in templates.fields_of(template)
        }
        path = templates.fill(template, unknown | _fields(job) | items.fields(item))
    return os.path.join(program.directory, path)


def log_files(job: Job, item: dict[str, str]) -> list[dict[str, object]]:
    """Every file that the job's latest attempt writes its own output to, with its node."""
    if job.program.pack and job.attempts:
        logs, spans = job.attempts[-1].logs or {}, job.attempts[-1].spans or {}
        return [
            {
                "node": node,
                "path": logs[node][0][1],
                "stream": "output",
                "start": span[0],
                "end": span[1],
                "attempts": [],
            }
            for node in (each.node for each in job.attempts[-1].slices)
            if (span := spans.get(node))
        ]
    return [
        {"node": node, "path": os.path.join(job.program.directory, path), "stream": stream}
        | {"attempts": _starts(job, node, path)}
        for node, logs in (_logs(job, item) if job.attempts else ())
        for stream, path in logs
    ]


def _starts(job: Job, node: str, path: str) -> list[tuple[int, int]]:
    """Later attempts, with the size that this file had when each began."""
    return [
        (number, span[0])
        for number, attempt in enumerate(job.attempts, 1)
        for there, span in (attempt.spans or {}).items()
        if attempt.logs and attempt.logs[there][0][1] == path and span[0]
        if there == node or attempt is not job.attempts[-1]
    ]


def _logs(job: Job, item: dict[str, str]) -> Iterator[tuple[str, Logs]]:
    program, attempt, rank = job.program, job.attempts[-1], 0
    reported, each_rank = attempt.logs or {}, program.runs == "per-process"
    streams = [each for each in (("output", program.output), ("error", program.error)) if each[1]]
    # Until a node has chosen a name, the foreseen one may be another job's file.
    is_open = any("unique" in templates.fields_of(template) for _, template in streams)
    values = None
    for place, held in enumerate(attempt.slices if each_rank else attempt.slices[:1]):
        if held.node in reported:
            yield held.node, reported[held.node]
        elif reported or not is_open:
            values = (values or _fields(job) | items.fields(item)) | {
                "node": held.node,
                "node_index": place,
            }
            found: dict[str, str] = {}
            for local in range(min(held.procs, _MOST_RANKS) if each_rank else 1):
                values |= {"rank": rank + local, "local_rank": local}
                for stream, template in streams:
                    found.setdefault(templates.fill(template, values), stream)
            yield held.node, tuple((stream, path) for path, stream in found.items())
        rank += held.procs


def _fields(job: Job) -> fields.Fields:
    names = job.name, job.user, job.shape.partition, job.queue
    values = fields.of_job(job.id, job.array_id, job.index, *names, max(1, len(job.attempts)))
    values |= fields.of_terms(job.shape.project, job.queue, job.shape.service_class)
    values |= {"unique": "", "node_index": 0, "rank": 0, "local_rank": 0}
    if job.array:
        values |= {"own_id": "{own_id}", "label": f"{job.id}_{{index}}", "index": "{index}"}
    if job.attempts:
        held = [(each.node, each.procs, each.cpus) for each in job.attempts[-1].slices]
        values |= fields.of_allocation(held, held) | {"unique": job.attempts[-1].unique}
    return values
