"""Read the values of job options, as people write them, into the fields of a request."""

from __future__ import annotations

import os
import re
import time as clock

from headway.model import hostlist, indices, units
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from typing import Any

    from headway.protocol.typed.drafts import Dependency, Need, Warn

ALL_CPUS = -1
_WHOLE_GPU = 1000


def several(value: Any) -> list[Any]:
    """An option that may be given once or many times."""
    if value is None:
        return []
    return (
        list(value) if hasattr(value, "__iter__") and not isinstance(value, str | dict) else [value]
    )


def count(value: object, option: str, least: int = 1) -> int:
    if not re.fullmatch(r"[0-9]{1,10}", str(value).strip()) or int(str(value)) < least:
        message = f"{option} must be a whole number of at least {least}, not {str(value)[:40]!r}."
        raise Invalid(message, code="bad-number")
    return int(str(value))


def cpus(value: int | str) -> int:
    return ALL_CPUS if value == "all" else count(value, "cpus")


def count_range(value: int | str, option: str) -> tuple[int, int | None]:
    """`4`, or `4-16` for as many as fit."""
    low, dash, high = str(value).partition("-")
    if not dash or not low:
        return count(value, option), None
    return count(low, option), count(high, f"The upper end of {option}")


def priority(value: int | str) -> int:
    if not re.fullmatch(r"[-+]?[0-9]{1,18}", str(value).strip()):
        message = f"priority must be a whole number, not {str(value)[:40]!r}."
        raise Invalid(message, code="bad-number")
    return int(value)


def factor(value: float | str) -> float:
    if (
        not re.fullmatch(r"[0-9]{1,3}(\.[0-9]*)?", str(value).strip())
        or not 1 < float(value) <= 100
    ):
        message = f"A factor must be more than 1 and at most 100, not {str(value)[:40]!r}."
        raise Invalid(message, code="bad-number")
    return float(value)


def mounts(value: Any) -> list[tuple[str, str, bool]]:
    """`/data`, `/data:/mnt` or either with `:ro`. Commas part several."""
    found = []
    for text in (part for each in several(value) for part in str(each).split(",") if part):
        parts = text.split(":")
        is_read_only = parts[1:] != [] and parts[-1] in ("ro", "rw") and parts.pop() == "ro"
        outside = os.path.abspath(parts[0])
        if not parts[0] or parts[2:] or not all(each.startswith("/") for each in parts[1:]):
            hint = "Write it like /data, /data:/mnt or /data:/mnt:ro."
            raise Invalid(f"{text[:60]!r} is not a mount.", hint, "bad-mount")
        found.append((outside, parts[1] if parts[1:] else outside, is_read_only))
    return found


def size(value: int | str) -> int:
    """A number from Python is bytes."""
    return units.parse_size(value) if isinstance(value, str) else int(value)


def seconds(value: Any) -> float:
    """A number from Python is seconds; a timedelta will do too."""
    if isinstance(value, str):
        return units.parse_duration(value)
    return float(value.total_seconds() if hasattr(value, "total_seconds") else value)


def moment(value: Any) -> float:
    """A number from Python is Unix seconds; a datetime will do too."""
    if isinstance(value, str):
        return units.parse_moment(value, clock.time())
    return float(value.timestamp() if hasattr(value, "timestamp") else value)


def signal(value: int | str) -> int:
    return units.parse_signal(value if isinstance(value, str) else str(int(value)))


def hosts(value: str | Iterable[str] | None) -> list[str]:
    return list(dict.fromkeys(name for text in several(value) for name in hostlist.expand(text)))


def gpus(value: float | str) -> tuple[str, int]:
    """The model, if one is named, and thousandths of a card in `2`, `0.5` or `a100:2`."""
    model, _, number = str(value).rpartition(":")
    if not re.fullmatch(r"[0-9]{1,6}(\.0*)?|0?\.[0-9]{1,20}", number) or 0 < float(number) < 0.001:
        hint = "Write a whole number, a fraction of one card such as 0.5, or a100:2."
        raise Invalid(f"{str(value)[:40]!r} is not a number of GPUs.", hint, "bad-gpus")
    return model, int(float(number) * _WHOLE_GPU + 1e-6)


def pairs(value: Mapping[str, object] | str | Iterable[str] | None, example: str) -> dict[str, str]:
    if hasattr(value, "items"):
        return {name: str(each) for name, each in value.items()}  # type: ignore[union-attr]
    found = {}
    for text in several(value):
        name, equals, rest = text.partition("=")
        if not name or not equals:
            raise Invalid(f"{text[:40]!r} is not of the form {example}.", code="bad-pair")
        found[name] = rest
    return found


def uses(value: Mapping[str, object] | str | Iterable[str] | None) -> list[Need]:
    """`licence=2` is for the whole job; `scratch=10G/node` and `threads=2/process` are not."""
    needs: list[Any] = []
    for name, text in pairs(value, "licence=2").items():
        number, _, per = text.partition("/")
        if per not in ("", "job", "node", "process"):
            hint = "An amount may end in /job, /node or /process."
            raise Invalid(f"{text[:40]!r} is not an amount of {name}.", hint, "bad-amount")
        amount = int(number) if re.fullmatch(r"[0-9]{1,18}", number) else units.parse_size(number)
        needs.append({"name": name, "amount": amount, "per": per or "job"})
    return needs


def dependencies(value: Any) -> list[Dependency]:
    """Each is a job, an id, or text such as `12`, `any:12,13` or `failed:12_3`."""
    found: list[Dependency] = []
    for each in several(value):
        kind = "ok"
        for text in reference(each).split(","):
            named, _, rest = text.strip().rpartition(":")
            kind = named or kind
            if kind not in ("ok", "any", "failed", "same-index"):
                hint = "Write ID, ok:ID, any:ID, failed:ID or same-index:ID."
                raise Invalid(f"{text[:40]!r} is not a dependency.", hint, "bad-dependency")
            job, chosen = indices.parse_reference(rest)
            if chosen and indices.count(chosen) > 1:
                message = f"{rest} names several tasks."
                raise Invalid(message, "Name each, or the whole array.", "bad-dependency")
            found.append({"kind": kind, "job": job, "index": chosen[0][0] if chosen else None})
    return found


def reference(job: Any) -> str:
    """How the controller is told of a Job, an Info or an id."""
    return str(getattr(job, "label", job))


def warning(text: str) -> Warn:
    name, at, lead = text.partition("@")
    if not at:
        hint = "Write it like USR1@5m: the signal, and how long before the time limit."
        raise Invalid(f"{text[:40]!r} is not a warning.", hint, "bad-warning")
    return {"signal": units.parse_signal(name), "before": units.parse_duration(lead)}
