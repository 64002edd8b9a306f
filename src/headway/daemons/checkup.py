"""What `doctor` looks at. Each check gives what it found and, if that is amiss, how to mend it."""

import os
import platform
import resource
import shutil
import socket
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from typing import Literal, NamedTuple

import psutil

from headway.agent import identity
from headway.agent.hardware import gpus
from headway.client.wire import Connection
from headway.daemons.configuration import read_config
from headway.model.errors import HeadwayError
from headway.model.text import counted
from headway.model.units import format_duration, format_size
from headway.protocol import pidlock
from headway.protocol.home import Home, host_name
from headway.protocol.transport import addresses
from headway.protocol.typed.views import NodeView

_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "cifs",
    "smb",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "fuse",
    "9p",
    "afs",
)
_LITTLE_SPACE = 256 << 20
_MOST_SKEW = 5.0  # seconds
_FEW_INODES = 1000
_FEW_FILES = 4096
_FEW_PROCESSES = 1024
_LITTLE_LOCKED = 64 << 20
_CONNECT_SECONDS = 3.0
_ANSWER_SECONDS = 5.0


class Finding(NamedTuple):
    """A `warning` leaves jobs running, less well; a `problem` keeps them from it."""

    status: Literal["ok", "warning", "problem"]
    found: str
    advice: str = ""


class Checkup:
    """The state of one home on this host, which the checks share."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._agents: dict[str, int | None] = {}  # their pids, by node
        self._controller_pid: int | None = None
        self._unreadable: OSError | None = None
        try:
            self._agents = {name: pidlock.holder(home.node(name)) for name in home.node_names()}
            self._controller_pid = pidlock.holder(home.controller)
        except OSError as error:
            self._unreadable = error
        self._nodes: list[NodeView] = []
        self._skew: float | None = None
        self._trouble: HeadwayError | None = None
        self._listen: list[str] = []
        with self._connection() as connection:
            try:
                self._listen = connection.ask("status")["listen"]
                self._skew = connection.ask("summary")["now"] - time.time()
                known = connection.ask("nodes")["nodes"]
                self._nodes = [node for node in known if node["name"] in self._agents]
            except HeadwayError as error:
                self._trouble = error

    def _connection(self, via: str | None = None) -> closing[Connection]:
        connection = Connection(self._home, patience=0)
        connection.via, connection.silence = via, _ANSWER_SECONDS
        return closing(connection)

    def findings(self) -> Iterator[tuple[str, Finding]]:
        checks: dict[str, Callable[[], Finding]] = {
            "python": self._python,
            "cgroups": self._cgroups,
            "gpus": self._gpus,
            "clock": self._clock,
            "name": self._name,
            "limits": self._limits,
            "home": self._file_system,
            "config": self._config,
            "controller": self._controller,
            "nodes": self._in_service,
        }
        return ((name, check()) for name, check in checks.items())

    def _python(self) -> Finding:
        found = f"{platform.python_implementation()} {platform.python_version()}, {sys.executable}"
        for pid in filter(None, [self._controller_pid, *self._agents.values()]):
            with suppress(psutil.Error):
                theirs = psutil.Process(pid).cmdline()[0]
                if os.path.isabs(theirs) and not os.path.exists(theirs):
                    advice = "Run `headway down` and `headway up`; running jobs go on."
                    return Finding("problem", f"A daemon runs {theirs}, which is gone.", advice)
        return Finding("ok", found)

    def _cgroups(self) -> Finding:
        if self._nodes and all(node["containment"] == "cgroup" for node in self._nodes):
            return Finding("ok", "The kernel enforces memory limits.")
        sampled = "Memory is only sampled, so a job can overshoot its limit for a moment"
        try:
            with open("/sys/fs/cgroup/cgroup.controllers") as file:
                has_memory = "memory" in file.read().split()
        except FileNotFoundError:
            advice = "Boot with systemd.unified_cgroup_hierarchy=1."
            return Finding("warning", f"{sampled}: this machine has no cgroup v2.", advice)
        if not has_memory:
            advice = "Boot with cgroup_enable=memory, or delegate it to this container."
            return Finding("warning", f"{sampled}: there is no memory controller.", advice)
        advice = "Run `headway service install`."
        return Finding("warning", f"{sampled}: no cgroup is delegated to the agent.", advice)

    def _gpus(self) -> Finding:
        vendor, devices = gpus.installed()
        for device in devices:
            if device.read and (fault := device.read().fault):
                advice = "See `dmesg`. The card stays out of service until it answers again."
                return Finding("warning", f"GPU {device.label}: {fault}", advice)
        if not devices and os.path.exists("/proc/driver/nvidia"):
            advice = "If `nvidia-smi` fails too, reinstall the driver or reboot."
            return Finding("problem", "NVIDIA's driver is loaded, but shows no card.", advice)
        for card in (card for node in self._nodes for card in node["cards"] if card["foreign"]):
            advice = "End that program, or raise foreign_memory under [gpus] in headway.toml."
            return Finding("warning", f"GPU {card['id']} takes no jobs: {card['note']}.", advice)
        offered = sum(node["gpus"] for node in self._nodes)
        if self._nodes and offered < len(devices):
            advice = (
                "Unless that is meant, restart the agent without --gpus or a *_VISIBLE_DEVICES."
            )
            return Finding("warning", f"Jobs get {offered} of {len(devices)} GPUs.", advice)
        return Finding("ok", f"{counted(len(devices), 'GPU')} ({vendor})." if devices else "None.")

    def _clock(self) -> Finding:
        if self._skew is None:
            found = "It cannot be compared, as the controller does not answer."
            return Finding("warning", found, "Mend that, and run this again.")
        if abs(self._skew) <= _MOST_SKEW:
            return Finding("ok", f"Within {_MOST_SKEW:g}s of the controller's.")
        side = "behind" if self._skew > 0 else "ahead of"
        found = (
            f"{format_duration(abs(self._skew))} {side} the controller's, so jobs' times are off."
        )
        return Finding("warning", found, "Run `timedatectl set-ntp true` on both machines.")

    def _name(self) -> Finding:
        name = host_name()
        if all(map(addresses.means_this_machine_alone, map(addresses.host_of, self._endpoints()))):
            return Finding("ok", f"{name}; no other machine needs to reach it.")
        try:
            numbers = sorted({str(each[4][0]) for each in socket.getaddrinfo(name, None)})
        except OSError:
            advice = "Add it to DNS, or to /etc/hosts on every node."
            return Finding("warning", f"{name} has no address, so MPI cannot find it.", advice)
        found = f"{name} is {', '.join(numbers)}"
        advice = "Give it the machine's real address in DNS or /etc/hosts."
        if not (public := {each for each in numbers if not addresses.is_loopback(each)}):
            return Finding("warning", f"{found}, which others cannot reach.", advice)
        own = (each.address for some in psutil.net_if_addrs().values() for each in some)
        if public.isdisjoint(each.partition("%")[0] for each in own):
            return Finding("warning", f"{found}, which is not this machine's address.", advice)
        return Finding("ok", f"{found}.")

    def _limits(self) -> Finding:
        """Those of the agent, which jobs inherit; or ours, which it would."""
        pid = next(filter(None, self._agents.values()), 0)
        try:
            files = resource.prlimit(pid, resource.RLIMIT_NOFILE)[1]
            locked = resource.prlimit(pid, resource.RLIMIT_MEMLOCK)[0]
            processes = resource.prlimit(pid, resource.RLIMIT_NPROC)[0]
        except PermissionError:
            return Finding("warning", "The agent's are hidden from you.", "Run this as root.")
        advice = "Run `headway service install` as root, or raise it in /etc/security/limits.conf."
        if files < _FEW_FILES:
            return Finding("warning", f"A job can open at most {files:,} files.", advice)
        if 0 <= processes < _FEW_PROCESSES:
            found = f"A user's jobs can have at most {processes:,} processes and threads."
            return Finding("warning", found, advice)
        if 0 <= locked < _LITTLE_LOCKED and os.path.isdir("/sys/class/infiniband"):
            found = f"A job can lock {format_size(locked)} of memory, too little for InfiniBand."
            return Finding("warning", found, advice)
        most = "any amount" if locked < 0 else format_size(locked)
        return Finding("ok", f"A job can open {files:,} files, and lock {most} of memory.")

    def _file_system(self) -> Finding:
        if self._unreadable:
            found = f"{self._home.path} cannot be read: {self._unreadable.strerror}."
            return Finding("problem", found, "Set HEADWAY_HOME to a directory of your own.")
        path = os.path.realpath(self._home.path)
        while not os.path.exists(path):
            path = os.path.dirname(path)
        mounts = psutil.disk_partitions(all=True)
        around = [
            each for each in mounts if f"{path}/".startswith(f"{each.mountpoint.rstrip('/')}/")
        ]
        kind = max(reversed(around), key=lambda each: len(each.mountpoint)).fstype
        free, elsewhere = shutil.disk_usage(path).free, "Set HEADWAY_HOME to a local disk."
        found = f"{self._home.path} is on {kind}, with {format_size(free)} free"
        if (disk := os.statvfs(path)).f_flag & os.ST_RDONLY:
            return Finding("problem", f"{found}, but read-only.", elsewhere)
        if free < _LITTLE_SPACE:
            return Finding("problem", f"{found}.", "Make room, or shorten history.keep.")
        if disk.f_files and disk.f_favail < _FEW_INODES:  # some file systems count none
            found += f", but room for only {counted(disk.f_favail, 'more file')}."
            return Finding("problem", found, "Delete files there.")
        if disk.f_flag & os.ST_NOEXEC:
            advice = "Mount it without noexec, or set HEADWAY_HOME elsewhere."
            return Finding("warning", f"{found}: `sbatch` and the like cannot run from it.", advice)
        if kind in ("tmpfs", "ramfs"):
            return Finding("warning", f"{found}: a reboot loses every job.", elsewhere)
        if kind.startswith(_NETWORK_FILE_SYSTEMS) and os.path.exists(self._home.store):
            return Finding("warning", f"{found}: every commit waits for the network.", elsewhere)
        return Finding("ok", f"{found}.")

    def _config(self) -> Finding:
        if not os.path.exists(self._home.config):
            return Finding("ok", "This home has no headway.toml.")
        try:
            read_config(self._home.config)
        except OSError as error:
            found = f"{self._home.config} cannot be read: {error.strerror}."
            return Finding("warning", found, "Run this as its owner.")
        except HeadwayError as error:
            advice = f"{error.hint} Until it is mended, `headway up` refuses to start.".strip()
            return Finding("warning" if self._controller_pid else "problem", error.message, advice)
        return Finding("ok", f"{self._home.config} is sound.")

    def _endpoints(self) -> list[str]:
        """Where this host's controller listens, and where its agents look for one."""
        found = list(self._listen)
        for name in self._agents:
            with suppress(HeadwayError, OSError):
                found += identity.load(self._home.node(name)).controllers
        return [each.removeprefix("tcp://") for each in dict.fromkeys(found) if "ipc:" not in each]

    def _controller(self) -> Finding:
        if not self._trouble:
            return Finding("ok", "It answers.")
        if self._controller_pid and self._trouble.code == "not-running":
            return _silent("The controller", self._controller_pid, self._home.controller)
        remote = [] if os.path.exists(self._home.controller) else self._endpoints()
        failures = [f"{each}: {error}" for each in remote if (error := _connection_failure(each))]
        if remote and len(failures) == len(remote):
            advice = "Run `headway status` there, and let that port through any firewall."
            return Finding("problem", f"It cannot be reached at {'; '.join(failures)}.", advice)
        if remote and any(self._agents.values()):
            advice = f"Run `headway doctor` there, and read the logs in {self._home.host}/nodes."
            return Finding("problem", "Its port is open, but it does not answer.", advice)
        return Finding("problem", self._trouble.message, self._trouble.hint)

    def _in_service(self) -> Finding:
        for name, pid in self._agents.items():
            if not pid:
                return Finding(
                    "problem", f"The agent of {name} is not running.", "Run `headway up`."
                )
            if not self._answers(name):
                return _silent(f"The agent of {name}", pid, self._home.node(name))
        for node in self._nodes:
            if node["state"] != "up":
                found = f"{node['name']} is {node['state']}. {node['reason']}".strip()
                advice = f"When that is mended, run `headway node resume {node['name']}`."
                return Finding("problem", found, advice if node["reachable"] else "See its log.")
        return Finding("ok", f"{counted(len(self._agents), 'agent')} on this host.")

    def _answers(self, node: str) -> bool:
        """Its agent passes the question on, and so cannot be judged beside a silent controller."""
        if self._trouble and self._controller_pid:
            return True
        with self._connection(via=self._home.node(node)) as connection:
            try:
                connection.ask("status")
            except HeadwayError as error:
                return error.code != "not-running"
        return True


def _silent(daemon: str, pid: int, directory: str) -> Finding:
    found = f"{daemon} (pid {pid}) runs, but has not answered in {_ANSWER_SECONDS:g}s."
    advice = f"Unless {directory}/log shows it starting, kill it and run `headway up`."
    return Finding("problem", found, f"{advice} Running jobs go on.")


def _connection_failure(endpoint: str) -> str:
    host, _, port = endpoint.rpartition(":")
    try:
        socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
    except OSError as error:
        return error.strerror or "no answer"
    return ""
