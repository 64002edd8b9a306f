"""What will be free on each host over time, given the running jobs and the bookings."""

from bisect import bisect_left, bisect_right
from heapq import heapify, heappop, heappush

from headway.model.jobs import Allocation, Slice
from headway.scheduling.amounts import CPUS, Use, add
from headway.scheduling.core import Core
from headway.scheduling.forms import Form
from headway.scheduling.hosts import INFINITY, Host, Parts

_OVERSTAY = 10.0  # seconds more that are allowed for a job which should have ended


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


class Slot:
    """One booking."""

    __slots__ = ("end", "parts", "round", "slices", "start")

    def __init__(self, start: float, end: float, slices: Allocation, parts: Parts) -> None:
        self.start, self.end, self.slices, self.parts = start, end, slices, parts
        self.round = 0  # of compaction, in which it was last moved as early as it could go


class Timeline:
    def __init__(self, core: Core) -> None:
        self.core = core
        self.booked: dict[Host, dict[Slot, Use]] = {}
        self.steps = 0  # work done so far, for bounding a pass
        self._profiles: dict[Host, tuple[int, Profile]] = {}

    def profile(self, host: Host) -> Profile:
        changes, profile = self._profiles.get(host, (-1, None))
        if profile is None or changes != host.changes:
            now = self.core.machines.now
            steps = [
                (run.end if run.end > now else now + _OVERSTAY, 1, use)
                for run, use in host.runs.items()
            ]
            for slot, use in self.booked.get(host, {}).items():
                steps += (slot.start, -1, use), (slot.end, 1, use)
            profile = Profile(host.free, now, steps)
            self._profiles[host] = host.changes, profile
        return profile

    def book(self, slot: Slot) -> None:
        for host, use in slot.parts:
            self.profile(host).add(slot.start, slot.end, use, -1)
            self.booked.setdefault(host, {})[slot] = use

    def lift(self, slot: Slot) -> None:
        for host, use in slot.parts:
            changes, profile = self._profiles[host]
            if changes == host.changes:
                profile.add(slot.start, slot.end, use, 1)
            del self.booked[host][slot]

    def is_stuck(self, form: Form, slot: Slot, length: float, now: float) -> bool:
        """Whether it plainly cannot move. Most cannot, and this is far cheaper than trying."""
        host = slot.parts[0][0]
        if not (form.simple and slot.start > now and self.core.placer.mask(form) == host.bit):
            return False
        self.steps += 1
        return not self.profile(host).opens_before(now, length, form.total_cpus, slot.start)

    def earliest(
        self, form: Form, length: float, now: float, latest: float = INFINITY
    ) -> tuple[float, Allocation] | None:
        """The first moment at which the same hosts have room for the whole length."""
        core, pool = self.core, self.core.machines.pool
        mask, cpus = core.placer.mask(form), form.node_cpus
        if form.simple and mask.bit_count() == 1 and not core.calendar.windows:
            host = core.machines.hosts[mask.bit_length() - 1]
            if host not in core.machines.leaving and form.shape.reservation is None:
                return self._on_one_host(form, host, length, now, latest)
        # A host can offer more only where its own profile changes, so each is looked at only then.
        events = [
            (self.profile(host).opening(now, length, _least(form, host, cpus)), host.index)
            for host in core.machines.each(mask)
        ]
        events += [(time, -1) for time in core.calendar.edges(now)]
        if form.pooled:
            events += [(time, -1) for time in self.profile(pool).times if time > now]
        self.steps += len(events)
        heapify(events)
        hopes: dict[Host, int] = {}  # never less than what each host is worth at this time
        missing = form.wanted
        while events and (time := events[0][0]) <= latest and time < INFINITY:
            while events and events[0][0] == time:
                if (index := heappop(events)[1]) >= 0:
                    host = core.machines.hosts[index]
                    missing += hopes.get(host, 0)
                    hopes[host] = self._worth(form, host, time, length)
                    missing -= hopes[host]
                    profile = self.profile(host)
                    later = profile.after(time)
                    if later < INFINITY and (missing > 0 or not form.simple or events):
                        later = profile.opening(later, length, _least(form, host, cpus))
                    heappush(events, (later, index))
            if missing <= 0:
                if slices := self._arrange(form, hopes, mask, time, length):
                    return time, slices
                hopes = {
                    host: self._worth(form, host, time, length) for host in hopes if hopes[host]
                }
                missing = form.wanted - sum(hopes.values())
        return None

    def _on_one_host(
        self, form: Form, host: Host, length: float, now: float, latest: float
    ) -> tuple[float, Allocation] | None:
        """What `earliest` gives when only CPUs count, at a fraction of its cost."""
        self.steps += 2
        time = self.profile(host).opening(now, length, form.total_cpus)
        if time > latest or time == INFINITY:
            return None
        return time, (Slice(host.name, form.procs, form.total_cpus),)

    def _worth(self, form: Form, host: Host, time: float, length: float) -> int:
        self.steps += 1
        return form.worth(host, host.usable(self.profile(host).floor(time, time + length)))

    def _arrange(
        self, form: Form, hopes: dict[Host, int], mask: int, time: float, length: float
    ) -> Allocation | None:
        mask &= ~self.core.calendar.closed(form.shape.reservation, time, length)
        hosts = [host for host, worth in hopes.items() if worth and host.bit & mask]
        hosts.sort(key=lambda host: host.index)
        return self.core.placer.arrange(
            form,
            hosts,
            mask,
            lambda host: self.profile(host).floor(time, time + length),
            form.procs,
        )


def _least(form: Form, host: Host, cpus: int) -> int:
    """The free CPUs without which this host is of no use to the form."""
    if form.whole:
        return max(cpus, host.capacity[CPUS])
    return form.total_cpus if form.mask == host.bit else cpus
