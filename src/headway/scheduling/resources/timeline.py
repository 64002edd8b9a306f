"""Who holds what, and until when: running jobs, planned starts and reservations."""

from headway.model.jobs import Shape
from headway.model.nodes import Reservation
from headway.scheduling.resources.amounts import Use
from headway.scheduling.resources.hosts import INFINITY, Booking, Host
from headway.scheduling.resources.inventory import Inventory
from headway.scheduling.resources.profile import Profile

_OVERSTAY = 10.0  # seconds more that are allowed for a job which should have ended


class Window(Booking):
    """A reservation: it books whole hosts, so a mask says all."""

    __slots__ = ("mask",)

    def __init__(self, start: float, end: float, mask: int) -> None:
        super().__init__(start, end, (), [])
        self.mask = mask


class Timeline:
    """Every booking. One that is *in force* is taken off its hosts' `free`; a *planned* one is not.

    Backfill and `why` ask it what will be free when.
    """

    def __init__(self, inventory: Inventory, reservations: dict[int, Reservation]) -> None:
        self.inventory = inventory
        self.reservations = reservations
        self.windows: dict[int, Window] = {}
        self._planned: dict[Host, dict[Booking, Use]] = {}
        self._profiles: dict[Host, tuple[int, Profile]] = {}  # each with its host's `changes`
        self.refresh()

    def refresh(self) -> None:
        """After a change of the reservations or of the hosts."""
        self.windows = {
            number: Window(
                each.starts_at,
                INFINITY if each.ends_at is None else each.ends_at,
                self.inventory.by_name(each.nodes),
            )
            for number, each in self.reservations.items()
        }

    def occupy(self, booking: Booking) -> None:
        """Put a booking in force."""
        touched = self.inventory.touched
        for host, use in booking.parts:
            free = host.free
            for index, amount in use:
                free[index] -= amount
            host.bookings[booking] = use
            host.changes += 1
            touched[host] = None

    def vacate(self, booking: Booking) -> None:
        touched = self.inventory.touched
        for host, use in booking.parts:
            free = host.free
            for index, amount in use:
                free[index] += amount
            del host.bookings[booking]
            host.changes += 1
            touched[host] = None

    def plan(self, booking: Booking) -> None:
        for host, use in booking.parts:
            self.profile(host).add(booking.start, booking.end, use, -1)
            self._planned.setdefault(host, {})[booking] = use

    def unplan(self, booking: Booking) -> None:
        for host, use in booking.parts:
            changes, profile = self._profiles[host]
            if changes == host.changes:
                profile.add(booking.start, booking.end, use, 1)
            del self._planned[host][booking]

    def unplan_all(self) -> None:
        self._planned, self._profiles = {}, {}

    def releases(self, host: Host) -> list[tuple[float, Host, Use]]:
        """When each booking in force gives back what it holds on this host, in no order."""
        return [(each.end, host, use) for each, use in host.bookings.items()]

    def profile(self, host: Host) -> Profile:
        """What stays free on it, by time limits, beside all that is in force or planned."""
        changes, profile = self._profiles.get(host, (-1, None))
        if profile is None or changes != host.changes:
            now = self.inventory.now
            steps = [
                (end if end > now else now + _OVERSTAY, 1, use)
                for end, _, use in self.releases(host)
            ]
            for booking, use in self._planned.get(host, {}).items():
                steps += (booking.start, -1, use), (booking.end, 1, use)
            profile = Profile(host.free, now, steps)
            self._profiles[host] = host.changes, profile
        return profile

    def closed(self, shape: Shape, start: float, length: float) -> int:
        """The hosts that a job may not use from `start`; -1 is all of them."""
        reservation, end, mask = shape.reservation, start + length, 0
        if reservation is not None:
            own = self.windows.get(reservation)
            if own is None or not own.start <= start < own.end or own.end < end < INFINITY:
                return -1
            end, mask = min(end, own.end), ~own.mask
        for number, window in self.windows.items():
            if window.start < end and start < window.end and number != reservation:
                mask |= window.mask
        # Most jobs have no limit, and a borrowed machine that took none of them would be useless.
        last = end if length < INFINITY else start + shape.least_stay
        for host, ends_at in self.inventory.leaving.items():
            if last > ends_at or start >= ends_at:
                mask |= host.bit
        return mask

    def edges(self, after: float) -> list[float]:
        """The later moments at which a window opens or closes."""
        times = {time for window in self.windows.values() for time in (window.start, window.end)}
        return sorted(time for time in times if after < time < INFINITY)
