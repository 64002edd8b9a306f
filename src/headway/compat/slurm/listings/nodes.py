"""Nodes in Slurm's terms, made from the controller's views."""

from __future__ import annotations

from collections import Counter

from headway.compat.slurm.listings import jobs
from headway.compat.slurm.values import MEBIBYTE, moment_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from headway.protocol.typed.views import NodeView

# In the order in which sinfo lists them, each with its short form.
STATES = {
    "down": "down",
    "draining": "drng",
    "drained": "drain",
    "reserved": "resv",
    "mixed": "mix",
    "allocated": "alloc",
    "idle": "idle",
}


class Node:
    """One node, with its state and amounts as Slurm's listings spell them."""

    def __init__(self, view: NodeView) -> None:
        self.view = view
        self.name: str = view["name"]
        self.cpus: int = view["cpus"]
        self.responds: bool = view["reachable"]
        self.used_cpus: int = self.cpus - view["free_cpus"] if view["jobs"] else 0
        self.memory: int = view["memory"] // MEBIBYTE
        self.used_memory: int = self.memory - view["free_memory"] // MEBIBYTE if view["jobs"] else 0
        attributes = view["attributes"]
        self.features = ",".join(str(attributes.get("features", "")).replace(",", " ").split())
        self.load = f"{attributes['load_avg']:.2f}" if "load_avg" in attributes else "N/A"
        self.free_memory = (
            int(attributes["mem_free"] // MEBIBYTE) if "mem_free" in attributes else None
        )
        # How busy it is, whether or not it takes new jobs.
        self.use = "idle" if not self.used_cpus else "mixed" if view["free_cpus"] else "allocated"
        self.state: str = view["state"]
        if self.state == "unreachable":
            self.state = "down"
        elif self.state not in STATES:
            self.state = "reserved" if view["reservation"] and self.use == "idle" else self.use
        self.in_service = self.state not in ("down", "drained", "draining")
        self.reason: str = view["reason"] or ("" if self.responds else "Not responding")

    @property
    def topology(self) -> tuple[int, int, int]:
        """Sockets, cores on each and threads on each. They multiply to the CPUs that it offers."""
        known = self.view["attributes"]
        sockets, cores, threads = (
            int(known.get(name, 1)) for name in ("sockets", "cores_per_socket", "threads_per_core")
        )
        if sockets * cores * threads == self.cpus:
            return sockets, cores, threads
        threads = 1 if self.cpus % threads else threads  # it is a part of a machine
        return 1, self.cpus // threads, threads

    @property
    def disk(self) -> int:
        return int(self.view["attributes"].get("tmp_total", 0)) // MEBIBYTE

    @property
    def flags(self) -> list[str]:
        """Its state in full, as in IDLE+DRAIN."""
        flags = ["down" if self.state == "down" else self.use]
        flags += ["drain"] * self.state.startswith("drain")
        flags += ["reserved"] * bool(self.view["reservation"])
        return flags + ["not_responding"] * (not self.responds)

    def tres(self, used: bool = False) -> str:
        view = self.view
        if not used:
            return jobs.joined((jobs.tres(view, 0) | {"billing": str(self.cpus)}).items())
        amounts: dict[str, float] = {"cpus": self.used_cpus, "memory": self.used_memory * MEBIBYTE}
        amounts["gpus"] = view["gpus"] - view["free_gpus"] if view["jobs"] else 0
        return jobs.joined(jobs.tres(amounts, 0).items())

    @property
    def closer(self) -> str:
        """Who gave its reason."""
        return (self.view["reason"] and self.view["changed_by"]) or "Unknown"

    @property
    def closed_at(self) -> str:
        return moment_text(self.view["changed_at"] if self.view["reason"] else None)

    def text(self, attribute: str) -> str:
        return str(self.view["attributes"].get(attribute, ""))

    def gres(self, used: bool = False) -> str:
        counts: Counter[str] = Counter()
        for card in self.view["cards"]:
            model = "_".join(card["model"].lower().split())
            counts[f"gpu:{model}" if model else "gpu"] += bool(card["booked"]) or not used
        return ",".join(f"{kind}:{count}" for kind, count in counts.items())
