"""Machines made of namespaces: each has a network and mounts of its own, and no way out."""

import contextlib
import subprocess
from pathlib import Path

import pytest

from tests.harness import until

CONTROLLER_ADDRESS = "192.0.2.1"  # from a range kept for examples; it exists only in here


def _may_unshare():
    command = ["unshare", "--net", "--mount", "ip", "link", "set", "lo", "up"]
    with contextlib.suppress(FileNotFoundError):
        return subprocess.run(command, capture_output=True).returncode == 0
    return False


needs_namespaces = pytest.mark.skipif(
    not _may_unshare(), reason="needs root, unshare and ip, to make network namespaces"
)


class Machine:
    def __init__(self):
        # The namespaces last until this process, and whatever has entered them, has ended.
        self._holder = subprocess.Popen(
            ["unshare", "--net", "--mount", "sh", "-c", "ip link set lo up; echo; read line"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"\n"
        self.pid = self._holder.pid
        # Entering a mount namespace would leave the command in /.
        enter = f'exec nsenter --target={self.pid} --net --mount env --chdir="$PWD" "$@"'
        self.prefix = ["sh", "-c", enter, "-"]

    def sh(self, text):
        subprocess.run([*self.prefix, "sh", "-ec", text], check=True)

    def mount_disk(self, path, size):
        """A small disk that only this machine sees. Gives the path by which the test reaches it."""
        Path(path).mkdir(parents=True, exist_ok=True)
        self.sh(f"mount -t tmpfs -o size={size},mode=700 tmpfs '{path}'")
        return Path(f"/proc/{self.pid}/root{path}")

    def close(self):
        self._holder.communicate()


def fill(disk):
    """Use up a disk. Deleting the file that is returned makes room again."""
    ballast = disk / "ballast"
    with open(ballast, "wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
        for _ in range(100_000):
            file.write(bytes(4096))
    return ballast


class Room:
    """A controller's machine, and others that each have a cable to it."""

    def __init__(self, new_site, stack):
        self._new_site, self._stack = new_site, stack
        self.hub = self._machine()
        self.hub.sh(f"ip address add {CONTROLLER_ADDRESS}/32 dev lo")
        self.site = new_site(prefix=self.hub.prefix)
        self.machines, self.sites = {}, {}

    def _machine(self):
        return self._stack.enter_context(contextlib.closing(Machine()))

    def up(self, config=""):
        self.site.up("--nodes", 0, "--listen", f"{CONTROLLER_ADDRESS}:7117", config=config)
        return self.site

    def token(self, *options):
        return self.site.out("invite", *options).split()[1]

    def plug_in(self, name):
        """A machine with a home of its own, which has not joined yet."""
        machine = self.machines[name] = self._machine()
        near, far = (f"192.0.2.{4 * len(self.machines) + end}" for end in (1, 2))
        self.hub.sh(
            f"ip link add name to-{name} type veth peer name cable netns {machine.pid};"
            f"ip address add {near}/30 dev to-{name}; ip link set to-{name} up"
        )
        machine.sh(
            f"ip address add {far}/30 dev cable; ip link set cable up;"
            f"ip route add {CONTROLLER_ADDRESS} via {near}"
        )
        site = self.sites[name] = self._new_site(prefix=machine.prefix)
        site.dir = self.site.dir
        return site

    def join(self, *names, cpus=2):
        token = self.token("--uses", len(names))
        for name in names:
            site = self.sites.get(name) or self.plug_in(name)
            site.out("join", token, "--name", name, "--cpus", cpus)

    def cut(self, name):
        self.hub.sh(f"ip link set to-{name} down")

    def mend(self, name):
        self.hub.sh(f"ip link set to-{name} up")

    def agent_pid(self, name):
        return until(lambda: self.sites[name].agent_pid(name))

    def node(self, name):
        return self.site.wire.ask("nodes", names=[name])["nodes"][0]
