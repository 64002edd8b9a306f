"""Grid Engine's ways of writing times, sizes, dates, ranges and patterns."""

from __future__ import annotations

import re
import time

from headway.compat.gridengine.command import BadOption
from headway.model import limits
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from headway.model.indices import Range

INFINITY = float("inf")
_NUMBER = r"[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20}"


def bad_value(*lines: str) -> BadOption:
    return BadOption(*lines, status=7)


def yes(option: str, text: str) -> bool:
    if text.lower() not in ("y", "yes", "n", "no"):
        raise bad_value(f'invalid option argument "-{option} {text[:40]}"')
    return text[0] in "yY"


def integer(text: str) -> int | None:
    return int(text) if re.fullmatch(r"[-+]?[0-9]{1,18}", text) else None


def number(text: str) -> float | None:
    return float(text) if re.fullmatch(rf"[-+]?(?:{_NUMBER})", text) else None


def seconds(text: str) -> float | None:
    """`90`, `1:30:00` or `::5`. As in Grid Engine, `1:30` is no time."""
    if text.lower() == "infinity":
        return INFINITY
    if found := re.fullmatch(r"([0-9]{0,9}):([0-9]{0,9}):([0-9]{0,9})", text):
        hours, minutes, rest = (int(part or 0) for part in found.groups())
        return 3600 * hours + 60 * minutes + rest
    return float(text) if re.fullmatch(_NUMBER, text) else None


def size(text: str) -> float | None:
    """Bytes. `k m g t` are powers of 1000, and `K M G T` of 1024."""
    if text.lower() == "infinity":
        return INFINITY
    if not (found := re.fullmatch(rf"({_NUMBER})([kmgtKMGT]?)", text)):
        return None
    power = " kmgt".index(found[2].lower() or " ")
    return round(float(found[1]) * float(1024 if found[2].isupper() else 1000) ** power)


def truth(text: str) -> bool | None:
    return {"true": True, "1": True, "false": False, "0": False}.get(text.lower())


def moment(option: str, text: str) -> float:
    """Unix seconds for `[[CC]YY]MMDDhhmm[.SS]`, in local time."""
    from datetime import datetime

    found = re.fullmatch(
        r"((?:19|2[0-9])?[0-9]{2})?" + "([0-9]{2})" * 4 + r"(?:\.([0-9]{2}))?", text
    )
    try:
        if found:
            year = int(found[1] or time.localtime().tm_year)
            year += 0 if year > 99 else 2000 if year < 70 else 1900
            month, day, hour, minute, second = (int(part or 0) for part in found.groups()[1:])
            return max(0.0, datetime(year, month, day, hour, minute, second).timestamp())
    except (ValueError, OverflowError):
        pass
    raise bad_value(
        f'Wrong date/time format "{text[:40]}" specified to -{option} option',
        "Write it as [[CC]YY]MMDDhhmm[.SS].",
    )


def not_a_number(text: str) -> BadOption:
    return bad_value(
        "Numerical value invalid!",
        f'The initial portion of string "{text[:40]}" contains no decimal number',
    )


def task_range(text: str) -> Range:
    """`n[-m[:s]]`. The end is as it was written, and need not be a member."""
    if "," in text:
        raise bad_value(f'"{text[:40]}" is a list, but only one range n[-m[:s]] can be given')
    if not (found := re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18})(?::([0-9]{1,9}))?)?", text)):
        if text[:1].isdigit():
            raise bad_value(f'"{text[:40]}" is not a range of the form n[-m[:s]]')
        raise not_a_number(text)
    first, last = sorted((int(found[1]), int(found[2] or found[1])))
    if not (step := int(found[3] or 1)):
        raise bad_value("Negative or zero step in range is not allowed")
    if last > limits.TASK_INDEX:
        raise bad_value(f"the highest task id allowed is {limits.TASK_INDEX}")
    return first, last, step


def slot_range(text: str) -> tuple[int, int]:
    """The fewest and the most; 0 for no most."""
    if not (found := re.fullmatch(r"(?=-?[0-9])([0-9]{0,9})(-([0-9]{0,9}))?", text)):
        if text[:1].isdigit():
            raise bad_value(f'"{text[:40]}" is not one of n, n-m, n- and -m')
        raise not_a_number(text)
    ends = [int(found[1] or 1), *([int(found[3])] if found[3] else [])]
    if not min(ends):
        raise Invalid('"job" rejected: pe range must be greater than zero')
    return min(ends), 0 if found[2] == "-" else max(ends)


def range_text(first: int, last: int, step: int) -> str:
    return f"{first}-{last}:{step}"


def ranges_text(ranges: Iterable[Range], step: int) -> str:
    """As in `3,4,9-15:2`. Ranges that follow one another at `step` are joined."""
    joined: list[Range] = []
    for first, last, own in sorted(ranges):
        own = step if first == last else own
        if joined and joined[-1][2] == own and joined[-1][1] + own == first:
            first = joined.pop()[0]
        joined.append((first, last, own))
    return ",".join(
        range_text(*each) if each[1] - each[0] > each[2] else ",".join(map(str, _ends(each)))
        for each in joined
    )


def _ends(each: Range) -> list[int]:
    return sorted({each[0], each[1]})


def size_text(count: float, digits: int = 3) -> str:
    power = min(4, max(0, int(count).bit_length() - 1) // 10)
    return f"{count / (1 << 10 * power):.{digits}f}{' KMGT'[power].strip()}"


def clock_text(length: float) -> str:
    return f"{int(length) // 3600:02}:{int(length) // 60 % 60:02}:{int(length) % 60:02}"


def pattern(text: str) -> Callable[[str], bool]:
    """Wildcards joined by `|`, `&` and `!`."""
    if not set(text) & set("*?[|&!("):
        return text.__eq__
    from headway.scheduling.resources.patterns import compile_pattern

    matches = compile_pattern(text)
    return lambda word: word == text or matches([word])


def wildcard(text: str) -> Callable[[str], bool]:
    """For the names of jobs and users, in which `|` and `(` are ordinary characters."""
    if not set(text) & set("*?["):
        return text.__eq__
    from fnmatch import fnmatchcase

    return lambda word: word == text or fnmatchcase(word, text)


def assignments(text: str) -> list[tuple[str, str | None]]:
    """The entries of `A=1,B,C='x,y'`."""
    found = []
    for entry in re.findall(r"""[^,=]*=(?:'[^']*'(?![^,])|"[^"]*"(?![^,])|[^,]*)|[^,]+""", text):
        name, has_value, value = entry.partition("=")
        if "," in value:
            value = value[1:-1]
        found.append((name.strip(), value if has_value else None))
    return found
