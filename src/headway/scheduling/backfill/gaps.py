"""The search for the earliest gap in the timeline that holds a job."""

from heapq import heapify, heappop, heappush

from headway.model.jobs import Allocation, Slice
from headway.scheduling.resources.amounts import CPUS
from headway.scheduling.resources.hosts import INFINITY, Booking, Host
from headway.scheduling.resources.request import CompiledRequest
from headway.scheduling.state import SchedulerState


class GapSearch:
    """Finds room beside all that is in force or planned, and counts the work that this takes."""

    def __init__(self, state: SchedulerState) -> None:
        self.state = state
        self.timeline = state.timeline
        self.steps = 0

    def is_stuck(
        self, request: CompiledRequest, booking: Booking, length: float, now: float
    ) -> bool:
        """Whether it plainly cannot move. Most cannot, and this is far cheaper than trying."""
        host = booking.parts[0][0]
        if not (
            request.simple and booking.start > now and self.state.placer.mask(request) == host.bit
        ):
            return False
        self.steps += 1
        return not self.timeline.profile(host).opens_before(
            now, length, request.total_cpus, booking.start
        )

    def earliest(
        self, request: CompiledRequest, length: float, now: float, latest: float = INFINITY
    ) -> tuple[float, Allocation] | None:
        """The first moment at which the same hosts have room for the whole length."""
        state, pool = self.state, self.state.inventory.pool
        mask, cpus = state.placer.mask(request), request.node_cpus
        if request.simple and mask.bit_count() == 1 and not state.timeline.windows:
            host = state.inventory.hosts[mask.bit_length() - 1]
            if host not in state.inventory.leaving and request.shape.reservation is None:
                return self._on_one_host(request, host, length, now, latest)
        # A host can offer more only where its own profile changes, so each is looked at only then.
        events = [
            (
                self.timeline.profile(host).opening(now, length, _least(request, host, cpus)),
                host.index,
            )
            for host in state.inventory.each(mask)
        ]
        events += [(time, -1) for time in state.timeline.edges(now)]
        if request.pooled:
            events += [(time, -1) for time in self.timeline.profile(pool).times if time > now]
        self.steps += len(events)
        heapify(events)
        hopes: dict[Host, int] = {}  # never less than what each host is worth at this time
        missing = request.wanted
        while events and (time := events[0][0]) <= latest and time < INFINITY:
            while events and events[0][0] == time:
                if (index := heappop(events)[1]) >= 0:
                    host = state.inventory.hosts[index]
                    missing += hopes.get(host, 0)
                    hopes[host] = self._worth(request, host, time, length)
                    missing -= hopes[host]
                    profile = self.timeline.profile(host)
                    later = profile.after(time)
                    if later < INFINITY and (missing > 0 or not request.simple or events):
                        later = profile.opening(later, length, _least(request, host, cpus))
                    heappush(events, (later, index))
            if missing <= 0:
                if slices := self._arrange(request, hopes, mask, time, length):
                    return time, slices
                hopes = {
                    host: self._worth(request, host, time, length) for host in hopes if hopes[host]
                }
                missing = request.wanted - sum(hopes.values())
        return None

    def _on_one_host(
        self, request: CompiledRequest, host: Host, length: float, now: float, latest: float
    ) -> tuple[float, Allocation] | None:
        """What `earliest` gives when only CPUs count, at a fraction of its cost."""
        self.steps += 2
        time = self.timeline.profile(host).opening(now, length, request.total_cpus)
        if time > latest or time == INFINITY:
            return None
        return time, (Slice(host.name, request.procs, request.total_cpus),)

    def _worth(self, request: CompiledRequest, host: Host, time: float, length: float) -> int:
        self.steps += 1
        return request.worth(
            host, host.usable(self.timeline.profile(host).floor(time, time + length))
        )

    def _arrange(
        self,
        request: CompiledRequest,
        hopes: dict[Host, int],
        mask: int,
        time: float,
        length: float,
    ) -> Allocation | None:
        mask &= ~self.state.timeline.closed(request.shape, time, length)
        hosts = [host for host, worth in hopes.items() if worth and host.bit & mask]
        hosts.sort(key=lambda host: host.index)
        return self.state.placer.arrange(
            request,
            hosts,
            mask,
            lambda host: self.timeline.profile(host).floor(time, time + length),
            request.procs,
        )


def _least(request: CompiledRequest, host: Host, cpus: int) -> int:
    """The free CPUs without which this host is of no use to the request."""
    if request.whole:
        return max(cpus, host.capacity[CPUS])
    return request.total_cpus if request.mask == host.bit else cpus
