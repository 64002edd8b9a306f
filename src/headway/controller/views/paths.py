"""Where a job's output is: as its nodes have reported, or until then as far as can be foreseen."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Literal

from msgspec.structs import replace

from headway.model import fields, templates
from headway.model.jobs import Job, Logs
from headway.model.sweeps import items

_MOST_RANKS = 4096  # of one node
_MOST_ATTEMPTS = 100  # the latest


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


def of_attempts(job: Job, item: dict[str, str]) -> list[dict[str, Any]]:
    """Each attempt's files, with their ranks, and its part of each as far as that is known."""
    found: list[dict[str, Any]] = []
    by_path: dict[str, list[dict[str, Any]]] = {}
    for number, attempt in list(enumerate(job.attempts, 1))[-_MOST_ATTEMPTS:]:
        then = replace(job, attempts=job.attempts[:number])
        ranks = _ranks(then, item)
        reported = (attempt.logs or {}).items() if job.program.pack else _logs(then, item)
        for node, logs in reported:
            span, starts = (attempt.spans or {}).get(node), (attempt.starts or {}).get(node, ())
            for place, (stream, name) in enumerate(logs):
                path = os.path.join(job.program.directory, name)
                file: dict[str, Any] = {
                    "attempt": number,
                    "node": node,
                    "path": path,
                    "stream": stream,
                }
                file |= {"ranks": ranks.get((node, path)) or ranks.get((node, ""), [])}
                start = starts[place] if starts[place:] else span[0] if span and not place else 0
                file |= {"start": start, "end": None, "is_pack": bool(job.program.pack)}
                if job.program.pack:
                    found += [file | {"end": span[1]}] if span else []
                    continue
                # A file that is shared between machines goes on where the other left off.
                for earlier in by_path.get(path, ()) if start else ():
                    if earlier["attempt"] < number and earlier["end"] is None:
                        earlier["end"] = max(start, earlier["start"])
                by_path.setdefault(path, []).append(file)
                found.append(file)
    return found


def _ranks(job: Job, item: dict[str, str]) -> dict[tuple[str, str], list[int]]:
    """Those of the latest attempt, by node and file; and under an empty path, all of a node."""
    found: defaultdict[tuple[str, str], dict[int, None]] = defaultdict(dict)
    for node, rank, _, path in _foreseen(job, item):
        found[node, os.path.join(job.program.directory, path)][rank] = found[node, ""][rank] = None
    return {key: list(ranks) for key, ranks in found.items()}


def _foreseen(job: Job, item: dict[str, str]) -> Iterator[tuple[str, int, str, str]]:
    """The node, rank, stream and path of all that the latest attempt writes."""
    program, attempt, rank = job.program, job.attempts[-1], 0
    each_rank, values = program.runs == "per-process", _fields(job) | items.fields(item)
    streams = [each for each in (("output", program.output), ("error", program.error)) if each[1]]
    for place, held in enumerate(attempt.slices if each_rank else attempt.slices[:1]):
        values |= {"node": held.node, "node_index": place}
        for local in range(min(held.procs, _MOST_RANKS) if each_rank else 1):
            values |= {"rank": rank + local, "local_rank": local}
            for stream, template in streams:
                yield held.node, rank + local, stream, templates.fill(template, values)
        rank += held.procs


def _logs(job: Job, item: dict[str, str]) -> Iterator[tuple[str, Logs]]:
    program, attempt = job.program, job.attempts[-1]
    reported = attempt.logs or {}
    nodes = [held.node for held in attempt.slices[: None if program.runs == "per-process" else 1]]
    foreseen: defaultdict[str, dict[str, str]] = defaultdict(dict)
    # Until a node has chosen a name, the foreseen one may be another job's file.
    is_open = any("unique" in templates.fields_of(each) for each in (program.output, program.error))
    if (reported or not is_open) and not all(node in reported for node in nodes):
        for node, _, stream, path in _foreseen(job, item):
            foreseen[node].setdefault(path, stream)
    for node in nodes:
        if node in reported:
            yield node, reported[node]
        elif node in foreseen:
            yield node, tuple((stream, path) for path, stream in foreseen[node].items())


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
