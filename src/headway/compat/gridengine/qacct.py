"""`qacct`."""

from __future__ import annotations

import time

from headway.compat.entry import connect
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import (
    BadOption,
    Failure,
    GridEngineTable,
    complain,
    no_operands,
    show,
)
from headway.compat.gridengine.listings.records import Record
from headway.compat.gridengine.site import Site
from headway.compat.options import Given, harmless, honoured, refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from headway.protocol.typed.drafts import Selector

__all__ = ["TABLE", "complain", "main"]

TABLE = GridEngineTable(
    "qacct",
    "[OPTION...]",
    [
        honoured("-j", "[JOB]", "Print the records of jobs with this id, name or pattern; or all."),
        honoured("-t", "n-m:s", "With -j, only these tasks."),
        honoured("-b", "DATE", "Only jobs that started after `[[CC]YY]MMDDhhmm[.SS]`."),
        honoured("-e", "DATE", "Only jobs that started before this."),
        honoured("-d", "DAYS", "The length of the period; by default it ends now."),
        honoured("-E", "", "-b, -e and -d go by the jobs' ends."),
        honoured("-l", "NAME=VALUE,...", "Only jobs in the queue instances that offer this."),
        honoured("-A", "ACCOUNT", "Only this account."),
        honoured("-ar", "[ID]", "Sum up by reservation, or for this one."),
        honoured("-D", "[NAME]", "Sum up by department; there is one."),
        honoured("-g", "[GROUP]", "Sum up by group, or for this one."),
        honoured("-h", "[HOST]", "Sum up by host, or for this one."),
        honoured("-u -o", "[USER]", "Sum up by owner, or for this one."),
        honoured("-P", "[PROJECT]", "Sum up by project, or for this one."),
        honoured("-pe", "[NAME]", "Sum up by parallel environment, or for this one."),
        honoured("-q", "[QUEUE]", "Sum up by queue, or for the instances of this one."),
        honoured("-slots", "[COUNT]", "Sum up by the number of slots, or for this number."),
        harmless("-m", "", "A parallel job has one record in any case."),
        refused("-f", "FILE", "History is in the cluster's store, and not in a file."),
    ],
)
_HEADINGS = {
    **{"h": "HOST", "q": "CLUSTER QUEUE", "g": "GROUP", "o": "OWNER", "P": "PROJECT"},
    **{"D": "DEPARTMENT", "pe": "PE", "slots": "SLOTS", "ar": "AR", "A": "ACCOUNT"},
}
_SUMS = " ".join(
    [f"{name:>13}" for name in ("WALLCLOCK", "UTIME", "STIME", "CPU")]
    + [f"{name:>18}" for name in ("MEMORY", "IO", "IOW")]
)


def main(argv: list[str]) -> int:
    given = TABLE.parse(argv)
    no_operands(given)
    if "t" in given and not given.get("j"):
        raise BadOption("-t needs -j and a job")
    records = _records(given, Site(connect("qacct")))
    if "j" in given:
        records = iter(found := sorted(records, key=lambda each: each.ended_at))
        show(line for each in found for line in each.lines())
        if given["j"] and not found:
            raise _not_found(given)
    if not given.get("j"):
        show(_summary(given, records))
    return 0


def _not_found(given: Given) -> Failure:
    text = given["j"][:200]
    if "t" in given:
        span = values.range_text(*values.task_range(given["t"]))
        return Failure(f"error: Job-array tasks {text}.{span} not found")
    return Failure(f"error: job {'id' if text.isdigit() else 'name'} {text} not found")


def _period(given: Given) -> tuple[float, float]:
    begin = values.moment("b", given["b"]) if "b" in given else 0
    end = values.moment("e", given["e"]) if "e" in given else values.INFINITY
    if "d" not in given:
        return begin, end
    if (days := values.number(given["d"])) is None or days < 0:
        raise BadOption(f'invalid option argument "-d {given["d"][:40]}"')
    if "b" in given:
        return begin, min(end, begin + 86400 * days)
    return max(0, min(end, time.time()) - 86400 * days), end


def _records(given: Given, site: Site) -> Iterator[Record]:
    (begin, end), text = _period(given), given.get("j")
    select: Selector = {"users": jobs.owners(given.listed("o"))}
    if jobs.is_id(text):
        select["ids"] = [text]
    elif text and not set(text) & set("*?["):
        select["names"] = [text]
    tests = list(_tests(given, site))
    for job in jobs.listed(site.connection, select=select, tasks=True, ended_since=begin):
        for attempt in job.attempts:
            if attempt["ended_at"] is not None:
                record = Record(job, attempt)
                moment = record.ended_at if "E" in given else record.started_at
                if begin <= moment < end + 1 and all(test(record) for test in tests):
                    yield record


def _tests(given: Given, site: Site) -> Iterator[Callable[[Record], bool]]:
    if jobs.is_id(text := given.get("j")):
        yield lambda record: record.job.id == int(text)
    elif text:
        named = values.wildcard(text)
        yield lambda record: named(record.job.name)
    if "t" in given:
        first, last, step = values.task_range(given["t"])
        yield lambda record: (record.job.index or 0) in range(first, last + 1, step)
    if "l" in given:
        suited = {each.name for each in site.meeting(site.instances, given.every("l"))}
        yield lambda record: f"{record.keys['q']}@{record.keys['h']}" in suited
    wanted = {key: given[key] for key in _HEADINGS if given.get(key)}
    if "@" in wanted.get("q", ""):
        wanted["q"], _, wanted["h"] = wanted["q"].partition("@")
    if wanted.get("g", "").isdigit():
        gid = values.integer(wanted.pop("g"))
        yield lambda record: jobs.account_of(record.job.user)[2] == gid
    matchers = {key: values.wildcard(value) for key, value in wanted.items()}
    yield lambda record: all(test(record.keys[key]) for key, test in matchers.items())


def _summary(given: Given, records: Iterable[Record]) -> Iterator[str]:
    keys = [key for key in _HEADINGS if key in given or (key == "h" and given.get("q"))]
    sums: dict[tuple[str, ...], tuple[float, float]] = {} if keys else {(): (0, 0)}
    for record in records:
        group = tuple(jobs.word(record.keys[key]) for key in keys)
        wall, cpu = sums.get(group, (0, 0))
        sums[group] = wall + record.seconds, cpu + record.cpu_seconds
    headings = tuple(_HEADINGS[key] for key in keys)
    widths = [max(map(len, column)) for column in zip(headings, *sums, strict=True)]

    def start(cells: tuple[str, ...]) -> str:
        columns = zip(keys, cells, widths, strict=True)
        return "".join(f"{cell:{'<>'[key == 'slots']}{width}} " for key, cell, width in columns)

    yield from [] if keys else ["Total System Usage"]
    yield from (start(headings) + _SUMS, "=" * len(start(headings) + _SUMS))
    for group, (wall, cpu) in sorted(sums.items()):
        yield f"{start(group)}{wall:13.0f} {cpu:13.3f} {0:13.3f} {cpu:13.3f}" + f" {0:18.3f}" * 3
