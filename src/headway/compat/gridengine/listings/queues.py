"""Queues and their resources, as `qstat -f`, `qstat -g c` and qhost show them."""

from __future__ import annotations

from headway.compat.gridengine.listings.markup import branch, leaves
from headway.compat.gridengine.site import Host, Instance, Site

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from headway.compat.gridengine.complexes import Value

QUEUE_TYPE = "BIP"  # batch, interactive and parallel
SUMMARY_HEADING = [
    "CLUSTER QUEUE                   CQLOAD   USED    RES  AVAIL  TOTAL aoACDS  cdsuE  ",
    "-" * 80,
]


def reserved(host: Host) -> int:
    return host.slots if host.node["reservation"] is not None else 0


def slots_text(host: Host) -> str:
    return f"{reserved(host)}/{host.used}/{host.slots}"


def heading(width: int) -> str:
    return f"{'queuename':{width}} qtype resv/used/tot. load_avg arch          states"


def line(instance: Instance, width: int) -> str:
    host = instance.host
    load = f"{host.offers['load_avg']:.2f}" if "load_avg" in host.offers else "-NA-"
    start = f"{instance.name:{width}.{width}} {QUEUE_TYPE:5} {slots_text(host):14}"
    return f"{start} {load:8} {host.offers.get('arch', '-NA-'):13} {host.state}"


def description(instance: Instance) -> list[str]:
    host = instance.host
    load = f"{host.offers['load_avg']:.5f}" if "load_avg" in host.offers else None
    return [
        *leaves(name=instance.name, qtype=QUEUE_TYPE, slots_used=host.used),
        *leaves(slots_resv=reserved(host), slots_total=host.slots, load_avg=load),
        *leaves(arch=host.offers.get("arch"), state=host.state or None),
    ]


def resources(
    site: Site, offers: dict[str, Value], level: str, names: Iterable[str] = ()
) -> Iterator[tuple[str, str, str]]:
    """Kind, name and value, of all or of those named. The kind is `level` and one of l, f and c."""
    wanted = {site.complexes.find(name).name for name in names}
    for name, value in offers.items():
        if name in wanted or not wanted:
            resource, own = site.complexes.find(name), level
            if name in site.attributes["cluster"] and site.attributes["cluster"][name] == value:
                own = "g"
            fixed = level == "q" or not resource.is_reported
            kind = "c" if resource.consumable else "f" if fixed else "l"
            yield own + kind, name, resource.text(value)


class Summary:
    """One cluster queue."""

    def __init__(self, name: str, hosts: list[Host]) -> None:
        loads = [
            (each.slots, each.offers["np_load_avg"])
            for each in hosts
            if "np_load_avg" in each.offers
        ]
        weight = sum(slots for slots, _ in loads)
        self.name = name
        self.load = sum(slots * float(load) for slots, load in loads) / weight if weight else None
        self.counts = {
            "used": sum(each.used for each in hosts),
            "resv": sum(map(reserved, hosts)),
            "available": sum(h.slots - h.used for h in hosts if not h.state and not reserved(h)),
            "total": sum(each.slots for each in hosts),
            "temp_disabled": sum(each.slots for each in hosts if each.state == "a"),
            "manual_intervention": sum(each.slots for each in hosts if each.state.strip("a")),
        }

    def line(self) -> str:
        load = "-NA-" if self.load is None else f"{self.load:.2f}"
        return f"{self.name:30.30} {load:>7} " + "".join(f"{n:6} " for n in self.counts.values())

    def element(self) -> list[str]:
        load = None if self.load is None else f"{self.load:.5f}"
        return branch("cluster_queue_summary", leaves(name=self.name, load=load, **self.counts))


def summaries(instances: Iterable[Instance]) -> list[Summary]:
    by_queue: dict[str, list[Host]] = {}
    for each in instances:
        by_queue.setdefault(each.queue, []).append(each.host)
    return [Summary(name, hosts) for name, hosts in by_queue.items()]
