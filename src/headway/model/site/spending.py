"""What a project has been charged. It is stored with the end of each attempt that adds to it."""

from collections.abc import Sequence

from headway.model.jobs import Record
from headway.model.site import periods

HOUR = 3_600_000  # charges are whole thousandths of a second, so that they add up exactly


class Spending(Record):
    """Running totals by `MEASURES`, and what they stood at when each kind of period began.

    So a budget can be given, or change its period, at any time.
    """

    day: int
    total: list[int]
    marks: dict[str, list[int]]

    def within(self, period: str, measure: int) -> int:
        return self.total[measure] - self.marks[period][measure]

    def turn_to(self, day: int) -> None:
        """Begin the periods that are due. A clock that steps back reopens none."""
        if day > self.day:
            for period in periods.CALENDAR:
                if periods.bounds(period, day)[0] > self.day:
                    self.marks[period] = self.total[:]
            self.day = day

    def add(self, charge: Sequence[int], start: float, end: float) -> None:
        """The part that was used before a period began does not count in it."""
        total = self.total
        total[0] += charge[0]
        total[1] += charge[1]
        total[2] += charge[2]
        if start < self.day * periods.DAY:
            for period in periods.CALENDAR:
                if (before := periods.bounds(period, self.day)[0] * periods.DAY - start) > 0:
                    part = before / max(before, end - start)
                    pairs = zip(self.marks[period], charge, strict=True)
                    self.marks[period] = [mark + round(part * each) for mark, each in pairs]

    def reset(self) -> None:
        self.marks = dict.fromkeys((*periods.CALENDAR, "once"), self.total[:])


def nothing_spent(day: int) -> Spending:
    spending = Spending(day, [0, 0, 0], {})
    spending.reset()
    return spending
