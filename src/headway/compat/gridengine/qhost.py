"""`qhost`."""

from __future__ import annotations

from headway.compat.entry import connect
from headway.compat.gridengine import jobs, values
from headway.compat.gridengine.command import Failure, GridEngineTable, complain, no_operands, show
from headway.compat.gridengine.listings import queues, rows
from headway.compat.gridengine.listings.markup import branch, document, leaf
from headway.compat.gridengine.listings.rows import Layout, Row
from headway.compat.gridengine.site import Host, Site
from headway.compat.options import Given, honoured
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

__all__ = ["TABLE", "complain", "main"]

TABLE = GridEngineTable(
    "qhost",
    "[OPTION...]",
    [
        honoured("-F", "[NAME,...]", "Add these resources, or all."),
        honoured("-h", "HOST,...", "Only these hosts."),
        honoured("-j", "", "Add the running jobs."),
        honoured("-l", "NAME=VALUE,...", "Only the hosts that offer this."),
        honoured("-ncb", "", "Leave out sockets, cores and threads."),
        honoured("-q", "", "Add the queues."),
        honoured("-u", "USER,...", "As -j, for these users."),
        honoured("-xml", "", "Print XML."),
    ],
)
# By the name in XML: the heading, and the format.
_COLUMNS = {
    "arch_string": ("ARCH", "<12"),
    "num_proc": ("NCPU", ">4"),
    "m_socket": ("NSOC", ">4"),
    "m_core": ("NCOR", ">4"),
    "m_thread": ("NTHR", ">4"),
    "load_avg": ("LOAD", ">5"),
    "mem_total": ("MEMTOT", ">7"),
    "mem_used": ("MEMUSE", ">7"),
    "swap_total": ("SWAPTO", ">7"),
    "swap_used": ("SWAPUS", ">7"),
}


def main(argv: list[str]) -> int:
    given = TABLE.parse(argv)
    if "h" in given:  # as in -h n1 n2
        given = Given([*given.pairs, *(("h", each) for each in given.operands)])
    no_operands(given)
    listing = Listing(given, Site(connect("qhost")))
    show(listing.in_xml() if "xml" in given else listing.in_text())
    return 0


class Listing:
    """In place of a host, None stands for `global`."""

    def __init__(self, given: Given, site: Site) -> None:
        self._given, self._site = given, site
        self._columns = [name for name in _COLUMNS if "ncb" not in given or name[:2] != "m_"]
        for name in given.listed("h"):
            if name != "global" and name not in site.hosts:
                raise Failure(f'error: can\'t resolve hostname "{name[:60]}"')
        hosts = [
            each
            for each in site.hosts.values()
            if "h" not in given or each.name in given.listed("h")
        ]
        if "l" in given:
            suited = {each.host for each in site.meeting(site.instances, given.every("l"))}
            hosts = [each for each in hosts if each in suited]
        self._hosts: list[Host | None] = [None, *hosts] if hosts or "l" not in given else []
        self._rows: dict[str, list[Row]] = {}
        if "j" in given or "u" in given:
            running = jobs.listed(
                site.connection, select={"states": ["running", "suspended"]}, tasks=True
            )
            for job in jobs.owned(running, given.listed("u") or ["*"]):
                for row in rows.by_host(Row(job, "" if job.index is None else str(job.index))):
                    self._rows.setdefault(row.queue, []).extend(rows.by_slot(row))

    def _values(self, host: Host | None) -> dict[str, str]:
        found = {}
        if host:
            sizes = {name: host.offers.get(name) for name in _COLUMNS if name[:3] in ("mem", "swa")}
            sizes["mem_total"] = host.node["memory"]
            found = {n: values.size_text(float(v), 1) for n, v in sizes.items() if v is not None}
            found |= dict.fromkeys(("num_proc", "m_core", "m_thread"), str(host.slots))
            found["m_socket"] = "1"  # a node is known only by its number of CPUs
            found["arch_string"] = str(host.offers.get("arch", "-"))
            if "load_avg" in host.offers:
                found["load_avg"] = f"{host.offers['load_avg']:.2f}"
        return {name: found.get(name, "-") for name in self._columns}

    def _resources(self, host: Host | None) -> list[tuple[str, str, str]]:
        if "F" not in self._given:
            return []
        offers = host.offers if host else self._site.attributes["cluster"]
        return list(queues.resources(self._site, offers, "h", self._given.listed("F")))

    def _queues(self, host: Host | None) -> Iterator[tuple[str, list[Row]]]:
        for name in sorted(host.node["partitions"]) if host else ():
            yield name, self._rows.get(f"{name}@{host and host.name}", [])

    def in_text(self) -> Iterator[str]:
        def line(name: str, cells: dict[str, str]) -> str:
            return " ".join([f"{name:23}", *(format(cells[c], _COLUMNS[c][1]) for c in cells)])

        heading = line("HOSTNAME", {name: _COLUMNS[name][0] for name in self._columns})
        yield from [heading, "-" * len(heading)] if self._hosts else ()
        layout = Layout({"roles"}, 0 if "q" in self._given else 10)
        headed = "q" in self._given
        for host in self._hosts:
            yield line(host.name if host else "global", self._values(host))
            for place, (kind, name, value) in enumerate(self._resources(host)):
                start = "    Host Resource(s):      " if self._given["F"] and not place else "   "
                yield f"{start}{kind}:{name}={printable(value)}"
            for queue, own in self._queues(host):
                if host and "q" in self._given:
                    slots = queues.slots_text(host)
                    yield f"   {queue:20} {queues.QUEUE_TYPE:5} {slots:13} {host.state}"
                if own and not headed:
                    headed = True
                    yield from ("   " + each for each in layout.heading())
                yield from ("   " + each for row in own for each in layout.lines(row))

    def in_xml(self) -> list[str]:
        lines = []
        for host in self._hosts:
            inner = [leaf("hostvalue", v, "'", name=n) for n, v in self._values(host).items()]
            for kind, name, value in self._resources(host):
                inner.append(leaf("resourcevalue", value, "'", name=name, dominance=kind))
            for queue, own in self._queues(host):
                inner += _queue_element(queue, host) if host and "q" in self._given else []
                inner += (line for row in own for line in _job_element(row))
            lines += branch("host", inner, "'", name=host.name if host else "global")
        return document("qhost", "qhost/qhost", lines)


def _queue_element(queue: str, host: Host) -> list[str]:
    told = {
        "qtype_string": queues.QUEUE_TYPE,
        "slots_used": host.used,
        "slots": host.slots,
        "slots_resv": queues.reserved(host),
        "state_string": host.state,
    }
    lines = (leaf("queuevalue", value, "'", qname=queue, name=name) for name, value in told.items())
    return branch("queue", lines, "'", name=queue)


def _job_element(row: Row) -> list[str]:
    job = row.job
    told = {
        "priority": f"'{job.priority:.6f}'",
        "qinstance_name": row.queue,
        "job_name": job.name,
        "job_owner": job.user,
        "job_state": job.state,
        "start_time": int(row.time),
        "pe_master": row.role,
        **({"taskid": row.tasks} if row.tasks else {}),
    }
    lines = (leaf("jobvalue", value, "'", jobid=job.id, name=name) for name, value in told.items())
    return branch("job", lines, "'", name=job.id)
