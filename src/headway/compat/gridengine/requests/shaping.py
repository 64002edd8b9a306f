"""Turn `-l`, `-q` and `-pe` into a job's shape, and into limits on its processes."""

from __future__ import annotations

import re

from headway.compat.gridengine import values
from headway.compat.gridengine.requests.request import Request
from headway.compat.gridengine.site import Site
from headway.model import limits
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.compat.gridengine.complexes import Complex, Value
    from headway.protocol.typed import drafts

NOTICE_SECONDS = 60  # from SIGUSR1 or SIGUSR2 to SIGKILL
_SIGUSR1 = 10
_MEMORY = ("h_vmem", "h_rss", "h_data")
_SOFT_MEMORY = ("s_vmem", "s_rss", "s_data")
_PROCESS_LIMITS = ("cpu", "fsize", "stack", "core")


class Shaping:
    """`program` has the fields of the job's program that follow from its resources."""

    def __init__(self, request: Request, site: Site) -> None:
        self._given, self._site, self._warn = request.given, site, request.table.warn
        self.shape: drafts.Shape = {"cpus": 1, "needs": [], "require": []}
        self.program: drafts.Program = {}
        self.environment = ""  # the parallel one
        self.hard = site.complexes.read(self._given.every("l")) if "l" in self._given else {}
        soft = self._given.every("soft l")
        self.soft = site.complexes.read(soft) if soft else {}
        self._own: dict[str, Any] = {}
        for resource, (value, _) in self.hard.items():
            if resource.attribute:
                self._ask(resource, value)
            if not resource.attribute or resource.name.endswith("_rt"):
                self._own[resource.name] = value
        self._own = {name: value for name, value in self._own.items() if value != values.INFINITY}
        self._choose_queue()
        self._choose_slots()
        self._choose_master()
        self._prefer()
        self._limit_time()
        self._limit_the_rest()

    def _ask(self, resource: Complex, value: Value) -> None:
        """For one of the cluster's attributes."""
        name, shape = resource.name, self.shape
        if value == values.INFINITY:
            raise Invalid(f'attribute "{name}" cannot be infinite')
        if resource.consumable:
            per = resource.attribute["per"]
            shape["needs"].append({"name": name, "amount": int(value), "per": per})
            return
        is_one_host = name == "hostname" and re.fullmatch(r"[\w.-]+", str(value))
        if is_one_host and not self._site.suiting({resource: value}):
            raise Invalid(f'can\'t resolve hostname "{str(value)[:60]}"')
        shape["require"].append(self._site.requirement(resource, value))

    def _check_queues(self, texts: list[str]) -> None:
        for text in texts:
            if not (self._site.instances_named([text]) if "@" in text else self._queues([text])):
                raise Invalid(f'Job was rejected because job requests unknown queue "{text[:80]}"')

    def _queues(self, texts: list[str]) -> list[str]:
        site = self._site
        if any("@" in text for text in texts):
            named = (each.queue for text in texts for each in site.instances_named([text]))
            return list(dict.fromkeys(named))
        return list(dict.fromkeys(name for text in texts for name in site.queues_named(text)))

    def _choose_queue(self) -> None:
        texts, site = self._given.listed("q") or self._given.listed("masterq"), self._site
        by_resource = [self._own["qname"]] if "qname" in self._own else []
        if not texts and not by_resource:
            return
        self._check_queues(texts + by_resource)
        names = self._queues(texts or by_resource)
        names = [name for name in names if not by_resource or name in self._queues(by_resource)]
        if not names:
            raise Invalid("error: no suitable queues", "-q and -l qname have none in common.")
        chosen = next((name for name in names if site.partitions[name]["default"]), names[0])
        if len(names) > 1 and "masterq" not in self._given and "@" not in "".join(texts):
            self.shape["partition"] = ",".join(sorted(names, key=chosen.__ne__))
            return
        if len(names) > 1 and not all(text.startswith(("*@", "@")) for text in texts or [""]):
            self._warn(f"with hosts named, a job waits in only one queue: here {chosen}.")
        self.shape["partition"] = chosen
        texts = [text for text in self._given.listed("q") if chosen in site.queues_named(text)]
        if texts and all("@" in text for text in texts):
            self.shape["on"] = self._hosts(texts)

    def _chosen(self) -> list[str]:
        return self.shape["partition"].split(",") if "partition" in self.shape else []

    def _hosts(self, texts: list[str]) -> list[str]:
        queues = self._chosen()
        found = self._site.instances_named(texts)
        return list(
            dict.fromkeys(
                each.host.name for each in found if each.queue in (queues or [each.queue])
            )
        )

    def _choose_slots(self) -> None:
        if "pe" not in self._given:
            if "slots" in self._own:
                self.shape |= {"procs": self._own["slots"], "nodes": 1}
            return
        if "slots" in self._own:
            raise Invalid("denied: -l slots cannot go with -pe")
        name, _, count = self._given["pe"].rpartition(" ")
        least, most = values.slot_range(count)
        layouts = self._site.environments
        self.environment = next(filter(values.pattern(name), layouts), "")
        if not self.environment:
            what = f'the requested parallel environment "{name[:60]}"'
            raise Invalid(f"job rejected: {what} does not exist")
        self.shape |= layouts[self.environment] | {"procs": least}
        if most != least:
            every = sum(host.slots for host in self._site.hosts.values())
            most = self.shape["max_procs"] = min(most or max(least, every), limits.PROCESSES)
        if each := self.shape.get("procs_per_node"):
            self.shape["procs"] = least + -least % each
            if self.shape["procs"] > most:
                raise Invalid(f'job rejected: "{self.environment}" takes slots in {each}s')

    def _choose_master(self) -> None:
        if not (texts := self._given.listed("masterq")):
            return
        if not self.environment:
            raise Invalid(
                "job rejected: specification of master queue is not allowed for non-parallel jobs"
            )
        self._check_queues(texts)
        if not (hosts := self._hosts(texts)):
            raise Invalid("job rejected: -masterq must lie in the queue that -q names")
        if all("@" in text for text in texts):
            self.shape["include"] = hosts[:1]

    def _prefer(self) -> None:
        texts = self._given.listed("soft q")
        if not texts and not self.soft:
            return
        self._check_queues(texts)
        for resource in self.soft:
            if resource.consumable:
                raise Invalid("denied: soft requests on consumables are not allowed")
        named = self._site.instances_named(texts or ["*"])
        suited = self._site.meeting(named, self._given.every("soft l"))
        self.shape["prefer"] = list(dict.fromkeys(each.host.name for each in suited))

    def _limit_time(self) -> None:
        hard, soft = self._own.get("h_rt"), self._own.get("s_rt")
        if 0 in (hard, soft):
            raise Invalid("a time limit must be more than 0", "(INFINITY means none)")
        if soft and not (hard and hard <= soft):
            hard = min(hard or values.INFINITY, soft + NOTICE_SECONDS)
            for each in self._site.partitions.values():
                ours = each["name"] in self._chosen() if self._chosen() else each["default"]
                if ours and each["max_time"] and "h_rt" not in self._own:
                    hard = max(soft, min(hard, each["max_time"]))
            self.program["warn"] = {"signal": _SIGUSR1, "before": hard - soft}
        if hard:
            self.shape["time"] = hard

    def _limit_the_rest(self) -> None:
        own, needs = self._own, self.shape["needs"]
        hard, soft = ([own[n] for n in names if own.get(n)] for names in (_MEMORY, _SOFT_MEMORY))
        if memory := hard or soft:
            needs.append({"name": "memory", "amount": int(min(memory)), "per": "process"})
        if hard and soft and min(soft) < min(hard):
            raise Invalid(
                "denied: no signal is sent at a soft limit on memory; give only one limit"
            )
        if own.get("gpu"):
            needs.append({"name": "gpus", "amount": round(1000 * own["gpu"]), "per": "node"})
        if own.get("exclusive"):
            self.shape["exclusive"] = True
        for name in _PROCESS_LIMITS:
            if sides := [own[key] for key in (f"s_{name}", f"h_{name}") if key in own]:
                times = self.shape.get("procs", 1) if name == "cpu" else 1
                most = int(own[f"h_{name}"] * times) if f"h_{name}" in own else None
                self.program.setdefault("limits", []).append((name, int(min(sides) * times), most))
