"""What goes with each heartbeat: built-in load values, sensors' values, and the use of cards."""

import asyncio
import contextlib
import os
import shutil
import threading
from collections.abc import Callable

import psutil

from headway.agent import tree
from headway.agent.hardware import gpus, topology
from headway.agent.hardware.devices import Device
from headway.agent.hardware.sensors import Sensor
from headway.model.config import GpusConfig
from headway.model.nodes import CardUse, Load, Scalar
from headway.protocol.home import host_name

_FIRST_READING_SECONDS = 1.0


def built_in() -> dict[str, Scalar]:
    """These describe the whole machine, even if the node was given only a part of it."""
    processors = os.cpu_count() or 1
    values: dict[str, Scalar] = {
        "arch": os.uname().machine,
        "num_proc": processors,
        **topology.summary(frozenset(os.sched_getaffinity(0))),
        "cpu": psutil.cpu_percent(),
    }
    short, medium, long = os.getloadavg()
    for name, load in (("short", short), ("medium", medium), ("long", long), ("avg", medium)):
        values[f"load_{name}"] = round(load, 3)
        values[f"np_load_{name}"] = round(load / processors, 3)
    names = (b"MemTotal", b"MemAvailable", b"SwapTotal", b"SwapFree")
    memory, memory_free, swap, swap_free = tree.kilobyte_fields("/proc/meminfo", *names)
    for name, total, free in (
        ("mem", memory, memory_free),
        ("swap", swap, swap_free),
        ("virtual", memory + swap, memory_free + swap_free),
    ):
        values |= {f"{name}_total": total, f"{name}_free": free, f"{name}_used": total - free}
    return values


class Gauges:
    """Slow sources are read in the background, so a heartbeat carries their previous reading."""

    def __init__(
        self, node: str, devices: list[Device], supervisors: Callable[[], set[int]]
    ) -> None:
        self._hosts = (node, host_name())
        self._devices = [each for each in devices if each.read]
        self._supervisors = supervisors
        self.tolerated: int = GpusConfig().foreign_memory
        self._sensors: dict[str, tuple[Sensor, asyncio.Task[None]]] = {}
        self._cards: tuple[CardUse, ...] = ()
        self._reader: threading.Thread | None = None

    def configure(self, commands: tuple[str, ...], environment: dict[str, str]) -> None:
        for command in self._sensors.keys() - set(commands):
            self._sensors.pop(command)[1].cancel()
        for command in commands:
            if command not in self._sensors:
                sensor = Sensor(command, self._hosts, environment)
                self._sensors[command] = (sensor, asyncio.create_task(sensor.keep()))

    def read(self, tmp: str, spool: str) -> Load:
        disks = {}
        for path in (spool, tmp):
            with contextlib.suppress(OSError):
                disks[path] = shutil.disk_usage(path).free
        values = built_in()
        with contextlib.suppress(OSError):  # the health check tells of that
            values["tmp_total"] = shutil.disk_usage(tmp).total
        cluster_values: dict[str, Scalar] = {}
        for sensor, _ in self._sensors.values():
            values |= sensor.values
            cluster_values |= sensor.cluster_values
            sensor.prompt()
        if self._devices and not (self._reader and self._reader.is_alive()):
            is_first = self._reader is None
            # A daemon thread, since a hung driver must not keep the agent from exiting.
            self._reader = threading.Thread(
                target=self._read_cards, args=(self._supervisors(),), daemon=True
            )
            self._reader.start()
            if is_first:  # or the first jobs could go to a card that is lost or busy
                self._reader.join(_FIRST_READING_SECONDS)
        return Load(values, cluster_values, self._cards, disks)

    def _read_cards(self, supervisors: set[int]) -> None:
        def is_ours(pid: int) -> bool:
            return tree.descends_from(pid, supervisors)

        self._cards = tuple(gpus.use_of(each, is_ours, self.tolerated) for each in self._devices)
