"""Open a trace, plain or gzipped, and hand it to the reader of its format."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from headway.model.errors import Invalid
from headway.simulation.formats import batsim, gridengine, sacct, sacct_json, swf
from headway.simulation.trace import Trace, by_cause, unusable

MOST_CHARACTERS = 1 << 30
_HEAD_CHARACTERS = 1 << 17
_OF_SLURM = r'"(allocation_nodes|submission|[Ss]lurm)"\s*:'  # keys that Batsim does not have

Reader = Callable[[str], Trace]


def read_trace(
    path: str | os.PathLike[str],
    *,
    columns: str = "",
    start: float | None = None,
    exact_limits: bool = False,
) -> Trace:
    """Read SWF, Batsim JSON, `sacct -P` or `sacct --json`, or Grid Engine's accounting.

    `columns` lists those of a dump that has no header. `start` shifts all times, so that the first
    job arrives then. With `exact_limits`, each job's limit is its real runtime.
    """
    try:
        trace = _read(path, columns.split(",") if columns else ())
    except Invalid as error:
        raise Invalid(f"{os.fspath(path)}: {error.message}", error.hint, error.code) from None
    trace.name = os.path.basename(path).removesuffix(".gz")
    if start is not None:
        first = min(job.submitted_at for job in trace.jobs)
        trace.jobs = [replace(j, submitted_at=j.submitted_at - first + start) for j in trace.jobs]
    return with_exact_limits(trace) if exact_limits else trace


def with_exact_limits(trace: Trace) -> Trace:
    runtimes = (min(job.runtime, job.time_limit or job.runtime) for job in trace.jobs)
    pairs = zip(trace.jobs, runtimes, strict=True)
    return replace(trace, jobs=[replace(job, runtime=each, time_limit=each) for job, each in pairs])


def _read(path: str | os.PathLike[str], columns: Sequence[str]) -> Trace:
    with open(path, "rb") as raw:
        if os.fstat(raw.fileno()).st_size > MOST_CHARACTERS:
            raise _too_large()
        unpacked = gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        file = io.TextIOWrapper(unpacked, encoding="utf-8-sig", errors="replace")
        try:
            text = file.read(_HEAD_CHARACTERS)
            reader = partial(sacct.read, columns=columns) if columns else _reader_for(text)
            text += file.read(MOST_CHARACTERS)
            if file.read(1):
                raise _too_large()
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise unusable(f"It cannot be unpacked: {error}.", "Fetch it again.") from None
    trace = reader(text)
    if trace.skipped["malformed"] > len(trace.jobs):
        raise unusable(trace.remarks[0], "More rows are malformed than can be used.")
    if not trace.jobs:
        skipped = f" Skipped: {by_cause(trace.skipped)}." if trace.skipped else ""
        raise unusable(f"It holds no job that ran.{skipped}")
    return trace


def _too_large() -> Invalid:
    return unusable("It is larger than the limit of 1G.", "Replay a part of it.")


def _reader_for(head: str) -> Reader:
    if "\0" in head:
        number = head.count("\n", 0, head.index("\0")) + 1
        hint = "Save it as that, plain or gzipped."
        raise unusable(f"line {number}: this is not UTF-8 text.", hint)
    if not head.strip():
        raise unusable("It is empty.")
    if re.match(r'(\s*#.*\n)*\s*\{.*"job_number"\s*:', head):
        return gridengine.read_json_lines
    if head.lstrip()[0] in "{[":
        return sacct_json.read if re.search(_OF_SLURM, head) else batsim.read
    lines = [(number, line) for number, line in enumerate(head.split("\n"), 1) if line.strip()]
    for _, line in lines:
        if swf.ROW.match(line) or re.match(r"\s*;\s*Max(Procs|Nodes)", line):
            return swf.read
        if line.lstrip()[0] in ";#":
            continue
        if sacct.delimiter_of(line) or line.count("|") >= 3:
            return sacct.read
        if line.count(":") >= gridengine.FIELDS - 1:
            return gridengine.read
    number, line = next((each for each in lines if each[1].lstrip()[0] not in ";#"), lines[0])
    raise unusable(
        f"line {number}: {line.strip()[:60]!r} is not a row of a known format.",
        "Give SWF (18 numbers with spaces between them), Batsim JSON, the output of "
        "`sacct -P` or `sacct --json`, or a Grid Engine accounting file.",
    )
