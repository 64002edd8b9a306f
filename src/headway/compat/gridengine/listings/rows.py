"""The rows that qstat and qhost list: which there are, and how each is written."""

from __future__ import annotations

import os
import time

from headway.compat.gridengine import values
from headway.compat.gridengine.jobs import Job, word
from headway.compat.gridengine.listings.markup import branch, leaf, leaves
from headway.model import indices
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator

    from headway.model.indices import Range
    from headway.protocol.typed.records import SliceRecord

DEPARTMENT = "defaultdepartment"


class Row:
    """`role` is MASTER or SLAVE where slots are listed one by one."""

    def __init__(self, job: Job, tasks: str = "", held: SliceRecord | None = None) -> None:
        self.job = job
        self.tasks = tasks
        self.queue = f"{job.view['partition']}@{held['node']}" if held else job.queue
        self.slots = job.slots_of([held]) if held else job.slots
        self.role = ""
        self.repeats = False  # the row before it is of the same job and queue

    @property
    def time(self) -> float:
        view = self.job.view
        return (self.job.runs and view["started_at"]) or view["submitted_at"]


def rows_of(job: Job, each_task: bool = False) -> Iterator[Row]:
    """An array has a row for each running task, and one for each state that the others are in."""
    if not job.is_array:
        yield Row(job)
        return
    if not job.is_live:
        yield Row(job, values.ranges_text(job.indices, job.step))
        return
    alike: dict[str, tuple[Job, list[Range]]] = {job.state: (job, list(job.waiting))}
    for task in job.parts:
        assert task.index is not None
        if task.runs:
            yield Row(task, str(task.index))
        else:
            alike.setdefault(task.state, (task, []))[1].append((task.index, task.index, 1))
    for _, (example, ranges) in sorted(alike.items(), reverse=True):
        if each_task:
            yield from (Row(example, str(each)) for each in indices.members(tuple(sorted(ranges))))
        elif ranges:
            yield Row(example, values.ranges_text(ranges, job.step))


def by_host(row: Row) -> list[Row]:
    return [Row(row.job, row.tasks, held) for held in row.job.slices]


def by_slot(row: Row) -> Iterator[Row]:
    """For a row of `by_host`. As the script is no task, a parallel job has a SLAVE in each slot."""
    is_master = row.queue == row.job.queue
    parallel = "pe" in row.job.facts or row.job.slots > 1
    for place, role in enumerate(["MASTER"] * is_master + ["SLAVE"] * row.slots * parallel):
        each = Row(row.job, row.tasks)
        each.queue, each.slots, each.role, each.repeats = row.queue, 1, role, place > 0
        yield each


def queue_width(names: Iterable[str]) -> int:
    """SGE_LONG_QNAMES sets it; -1 fits the longest name."""
    asked = values.integer(os.environ.get("SGE_LONG_QNAMES", "30")) or 30
    return max([30, *map(len, names)]) if asked < 0 else min(max(asked, 10), 500)


class Layout:
    """`flags` may hold ext, urg, pri, r and roles. With a `width` of 0 no queue is shown."""

    def __init__(self, flags: Container[str], width: int) -> None:
        self._flags, self._width = flags, width

    def _having(self, *parts: tuple[str, str]) -> str:
        """The texts that have no flags, or one that is set."""
        wanted = (text for flags, text in parts if self._any(flags))
        return "".join(wanted)

    def _any(self, flags: str) -> bool:
        return not flags or any(flag in self._flags for flag in flags.split())

    def heading(self) -> list[str]:
        line = self._having(
            ("", "job-ID  prior   "),
            ("urg pri", "nurg    "),
            ("pri", "npprior "),
            ("ext pri", "ntckts  "),
            ("urg", "urg      rrcontr  wtcontr  dlcontr  "),
            ("pri", " ppri "),
            ("", "name       user         "),
            ("ext", "project          department "),
            ("", "state " if self._any("ext") else "state submit/start at     "),
            ("urg", " deadline           "),
            ("ext", "cpu        mem     io      tckts ovrts otckt ftckt stckt share "),
            ("", f"{'queue':{self._width}} {'master' if self._any('roles') else 'slots'} "),
            ("", "ja-task-ID "),
            ("t", "task-ID state cpu        mem     io      stat failed "),
        )
        return [line, "-" * (len(line) - 1)]

    def lines(self, row: Row) -> list[str]:
        start = self._start(row)
        queue = f"{row.queue:{self._width}.{self._width}} " if self._width else ""
        amount = f"{row.role:6}" if self._any("roles") else f"{row.slots:5}"
        line = f"{' ' * len(start) if row.repeats else start}{queue}{amount} {row.tasks or ' ' * 7}"
        return [line, *(_requests(row.job) if self._any("r") and not row.repeats else ())]

    def _start(self, row: Row) -> str:
        job = row.job
        when = time.strftime("%m/%d/%Y %H:%M:%S ", time.localtime(row.time))
        start = f"{job.id:7} {job.priority:7.5f} "
        names = f"{word(job.name):10.10} {word(job.user):12.12} "
        if not self._any("ext urg pri"):
            return f"{start}{names}{job.state:5} {when}"
        days, rest = divmod(job.view["cpu_seconds"], 86400)
        use = f"{days:.0f}:{values.clock_text(rest)} {0:7.5f} {0:7.5f}" if job.runs else ""
        return self._having(
            ("", start),
            ("urg pri", "0.00000 "),
            ("pri", f"{job.priority:7.5f} "),
            ("ext pri", "0.00000 "),
            ("urg", f"{0:8} " * 4),
            ("pri", f"{job.view['priority']:5} "),
            ("", names),
            ("ext", f"{word(job.facts.get('P', 'NA')):16.16} {DEPARTMENT:10.10} "),
            ("", f"{job.state:5} {'' if self._any('ext') else when}"),
            ("urg", " " * 20),
            ("ext", f"{use:26} {f'{0:5} ' * 5}0.00  "),
        )

    def element(self, row: Row) -> list[str]:
        job, extended = row.job, self._any("ext")
        when = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(row.time))
        lines = leaves(JB_job_number=job.id, JAT_prio=f"{job.priority:.5f}")
        lines += leaves(JAT_ntix="0.00000") if extended else []
        lines += leaves(JB_priority=job.view["priority"]) if self._any("pri") else []
        lines += leaves(JB_name=job.name, JB_owner=job.user)
        if extended:
            lines += leaves(JB_project=job.facts.get("P", ""), JB_department=DEPARTMENT)
        lines += leaves(state=job.state)
        lines.append(leaf("JAT_start_time" if job.runs else "JB_submission_time", when))
        if extended and job.runs:
            cpu = f"{job.view['cpu_seconds']:.5f}"
            lines += leaves(cpu_usage=cpu, mem_usage="0.00000", io_usage="0.00000")
        if extended:
            lines += leaves(tickets=0, JB_override_tickets=0, JB_jobshare=job.facts.get("js", 0))
            lines += leaves(otickets=0, ftickets=0, stickets=0, JAT_share="0.00000")
        lines += leaves(queue_name=row.queue if self._width else None, master=row.role or None)
        lines += leaves(slots=row.slots, tasks=row.tasks or None)
        lines += _requests_in_xml(job) if self._any("r") else []
        state = "running" if job.runs else "pending" if job.is_live else "zombie"
        return branch("job_list", lines, state=state)


def _lists(job: Job) -> Iterator[tuple[str, str, list[str]]]:
    """Heading, tag and items."""
    for key, heading, tag in (
        ("q", "Hard requested queues", "hard_req_queue"),
        ("soft q", "Soft requested queues", "soft_req_queue"),
        ("masterq", "Master task hard requested queues", "master_hard_req_queue"),
    ):
        yield heading, tag, job.facts.get(key, "").split(",")
    for key, heading, tag in (
        ("hold_jid", "Predecessor Jobs", "predecessor_jobs"),
        ("hold_jid_ad", "Predecessor Array Jobs", "ad_predecessor_jobs"),
    ):
        yield f"{heading} (request)", f"{tag}_req", job.facts.get(key, "").split(",")
        yield heading, tag, list(map(str, job.awaited(key == "hold_jid_ad")))


def _requests(job: Job) -> Iterator[str]:
    lines = [f"Full jobname:     {job.name}", *[f"Master Queue:     {job.queue}"] * job.runs]
    if environment := job.facts.get("pe"):
        lines.append(f"Requested PE:     {environment}")
        lines += [f"Granted PE:       {environment.rpartition(' ')[0]} {job.slots}"] * job.runs
    for key, heading, urgency in (("l", "Hard", " (0.000000)"), ("soft l", "Soft", "")):
        asked = values.assignments(job.facts.get(key, ""))
        first, *others = [f"{name}={value}{urgency}" for name, value in asked] or [""]
        lines += [f"{heading} Resources:   {first}", *(" " * 18 + each for each in others)]
    lines += [f"{heading}: {', '.join(items)}" for heading, _, items in _lists(job) if any(items)]
    return (" " * 7 + printable(line) for line in [*lines, "Binding:          NONE"])


def _requests_in_xml(job: Job) -> list[str]:
    lines = leaves(full_job_name=job.name)
    if "pe" in job.facts:
        name, _, count = job.facts["pe"].rpartition(" ")
        lines.append(leaf("requested_pe", count, name=name))
        lines += [leaf("granted_pe", job.slots, name=name)] * job.runs
    for name, value in values.assignments(job.facts.get("l", "")):
        lines.append(leaf("hard_request", value, name=name, resource_contribution="0.000000"))
    for name, value in values.assignments(job.facts.get("soft l", "")):
        lines.append(leaf("soft_request", value, name=name))
    lines += [leaf(tag, item) for _, tag, items in _lists(job) for item in items if item]
    return lines + leaves(binding="NONE")
