"""The lines of a gres.conf, as what they add to the Gres of a slurm.conf's nodes."""

import re
from collections.abc import Callable

from headway.compat.conversion import Conversion, Remark, mistake
from headway.compat.slurm.conf.lines import Line, Setting
from headway.model import hostlist
from headway.model.errors import Invalid

_DETECTED = "Each node finds its cards, and the cores that lie near them."
_BY_NODES = ("autodetect", "cores", "cpus", "links", "flags", "multiplefiles")


class Resources:
    """`hosts_of` expands a list of hosts."""

    def __init__(
        self, lines: list[Line], hosts_of: Callable[[Setting], list[str]], result: Conversion
    ) -> None:
        self.named: dict[str, list[str]] = {}  # by host, items such as gpu:a100:4
        self.everywhere: list[str] = []
        self.first = next((next(iter(line.values())) for line in lines), None)
        for line in lines:
            hosts = hosts_of(line.pop("nodename")) if "nodename" in line else None
            if "name" in line:
                item = _item(line)
                for items in (
                    [self.named.setdefault(h, []) for h in hosts] if hosts else [self.everywhere]
                ):
                    items.append(item)
            for key, setting in line.items():
                listed = result.notes if key in _BY_NODES else result.dropped
                why = _DETECTED if key in _BY_NODES else "Headway has no such setting."
                if all((each.setting, each.text) != (setting.name, why) for each in listed[-20:]):
                    listed.append(Remark(setting.place, setting.name, why))

    def of(self, host: str, declared: list[str]) -> tuple[str, ...]:
        """A line for no host in particular counts only where slurm.conf names that resource."""
        names = {each.partition(":")[0] for each in declared}
        own = self.named.get(host) or [e for e in self.everywhere if e.partition(":")[0] in names]
        replaced = {each.partition(":")[0] for each in own}
        # Without a type or a count of its own, a line only says where the devices are.
        typed = [each for each in declared if each.count(":") > 1]
        kept = {each.partition(":")[0] for each in typed} - {
            e.partition(":")[0] for e in own if e.count(":") > 1
        }
        own = [each for each in own if each.partition(":")[0] not in kept]
        return (*(each for each in declared if each.partition(":")[0] not in replaced - kept), *own)


def _item(line: Line) -> str:
    name, kind, files, count = (line.pop(key, None) for key in ("name", "type", "file", "count"))
    assert name
    if count and not re.fullmatch(r"(?i)[0-9]{1,9}[KMGTP]?", count.value):
        raise mistake(count.place, f"Count must be a whole number, not {count.value[:40]!r}.")
    try:
        listed = hostlist.expand(re.sub(r"[/_:]", "x", files.value)) if files else []
    except Invalid as error:
        raise mistake(name.place, f"File is not a list of devices. {error.message}") from None
    amount = count.value if count else str(len(listed) or 1)
    return ":".join([name.value, *([kind.value] if kind and kind.value else []), amount])
