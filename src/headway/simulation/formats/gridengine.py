"""Grid Engine's accounting file, as accounting(5) describes it."""

import re

from headway.simulation.trace import Trace, TraceJob, size_by_peak, skip_malformed, sort_by_id

FIELDS = 43  # later versions append more
_QUEUE, _GROUP, _OWNER, _NUMBER, _SUBMITTED, _STARTED, _ENDED = 0, 2, 3, 5, 8, 9, 10
_PROJECT, _ENVIRONMENT, _SLOTS, _TASK, _CATEGORY = 31, 33, 34, 35, 39
# The category (the job's options) may hold colons, so it is told by the two fields after it.
_TAIL = re.compile(r"(?P<options>.*?):[0-9.]+:(?P<step>NONE|[0-9]+\.[^:]*[^:0-9][^:]*):")
_MILLISECONDS_FROM = 10**11  # Univa's versions count those


def read(text: str) -> Trace:
    trace = Trace()
    starts: list[float] = []
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.strip().split(":")
        is_title = not (trace.jobs or trace.skipped) and len(fields) < 10
        if fields == [""] or fields[0].startswith("#") or is_title:
            continue
        try:
            _take(trace, starts, fields)
        except ValueError as error:
            skip_malformed(trace, f"line {number}", error)
    size_by_peak(trace, starts)
    sort_by_id(trace)
    return trace


def _take(trace: Trace, starts: list[float], fields: list[str]) -> None:
    if len(fields) < FIELDS:
        raise ValueError(f"a row has at least {FIELDS} fields, not {len(fields)}")
    submitted, started, ended = (_moment(fields, at) for at in (_SUBMITTED, _STARTED, _ENDED))
    slots = _number(fields, _SLOTS)
    tail = _TAIL.match(":".join(fields[_CATEGORY:]))
    if tail and tail["step"] != "NONE":
        trace.skipped["step"] += 1
    elif started <= 0:
        trace.skipped["never-started"] += 1
    elif submitted <= 0:
        trace.skipped["no-submit-time"] += 1
    elif ended <= started:
        trace.skipped["no-runtime"] += 1
    elif slots <= 0:
        trace.skipped["no-processors"] += 1
    else:
        options = tail["options"] if tail else ""
        task = f".{fields[_TASK]}" if fields[_TASK] != "0" else ""
        job = TraceJob(
            submitted,
            ended - started,
            slots,
            _limit(options),
            fields[_OWNER],
            fields[_NUMBER] + task,
            fields[_GROUP],
            queue="" if fields[_PROJECT] == "NONE" else fields[_PROJECT],
            partition=fields[_QUEUE],
            nodes=1 if fields[_ENVIRONMENT] == "smp" else None,
            memory=slots * _memory(options),
        )
        trace.jobs.append(job)
        starts.append(started)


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
