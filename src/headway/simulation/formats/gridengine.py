"""Grid Engine's accounting file, with colons or as Open Cluster Scheduler's JSON lines."""

import re

import msgspec

from headway.simulation.trace import Trace, TraceJob, size_by_peak, skip_malformed, sort_by_id

FIELDS = 43  # later versions append more
_QUEUE, _GROUP, _OWNER, _NUMBER, _SUBMITTED, _STARTED, _ENDED = 0, 2, 3, 5, 8, 9, 10
_PROJECT, _ENVIRONMENT, _SLOTS, _TASK, _CATEGORY = 31, 33, 34, 35, 39
# The category (the job's options) may hold colons, so it is told by the two fields after it.
_TAIL = re.compile(r"(?P<options>.*?):[0-9.]+:(?P<step>NONE|[0-9]+\.[^:]*[^:0-9][^:]*):")
_MILLISECONDS_FROM = 10**11  # Univa's versions count those


class _Record(msgspec.Struct, kw_only=True):
    """The fields that matter here, by their names in accounting(5)."""

    job_number: int | str
    task_number: int | str = 0
    submission_time: float
    start_time: float
    end_time: float
    slots: int
    owner: str = "unknown"
    group: str = ""
    qname: str = ""
    project: str = ""
    granted_pe: str = ""
    category: str = ""
    pe_taskid: str = ""


def read(text: str) -> Trace:
    trace = Trace()
    starts: list[float] = []
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.strip().split(":")
        is_title = not (trace.jobs or trace.skipped) and len(fields) < 10
        if fields == [""] or fields[0].startswith("#") or is_title:
            continue
        try:
            _take(trace, starts, _of_fields(fields))
        except ValueError as error:
            skip_malformed(trace, f"line {number}", error)
    size_by_peak(trace, starts)
    sort_by_id(trace)
    return trace


def read_json_lines(text: str) -> Trace:
    trace = Trace()
    starts: list[float] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.lstrip().startswith("#"):
            try:
                _take(trace, starts, msgspec.json.decode(line, type=_Record), 10**6)
            except (msgspec.DecodeError, RecursionError) as error:
                skip_malformed(trace, f"line {number}", error)
    size_by_peak(trace, starts)
    sort_by_id(trace)
    return trace


def _of_fields(fields: list[str]) -> _Record:
    if len(fields) < FIELDS:
        raise ValueError(f"a row has at least {FIELDS} fields, not {len(fields)}")
    submitted, started, ended = (_moment(fields, at) for at in (_SUBMITTED, _STARTED, _ENDED))
    tail = _TAIL.match(":".join(fields[_CATEGORY:]))
    return _Record(
        job_number=fields[_NUMBER],
        task_number=fields[_TASK],
        submission_time=submitted,
        start_time=started,
        end_time=ended,
        slots=_number(fields, _SLOTS),
        owner=fields[_OWNER],
        group=fields[_GROUP],
        qname=fields[_QUEUE],
        project=fields[_PROJECT],
        granted_pe=fields[_ENVIRONMENT],
        category=tail["options"] if tail else "",
        pe_taskid=tail["step"] if tail else "NONE",
    )


def _take(trace: Trace, starts: list[float], record: _Record, ticks: int = 1) -> None:
    """`ticks` of its times make a second."""
    if record.pe_taskid not in ("NONE", ""):
        trace.skipped["step"] += 1
    elif record.start_time <= 0:
        trace.skipped["never-started"] += 1
    elif record.submission_time <= 0:
        trace.skipped["no-submit-time"] += 1
    elif record.end_time <= record.start_time:
        trace.skipped["no-runtime"] += 1
    elif record.slots <= 0:
        trace.skipped["no-processors"] += 1
    else:
        task = "" if str(record.task_number) == "0" else f".{record.task_number}"
        job = TraceJob(
            record.submission_time / ticks,
            (record.end_time - record.start_time) / ticks,
            record.slots,
            _limit(record.category),
            record.owner,
            f"{record.job_number}{task}",
            record.group,
            queue="" if record.project == "NONE" else record.project,
            partition=record.qname,
            nodes=1 if record.granted_pe == "smp" else None,
            memory=record.slots * _memory(record.category),
        )
        trace.jobs.append(job)
        starts.append(record.start_time / ticks)


def _number(fields: list[str], place: int) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}", fields[place]):
        raise ValueError(f"field {place + 1} is {fields[place][:40]!r}, not a whole number")
    return int(fields[place])


def _moment(fields: list[str], place: int) -> float:
    number = _number(fields, place)
    return number / 1000 if number >= _MILLISECONDS_FROM else number


def _limit(options: str) -> int | None:
    found = re.search(r"\bh_rt=(?:([0-9]{0,9}):([0-9]{0,9}):)?([0-9]{0,12})", options)
    hours, minutes, seconds = (int(part or 0) for part in found.groups()) if found else (0, 0, 0)
    return 3600 * hours + 60 * minutes + seconds or None


def _memory(options: str) -> int:
    """For each slot. A small letter is a power of 1000, and a capital one of 1024."""
    pattern = r"\b(?:mem_free|h_vmem|m_mem_free)=([0-9]{1,18}(?:\.[0-9]+)?)([kmgtKMGT]?)"
    if not (found := re.search(pattern, options)):
        return 0
    power: int = " kmgt".index(found[2].lower() or " ")
    return int(float(found[1]) * (1024 if found[2].isupper() else 1000) ** power)
