"""The kinds of value in an allocation file. Each reader raises ValueError with what it expects."""

import math
import re

from headway.compat.conversion import duration
from headway.model.policy import Amounts

_NAMES = {"vcores": "cpus", "memory-mb": "memory", "gpu": "gpus", "yarn.io/gpu": "gpus"}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{0,12})?"
_RESOURCES = "'1024 mb, 2 vcores', 'vcores=2, memory-mb=1024', '50%' or '40% memory, 60% cpu'"


def resources(text: str) -> tuple[Amounts, list[str]]:
    """Amounts in Headway's words, and the names of resources that it does not have."""
    plain = " ".join(text.lower().split())
    if "=" in plain:
        pairs = [_part(rf"([^ =]+) ?= ?([0-9]{{1,12}}|{_NUMBER} ?%)", p) for p in plain.split(",")]
        if len({amount.endswith("%") for _, amount in pairs}) > 1:
            raise ValueError("either amounts or percentages, not both")
        known = {_NAMES[name]: amount for name, amount in pairs if name in _NAMES}
        return _amounts(known), [name for name, _ in pairs if name not in _NAMES]
    if re.fullmatch(rf"{_NUMBER} ?%", plain):
        return _amounts({"cpus": plain, "memory": plain, "gpus": plain}), []
    part = rf"({_NUMBER} ?%) ?(cpu|memory)" if "%" in plain else rf"({_NUMBER}) ?(vcores|mb)"
    first, one, second, other = _part(rf"{part} ?,? ?{part}", plain)
    if one == other:
        raise ValueError(f"like {_RESOURCES}")
    cpus, memory = (first, second) if one in ("cpu", "vcores") else (second, first)
    return _amounts({"cpus": cpus, "memory": memory}), []


def _part(pattern: str, text: str) -> tuple[str, ...]:
    if not (found := re.fullmatch(pattern, text.strip())):
        raise ValueError(f"like {_RESOURCES}")
    return found.groups()


def _amounts(written: dict[str, str]) -> Amounts:
    amounts: Amounts = {}
    for name, text in sorted(written.items()):
        number = float(text.rstrip(" %"))
        if not text.endswith("%"):
            amounts[name] = f"{int(number)}M" if name == "memory" else int(number)
        elif number <= 100:
            amounts[name] = text.rstrip(" %").rstrip(".") + "%"
        else:
            raise ValueError("at most 100%")
    return amounts


def access_list(text: str) -> list[str]:
    """Users, one space, groups. So a leading space matters, unless it only indents a new line."""
    if text.strip() == "*":
        return ["*"]
    users, _, groups = (text.strip() if "\n" in text else text).partition(" ")
    names = [name.strip() for name in users.split(",") if name.strip()]
    names += [f"@{name.strip()}" for name in groups.split(",") if name.strip()]
    return ["*"] if {"*", "@*"} & set(names) else names


def count(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text.strip()):
        raise ValueError("a whole number, 0 or more")
    return int(text)


def number(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 <= value < 1e15:
        raise ValueError("a number, 0 or more")
    return int(value) if value.is_integer() else value


def threshold(text: str) -> float:
    return 0 if re.fullmatch(rf"-{_NUMBER}", text.strip()) else min(number(text), 1)


def timeout(text: str) -> str | None:
    """None for a negative one, which leaves the parent's in force."""
    if not re.fullmatch(r"-?[0-9]{1,19}", text.strip()):
        raise ValueError("a whole number of seconds")
    return duration(int(text)) if int(text) >= 0 else None


def truth(text: str) -> bool:
    if text.strip().lower() not in ("true", "false"):
        raise ValueError("true or false")
    return text.strip().lower() == "true"
