"""Which nodes a new reservation gets."""

from collections.abc import Sequence

from headway.model.errors import Invalid, Refused
from headway.model.text import counted
from headway.scheduling.resources.hosts import INFINITY, Host
from headway.scheduling.resources.inventory import mask_of
from headway.scheduling.resources.timeline import Timeline


def available(timeline: Timeline, user: str, now: float) -> list[Host]:
    """The hosts that this user could reserve from now on."""
    hosts = _unreserved(timeline, timeline.inventory.known, now, INFINITY, user, now)
    return [host for host in hosts if host.hardware.cpus]


def _unreserved(
    timeline: Timeline, mask: int, start: float, end: float, user: str, now: float
) -> list[Host]:
    inventory = timeline.inventory
    for window in timeline.windows.values():
        if window.start < end and start < window.end:
            mask &= ~window.mask
    mask &= inventory.for_user(user) & (inventory.open if start <= now else -1)
    return [host for host in inventory.each(mask) if start > now or not host.bookings]


def pick(
    timeline: Timeline,
    count: int,
    among: Sequence[str],
    start: float,
    end: float,
    user: str,
    now: float,
) -> list[str]:
    inventory = timeline.inventory
    if count < 1 or end <= max(start, now):
        hint = "Ask for at least one node, and for a window that ends later than it starts."
        raise Invalid("This reservation would hold nothing.", hint, "bad-reservation")
    for name in among:
        if name not in inventory.named:
            raise Refused(f"There is no node {name!r}.", "See `headway nodes`.", "unknown-node")
    mask = inventory.by_name(among) if among else inventory.known
    # A job without a limit may well end first, so it only makes its host a worse choice.
    hosts = [
        host
        for host in _unreserved(timeline, mask, start, end, user, now)
        if all(run.end <= start or run.end == INFINITY for run in host.bookings)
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
        host for host in hosts if not host.open or any(run.end > start for run in host.bookings)
    )
    hosts.sort(key=lambda host: bool(host.bit & doubtful))
    return [host.name for host in hosts[:count]]
