"""The output of Slurm's `sacct -P`, with whichever columns were asked for."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice

from msgspec.structs import replace

from headway.model import indices
from headway.model.errors import Invalid
from headway.simulation.formats import moments
from headway.simulation.trace import (
    MOST_JOBS,
    Trace,
    TraceJob,
    size_by_peak,
    skip_malformed,
    sort_by_id,
    unusable,
)

Line = tuple[int, list[str]]  # its number and its fields
Row = dict[str, str]
Run = tuple[str, str, float | None, float | None]  # cluster, id, submitted, started

_HEADER_WITHIN = 100  # lines
_ORNAMENTS = str.maketrans("", "", ' _"')
_MOST_TASKS = 100_000  # that one row stands for
_OF_PANDAS = ("nan", "NaN", "NaT", "<NA>", "NA", "N/A", "NULL", "null")
_ABSENT = ("", "Unknown", "None", "UNLIMITED", "Partition_Limit", "INVALID", *_OF_PANDAS)
# sacct does not escape a bar in these.
_FREE_TEXT = (
    *("admincomment", "comment", "constraints", "extra", "jobname", "submitline"),
    *("systemcomment", "workdir"),
)
_TIMES = ("submit", "eligible", "start", "end")
_DURATION = (
    r"(?:([0-9]{1,6})(?:-| days?,? ))?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2}(?:\.[0-9]+)?)"
)
_AS_FLOAT = r"(?:[.,]00?)?"  # but 2.000 may be two thousand
_AMOUNT = rf"([0-9]{{1,18}}(?:\.[0-9]+(?=[KMGTP]))?){_AS_FLOAT}([KMGTP]?)"
_CPUS = ("alloccpus", "ncpus", "reqcpus")
_NODES = ("allocnodes", "nnodes")
_FORMS = {
    **dict.fromkeys(_TIMES, moments.FORM),
    **dict.fromkeys(("elapsed", "timelimit"), _DURATION),
    **dict.fromkeys((*_CPUS, *_NODES, "elapsedraw", "timelimitraw"), _AMOUNT),
    "jobid": r"[0-9].*",
}
_ASK_FOR = "Ask sacct for --format=JobID,User,Submit,Start,Elapsed,NCPUS,Timelimit at least."


def read(text: str, columns: Sequence[str] = ()) -> Trace:
    trace = Trace()
    lines = _split(text)
    names = _check(_names(columns), "the given columns") if columns else _header(lines)

    def rows() -> Iterator[tuple[int, Row]]:
        for number, fields in _rows(lines, names):
            try:
                yield number, _aligned(names, fields)
            except ValueError as error:
                skip_malformed(trace, f"line {number}", error)

    found = list(rows())
    day_first = moments.is_day_first((n, row.get(name, "")) for n, row in found for name in _TIMES)
    _mend_float_ids([row for _, row in found])
    return take_rows(trace, ((f"line {number}", row) for number, row in found), day_first)


def take_rows(trace: Trace, rows: Iterable[tuple[str, Row]], day_first: bool = False) -> Trace:
    """Each row comes with where it stands, and has sacct's columns by their names in lower case."""
    starts: dict[Run, float] = {}
    for where, row in rows:
        try:
            _take(trace, starts, row, day_first)
        except (ValueError, OverflowError, Invalid) as error:
            skip_malformed(trace, where, error)
        if len(trace.jobs) > MOST_JOBS:
            raise unusable(f"{where}: a trace may have at most {MOST_JOBS:,} jobs.")
    size_by_peak(trace, list(starts.values()))
    sort_by_id(trace)
    return trace


def _mend_float_ids(rows: list[Row]) -> None:
    """pandas writes job 101 as 101.0, just as sacct writes its first step, which has no user."""
    for column in ("jobid", "jobidraw"):
        ids = [row[column] for row in rows if row.get(column, "")[:1].isdigit()]
        if not ids or not all(re.fullmatch(r"[0-9]+[.,][0-9]+", each) for each in ids):
            continue
        seen = set()
        for row in rows:
            job, _, step = row.get(column, "").replace(",", ".").partition(".")
            is_job = row["user"] not in _ABSENT if "user" in row else job not in seen
            row[column] = job if is_job and not step.strip("0") else f"{job}.{step}"
            seen.add(job)


def delimiter_of(line: str) -> str | None:
    """If this is a header. sacct takes a --delimiter, and a spreadsheet chooses its own."""
    return next((each for each in "|\t;," if _is_header(line.split(each))), None)


def _split(text: str) -> Iterator[Line]:
    lines = text.split("\n")
    header = next(filter(delimiter_of, lines[:_HEADER_WITHIN]), "")
    delimiter = delimiter_of(header) or "|"
    quotes = delimiter != "|" or '"' in header  # sacct itself quotes nothing
    for number, line in enumerate(lines, 1):
        if delimiter not in line:
            continue
        try:
            fields = next(csv.reader([line], delimiter=delimiter)) if quotes else line.split("|")
        except csv.Error as error:
            raise unusable(f"line {number}: {error}.") from None
        yield number, [each.strip() for each in fields]


def _names(columns: Sequence[str]) -> list[str]:
    return [each.partition("%")[0].translate(_ORNAMENTS).lower() for each in columns]


def _is_header(fields: list[str]) -> bool:
    return len(_FORMS.keys() & _names(fields)) >= 2


def _header(lines: Iterator[Line]) -> list[str]:
    first = 0
    for number, fields in islice(lines, _HEADER_WITHIN):
        if _is_header(fields):
            return _check(_names(fields), f"line {number}: the header")
        first = first or number
    raise unusable(
        f"line {first}: these rows have no header.",
        "Name their columns, as in --columns jobid,user,submit,start,elapsed,ncpus,timelimit.",
    )


def _check(names: list[str], where: str) -> list[str]:
    has = set(names)
    for missing, is_there in (
        ("Submit", "submit" in has),
        ("Elapsed, nor Start and End", has & {"elapsed", "elapsedraw"} or {"start", "end"} <= has),
        ("NCPUS", has & {*_CPUS, "alloctres"}),
    ):
        if not is_there:
            raise unusable(f"{where}: there is no {missing}.", _ASK_FOR)
    return names


def _rows(lines: Iterator[Line], names: list[str]) -> Iterator[Line]:
    """A line break in a job's name splits its row into two short ones, which are joined again."""
    held: Line | None = None
    for number, fields in lines:
        if not any(fields) or (_names(fields[:1]) == names[:1] and _is_header(fields)):
            continue  # dumps that were joined repeat their header
        if held and len(held[1]) + len(fields) - 1 == len(names):
            yield held[0], held[1] + fields[1:]
            held = None
            continue
        if held:
            yield held
        held = (number, fields) if len(fields) < len(names) else None
        if not held:
            yield number, fields
    if held:
        yield held


def _aligned(names: list[str], fields: list[str]) -> Row:
    """Surplus bars go to the text columns in such a way that the other columns make sense."""
    surplus = len(fields) - len(names)
    if surplus == 0 or (surplus == 1 and not fields[-1] and names[-1]):
        return dict(zip(names, fields, strict=False))
    texts = [place for place, name in enumerate(names) if name in _FREE_TEXT]
    if surplus < 0 or not texts:
        raise ValueError(f"this row has {len(fields)} fields, not {len(names)}")
    row: Row = {}
    shift = 0
    for is_text, group in groupby(range(len(names)), texts.__contains__):
        places = list(group)
        if is_text:
            continue
        least = surplus if places[0] > texts[-1] else shift
        shifts = range(least, 1 if places[0] < texts[0] else surplus + 1)
        shift = max(shifts, key=lambda by: sum(_sense(names[at], fields[at + by]) for at in places))
        row |= {names[at]: fields[at + shift] for at in places}
    return row


def _sense(name: str, text: str) -> int:
    if name not in _FORMS or text in _ABSENT:
        return 0
    return 1 if re.fullmatch(_FORMS[name], text) else -1


def _take(trace: Trace, starts: dict[Run, float], row: Row, day_first: bool) -> None:
    label = row.get("jobid") or row.get("jobidraw") or str(len(trace.jobs) + 1)
    if not re.fullmatch(_FORMS["jobid"], label):
        raise ValueError(f"{label[:40]!r} is not a job's id")
    if "." in label:
        trace.skipped["step"] += 1
        return
    submitted, eligible, started, ended = (_moment(row, name, day_first) for name in _TIMES)
    runtime = _duration(row, "elapsed", 1)
    if runtime is None and started and ended:
        runtime = ended - started
    pairs = (each.partition("=") for each in row.get("alloctres", "").split(","))
    row |= {f"tres {name}": amount for name, _, amount in pairs}
    cpus = _count(row, *_CPUS, "tres cpu")
    if "start" in row and not started:
        trace.skipped["never-started"] += 1
    elif ("end" in row and not ended) or row.get("state") in ("RUNNING", "SUSPENDED", "PENDING"):
        trace.skipped["not-ended"] += 1
    elif not runtime or runtime < 0:
        trace.skipped["no-runtime"] += 1
    elif not submitted:
        trace.skipped["no-submit-time"] += 1
    elif not cpus:
        trace.skipped["no-processors"] += 1
    else:
        # Until it was eligible it waited for a hold or a dependency, not for the scheduler.
        arrived = max(submitted, min(eligible or 0, started or math.inf))
        job = _job(row, arrived, runtime, cpus)
        for each in _labels(label):
            # A job that runs across the end of a month is in both months' dumps.
            if (run := (row.get("cluster", ""), each, submitted, started)) in starts:
                trace.skipped["duplicate"] += 1
            else:
                trace.jobs.append(replace(job, id=each))
                starts[run] = started or (ended - runtime if ended else arrived)


def _job(row: Row, arrived: float, runtime: float, cpus: int) -> TraceJob:
    nodes = _count(row, *_NODES, "tres node")
    return TraceJob(
        arrived,
        runtime,
        cpus,
        _duration(row, "timelimit", 60) or None,
        row.get("user") or row.get("uid") or "unknown",
        group=row.get("group", ""),
        queue=row.get("account", ""),
        service_class=row.get("qos", ""),
        partition=row.get("partition", ""),
        nodes=min(nodes, cpus) or None,
        memory=_memory(row, cpus, nodes or 1),
        gpus=_count(row, "tres gres/gpu"),
    )


def _labels(label: str) -> list[str]:
    array, bracket, tasks = label.partition("_[")
    if not bracket:
        return [label]
    members, _ = indices.parse(tasks.rstrip("]"))
    if indices.count(members) > _MOST_TASKS:
        raise ValueError(f"one row may stand for at most {_MOST_TASKS:,} tasks")
    return [f"{array}_{index}" for index in indices.members(members)]


def _match(row: Row, name: str, form: str, example: str) -> re.Match[str] | None:
    if (text := row.get(name, "")) in _ABSENT:
        return None
    if found := re.fullmatch(form, text):
        return found
    raise ValueError(f"{name} is {text[:40]!r}, but must be written like {example}")


def _moment(row: Row, name: str, day_first: bool) -> float | None:
    found = _match(row, name, moments.FORM, "2030-01-31T18:00:00")
    return moments.seconds(found[0], day_first) if found else None


def _duration(row: Row, name: str, raw_unit: int) -> float | None:
    if found := _match(row, name, _DURATION, "1-02:03:04"):
        days, hours, minutes, seconds = (float(part or 0) for part in found.groups())
        return ((24 * days + hours) * 60 + minutes) * 60 + seconds
    found = _match(row, f"{name}raw", rf"([0-9]{{1,12}}){_AS_FLOAT}", "60")
    return raw_unit * int(found[1]) if found else None


def _scaled(number: str, unit: str) -> int:
    return round(float(number) * (1 << 10 * " KMGTP".index(unit or " ")))


def _count(row: Row, *names: str) -> int:
    """From the first of these columns that is above zero. sacct writes 2048 as 2K."""
    for name in names:
        if (found := _match(row, name, _AMOUNT, "16")) and float(found[1]):
            return _scaled(found[1], found[2])
    return 0


def _memory(row: Row, cpus: int, nodes: int) -> int:
    found = re.fullmatch(rf"{_AMOUNT}([cn]?)", row.get("tres mem") or row.get("reqmem", ""))
    if not found:
        return 0
    return _scaled(found[1], found[2] or "M") * {"c": cpus, "n": nodes, "": 1}[found[3]]
