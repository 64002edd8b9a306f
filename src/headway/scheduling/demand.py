"""Which borrowed machines the waiting jobs would use: a rough packing, which books nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from headway.model.errors import Invalid
from headway.scheduling.amounts import UNBOUNDED, Use
from headway.scheduling.core import Core
from headway.scheduling.hosts import Host, Parts
from headway.scheduling.lanes import Lane
from headway.scheduling.queues import Account

# A node's name and the longest job that it will take, once it has been started afresh.
Offer = tuple[str, float]

_MOST_LANES = 256  # of those that some offer suits; the rest count once these have started
_MOST_JOBS = 20_000
_MOST_HOSTS = 256  # running ones with room, for each lane


def wanted(core: Core, offers: Sequence[Offer], now: float) -> dict[str, bool]:
    """The nodes that waiting jobs would use, each with whether it has too little time left.

    Nodes that could take them now go first, then `offers` in order, and last any that are too old.
    """
    packing = _Packing(core, offers, now)
    suited: dict[int, int] = {}
    lanes = (
        lane
        for lane in islice(core.backlog.lanes.values(), _MOST_JOBS)
        if packing.suits(lane, suited)
    )
    for lane in islice(lanes, _MOST_LANES):
        packing.place(lane)
    return packing.used


class _Packing:
    def __init__(self, core: Core, offers: Sequence[Offer], now: float) -> None:
        self._core, self._now = core, now
        self._offers = [(core.machines.named[name], longest) for name, longest in offers]
        self._offered = core.machines.by_name(name for name, _ in offers)
        self._longest = max((longest for _, longest in offers), default=0.0)
        self._free: dict[Host, list[int]] = {}
        self._usage: dict[Account, list[int]] = {}  # with the number of jobs at its end
        self._jobs_left = _MOST_JOBS
        self.used: dict[str, bool] = {}

    def suits(self, lane: Lane, by_form: dict[int, int]) -> bool:
        if id(lane.form) not in by_form:
            by_form[id(lane.form)] = self._could_take(lane)
        return bool(by_form[id(lane.form)]) and _seconds(lane) <= self._longest

    def _could_take(self, lane: Lane) -> int:
        shape = lane.form.shape
        mask = self._core.placer.named_for(lane.form) & self._offered
        try:
            for text in shape.require:
                mask &= self._core.machines.able(text)
        except Invalid:  # the attribute has left the configuration
            return 0
        return mask if shape.reservation is None else 0

    def place(self, lane: Lane) -> None:
        core, form = self._core, lane.form
        present = core.usable(lane, lane.kind.limit, self._now)
        absent = self._could_take(lane) & ~present
        others = [h for h, longest in self._offers if h.bit & absent and _seconds(lane) <= longest]
        others.sort(key=lambda host: 2 if self._is_too_old(host, lane) else not host.open)
        jobs = list(islice(lane, max(1, self._jobs_left)))
        self._jobs_left -= len(jobs)
        left = count = sum(map(core.backlog.count, jobs))
        roomy = core.placer.emptiest(present, form.node_cpus)
        hosts = [*islice(roomy, _MOST_HOSTS + form.procs), *others]
        hosts.reverse()  # so that those which have filled up are cheap to drop
        while left and (
            parts := self._arrange(lane, reversed(hosts), present | absent, self._left)
        ):
            if not (times := self._take(lane, *parts, most=left)):
                return
            left -= times
            while hosts and not form.room(hosts[-1], self._left(hosts[-1])):
                hosts.pop()
        # A job for several nodes would starve if small ones kept the few that are running busy.
        if left == count and form.procs > 1:
            everywhere = chain(core.machines.each(present), others)
            parts = self._arrange(lane, everywhere, present | absent, lambda host: host.capacity)
            if parts and self._headroom(lane, parts[1]):
                self._use(lane, parts[0])

    def _is_too_old(self, host: Host, lane: Lane) -> bool:
        return host.open and host.ends_at is not None and host.ends_at < self._now + _seconds(lane)

    def _use(self, lane: Lane, parts: Parts) -> None:
        for host, _ in parts:
            self.used.setdefault(host.name, self._is_too_old(host, lane))

    def _left(self, host: Host) -> list[int]:
        if host not in self._free:
            self._free[host] = host.free[:]
        return self._free[host]

    def _arrange(
        self, lane: Lane, hosts: Iterable[Host], mask: int, view: Callable[[Host], list[int]]
    ) -> tuple[Parts, Use] | None:
        slices = self._core.placer.arrange(lane.form, hosts, mask, view, lane.form.procs)
        return self._core.machines.parts(slices) if slices else None

    def _take(self, lane: Lane, parts: Parts, amounts: Use, most: int) -> int:
        """As many jobs with these very parts as there is room for."""
        rooms = (
            self._left(h)[place] // amount for h, use in parts for place, amount in use if amount
        )
        times = min(most, self._headroom(lane, amounts), *rooms)
        if times:
            self._use(lane, parts)
        for host, use in parts:
            for place, amount in use:
                self._left(host)[place] -= times * amount
        for _, usage in self._limited(lane):
            usage[-1] += times
            for place, amount in amounts:
                usage[place] += times * amount
        return times

    def _headroom(self, lane: Lane, amounts: Use) -> int:
        """How many more such jobs its queues and its user may run."""
        rooms, each = [UNBOUNDED], dict(amounts)
        for account, usage in self._limited(lane):
            rooms.append(account.max_running - usage[-1])
            rooms += ((most - usage[at]) // each[at] for at, most in account.max if each.get(at))
        return max(0, min(rooms))

    def _limited(self, lane: Lane) -> Iterator[tuple[Account, list[int]]]:
        for account in lane.accounts:
            if account.limited:
                yield account, self._usage.setdefault(account, [*account.usage, account.running])


def _seconds(lane: Lane) -> float:
    """A job without a limit goes anywhere."""
    return lane.kind.limit if lane.kind.shape.time else 0.0
