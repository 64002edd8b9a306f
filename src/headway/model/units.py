"""Sizes, durations, moments and signals, as people write them."""

import re
from functools import lru_cache

from headway.model import limits
from headway.model.errors import Invalid

_NUMBER = r"(?:[0-9]{1,20}(?:\.[0-9]{0,20})?|\.[0-9]{1,20})"
_SIZE_UNITS = "bkmgtp"
_SECONDS_IN = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_TIME_UNIT = r"w(?:eeks?)?|d(?:ays?)?|h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?"


def parse_size(text: str) -> int:
    """Bytes in `512M`, `1.5G`, `2GiB` or `2 gb`. Every unit is a power of 1024."""
    found = re.fullmatch(rf"({_NUMBER}) *(b|[kmgtp](?:i?b|i)?)?", text.strip().lower())
    if not found:
        raise Invalid(f"{text[:40]!r} is not a size.", "Write it like 512M or 1.5G.", "bad-size")
    number, unit = found.groups()
    if not unit and float(number):
        raise Invalid(
            f"The size {number} has no unit.", f"Write {number}M or {number}G.", "bad-size"
        )
    size = round(float(number) * (1 << 10 * _SIZE_UNITS.index((unit or "b")[0])))
    if size > limits.AMOUNT:
        raise Invalid(f"The size {text} is over the limit of 1024P.", code="bad-size")
    return size


def format_size(size: float) -> str:
    power = min(5, max(0, int(size).bit_length() - 1) // 10)
    return f"{size / (1 << 10 * power):.2f}".rstrip("0").rstrip(".") + _SIZE_UNITS[power].upper()


def parse_duration(text: str) -> float:
    """Seconds in `90s`, `2h30m`, `1d` or `1:30:00`."""
    plain = text.strip().lower()
    if found := re.fullmatch(r"([0-9]{1,9}):([0-5]?[0-9]):([0-5]?[0-9])", plain):
        hours, minutes, rest = map(int, found.groups())
        seconds = float(3600 * hours + 60 * minutes + rest)
    elif re.fullmatch(rf"(?:{_NUMBER} *(?:{_TIME_UNIT}) *){{1,5}}|0", plain):
        parts = re.findall(rf"({_NUMBER}) *([wdhms])", plain)
        seconds = float(sum(float(number) * _SECONDS_IN[unit] for number, unit in parts))
    else:
        raise _not_a_duration(plain)
    if seconds > limits.SECONDS:
        raise Invalid(f"The time {text} is over the limit of 100 years.", code="bad-time")
    return seconds


def _not_a_duration(text: str) -> Invalid:
    if re.fullmatch(_NUMBER, text):
        readings = f"Write {text}s for seconds or {text}m for minutes."
    elif found := re.fullmatch(r"([0-9]{1,9}):([0-9]{1,2})", text):
        readings = "Write {0}h{1}m for hours and minutes, or {0}m{1}s for minutes and seconds."
        readings = readings.format(*found.groups())
    else:
        hint = "Write it like 90s, 2h30m, 1d or 1:30:00."
        return Invalid(f"{text[:40]!r} is not a length of time.", hint, "bad-time")
    return Invalid(f"The time {text} is ambiguous.", readings, "bad-time")


@lru_cache(maxsize=1024)  # most are time limits, of which a site has few
def format_duration(seconds: float) -> str:
    """The two largest units, as in `2h30m`. The rest is cut off, not rounded."""
    if seconds < 10:
        return f"{round(seconds, 2):g}s"
    days, rest = divmod(int(seconds), 86400)
    parts = [(days, "d"), (rest // 3600, "h"), (rest // 60 % 60, "m"), (rest % 60, "s")]
    first = next(place for place, (count, _) in enumerate(parts) if count)
    return "".join(f"{count}{unit}" for count, unit in parts[first : first + 2] if count)


def parse_moment(text: str, now: float) -> float:
    """Unix seconds for `now`, `+2h`, `2h`, `18:00` (the next one) or `2030-01-31T18:00`."""
    from datetime import datetime, timedelta

    plain = text.strip()
    try:
        if plain == "now":
            return now
        if re.fullmatch(r"[0-9]{1,2}:[0-9]{2}(:[0-9]{2})?", plain):
            hour, minute, second, *_ = map(int, [*plain.split(":"), "0"])
            today = datetime.fromtimestamp(now).replace(
                hour=hour, minute=minute, second=second, microsecond=0
            )
            return (today if today.timestamp() >= now else today + timedelta(days=1)).timestamp()
        if re.match(r"[0-9]{4}-", plain):
            return datetime.fromisoformat(plain).timestamp()
        return now + parse_duration(plain.removeprefix("now").removeprefix("+"))
    except (ValueError, OverflowError, Invalid):
        hint = "Write it like +2h, 18:00 or 2030-01-31T18:00."
        raise Invalid(f"{text[:40]!r} is not a point in time.", hint, "bad-moment") from None


def parse_signal(text: str) -> int:
    """The number of `USR1`, `SIGUSR1` or `10`."""
    import signal

    name = text.strip().upper()
    if re.fullmatch(r"[0-9]{1,2}", name) and 0 < int(name) < signal.NSIG:
        return int(name)
    try:
        return int(signal.Signals["SIG" + name.removeprefix("SIG")])
    except KeyError:
        hint = "Give a name such as USR1, or a number."
        raise Invalid(f"{text[:40]!r} is not a signal.", hint, "bad-signal") from None
