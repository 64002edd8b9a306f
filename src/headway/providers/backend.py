"""What a provider's daemon needs of the system from which it borrows."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Protocol

from headway.model.errors import HeadwayError, Refused
from headway.model.providers import Kind, Pilot
from headway.protocol.autoscale import News


class Trouble(HeadwayError):
    """The other system refused, or could not be asked. Nothing follows about its allocations."""


class Backend(Protocol):
    def start(self, pilot: Pilot, briefing: bytes) -> str:
        """Gives the allocation's id. `briefing` holds a secret, and is the pilot's input."""

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        """Of those that the other system has given up."""

    def cancel(self, pilot: Pilot) -> None:
        """Called again and again until it has ended."""


def check_installed(kind: Kind) -> None:
    module, extra = ("ray", "ray") if kind == "ray" else ("psij", "slurm")
    if find_spec(module) is None:
        hint = f"Install it with: pip install 'headway[{extra}]'"
        raise Refused(f"A provider of type {kind} needs the {extra} extra.", hint, "missing-extra")


def end_of(pilot: Pilot, message: str, doubtful: bool = False) -> News:
    return News(pilot.tag, pilot.id, True, " ".join(message.split())[:500], doubtful)


def last_words(log: bytes) -> str:
    """The error with which a pilot's log ends, or whatever kept it from starting."""
    last = (log.decode(errors="replace").strip().splitlines() or [""])[-1]
    return "" if " INFO " in last or " WARNING " in last else last.rpartition(" ERROR ")[2]
