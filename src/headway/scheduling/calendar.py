"""When hosts are closed to a job: other people's reservations, and the end of borrowed machines."""

from collections.abc import Sequence
from typing import NamedTuple

from headway.model.errors import Invalid, Refused
from headway.model.nodes import Reservation
from headway.model.text import counted
from headway.scheduling.hosts import INFINITY, Host
from headway.scheduling.machines import Machines, mask_of


class Window(NamedTuple):
    start: float
    end: float
    mask: int


class Calendar:
    def __init__(self, machines: Machines, reservations: dict[int, Reservation]) -> None:
        self.machines = machines
        self.reservations = reservations
        self.windows: dict[int, Window] = {}
        self.refresh()

    def refresh(self) -> None:
        """After a change of the reservations or of the hosts."""
        self.windows = {
            number: Window(
                each.starts_at,
                INFINITY if each.ends_at is None else each.ends_at,
                self.machines.by_name(each.nodes),
            )
            for number, each in self.reservations.items()
        }

    def closed(self, reservation: int | None, start: float, length: float) -> int:
        """The hosts that a job may not use from `start`; -1 is all of them."""
        end, mask = start + length, 0
        if reservation is not None:
            own = self.windows.get(reservation)
            if own is None or not own.start <= start < own.end or own.end < end < INFINITY:
                return -1
            end, mask = min(end, own.end), ~own.mask
        for number, window in self.windows.items():
            if window.start < end and start < window.end and number != reservation:
                mask |= window.mask
        # Most jobs have no limit, and a borrowed machine that took none of them would be useless.
        last = end if length < INFINITY else start
        for host, ends_at in self.machines.leaving.items():
            if last > ends_at or start >= ends_at:
                mask |= host.bit
        return mask

    def edges(self, after: float) -> list[float]:
        """The later moments at which a window opens or closes."""
        times = {time for window in self.windows.values() for time in window[:2]}
        return sorted(time for time in times if after < time < INFINITY)

    def available(self, user: str, now: float) -> list[Host]:
        """The hosts that this user could reserve from now on."""
        hosts = self._unreserved(self.machines.known, now, INFINITY, user, now)
        return [host for host in hosts if host.hardware.cpus]

    def _unreserved(self, mask: int, start: float, end: float, user: str, now: float) -> list[Host]:
        machines = self.machines
        for window in self.windows.values():
            if window.start < end and start < window.end:
                mask &= ~window.mask
        mask &= machines.for_user(user) & (machines.open if start <= now else -1)
        return [host for host in machines.each(mask) if start > now or not host.runs]

    def pick(
        self, count: int, among: Sequence[str], start: float, end: float, user: str, now: float
    ) -> list[str]:
        machines = self.machines
        if count < 1 or end <= max(start, now):
            hint = "Ask for at least one node, and for a window that ends later than it starts."
            raise Invalid("This reservation would hold nothing.", hint, "bad-reservation")
        for name in among:
            if name not in machines.named:
                raise Refused(f"There is no node {name!r}.", "See `headway nodes`.", "unknown-node")
        mask = machines.by_name(among) if among else machines.known
        # A job without a limit may well end first, so it only makes its host a worse choice.
        hosts = [
            host
            for host in self._unreserved(mask, start, end, user, now)
            if all(run.end <= start or run.end == INFINITY for run in host.runs)
            and (host.ends_at is None or host.ends_at > start)
            and (among or host.hardware.cpus)
        ]
        if len(hosts) < count:
            when = "idle and unreserved now" if start <= now else "free for that window"
            raise Refused(
                f"The reservation needs {counted(count, 'node')}, but {len(hosts):,} "
                f"{'is' if len(hosts) == 1 else 'are'} {when}.",
                "Ask for fewer nodes, or for a later start.",
                "too-few-nodes",
            )
        doubtful = mask_of(
            host for host in hosts if not host.open or any(run.end > start for run in host.runs)
        )
        hosts.sort(key=lambda host: bool(host.bit & doubtful))
        return [host.name for host in hosts[:count]]
