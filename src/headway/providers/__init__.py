"""More machines on demand: daemons that start agents in a batch system or on Ray."""

from headway.protocol.home import Home

# Files in a daemon's directory.
STARTING = "starting"  # there until it has first heard from a controller
CLOSING = "closing"  # asks it to give everything back, and then to exit
HOLDING = "holding"  # there while it has allocations


def directory_of(home: Home, provider: str) -> str:
    return f"{home.host}/providers/{provider}"
