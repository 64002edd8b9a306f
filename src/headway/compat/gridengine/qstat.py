"""`qstat`."""

from __future__ import annotations

import os
import re
import time
from itertools import islice

from headway.compat.entry import connect
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import (
    BadOption,
    Failure,
    GridEngineTable,
    common_file,
    complain,
    no_operands,
    show,
)
from headway.compat.gridengine.jobs import Job
from headway.compat.gridengine.listings import queues, rows
from headway.compat.gridengine.listings.markup import branch, document, leaf
from headway.compat.gridengine.listings.rows import Layout, Row
from headway.compat.gridengine.site import Instance, Site
from headway.compat.options import Given, harmless, honoured, warned
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["TABLE", "complain", "main"]

TABLE = GridEngineTable(
    "qstat",
    "[OPTION...]",
    [
        honoured("-explain", "a|c|A|E", "As -f, with the reason why a host takes no jobs."),
        honoured("-ext", "", "Add the project and the CPU time. Tickets are 0."),
        honoured("-f", "", "List queue instances, each with its jobs."),
        honoured("-F", "[NAME,...]", "As -f, with these resources or all."),
        honoured("-g", "c|d|t", "c: sum up the queues; d: a row for each task; t: for each slot."),
        honoured("-j", "[JOB,...]", "Describe these jobs; or say why jobs wait."),
        honoured("-l", "NAME=VALUE,...", "Only the queue instances that offer this."),
        honoured("-ne", "", "With -f, leave out queue instances without jobs."),
        honoured("-pe", "NAME,...", "Check that these exist; every queue has them all."),
        honoured("-pri", "", "Add the priority."),
        honoured("-q", "QUEUE,...", "Only these queues or queue instances."),
        honoured("-qs", "STATES", "As -f, with only the queue instances in these states."),
        honoured("-r", "", "Add what each job has asked for."),
        honoured("-s", "STATES", "Only jobs in these states: p r s z a h hu ho hs hd hj ha."),
        honoured("-t", "", "As -g t."),
        honoured(
            "-u", "USER,...", "These users' jobs, or with `*` everybody's. The default is you."
        ),
        honoured("-urg", "", "Add the columns of urgency, which are 0."),
        honoured("-xml", "", "Print XML."),
        harmless("-ncb", "", "No bindings are shown in any case."),
        warned("-U", "USER,...", "Every user may use every queue."),
    ],
)
_ZOMBIES = 100
_PENDING = " - PENDING JOBS" * 5
_FINISHED = " --  FINISHED JOBS  -  FINISHED JOBS  -  FINISHED JOBS  -  FINISHED JOBS  --  "


def main(argv: list[str]) -> int:
    given, site = _options(argv), Site(connect("qstat"))
    if "j" in given:
        from headway.compat.gridengine.listings import describing

        return describing.describe(site, given.listed("j"), "xml" in given)
    listing = Listing(given, site)
    if "c" in listing.grouping:
        show(listing.summary())
    else:
        show(listing.in_xml() if "xml" in given else listing.in_text())
    return 0


def _options(argv: list[str]) -> Given:
    """An option on the command line replaces the same one in a file of defaults."""
    given = TABLE.parse(argv)
    if given.operands and "j" in given:  # as in -j 1 2
        given = Given([*given.pairs, *(("j", each) for each in given.operands)])
    no_operands(given)
    for path in (f"{os.environ.get('HOME', '')}/.sge_qstat", common_file("sge_qstat")):
        if os.path.isfile(path):
            from headway.compat.gridengine.requests import directives

            pairs = directives.of_file(TABLE, path).pairs
            given = given.over(Given(pair for pair in pairs if pair[0] not in given))
    return given


class Listing:
    """The jobs and queues that qstat's options choose, and their lines."""

    def __init__(self, given: Given, site: Site) -> None:
        self._given, self._site = given, site
        self.grouping = set("".join(given.every("g")) + "t" * ("t" in given))
        states = "".join(given.every("s")) or "a"
        for key, fault in (("g", self.grouping - set("cdt")), ("s", re.sub(_STATE, "", states))):
            if fault:
                raise BadOption(f'invalid option argument "-{key} {given[key][:40]}"')
        self._states = set(re.findall(_STATE, states))
        self._full = any(key in given for key in ("f", "F", "qs", "explain"))
        narrowed = any(key in given for key in ("q", "l", "qs"))
        wanted = narrowed or self._full or "c" in self.grouping
        self._instances = self._choose_instances() if wanted else []
        self._chosen = {each.name for each in self._instances} if narrowed else None
        for text in given.listed("pe"):
            if not any(map(values.pattern(text), site.environments)):
                raise Failure("error: no such parallel environment")

    def _choose_instances(self) -> list[Instance]:
        given, site = self._given, self._site
        found = site.instances_named(given.listed("q")) if "q" in given else site.instances
        found = site.meeting(found, given.every("l")) if "l" in given else found
        if not found and ("q" in given or "l" in given):
            raise Failure("no queues remaining after -q and -l selection")
        return [
            each for each in found if "qs" not in given or set(given["qs"]) & set(each.host.state)
        ]

    def _jobs(self) -> list[Job]:
        connection, users = self._site.connection, self._given.listed("u") or ["$user"]
        select = {"users": jobs.owners(users)}
        found = list(jobs.with_tasks(connection, select=select).values())
        if "z" in self._states:
            ended = jobs.listed(connection, select=select, ended_since=0, newest_first=True)
            found += islice((job for job in ended if not job.is_live), _ZOMBIES)
        return jobs.owned(found, users)

    def _rows(self) -> tuple[list[Row], list[Row]]:
        """Those of running jobs, and the others."""
        running, others = [], []
        for job in self._jobs():
            for row in rows.rows_of(job, "d" in self.grouping):
                if not self._states & _states_of(row.job):
                    continue
                if row.job.runs:
                    running += self._parts(row)
                elif self._could_run(row.job):
                    others.append(row)
        return running, sorted(others, key=lambda row: (-row.job.view["priority"], row.job.id))

    def _parts(self, row: Row) -> list[Row]:
        parts = [p for p in rows.by_host(row) if self._chosen is None or p.queue in self._chosen]
        if "t" in self.grouping:
            return [each for part in parts for each in rows.by_slot(part)]
        return parts if self._full else [row] if parts else []

    def _could_run(self, job: Job) -> bool:
        if self._chosen is None:
            return True
        hosts = job.record["shape"]["on"]
        ours = (each for each in self._instances if each.queue in job.view["partition"].split(","))
        return any(not hosts or each.host.name in hosts for each in ours)

    def _layout(self, width: int) -> Layout:
        flags = {key for key, _ in self._given.pairs}
        return Layout(flags | {"roles"} if "t" in self.grouping else flags, width)

    def _by_instance(self, running: list[Row]) -> Iterator[tuple[Instance, list[Row]]]:
        by_name: dict[str, list[Row]] = {}
        for row in running:
            by_name.setdefault(row.queue, []).append(row)
        for each in self._instances:
            if each.name in by_name or "ne" not in self._given:
                yield each, by_name.get(each.name, [])

    def _resources(self, instance: Instance) -> Iterator[tuple[str, str, str]]:
        if "F" in self._given:
            for level, offers in (("h", instance.host.offers), ("q", instance.offers)):
                yield from queues.resources(self._site, offers, level, self._given.listed("F"))

    def summary(self) -> list[str]:
        found = queues.summaries(self._instances)
        if "xml" in self._given:
            return document(
                "job_info", "qstat/qstat", (x for each in found for x in each.element())
            )
        return [*queues.SUMMARY_HEADING, *(each.line() for each in found)]

    def in_text(self) -> Iterator[str]:
        running, others = self._rows()
        if self._full:
            yield from self._queues_in_text(running, others)
        elif running or others:
            layout = self._layout(rows.queue_width(row.queue for row in running))
            yield from layout.heading()
            yield from (line for row in (*running, *others) for line in layout.lines(row))

    def _queues_in_text(self, running: list[Row], others: list[Row]) -> Iterator[str]:
        layout, width = self._layout(0), rows.queue_width(each.name for each in self._instances)
        for place, (instance, own) in enumerate(self._by_instance(running)):
            yield from [queues.heading(width)] * (place == 0)
            yield from ("-" * (width + 51), queues.line(instance, width))
            if "explain" in self._given and instance.host.node["reason"]:
                yield f"\t{printable(instance.host.node['reason'])}"
            for kind, name, value in self._resources(instance):
                yield f"\t{kind}:{name}={printable(value)}"
            yield from (line for row in own for line in layout.lines(row))
        for title, live in ((_PENDING, True), (_FINISHED, False)):
            if lines := [x for row in others if row.job.is_live == live for x in layout.lines(row)]:
                yield from ("", "#" * (width + 46), title, "#" * (width + 46), *lines)

    def in_xml(self) -> list[str]:
        running, others = self._rows()
        layout, first = self._layout(not self._full), []
        for instance, own in self._by_instance(running) if self._full else ():
            lines = queues.description(instance)
            for kind, name, value in self._resources(instance):
                lines.append(leaf("resource", value, name=name, type=kind))
            first += branch("Queue-List", lines + [x for row in own for x in layout.element(row)])
        if not self._full:
            first = [line for row in running for line in layout.element(row)]
        second = (line for row in others for line in layout.element(row))
        return document(
            "job_info", "qstat/qstat", branch("queue_info", first) + branch("job_info", second)
        )


_STATE = r"h[uosdja]?|[prsza]"


def _states_of(job: Job) -> set[str]:
    """The values of -s that select it."""
    if job.runs or not job.is_live:
        return {job.view["state"][0], "a"} if job.runs else {"z"}
    holds = {
        "hu": job.record["held"] and not job.in_error and not job.record["locked"],
        **dict.fromkeys(("ho", "hs"), job.record["locked"]),
        "hj": job.awaited(False),
        "hd": job.awaited(True),
        "ha": (job.view["begin"] or 0) > time.time(),
    }
    found = {name for name, applies in holds.items() if applies}
    return {"p", "a", *found, *["h"] * bool(found)}
