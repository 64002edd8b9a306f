"""Dates and times as Slurm reads them, such as `now+2hours`, `16:00` or `2030-01-31T18:00`."""

import re
from datetime import date, datetime, time, timedelta

from headway.compat.slurm.values import invalid

_SECONDS_IN = {"": 1, "second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}
_HOURS = {"midnight": 0, "elevenses": 11, "noon": 12, "fika": 15, "teatime": 16}
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_PARTS = (
    r"(?:(?P<named_day>yesterday|today|tomorrow)"
    r"|(?P<year>\d{4})-(?P<month>\d\d?)-(?P<day>\d\d?)"
    r"|(?P<short>\d\d?[/.]\d\d?(?:[/.]\d\d)?|\d{4}(?:\d\d)?))?"
    r"[-t ]?"
    r"(?:(?P<named_hour>midnight|elevenses|noon|fika|teatime)"
    r"|(?P<hour>\d\d?)(?::(?P<minute>\d\d?)(?::(?P<second>\d\d?))?)? ?(?P<half>am|pm)?)?"
)
_LATEST = 2**35


def moment(text: str, option: str, now: float, past: bool = False) -> float:
    """Unix seconds. A time without a date, or a date without a year, is the next or the `past`."""
    lowered = text.strip().lower()
    try:
        if found := re.fullmatch(r"now(?:([+-][0-9]{1,10}) *([a-z]*?)s?)?", lowered):
            result = now + int(found[1] or 0) * _SECONDS_IN[found[2] or ""]
        else:
            result = _on_calendar(lowered, datetime.fromtimestamp(now), past).timestamp()
        if result < _LATEST:
            return max(0.0, result)
    except (KeyError, ValueError, OverflowError):
        pass
    raise invalid(option, text, "Write it like now+2hours, 16:00 or 2030-01-31T18:00.")


def _on_calendar(text: str, now: datetime, past: bool) -> datetime:
    if late_day := re.fullmatch(r"(.+?)[-t ]?(yesterday|today|tomorrow)", text):
        text = f"{late_day[2]} {late_day[1]}"  # as in noon-tomorrow
    found = re.fullmatch(_PARTS, text, re.ASCII)
    if not found or not any(found.groups()):
        raise ValueError
    clock = _clock(found)
    if found["named_day"]:
        return datetime.combine(now.date() + timedelta(_DAYS[found["named_day"]]), clock)
    if found["year"]:
        return datetime.combine(date(*map(int, found.group("year", "month", "day"))), clock)
    if found["short"]:
        month, day, *year = map(int, re.findall(r"\d\d?", found["short"]))
        if year:
            return datetime.combine(date(2000 + year[0], month, day), clock)
        gone, ahead = (month, day) < (now.month, now.day), (month, day) > (now.month, now.day)
        return datetime.combine(date(now.year + (-ahead if past else gone), month, day), clock)
    if found["hour"] and not (found["minute"] or found["half"]):
        raise ValueError  # a bare number could be anything
    today = datetime.combine(now.date(), clock)
    return today + timedelta(1) if today < now and not past else today


def _clock(found: re.Match[str]) -> time:
    if found["named_hour"]:
        return time(_HOURS[found["named_hour"]])
    hour, minute, second = (int(each or 0) for each in found.group("hour", "minute", "second"))
    if found["half"]:
        if hour > 12:
            raise ValueError
        hour = hour % 12 + 12 * (found["half"] == "pm")
    return time(hour, minute, second)
