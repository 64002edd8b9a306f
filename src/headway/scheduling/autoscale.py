"""Which borrowed machines the waiting jobs would use: a rough packing, which books nothing."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice

from headway.model.errors import Invalid
from headway.scheduling.queues.queue import Account, JobClass
from headway.scheduling.resources.amounts import UNBOUNDED, Use
from headway.scheduling.resources.hosts import Host, Parts
from headway.scheduling.state import SchedulerState

# A node's name and the longest job that it will take, once it has been started afresh.
NodeOffer = tuple[str, float]

_MOST_CLASSES = 256  # of those that some offer suits; the rest count once these have started
_MOST_JOBS = 20_000
_MOST_HOSTS = 256  # running ones with room, for each class


def wanted(state: SchedulerState, offers: Sequence[NodeOffer], now: float) -> dict[str, bool]:
    """The nodes that waiting jobs would use, each with whether it has too little time left.

    Nodes that could take them now go first, then `offers` in order, and last any that are too old.
    """
    packing = _Packing(state, offers, now)
    suited: dict[int, int] = {}
    classes = (
        job_class
        for job_class in islice(state.pending.classes.values(), _MOST_JOBS)
        if packing.suits(job_class, suited)
    )
    for job_class in islice(classes, _MOST_CLASSES):
        packing.place(job_class)
    return packing.used


class _Packing:
    def __init__(self, state: SchedulerState, offers: Sequence[NodeOffer], now: float) -> None:
        self._state, self._now = state, now
        self._offers = [(state.inventory.named[name], longest) for name, longest in offers]
        self._offered = state.inventory.by_name(name for name, _ in offers)
        self._longest = max((longest for _, longest in offers), default=0.0)
        self._free: dict[Host, list[int]] = {}
        self._usage: dict[Account, list[int]] = {}  # with the number of jobs at its end
        self._jobs_left = _MOST_JOBS
        self.used: dict[str, bool] = {}

    def suits(self, job_class: JobClass, by_request: dict[int, int]) -> bool:
        if id(job_class.request) not in by_request:
            by_request[id(job_class.request)] = self._could_take(job_class)
        return bool(by_request[id(job_class.request)]) and _seconds(job_class) <= self._longest

    def _could_take(self, job_class: JobClass) -> int:
        shape = job_class.request.shape
        mask = self._state.placer.named_for(job_class.request) & self._offered
        try:
            for text in shape.require:
                mask &= self._state.inventory.able(text)
        except Invalid:  # the attribute has left the configuration
            return 0
        return mask if shape.reservation is None else 0

    def place(self, job_class: JobClass) -> None:
        state, request = self._state, job_class.request
        present = state.usable(job_class, job_class.limit, self._now)
        absent = self._could_take(job_class) & ~present
        others = [
            h for h, longest in self._offers if h.bit & absent and _seconds(job_class) <= longest
        ]
        others.sort(key=lambda host: 2 if self._is_too_old(host, job_class) else not host.open)
        jobs = list(islice(job_class, max(1, self._jobs_left)))
        self._jobs_left -= len(jobs)
        left = count = sum(map(state.pending.count, jobs))
        roomy = state.placer.emptiest(present, request.node_cpus)
        hosts = [*islice(roomy, _MOST_HOSTS + request.procs), *others]
        hosts.reverse()  # so that those which have filled up are cheap to drop
        while left and (
            parts := self._arrange(job_class, reversed(hosts), present | absent, self._left)
        ):
            if not (times := self._take(job_class, *parts, most=left)):
                return
            left -= times
            while hosts and not request.room(hosts[-1], self._left(hosts[-1])):
                hosts.pop()
        # A job for several nodes would starve if small ones kept the few that are running busy.
        if left == count and request.procs > 1:
            everywhere = chain(state.inventory.each(present), others)
            parts = self._arrange(
                job_class, everywhere, present | absent, lambda host: host.capacity
            )
            if parts and self._headroom(job_class, parts[1]):
                self._use(job_class, parts[0])

    def _is_too_old(self, host: Host, job_class: JobClass) -> bool:
        return (
            host.open
            and host.ends_at is not None
            and host.ends_at < self._now + _seconds(job_class)
        )

    def _use(self, job_class: JobClass, parts: Parts) -> None:
        for host, _ in parts:
            self.used.setdefault(host.name, self._is_too_old(host, job_class))

    def _left(self, host: Host) -> list[int]:
        if host not in self._free:
            self._free[host] = host.free[:]
        return self._free[host]

    def _arrange(
        self,
        job_class: JobClass,
        hosts: Iterable[Host],
        mask: int,
        view: Callable[[Host], list[int]],
    ) -> tuple[Parts, Use] | None:
        slices = self._state.placer.arrange(
            job_class.request, hosts, mask, view, job_class.request.procs
        )
        return self._state.inventory.parts(slices) if slices else None

    def _take(self, job_class: JobClass, parts: Parts, amounts: Use, most: int) -> int:
        """As many jobs with these very parts as there is room for."""
        rooms = (
            self._left(h)[index] // amount for h, use in parts for index, amount in use if amount
        )
        times = min(most, self._headroom(job_class, amounts), *rooms)
        if times:
            self._use(job_class, parts)
        for host, use in parts:
            for index, amount in use:
                self._left(host)[index] -= times * amount
        for _, usage in self._limited(job_class):
            usage[-1] += times
            for index, amount in amounts:
                usage[index] += times * amount
        return times

    def _headroom(self, job_class: JobClass, amounts: Use) -> int:
        """How many more such jobs its queues and its user may run."""
        rooms, each = [UNBOUNDED], dict(amounts)
        for account, usage in self._limited(job_class):
            rooms.append(account.max_running - usage[-1])
            rooms += ((most - usage[at]) // each[at] for at, most in account.max if each.get(at))
        return max(0, min(rooms))

    def _limited(self, job_class: JobClass) -> Iterator[tuple[Account, list[int]]]:
        for account in job_class.accounts:
            if account.limited:
                yield account, self._usage.setdefault(account, [*account.usage, account.running])


def _seconds(job_class: JobClass) -> float:
    """A job without a limit goes anywhere, until it has outlasted a node."""
    return (
        job_class.limit if job_class.user_request.shape.time else job_class.request.shape.least_stay
    )
