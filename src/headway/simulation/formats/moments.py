"""The dates of a dump, as sacct wrote them or as a spreadsheet has rewritten them."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime

from dateutil import parser

from headway.simulation.trace import unusable

_EPOCH = r"[0-9]{9,11}(?:\.0)?"
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ][0-9]{2}:[0-9:.]+(?:Z|[-+][0-9:]+)?"
_YEAR_LAST = re.compile(r"([0-9]{1,2})([-/.]) ?([0-9]{1,2})[-/.] ?[0-9]{2,4}(?![0-9])")
# A date with its time of day. A date alone would put all of a day's jobs at midnight.
FORM = rf"{_EPOCH}|{_ISO}|[\w,./ -]{{6,30}}[T ][0-9]{{1,2}}:[0-9]{{2}}[\w:.+ -]{{0,20}}"


def is_day_first(cells: Iterable[tuple[int, str]]) -> bool:
    """Of dates that end in the year, judged by the whole file. `cells` have line numbers."""
    seen: dict[str, tuple[int, str]] = {}
    for number, text in cells:
        if found := _YEAR_LAST.match(text):
            first, second = int(found[1]), int(found[3])
            if first > 12 or found[2] == ".":  # nobody writes the month first with dots
                seen.setdefault("day", (number, text))
            elif first != second:
                seen.setdefault("month" if second > 12 else "either", (number, text))
    hint = "Save the dates with the year first, as in 2030-01-31 18:00:00."
    if "day" in seen and "month" in seen:
        (one, text), (other, _) = seen["day"], seen["month"]
        raise unusable(f"line {one}: {text!r} has the day first, but line {other} the month.", hint)
    if seen.keys() == {"either"}:
        number, text = seen["either"]
        raise unusable(f"line {number}: in {text!r}, the day or the month may come first.", hint)
    return "day" in seen


def seconds(text: str, day_first: bool) -> float:
    """A dump names no time zone, so its times are read as UTC, the same on every machine."""
    if re.fullmatch(_EPOCH, text):
        return int(float(text))
    if re.fullmatch(_ISO, text):  # sacct's own form, which this reads fifty times as fast
        moment = datetime.fromisoformat(text)
    else:
        moment = parser.parse(text, dayfirst=day_first and bool(_YEAR_LAST.match(text)))
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
