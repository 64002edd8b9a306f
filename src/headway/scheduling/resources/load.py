"""The value of an attribute on a host, from the configuration, load reports and what runs there."""

from contextlib import suppress
from typing import Any

from headway.model.errors import Invalid
from headway.model.nodes import Scalar
from headway.scheduling.resources.amounts import BUILT_IN, CPUS, UNBOUNDED, shown
from headway.scheduling.resources.attributes import RELATIONS, Attribute, Catalog, Requirement
from headway.scheduling.resources.hosts import Host

_UNSCORED = 9999.0

_TOPOLOGY = ("sockets", "cores_per_socket", "threads_per_core")


class Gauge:
    """Reads attributes off hosts, for requirements, thresholds and the load formula."""

    def __init__(self, catalog: Catalog, pool: Host, decay: float) -> None:
        self.catalog = catalog
        self.pool = pool
        self.decay = decay

    def reported(self, host: Host, attribute: Attribute, now: float | None) -> Scalar | None:
        """Scaled, and with `now` also adjusted for jobs too new to show in it."""
        value: Any = None
        if attribute.name in host.load:
            with suppress(Invalid):  # a sensor may say anything
                value = attribute.read(host.load[attribute.name])
        if value is not None and attribute.numeric and host is not self.pool:
            value *= host.settings.scaling.get(attribute.name, 1)
            if now is not None and (step := self.catalog.adjustments.get(attribute.name)):
                step *= self._new_cpus(host, now)
                if attribute.name.startswith("np_"):
                    step /= max(host.hardware.cpus, 1)
                value += step if ">" in attribute.relation else -step
        result: Scalar | None = value
        return result

    def _new_cpus(self, host: Host, now: float) -> float:
        return sum(
            use[CPUS][1] * min(1, 1 - (now - run.start) / self.decay)
            for run, use in host.bookings.items()
            if self.decay and now - run.start < self.decay
        )

    def configured(self, host: Host, attribute: Attribute) -> Scalar | None:
        name = attribute.name
        if host is self.pool:
            return self.catalog.cluster.get(name)
        if name in host.settings.values:
            return host.settings.values[name]
        hardware = host.hardware
        if name == "gpu_model":
            return hardware.gpus[0].model if hardware.gpus else None
        facts: dict[str, Scalar | None] = {
            "hostname": host.name,
            "num_proc": hardware.cpus,
            "mem_total": hardware.memory or None,
            "features": None if name in self.catalog.cluster else "",
        }
        return facts.get(name)

    def value(
        self, host: Host, attribute: Attribute, now: float | None = None, booked: bool = True
    ) -> Scalar | None:
        """The one that counts. For a consumable it is what remains, unless `booked` is false."""
        values: list[Scalar | None] = []
        for level in (self.pool, host):
            value = self.configured(level, attribute)
            if value is not None and attribute.consumable and booked:
                value = max(0, level.free[self.catalog.indexes[attribute.name]])
            values.append(value)
            is_declared = value is not None and attribute.name in _TOPOLOGY
            if attribute.name != "num_proc" and not is_declared:  # not what it has, then
                values.append(self.reported(level, attribute, now))
        known = [value for value in values if value is not None]
        return attribute.strictest(known) if known else None

    def meets(self, host: Host, requirement: Requirement, now: float) -> bool:
        value = self.value(host, requirement.attribute, now, booked=False)
        return value is not None and requirement.holds(value)

    def could_meet(self, host: Host, requirement: Requirement) -> bool:
        """Whatever its load may become."""
        attribute = requirement.attribute
        levels = [self.configured(level, attribute) for level in (self.pool, host)]
        if known := [value for value in levels if value is not None]:
            return requirement.holds(attribute.strictest(known))
        if attribute.name == "arch" and "arch" in host.load:
            return requirement.holds(host.load["arch"])
        return attribute.reported or host.settings.sensors

    def alarm(self, host: Host, now: float) -> str:
        for name, threshold in host.settings.thresholds.items():
            attribute = self.catalog.known[name]
            value = self.value(host, attribute, now, booked=False)
            if value is None:
                return f"{name} has a threshold but no value"
            if RELATIONS[attribute.relation](value, threshold):
                text = f"{value:g}" if isinstance(value, float) else value
                return f"{name} is {text}, and its threshold is {threshold}"
        return ""

    def score(self, host: Host, now: float) -> float:
        total = 0.0
        for name, weight in self.catalog.formula:
            value: Scalar | None = 1
            if name in BUILT_IN:
                value = shown(name, host.free[self.catalog.indexes[name]])
            elif name:
                value = self.value(host, self.catalog.known[name], now)
            if value is None:
                return _UNSCORED
            total += weight * float(value)
        return total

    def ceiling(self, host: Host, now: float) -> dict[int, int]:
        """The consumables of which a report offers only so much."""
        ceiling = {}
        for index in range(len(BUILT_IN), len(self.catalog.resources)):
            value = self.reported(host, self.catalog.known[self.catalog.resources[index]], now)
            if value is not None:
                ceiling[index] = int(max(0.0, min(float(value), UNBOUNDED)))
        return ceiling
