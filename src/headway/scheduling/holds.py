"""The booking of EASY backfilling: room that is kept for a blocked job from some moment on."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from operator import attrgetter, itemgetter

from headway.model.jobs import Allocation, Slice
from headway.scheduling.amounts import CPUS, Use, add
from headway.scheduling.core import Core
from headway.scheduling.forms import Form
from headway.scheduling.hosts import INFINITY, Host, Run
from headway.scheduling.lanes import Lane
from headway.scheduling.machines import mask_of

_SAMPLE = 12  # hosts weighed on a large cluster, beyond the number that the job needs
_CHEAP = 256  # a plan that weighs fewer runs than this is made afresh after every change
_by_limit = attrgetter("end")


class Hold:
    def __init__(
        self, core: Core, start: float, slices: Allocation, trusting: bool, since: int, among: int
    ) -> None:
        self.start = start  # infinite if it waits for jobs that have no limit
        self.slices = slices
        self.trusting = trusting  # it goes by predictions, not by limits
        self.since = since  # runs with a higher serial have passed it
        self.among = among
        self.needs: dict[Host, Use] = dict(core.machines.parts(slices)[0])
        self.version = core.machines.version
        self.expires = core.changes + 1  # when the core has made this many changes
        self.costly = False  # to plan, so it is kept through a number of changes
        self.made_at = core.machines.now
        self._spare: dict[Host, tuple[int, list[int]]] = {}
        self._tight: dict[int, int] = {}

    def passed_by(self, limit: float, predicted: float, now: float) -> bool:
        """Whether a job that starts now would still be running when this one is due."""
        return limit == INFINITY or now + (predicted if self.trusting else limit) > self.start

    def spare(self, host: Host) -> list[int]:
        """What one of its hosts will have left over when it starts."""
        changes, spare = self._spare.get(host, (-1, []))
        if changes != host.changes:
            spare = host.capacity[:]
            add(spare, self.needs[host], -1)
            for run in self._staying(host.runs):
                for place, amount in host.runs[run]:
                    spare[place] -= amount
            self._spare[host] = host.changes, spare
        return spare

    def _staying(self, runs: Iterable[Run]) -> list[Run]:
        start, now = self.start, self.made_at
        if start == INFINITY:
            return [run for run in runs if run.end == INFINITY and run.serial > self.since]
        if self.trusting:
            return [run for run in runs if (run.guess if run.guess > now else run.end) > start]
        return [run for run in runs if run.end > start]

    def absorb(self, run: Run) -> None:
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


def hold_for(core: Core, lane: Lane, among: int, now: float) -> Hold | None:
    """The earliest room for the head of a lane, on these hosts."""
    old, form = lane.hold, lane.form
    trusting = lane.leaf.order == "predictive" and lane.due[0] > now and not core.backlog.order
    if (
        old
        and core.changes < old.expires
        and (old.version, old.among, old.trusting) == (core.machines.version, among, trusting)
        and (old.made_at == now or (old.start > now and (old.costly or not trusting)))
    ):
        return old
    hosts = _candidates(core, form, among)
    if old and len(hosts) > 1:  # so that it never has to settle for less than it had
        hosts = list(
            dict.fromkeys(hosts + [host for host in old.needs if host.bit & among and host.name])
        )
    if len(hosts) == 1 and form.simple:
        start, slices = _on_one_host(form, hosts[0], trusting, now)
    else:
        start, slices = _earliest(core, form, hosts, among, trusting, now)
        if slices is None and len(hosts) < among.bit_count():
            hosts = list(core.machines.each(among))
            start, slices = _earliest(core, form, hosts, among, trusting, now)
    if slices is None:
        return None
    # Nobody knows which hosts will be free first, but those that it had have been draining.
    if start == INFINITY and old and _still_hold(old, among):
        slices = old.slices
    lane.hold = Hold(core, start, slices, trusting, old.since if old else core.changes, among)
    if len(hosts) > 1 and (cost := sum(len(host.runs) for host in hosts)) >= _CHEAP:
        lane.hold.expires, lane.hold.costly = core.changes + cost // 8, True
    return lane.hold


def _still_hold(old: Hold, among: int) -> bool:
    return all(
        (host.bit & among or not host.name)
        and all(host.usable(host.capacity)[place] >= amount for place, amount in use)
        for host, use in old.needs.items()
    )


def _candidates(core: Core, form: Form, among: int) -> list[Host]:
    """On a large cluster only the hosts that are emptiest, or will be idle first."""
    machines = core.machines
    if not among & (among - 1):
        return [machines.hosts[among.bit_length() - 1]]
    needed = form.nodes or -(-form.total_cpus // machines.most_cpus)
    if among.bit_count() <= 3 * needed + 4 * _SAMPLE:
        return list(machines.each(among))
    hosts = [machines.named[name] for name in form.shape.include]
    hosts += islice(core.placer.emptiest(among, 1), needed + _SAMPLE)
    hosts += islice(machines.soonest_idle(among), needed + _SAMPLE)
    return sorted(dict.fromkeys(hosts), key=lambda host: host.index)


def _ends(host: Host, trusting: bool, now: float) -> Iterator[tuple[float, Host, Use]]:
    for run, use in host.runs.items():
        yield (run.guess if trusting and run.guess > now else run.end), host, use


def _on_one_host(
    form: Form, host: Host, trusting: bool, now: float
) -> tuple[float, Allocation | None]:
    """What `_earliest` gives when only CPUs count, at a fraction of its cost."""
    start, missing = now, form.total_cpus - host.free[CPUS]
    when: Callable[[Run], float]
    when = (lambda run: run.guess if run.guess > now else run.end) if trusting else _by_limit
    for run in sorted(host.runs, key=when):
        if missing <= 0:
            break
        start, missing = when(run), missing - host.runs[run][CPUS][1]
    return max(start, now), (Slice(host.name, form.procs, form.total_cpus),)


def _earliest(
    core: Core, form: Form, hosts: list[Host], among: int, trusting: bool, now: float
) -> tuple[float, Allocation | None]:
    """Let the jobs on these hosts end one by one, until the form fits."""
    pool, placer = core.machines.pool, core.placer
    # Of hosts that are ready together, take those that are busy now: the idle ones can backfill.
    hosts = sorted(hosts, key=lambda host: host.free[CPUS])
    free = {host: host.free[:] for host in (*hosts, pool)}
    worth = {host: form.worth(host, host.usable(free[host])) for host in hosts}
    missing = form.wanted - sum(worth.values())
    ends = [end for host in free if host.name or form.pooled for end in _ends(host, trusting, now)]
    ends.sort(key=itemgetter(0))
    time, least = now, form.node_cpus
    for end, host, use in [*ends, (INFINITY, pool, ())]:
        if end > time:
            if missing <= 0:
                ready = (host for host in hosts if worth[host])
                if slices := placer.arrange(form, ready, among, free.__getitem__, form.procs):
                    return time, slices
            time = end
        if end == INFINITY:
            break
        vector = free[host]
        for place, amount in use:
            vector[place] += amount
        if host is not pool and vector[CPUS] >= least:
            missing += worth[host]
            worth[host] = form.worth(host, host.usable(vector))
            missing -= worth[host]
    hosts.sort(key=lambda host: host.capacity[CPUS] - free[host][CPUS])
    return INFINITY, placer.arrange(form, hosts, among, lambda host: host.capacity, form.procs)
