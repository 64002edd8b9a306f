"""The cluster in Grid Engine's terms. Each part is fetched when it is first needed."""

from __future__ import annotations

from functools import cached_property

from headway.client.wire import Connection
from headway.compat.gridengine import values
from headway.compat.gridengine.complexes import LIMITS, Complex, Complexes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable
    from typing import Any

    from headway.compat.gridengine.complexes import Value
    from headway.protocol.typed.drafts import Shape
    from headway.protocol.typed.views import Attributes, NodeView, PartitionView


_LAYOUTS: dict[str, Shape] = {"smp": {"nodes": 1}, "mpi": {"spread": "fill"}}
_ARCHES = {"x86_64": "amd64", "aarch64": "arm64", "i686": "x86", "ppc64le": "ppc64el"}
_STATES = {"overloaded": "a", "unreachable": "au", "draining": "d", "drained": "d", "down": "adu"}


class Host:
    """An execution host: a node that has CPUs."""

    def __init__(self, node: NodeView) -> None:
        self.node = node
        self.name: str = node["name"]
        self.slots: int = node["cpus"]
        self.used: int = node["cpus"] - node["free_cpus"]
        self.state = _STATES.get(node["state"], "")
        self.offers: dict[str, Value] = dict(node["attributes"])
        if machine := node["attributes"].get("arch"):
            self.offers["arch"] = f"lx-{_ARCHES.get(machine, machine)}"


class Instance:
    """A queue on one host."""

    def __init__(self, partition: PartitionView, host: Host) -> None:
        self.queue: str = partition["name"]
        self.host = host
        self.name = f"{self.queue}@{host.name}"
        self._partition = partition

    @cached_property
    def offers(self) -> dict[str, Value]:
        """What belongs to the queue, and not to its host."""
        node = self.host.node
        offers: dict[str, Value] = {"qname": self.queue, "slots": node["free_cpus"]}
        offers |= {"gpu": node["free_gpus"]} if node["gpus"] else {}
        offers |= dict.fromkeys(LIMITS, values.INFINITY)
        return offers | {"h_rt": self._partition["max_time"] or values.INFINITY}

    def meets(self, resource: Complex, asked: Value) -> bool:
        """For what belongs to the queue, if its host were idle."""
        if isinstance(asked, str):
            return values.pattern(asked)(self.queue)
        offers = self.offers | {"slots": self.host.slots, "gpu": self.host.node["gpus"]}
        return resource.name == "exclusive" or asked <= float(offers[resource.name])


class Site:
    """The queues, hosts, resources and parallel environments that a command can name."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection

    @cached_property
    def settings(self) -> dict[str, Any]:
        settings: dict[str, Any] = self.connection.ask("config")["settings"]
        return settings

    @cached_property
    def attributes(self) -> Attributes:
        return self.connection.ask("attributes")

    @cached_property
    def complexes(self) -> Complexes:
        return Complexes(self.attributes["attributes"])

    @cached_property
    def partitions(self) -> dict[str, PartitionView]:
        return {each["name"]: each for each in self.connection.ask("partitions")["partitions"]}

    @cached_property
    def hosts(self) -> dict[str, Host]:
        """Execution hosts; a login node is none."""
        nodes = sorted(self.connection.ask("nodes")["nodes"], key=lambda node: node["name"])
        return {node["name"]: Host(node) for node in nodes if node["cpus"]}

    @cached_property
    def instances(self) -> list[Instance]:
        return [
            Instance(partition, self.hosts[name])
            for _, partition in sorted(self.partitions.items())
            for name in sorted(partition["nodes"])
            if name in self.hosts
        ]

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each partition's nodes are a host group too."""
        groups = {f"@{name}": each["nodes"] for name, each in self.partitions.items()}
        return {"@allhosts": list(self.hosts), **groups}

    @cached_property
    def environments(self) -> dict[str, Shape]:
        """Parallel environments, each with the fields that it gives a job's shape."""
        layouts: dict[str, Shape] = self.settings["layouts"]
        return _LAYOUTS | layouts

    def queues_named(self, text: str) -> list[str]:
        return list(filter(values.pattern(text.partition("@")[0] or "*"), self.partitions))

    def instances_named(self, texts: Iterable[str]) -> list[Instance]:
        """By `queue`, `queue@host` or `queue@@group`; any part may be a pattern."""
        found: set[str] = set()
        for text in texts:
            where = text.partition("@")[2] or "*"
            if where.startswith("@"):
                groups = filter(values.pattern(where), self.groups)
                hosts = {name for group in groups for name in self.groups[group]}
            else:
                matches = values.pattern(where.lower())
                hosts = {name for name in self.hosts if matches(name.lower())}
            found |= {f"{queue}@{host}" for queue in self.queues_named(text) for host in hosts}
        return [each for each in self.instances if each.name in found]

    def meeting(self, instances: Iterable[Instance], lists: Iterable[str]) -> list[Instance]:
        """Those that meet the values of some `-l` options."""
        asked = {resource: value for resource, (value, _) in self.complexes.read(lists).items()}
        suited = self.suiting({each: value for each, value in asked.items() if each.attribute})
        own = [(each, value) for each, value in asked.items() if not each.attribute]
        return [
            each
            for each in instances
            if each.host.name in suited and all(each.meets(*pair) for pair in own)
        ]

    def requirement(self, resource: Complex, value: Value) -> str:
        if resource.name != "arch":
            return resource.requirement(value)
        matches = values.pattern(str(value))  # nodes report x86_64 for lx-amd64
        hosts = (each for each in self.hosts.values() if matches(str(each.offers.get("arch", ""))))
        machines = sorted({each.node["attributes"].get("arch", "") for each in hosts} - {""})
        return f"arch={'|'.join(machines) or value}"

    def suiting(self, asked: dict[Complex, Value]) -> set[str]:
        """The hosts that, by the scheduler's own judgement, have these values of attributes."""
        require = [self.requirement(resource, value) for resource, value in asked.items()]
        return set(self.connection.ask("suits", require=require)["nodes"])
