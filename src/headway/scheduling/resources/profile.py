"""What will be free on one host over time."""

from bisect import bisect_left, bisect_right

from headway.scheduling.resources.amounts import CPUS, Use, add
from headway.scheduling.resources.hosts import INFINITY


class Profile:
    """`rows[i]` is free from `times[i]` until the next time."""

    def __init__(self, first: list[int], now: float, changes: list[tuple[float, int, Use]]) -> None:
        self.times, self.rows = [now], [first[:]]
        for time, sign, use in sorted(changes):
            if time == INFINITY:
                break
            if time > self.times[-1]:
                self.times.append(time)
                self.rows.append(self.rows[-1][:])
            add(self.rows[-1], use, sign)

    def _split(self, time: float) -> int:
        if time == INFINITY:
            return len(self.times)
        index = bisect_left(self.times, time)
        if index and (index == len(self.times) or self.times[index] != time):
            self.times.insert(index, time)
            self.rows.insert(index, self.rows[index - 1][:])
        return index

    def add(self, start: float, end: float, use: Use, sign: int) -> None:
        first, last, rows = self._split(start), self._split(end), self.rows
        for place, amount in use:
            amount *= sign
            for row in rows[first:last]:
                row[place] += amount
        for index in (last, first):
            if 0 < index < len(rows) and rows[index] == rows[index - 1]:
                del rows[index], self.times[index]

    def floor(self, start: float, end: float) -> list[int]:
        """What stays free throughout."""
        first = max(0, bisect_right(self.times, start) - 1)
        rows = self.rows[first : max(first + 1, bisect_left(self.times, end))]
        return list(map(min, *rows)) if len(rows) > 1 else rows[0]

    def opening(self, start: float, length: float, cpus: int) -> float:
        """The first moment, from `start` on, after which so many CPUs stay free for so long."""
        times, rows = self.times, self.rows
        end = start + length
        for index in range(max(0, bisect_right(times, start) - 1), len(times)):
            if times[index] >= end:
                break
            if rows[index][CPUS] < cpus:
                start = times[index + 1] if index + 1 < len(times) else INFINITY
                end = start + length
        return start

    def opens_before(self, start: float, length: float, cpus: int, booked: float) -> bool:
        """Whether a booking that begins at `booked` could begin earlier, from `start` on."""
        times, end = self.times, start + length
        first = max(0, bisect_right(times, start) - 1)
        last = bisect_left(times, booked)
        untils = [*times[first + 1 : last], booked]
        for row, until in zip(self.rows[first:last], untils, strict=False):
            if row[CPUS] < cpus:
                end = until + length
            elif until >= end or until == booked:  # from there on it has its own room
                return True
        return False

    def after(self, time: float) -> float:
        index = bisect_right(self.times, time)
        return self.times[index] if index < len(self.times) else INFINITY
