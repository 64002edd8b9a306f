"""Calendar periods, in UTC so that all controllers and the simulator agree. Day 0 is in 1970."""

from datetime import date, timedelta
from functools import lru_cache

DAY = 86400
CALENDAR = ("day", "week", "month", "quarter", "year")

_EPOCH = date(1970, 1, 1)
_MONTHS = {"month": 1, "quarter": 3, "year": 12}
_LAST_DAY = 2_900_000  # a little before the year 10000, where `date` ends


def day_of(moment: float) -> int:
    return min(int(moment // DAY), _LAST_DAY)


@lru_cache(maxsize=4096)
def bounds(period: str, day: int) -> tuple[int, int]:
    """The first day of the period that holds `day`, and that of the next. Weeks begin on Monday."""
    if period == "day":
        return day, day + 1
    today = _EPOCH + timedelta(day)
    if period == "week":
        return day - today.weekday(), day - today.weekday() + 7
    length = _MONTHS[period]
    month = 12 * today.year + (today.month - 1) // length * length
    first, following = (date(each // 12, each % 12 + 1, 1) for each in (month, month + length))
    return (first - _EPOCH).days, (following - _EPOCH).days


@lru_cache(maxsize=4096)
def label(period: str, day: int) -> str:
    """`2030-01-31`, `2030-W05`, `2030-01`, `2030-Q1` or `2030`."""
    today = _EPOCH + timedelta(day)
    return {
        "day": today.isoformat(),
        "week": today.strftime("%G-W%V"),
        "month": today.strftime("%Y-%m"),
        "quarter": f"{today.year}-Q{(today.month + 2) // 3}",
        "year": str(today.year),
    }[period]
