"""A row for each job, in the columns of Batsim's `_jobs.csv`, which evalys reads."""

import csv
from typing import TextIO

from headway.model import hostlist
from headway.model.text import printable
from headway.simulation.numbering import Span, numbered
from headway.simulation.results import Replay, plain

COLUMNS = (
    *("job_id", "workload_name", "profile", "submission_time", "requested_number_of_resources"),
    *("requested_time", "success", "final_state", "starting_time", "execution_time"),
    *("finish_time", "waiting_time", "turnaround_time", "stretch", "allocated_resources"),
    *("consumed_energy", "metadata"),
    *("user", "queue", "nodes", "attempts"),  # ours
)
_FINAL_STATES = {"completed": "COMPLETED_SUCCESSFULLY", "timeout": "COMPLETED_WALLTIME_REACHED"}


def write_csv(replay: Replay, file: TextIO) -> None:
    last = [job.attempts[-1] for _, job in replay.ran]
    spelt = {attempt: _ranges(spans) for attempt, spans in numbered(last, replay.scenario.nodes)}
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(COLUMNS)
    for each, (_, record) in zip(replay.jobs, replay.ran, strict=True):
        job, length = each.job, each.ended_at - each.started_at
        turnaround = each.ended_at - job.submitted_at
        writer.writerow(
            (
                _text(job.id),
                _text(replay.name),
                "",
                _seconds(job.submitted_at),
                job.cpus,
                _seconds(record.shape.time or -1),
                int(each.state == "completed"),
                _FINAL_STATES.get(each.state, "COMPLETED_KILLED"),
                *map(_seconds, (each.started_at, length, each.ended_at, each.wait, turnaround)),
                round(turnaround / length, 6) if length else 1,
                spelt[record.attempts[-1]],
                0,
                "",
                _text(job.user),
                _text(each.queue),
                _text(hostlist.fold(each.nodes)),
                len(record.attempts),
            )
        )


def _seconds(seconds: float) -> float:
    return plain(round(seconds, 6))


def _ranges(spans: list[Span]) -> str:
    return " ".join(f"{first}-{end - 1}" if end - first > 1 else str(first) for first, end in spans)


def _text(text: str) -> str:
    """A spreadsheet would run a cell that begins like a formula."""
    text = printable(text)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
