"""The booking of EASY backfilling: the earliest room for a blocked job."""

from collections.abc import Iterable
from itertools import islice
from operator import attrgetter, itemgetter

from headway.model.jobs import Allocation, Slice
from headway.scheduling.queues.queue import JobClass
from headway.scheduling.resources.amounts import CPUS, Use, add
from headway.scheduling.resources.hosts import INFINITY, Booking, Host
from headway.scheduling.resources.inventory import mask_of
from headway.scheduling.resources.request import CompiledRequest
from headway.scheduling.state import SchedulerState

_SAMPLE = 12  # hosts weighed on a large cluster, beyond the number that the job needs
_CHEAP = 256  # a plan that weighs fewer runs than this is made afresh after every change
_MANY = 256  # for each so many hosts, a plan is kept through one more start or end
_CAUTION = 0.4  # how far a prediction is drawn towards the limit, for a job that would pass
_by_limit = attrgetter("end")


class Shadow(Booking):
    """Room that is kept for a blocked job from its start, the *shadow time*, on.

    Its start is infinite if it waits for jobs that have no limit.
    """

    def __init__(
        self,
        state: SchedulerState,
        start: float,
        limit: float,
        slices: Allocation,
        by_prediction: bool,
        since: int,
        among: int,
    ) -> None:
        super().__init__(start, start + limit, slices, state.inventory.parts(slices)[0])
        self.by_prediction = by_prediction  # jobs pass it by their predictions, not their limits
        self.since = since  # runs with a higher serial have passed it
        self.among = among
        self.needs: dict[Host, Use] = dict(self.parts)
        self.version = state.inventory.version
        self.expires = state.changes + 1  # when the state has seen this many changes
        self.costly = False  # to plan, so it is kept through a number of changes
        self.made_at = state.inventory.now
        self._spare: dict[Host, tuple[int, list[int]]] = {}
        self._tight: dict[int, int] = {}

    def passed_by(self, limit: float, predicted: float, now: float) -> bool:
        """Whether a job that starts now would still be running when this one is due."""
        if limit == INFINITY:
            return True
        length = predicted * (limit / predicted) ** _CAUTION if self.by_prediction else limit
        return bool(now + length > self.start)

    def spare(self, host: Host) -> list[int]:
        """What one of its hosts will have left over when it starts."""
        changes, spare = self._spare.get(host, (-1, []))
        if changes != host.changes:
            spare = host.capacity[:]
            add(spare, self.needs[host], -1)
            for run in self._staying(host.bookings):
                for index, amount in host.bookings[run]:
                    spare[index] -= amount
            self._spare[host] = host.changes, spare
        return spare

    def _staying(self, runs: Iterable[Booking]) -> list[Booking]:
        if (start := self.start) == INFINITY:
            return [run for run in runs if run.end == INFINITY and run.serial > self.since]
        return [run for run in runs if run.end > start]

    def absorb(self, run: Booking) -> None:
        """A job has passed it, which leaves its start as it was."""
        self.expires += 1
        for host, use in run.parts:
            changes, spare = self._spare.get(host, (-1, []))
            if changes == host.changes - 1:
                add(spare, use, -len(self._staying([run])))
                self._spare[host] = host.changes, spare

    def cpus_kept(self) -> int:
        """How many of the CPUs that are free now it keeps from longer jobs, or fewer."""
        kept = 0
        for host in self.needs if len(self.needs) <= _SAMPLE else ():
            if host.name and (free := host.free[CPUS]) > 0:
                kept += free - max(0, min(free, self.spare(host)[CPUS]))
        return kept

    def tight(self, cpus: int) -> int:
        """Its hosts that could not spare so many CPUs even if nothing else ran there."""
        if cpus not in self._tight:
            self._tight[cpus] = mask_of(
                host
                for host, use in self.needs.items()
                if host.name and host.capacity[CPUS] - use[CPUS][1] < cpus
            )
        return self._tight[cpus]


def book_shadow(
    state: SchedulerState, job_class: JobClass, among: int, now: float
) -> Shadow | None:
    """The earliest room for the head of a class, on these hosts."""
    by_prediction = job_class.leaf.order.predicts and job_class.due[0] > now
    shadow = renew(state, job_class, job_class.booking, among, by_prediction, now, now)
    job_class.booking = shadow or job_class.booking
    return shadow


def renew(
    state: SchedulerState,
    job_class: JobClass,
    last: Booking | None,
    among: int,
    by_prediction: bool,
    earliest: float,
    now: float,
) -> Shadow | None:
    """The `last` shadow of a class if that still stands, or else a new one from `earliest` on."""
    request, old = job_class.request, last if isinstance(last, Shadow) else None
    if (
        old
        and state.changes < old.expires
        and (old.version, old.among, old.by_prediction)
        == (state.inventory.version, among, by_prediction)
        and (old.made_at == now or (old.start > now and (old.costly or not by_prediction)))
    ):
        return old
    hosts = _candidates(state, request, among)
    if old and len(hosts) > 1:  # so that it never has to settle for less than it had
        hosts = list(
            dict.fromkeys(hosts + [host for host in old.needs if host.bit & among and host.name])
        )
    if len(hosts) == 1 and request.simple:
        start, slices = _on_one_host(request, hosts[0], earliest)
    else:
        start, slices = _earliest(state, request, hosts, among, earliest)
        if slices is None and len(hosts) < among.bit_count():
            hosts = list(state.inventory.each(among))
            start, slices = _earliest(state, request, hosts, among, earliest)
    if slices is None:
        return None
    # Nobody knows which hosts will be free first, but those that it had have been draining.
    if start == INFINITY and old and _still_holds(old, among):
        slices = old.slices
    shadow = Shadow(
        state,
        start,
        job_class.limit,
        slices,
        by_prediction,
        old.since if old else state.changes,
        among,
    )
    if len(hosts) > 1:
        cost = sum(len(host.bookings) for host in hosts)
        if changes := max(cost // 8 if cost >= _CHEAP else 0, among.bit_count() // _MANY):
            shadow.expires, shadow.costly = state.changes + changes, True
    return shadow


def _still_holds(old: Shadow, among: int) -> bool:
    return all(
        (host.bit & among or not host.name)
        and all(host.usable(host.capacity)[index] >= amount for index, amount in use)
        for host, use in old.needs.items()
    )


def _candidates(state: SchedulerState, request: CompiledRequest, among: int) -> list[Host]:
    """On a large cluster only the hosts that are emptiest, or will be idle first."""
    inventory = state.inventory
    if not among & (among - 1):
        return [inventory.hosts[among.bit_length() - 1]]
    needed = request.nodes or -(-request.total_cpus // inventory.most_cpus)
    if among.bit_count() <= 3 * needed + 4 * _SAMPLE:
        return list(inventory.each(among))
    hosts = [inventory.named[name] for name in request.shape.include]
    hosts += islice(state.placer.emptiest(among, 1), needed + _SAMPLE)
    hosts += islice(inventory.soonest_idle(among), needed + _SAMPLE)
    return sorted(dict.fromkeys(hosts), key=lambda host: host.index)


def _on_one_host(
    request: CompiledRequest, host: Host, now: float
) -> tuple[float, Allocation | None]:
    """What `_earliest` gives when only CPUs count, at a fraction of its cost."""
    start, missing = now, request.total_cpus - host.free[CPUS]
    for run in sorted(host.bookings, key=_by_limit):
        if missing <= 0:
            break
        start, missing = run.end, missing - host.bookings[run][CPUS][1]
    return max(start, now), (Slice(host.name, request.procs, request.total_cpus),)


def _earliest(
    state: SchedulerState,
    request: CompiledRequest,
    hosts: list[Host],
    among: int,
    now: float,
) -> tuple[float, Allocation | None]:
    """Let the jobs on these hosts end one by one, until the request fits."""
    pool, placer = state.inventory.pool, state.placer
    # Of hosts that are ready together, take those that are busy now: the idle ones can backfill.
    hosts = sorted(hosts, key=lambda host: host.free[CPUS])
    free = {host: host.free[:] for host in (*hosts, pool)}
    worth = {host: request.worth(host, host.usable(free[host])) for host in hosts}
    missing = request.wanted - sum(worth.values())
    releases = state.timeline.releases
    ends = [end for h in free if h.name or request.pooled for end in releases(h)]
    ends.sort(key=itemgetter(0))
    time, least = now, request.node_cpus
    for end, host, use in [*ends, (INFINITY, pool, ())]:
        if end > time:
            if missing <= 0:
                ready = (host for host in hosts if worth[host])
                if slices := placer.arrange(request, ready, among, free.__getitem__, request.procs):
                    return time, slices
            time = end
        if end == INFINITY:
            break
        vector = free[host]
        for index, amount in use:
            vector[index] += amount
        if host is not pool and vector[CPUS] >= least:
            missing += worth[host]
            worth[host] = request.worth(host, host.usable(vector))
            missing -= worth[host]
    hosts.sort(key=lambda host: host.capacity[CPUS] - free[host][CPUS])
    return INFINITY, placer.arrange(
        request, hosts, among, lambda host: host.capacity, request.procs
    )
