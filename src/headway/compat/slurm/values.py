"""Counts, time limits, sizes, signals and users, read and written as Slurm does."""

from __future__ import annotations

import os
import pwd
import re
import time

from headway.compat.options import Given
from headway.compat.slurm.command import Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

MEBIBYTE = 1 << 20
_UNITS = "KMGTP"


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) <= 18


def invalid(option: str, text: str, hint: str) -> Failure:
    return Failure(f"Invalid {option} specification: {text[:40]!r}. {hint}", 255)


def unsupported(what: str, hint: str) -> Failure:
    return Failure(f"{what} is not supported. {hint}", 255)


def count(text: str, option: str, least: int = 1) -> int:
    digits, times = (text[:-1], 1024) if text[-1:] in ("k", "K") else (text, 1)
    if not is_number(digits) or int(digits) < least:
        raise Failure(f'Invalid numeric value "{text[:40]}" for {option}.')
    return int(digits) * times


def number(given: Given, key: str) -> int:
    """The count that an option has, or 0 if it is not given."""
    return count(given[key], f"--{key}") if key in given else 0


def integer(text: str, option: str) -> int:
    if not is_number(text[1:] if text[:1] in ("+", "-") else text):
        raise Failure(f'Invalid numeric value "{text[:40]}" for {option}.')
    return int(text)


def node_range(text: str) -> tuple[int, int]:
    try:
        least, dash, most = text.partition("-")
        counts = count(least, ""), count(most if dash else least, "")
    except Failure:
        raise Failure(f'"{text[:40]}" is not a valid node count', 255) from None
    if counts[0] > counts[1]:
        raise Failure(f"Maximum node count {counts[1]} is less than minimum {counts[0]}", 255)
    return counts


def time_limit(text: str, option: str = "--time") -> int | None:
    """Seconds, rounded up to whole minutes; None for no limit."""
    if text.upper() in ("-1", "INFINITE", "UNLIMITED"):
        return None
    days, dash, clock = text.rpartition("-")
    parts = clock.split(":")
    if len(parts) > 3 or not all(map(is_number, [*parts, days] if dash else parts)):
        hint = "Write MINUTES, MM:SS, HH:MM:SS or DAYS-HH[:MM[:SS]]."
        raise invalid(option, text, hint)
    weights = (3600, 60, 1) if dash or len(parts) == 3 else (60, 1)
    seconds = int(days or 0) * 86400 + sum(int(p) * w for p, w in zip(parts, weights, strict=False))
    return -(-seconds // 60) * 60 or None


def memory(text: str, option: str) -> int:
    """Bytes, rounded up to whole megabytes, which are also the default unit."""
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]{1,15})?)(?:([KMGT])(?:I?B)?)?", text.upper())
    if not found:
        raise invalid(option, text, "Write it like 500, 500M or 1.5G.")
    size = float(found[1]) * 1024 ** (_UNITS.index(found[2] or "M") + 1)
    return int(-(-size // MEBIBYTE)) * MEBIBYTE


def signal_number(text: str) -> int | None:
    import signal

    if is_number(text):
        return int(text) if 1 <= int(text) <= 64 else None
    found = signal.Signals.__members__.get("SIG" + text.upper().removeprefix("SIG"))
    return None if found is None else int(found)


def size_text(size: float, convert: bool = True, unit: str = "M") -> str:
    """In `unit`, or in a larger one that leaves no fraction but a half."""
    place = _UNITS.index(unit)
    number = float(-(-size // 1024 ** (place + 1)))
    while convert and number >= 1024 and number % 512 == 0 and place < len(_UNITS) - 1:
        number, place = number / 1024, place + 1
    if not number:
        return "0"
    return f"{number:.{0 if number.is_integer() else 2}f}{_UNITS[place]}"


def measured_text(size: float, convert: bool = True) -> str:
    """Bytes, in the largest unit that leaves no fraction; else in M from a megabyte on."""
    size = int(size)
    if not convert or (size < MEBIBYTE and size % 1024) or not size:
        return str(size)
    return f"{size / MEBIBYTE:.2f}M" if size % 1024 else size_text(size, unit="K")


def clock_text(seconds: float | None, endless: str = "UNLIMITED") -> str:
    """As in 00:05:00 and 1-12:00:00."""
    if seconds is None:
        return endless
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    return (f"{days}-" if days else "") + f"{hour:02}:{minute:02}:{second:02}"


def short_clock_text(seconds: float | None, endless: str = "UNLIMITED") -> str:
    """As in 5:00, 2:03:00 and 1-12:00:00."""
    text = clock_text(seconds, endless)
    if seconds is None or seconds >= 86400:
        return text
    return text.removeprefix("00:").removeprefix("0")


def moment_text(moment: float | None, unknown: str = "Unknown") -> str:
    if moment is None:
        return unknown
    layout = os.environ.get("SLURM_TIME_FORMAT", "")
    if layout == "relative":
        layout = _relative_layout(moment)
    elif "%" not in layout:
        layout = "%Y-%m-%dT%H:%M:%S"
    return time.strftime(layout, time.localtime(moment))


def _relative_layout(moment: float) -> str:
    from datetime import date

    days = (date.fromtimestamp(moment) - date.today()).days
    if near := {-1: "Ystday %H:%M", 0: "%H:%M:%S", 1: "Tomorr %H:%M"}.get(days):
        return near
    if abs(days) > 365:
        return "%-d %b %Y"
    return "%a %H:%M" if 0 < days < 7 else "%-d %b %H:%M"


def own_name() -> str:
    return user_name(str(os.getuid()))


def user_name(text: str) -> str:
    """For a name or a number."""
    try:
        return pwd.getpwuid(int(text)).pw_name if is_number(text) else text
    except (KeyError, OverflowError):
        return text


def user_ids(name: str) -> tuple[int, int]:
    """User and group; those of nobody for a user whom this host does not know."""
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        return (int(name), 65534) if is_number(name) else (65534, 65534)
    return account.pw_uid, account.pw_gid


def unknown_users(names: Iterable[str]) -> Iterator[str]:
    for name in names:
        try:
            pwd.getpwnam(name)
        except KeyError:
            yield name


def group_name(user: str) -> str:
    import grp

    number = user_ids(user)[1]
    try:
        return grp.getgrgid(number).gr_name
    except KeyError:
        return str(number)


def host_name() -> str:
    return os.uname().nodename.partition(".")[0]


def names_account(names: list[str], queue: str) -> bool:
    """The one rule of all commands: a queue goes by its full name, or by the end of that.

    So `physics.theory` answers to `theory`. As in Slurm, it does not answer to its parent's name,
    and case does not count.
    """
    return any(f".{queue.lower()}".endswith(f".{name.lower()}") for name in names)
