"""The host that joined first."""

from headway.scheduling.placement.selection import HostSelection


class FirstFit(HostSelection):
    """Hosts are already in that order."""
