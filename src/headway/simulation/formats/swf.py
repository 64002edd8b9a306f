"""The Standard Workload Format of the Parallel Workloads Archive."""

import math
import re
from functools import lru_cache

from headway.simulation.trace import Trace, TraceJob, skip_malformed

ROW = re.compile(r"\s*(?:-?[0-9][0-9.]*\s+){9}-?[0-9]")
_SIZE = re.compile(r";\s*Max(Procs|Nodes)\s*:\s*([0-9]{1,9})\b")
_FIELDS, _FEWEST_FIELDS = 18, 10
# By place in a row: the fields that must be numbers.
_NUMBERS = {
    1: "submit time",
    3: "runtime",
    4: "number of allocated processors",
    7: "number of requested processors",
    8: "requested time",
    9: "requested memory",
}


def read(text: str) -> Trace:
    trace, sizes = Trace(), {}
    for number, line in enumerate(text.split("\n"), 1):
        fields = line.split()
        if not fields:
            continue
        if fields[0][0] in ";#":
            if (found := _SIZE.match(line.lstrip())) and int(found[2]):
                sizes[found[1]] = int(found[2])
            continue
        try:
            _take(trace, fields if len(fields) == _FIELDS else _padded(line))
        except ValueError as error:
            is_title = not (trace.jobs or trace.skipped) and len(re.findall(r"\s-?\d", line)) < 8
            if not is_title:
                skip_malformed(trace, f"line {number}", error)
    trace.processors = sizes.get("Procs") or sizes.get("Nodes")
    return trace


def _padded(line: str) -> list[str]:
    fields = line.partition(";")[0].split()
    if not _FEWEST_FIELDS <= len(fields) <= _FIELDS:
        raise ValueError(f"a row has {_FEWEST_FIELDS} to {_FIELDS} fields, not {len(fields)}")
    return fields + ["-1"] * (_FIELDS - len(fields))


def _take(trace: Trace, fields: list[str]) -> None:
    submit: float
    runtime: float
    limit: float
    try:  # the usual row, at half the cost
        submit, runtime, limit = int(fields[1]), int(fields[3]), int(fields[8])
        allocated, requested, kibibytes = int(fields[4]), int(fields[7]), int(fields[9])
    except ValueError:
        submit, runtime, limit = (_number(fields, place) for place in (1, 3, 8))
        allocated, requested, kibibytes = (math.ceil(_number(fields, at)) for at in (4, 7, 9))
    cpus = requested if requested > 0 else allocated
    if runtime <= 0:
        trace.skipped["no-runtime"] += 1
    elif submit < 0:
        trace.skipped["no-submit-time"] += 1
    elif cpus <= 0:
        trace.skipped["no-processors"] += 1
    else:
        job = TraceJob(
            submit,
            runtime,
            cpus,
            limit if limit > 0 else runtime,
            _name(fields[11]) or "unknown",
            fields[0],
            _name(fields[12]),
            _name(fields[14]),
            _name(fields[15]),
            memory=1024 * kibibytes * cpus if kibibytes > 0 else 0,
        )
        trace.jobs.append(job)


@lru_cache(maxsize=4096)  # which also makes equal names one object
def _name(text: str) -> str:
    return "" if text == "-1" else text


def _number(fields: list[str], place: int) -> float:
    text = fields[place]
    if not re.fullmatch(r"[-+]?[0-9]{1,18}(\.[0-9]*)?([eE][-+]?[0-9]{1,2})?", text):
        raise ValueError(
            f"the {_NUMBERS[place]} (field {place + 1}) is {text[:40]!r}, not a number"
        )
    return float(text)
