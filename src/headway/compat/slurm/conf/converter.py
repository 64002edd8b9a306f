"""Turn a slurm.conf into nodes, partitions and limits.

Each setting is taken out of its line as it is carried over, so whatever remains gets listed.
"""

import math
import os
import re
import shlex
from typing import get_args

from headway.compat.conversion import Conversion, Remark, Table, duration, mistake
from headway.compat.slurm.command import Failure
from headway.compat.slurm.conf.gres import Resources
from headway.compat.slurm.conf.lines import Line, Reader, Setting
from headway.compat.slurm.control.partitions import KEYS
from headway.compat.slurm.values import time_limit
from headway.model import hostlist, limits
from headway.model.errors import Invalid
from headway.model.jobs import Limit

_MOST_NAMES = 10 * limits.HOSTS  # of hosts, over all the lists in a file
_LIMITS: tuple[str, ...] = get_args(Limit)
_NEVER = ("infinite", "unlimited", "none", "-1")
_ALIASES = {"feature": "features", "procs": "cpus", "socketsperboard": "sockets"}
_ADVICE = {
    r"mailprog": "Mail goes through sendmail or SMTP: see [notify].",
    r"mpidefault": "srun serves PMIx to programs of Open MPI; for others set SLURM_MPI_TYPE.",
    r"(task|srun)(prolog|epilog)": "Set the variable that stands for that option of srun.",
    r".*qos|accountingstorageenforce": "Accounts, QOS and their limits are in Slurm's database; "
    "write them as [queues] and [users].",
    r"defmemper(node|gpu)": "A partition's default_memory is per CPU.",
    r"max(mem.*|cpus.*)": "Limit the size of jobs with a queue's max_per_job.",
    r"priority.*": "Jobs go by their queue's share, then by --priority.",
    r"preempt.*|gracetime": "Queues preempt for their shares: see [preemption].",
    r"state|downnodes": "Take nodes out of service with `headway node`.",
}


def convert(data: bytes, directory: str) -> Conversion:
    return _Converter().convert(data, directory)


def _count(setting: Setting) -> int:
    if not re.fullmatch(r"[0-9]{1,12}", setting.value):
        raise _wrong(setting, "a whole number")
    return int(setting.value)


def _seconds(setting: Setting) -> int | None:
    """None for no limit."""
    try:
        return None if setting.value.lower() in _NEVER else time_limit(setting.value)
    except Failure:
        raise _wrong(setting, "a time such as 90, 12:00:00 or 2-0") from None


def _wrong(setting: Setting, expected: str) -> Invalid:
    return mistake(setting.place, f"{setting.name} must be {expected}, not {setting.value[:40]!r}.")


def _items(setting: Setting | None) -> list[str]:
    return [item.strip() for item in setting.value.split(",") if item.strip()] if setting else []


class _Converter:
    def __init__(self) -> None:
        self.result = Conversion()
        self.nodes: dict[str, None] = {}
        self.features: dict[str, list[str]] = {}  # the nodes that have each
        self.sets: dict[str, list[str]] = {}
        self.names = 0

    def convert(self, data: bytes, directory: str) -> Conversion:
        settings: Line = {}
        sections: dict[str, list[Line]] = {"nodename": [], "nodeset": [], "partitionname": []}
        reader, of_resources = Reader(directory, self.result), []
        for line in reader.lines(data):
            line = {_ALIASES.get(key, key): setting for key, setting in line.items()}
            kind = next(iter(line))
            if line.keys() & {"name", "autodetect"}:
                of_resources.append(line)
            elif kind in sections:
                sections[kind].append(line)
            elif kind in ("downnodes", "frontendname"):
                self._drop_all({kind: line[kind]})
            else:
                settings |= line
        if not (settings or any(sections.values()) or of_resources or self.result.dropped):
            raise mistake("line 1", "The file holds no settings.")
        if not of_resources and os.path.isfile(os.path.join(directory, "gres.conf")):
            of_resources = list(reader.beside("gres.conf"))
        resources = Resources(of_resources, self._hosts, self.result)
        nodes = self._with_defaults(sections["nodename"], "nodename")
        if not nodes and resources.first and resources.named:  # a gres.conf by itself
            nodes = [{"nodename": resources.first._replace(value=hostlist.fold(resources.named))}]
        for line in nodes:
            for each in self._by_resources(line, resources) if of_resources else [line]:
                self._node(each)
        for line in sections["nodeset"]:
            self._node_set(line)
        self._partitions(self._with_defaults(sections["partitionname"], "partitionname"), settings)
        self._scheduling(settings)
        self._licences(settings)
        self._hooks(settings)
        self._site(settings)
        self._drop_all(settings)
        return self.result

    def _with_defaults(self, lines: list[Line], kind: str) -> list[Line]:
        defaults: Line = {}
        found = []
        for line in lines:
            if line[kind].value.upper() == "DEFAULT":
                defaults |= line
                if len(defaults) > 100:
                    raise mistake(line[kind].place, "There are more than 100 defaults.")
            else:
                found.append(defaults | line)
        return found

    def _hosts(self, setting: Setting) -> list[str]:
        try:
            names = hostlist.expand(setting.value)
        except Invalid as error:
            raise mistake(setting.place, error.message, error.hint) from None
        self._spend(setting, len(names) + sum(len(self.sets.get(name, ())) for name in names))
        return [host for name in names for host in self.sets.get(name, [name])]

    def _spend(self, setting: Setting, names: int) -> None:
        self.names += names
        if self.names > _MOST_NAMES:
            raise mistake(setting.place, f"The lists of hosts come to over {_MOST_NAMES:,} names.")

    def _by_resources(self, line: Line, resources: Resources) -> list[Line]:
        """A line for each set of its hosts that gres.conf gives the same."""
        named, groups = line["nodename"], dict[tuple[str, ...], list[str]]()
        for host in self._hosts(named):
            groups.setdefault(resources.of(host, _items(line.get("gres"))), []).append(host)
        return [
            line
            | {"nodename": named._replace(value=hostlist.fold(hosts))}
            | ({"gres": Setting(named.place, "Gres", ",".join(items))} if items else {})
            for items, hosts in groups.items()
        ] or [line]

    def _hooks(self, settings: Line) -> None:
        for key, name in (
            ("prolog", "prolog"),
            ("epilog", "epilog"),
            ("healthcheckprogram", "health_check"),
        ):
            if (setting := settings.pop(key, None)) and (path := setting.value):
                if not re.fullmatch(r"/[\w./*?+-]*", path) or not {"*", "?"} & set(path):
                    self.result.table("hooks")[name] = shlex.quote(path)
                else:  # Slurm runs those that match from the last to the first
                    loop = f'for each in $(ls -dr {path} 2>/dev/null); do "$each" || exit; done'
                    self.result.table("hooks")[name] = loop
        if "hooks" in self.result.tables and (setting := settings.pop("prologepilogtimeout", None)):
            self.result.table("hooks")["timeout"] = duration(max(1, _count(setting)))

    def _site(self, settings: Line) -> None:
        if (setting := settings.pop("maildomain", None)) and setting.value.isprintable():
            self.result.table("notify")["domain"] = setting.value
        for key in ("propagateresourcelimits", "propagateresourcelimitsexcept"):
            if names := {each.lower() for each in _items(settings.pop(key, None))}:
                named = [each for each in _LIMITS if names & {each, "all"}]
                kept = named if key.endswith("except") else [e for e in _LIMITS if e not in named]
                self.result.table("cluster")["node_limits"] = kept

    def _node(self, line: Line) -> None:
        named = line.pop("nodename")
        hosts = self._hosts(named)
        if not hosts:
            raise _wrong(named, "a list of hosts")
        if twice := next((host for host in hosts if host in self.nodes), None):
            raise mistake(named.place, f"The node {twice} is defined twice.")
        self.nodes |= dict.fromkeys(hosts)
        parts = ("boards", "sockets", "corespersocket", "threadspercore")
        if "sockets" in line and line["sockets"].name.lower() == "sockets":
            line.pop("boards", None)  # Sockets counts those of all boards
        cpus = math.prod(_count(line.pop(part)) for part in parts if part in line)
        size: Table = {"cpus": _count(line.pop("cpus")) if "cpus" in line else cpus}
        if "realmemory" in line:
            kept = _count(line.pop("memspeclimit")) if "memspeclimit" in line else 0
            size["memory"] = f"{max(0, _count(line.pop('realmemory')) - kept)}M"
        attributes: Table = {}
        if features := _items(line.pop("features", None)):
            attributes["features"] = ",".join(features)
            self._spend(named, len(hosts) * len(features) // 100)
            for feature in features:
                self.features.setdefault(feature, []).extend(hosts)
        if "tmpdisk" in line and (disk := _count(line.pop("tmpdisk"))):
            attributes["tmp"] = f"{disk}M"
            self.result.table("attributes", "tmp").update(consumable=True, type="size", per="node")
        if "gres" in line:
            self._resources(line.pop("gres"), size, attributes)
        table = self.result.table("nodes", hostlist.fold(hosts))
        table |= {"simulated": size, "attributes": attributes}
        if "weight" in line:
            table["weight"] = _count(line.pop("weight"))
        options = " ".join(
            f"--{key} {size[key]}" for key in ("cpus", "memory", "gpus") if key in size
        )
        text = f"Each node offers what it detects. For this size, add to `headway join`: {options}"
        self.result.notes.append(Remark(named.place, hostlist.fold(hosts), text))
        self._drop_all(line)

    def _resources(self, setting: Setting, size: Table, attributes: Table) -> None:
        models = set()
        for item in _items(setting):
            name, *rest = re.sub(r"\(.*", "", item).split(":")
            found = re.fullmatch(r"([0-9]{1,9})([KMGTP]?)", rest[-1].upper()) if rest else None
            amount = int(found[1]) << 10 * " KMGTP".index(found[2] or " ") if found else 1
            kinds = rest[:-1] if found else rest
            if "no_consume" in kinds or name.lower() in ("mps", "shard"):
                why = "Jobs share a card with --gpus 0.5; what is not used up is an attribute."
                self.result.dropped.append(Remark(setting.place, f"Gres {item[:40]}", why))
            elif name.lower() == "gpu":
                size["gpus"] = size.get("gpus", 0) + amount
                models.add(":".join(kinds))
            elif self._consumable(setting, name) is not None:
                attributes[name] = attributes.get(name, 0) + amount
                if kinds:
                    why = f"All kinds of {name} count as one."
                    self.result.notes.append(Remark(setting.place, setting.name, why))
        if len(models) > 1:
            why = "On a node with several models, each card goes by the name that NVML gives it."
            self.result.notes.append(Remark(setting.place, setting.name, why))
        elif any(models):
            attributes["gpu_model"] = size["gpu_model"] = models.pop()

    def _consumable(self, setting: Setting, name: str) -> Table | None:
        if name in ("cpus", "memory", "gpus", "features", "gpu_model") or not re.fullmatch(
            r"[A-Za-z_][A-Za-z0-9_.-]{0,127}", name
        ):
            why = "A consumable cannot have this name."
            self.result.dropped.append(Remark(setting.place, f"{setting.name} {name[:40]}", why))
            return None
        table = self.result.table("attributes", name)
        table["consumable"] = True
        return table

    def _licences(self, settings: Line) -> None:
        if setting := settings.pop("licenses", None):
            for item in _items(setting):
                name, _, count = item.replace("*", ":").partition(":")
                if (table := self._consumable(setting, name)) is not None:
                    table["total"] = _count(setting._replace(value=count or "1"))

    def _node_set(self, line: Line) -> None:
        named = line.pop("nodeset")
        hosts: list[str] = []
        if listed := line.pop("nodes", None):
            hosts += self.nodes if listed.value.upper() == "ALL" else self._hosts(listed)
        if feature := line.pop("features", None):
            hosts += self.features.get(feature.value, [])
        self._spend(named, len(hosts))
        self.sets[named.value] = hosts
        self._drop_all(line)

    def _partitions(self, lines: list[Line], settings: Line) -> None:
        keys = ("defmempercpu", "defcpupergpu")
        inherited = {key: settings.pop(key) for key in keys if key in settings and lines}
        default = None
        for line in lines:
            named = line.pop("partitionname")
            if not named.value:
                raise _wrong(named, "a name")
            if line.keys() & {"defmempernode", "defmempergpu"}:
                line = {key: each for key, each in inherited.items() if key != keys[0]} | line
            else:
                line = inherited | line
            table = self.result.table("partitions", named.value)
            listed = line.pop("nodes", named._replace(value=""))
            if listed.value.upper() != "ALL":
                table["nodes"] = hostlist.fold(dict.fromkeys(self._hosts(listed)))
            if (flag := line.pop("default", None)) and flag.value.lower() in ("yes", "true", "1"):
                default = table
            self._limits(named, line, table)
            self._access(line, table)
            self._drop_all(line)
        if default is not None:
            default["default"] = True
        elif lines and "main" not in self.result.table("partitions"):
            why = "No partition is the default, so jobs go to main: all nodes, without limits."
            self.result.notes.append(Remark(named.place, named.name, why))

    def _access(self, line: Line, table: Table) -> None:
        for key in [
            "allowgroups",
            "rootonly",
            "allowaccounts",
            "denyaccounts",
            "allowqos",
            "minnodes",
            "maxnodes",
            "hidden",
            "priority",
            "prioritytier",
            "state",
        ]:
            if setting := line.pop(key, None):
                name, read = KEYS[key]
                try:
                    value = read(setting.value)
                except Failure as error:
                    raise mistake(setting.place, error.message) from None
                if value and value != "open":
                    table[name] = value
                if value and name in ("accounts", "classes"):
                    why = "It takes no jobs until those exist: load them with sacctmgr."
                    self.result.notes.append(Remark(setting.place, setting.name, why))

    def _limits(self, named: Setting, line: Line, table: Table) -> None:
        longest, usual = (
            _seconds(line.pop(key)) if key in line else None for key in ("maxtime", "defaulttime")
        )
        if longest:
            table["max_time"] = duration(longest)
        if usual and longest and usual > longest:
            why = "DefaultTime is longer than MaxTime, which takes its place."
            self.result.notes.append(Remark(named.place, named.value, why))
        elif usual:
            table["default_time"] = duration(usual)
        for key, name in (
            ("defmempercpu", "default_memory"),
            ("defcpupergpu", "default_cpus_per_gpu"),
        ):
            setting = line.pop(key, None)
            if setting and setting.value.lower() not in _NEVER and (amount := _count(setting)):
                table[name] = f"{amount}M" if key == "defmempercpu" else amount

    def _scheduling(self, settings: Line) -> None:
        def take(key: str, value: str) -> bool:
            found = key in settings and settings[key].value.lower().rpartition("/")[2] == value
            return found and bool(settings.pop(key))

        scheduler, sharing = self.result.table("scheduler"), self.result.table("sharing")
        for written, backfill in (("builtin", "none"), ("backfill", "easy")):
            if take("schedulertype", written):
                scheduler["backfill"] = backfill
        for written in ("linear", "cons_res", "cons_tres"):
            if take("selecttype", written):
                scheduler["whole_nodes"] = written == "linear"
        if "overtimelimit" in settings and settings["overtimelimit"].value.isdigit():
            scheduler["padding"] = duration(60 * _count(settings.pop("overtimelimit")))
        weight = settings.get("priorityweightfairshare")
        if take("prioritytype", "basic"):
            scheduler["order"] = sharing["order"] = "fifo"
        elif weight and _count(weight):
            take("prioritytype", "multifactor")
            sharing["order"] = "usage"
            why = "Each user has a queue, and the one with the least recent usage goes first."
            self.result.notes.append(Remark(weight.place, weight.name, why))
            del settings["priorityweightfairshare"]
            if (half := settings.get("prioritydecayhalflife")) and (seconds := _seconds(half)):
                sharing["half_life"] = duration(seconds)
                del settings["prioritydecayhalflife"]

    def _drop_all(self, line: Line) -> None:
        for key, setting in line.items():
            if key == "state" and setting.value.upper() in ("UP", "UNKNOWN", "IDLE"):
                continue
            advice = (text for keys, text in _ADVICE.items() if re.fullmatch(keys, key))
            why = next(advice, "Headway has no such setting.")
            self.result.dropped.append(Remark(setting.place, setting.name, why))
