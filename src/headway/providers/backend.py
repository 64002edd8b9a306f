"""What a provider's daemon needs of the system from which it borrows."""

import contextlib
import os
import subprocess
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Protocol

from headway.model.errors import HeadwayError, Refused
from headway.model.providers import Kind, Pilot
from headway.protocol.autoscale import News

_COMMAND_SECONDS = 60


class Trouble(HeadwayError):
    """The other system refused, or could not be asked. Nothing follows about its allocations."""


class Backend(Protocol):
    """One kind of system to borrow from. A method that cannot reach it raises Trouble."""

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        """Gives the allocation's id. `briefing` holds a secret, and is the pilot's input."""

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        """Of those that the other system has given up."""

    def cancel(self, pilot: Pilot) -> None:
        """Called again and again until it has ended."""


def check_installed(kind: Kind) -> None:
    module, extra = ("ray", "ray") if kind == "ray" else ("psij", "slurm")
    if kind not in ("pbs", "lsf") and find_spec(module) is None:
        hint = f"Install it with: pip install 'headway[{extra}]'"
        raise Refused(f"A provider of type {kind} needs the {extra} extra.", hint, "missing-extra")


def end_of(pilot: Pilot, message: str, doubtful: bool = False) -> News:
    return News(pilot.tag, pilot.id, True, " ".join(message.split())[:500], doubtful)


def last_words(log: bytes) -> str:
    """The error with which a pilot's log ends, or whatever kept it from starting."""
    last = (log.decode(errors="replace").strip().splitlines() or [""])[-1]
    return "" if " INFO " in last or " WARNING " in last else last.rpartition(" ERROR ")[2]


class Files:
    """Those through which a pilot in a batch system gets its briefing and leaves its log."""

    def __init__(self, directory: str) -> None:
        self._directory = Path(directory)

    def prepare(self, pilot: Pilot, briefing: bytes) -> tuple[Path, Path]:
        secret, log = self._of(pilot)
        with open(os.open(secret, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(briefing)
        log.unlink(missing_ok=True)
        return secret, log

    def last_words(self, pilot: Pilot) -> str:
        """Once it has ended."""
        secret, log = self._of(pilot)
        secret.unlink(missing_ok=True)
        try:
            return last_words(log.read_bytes())
        except FileNotFoundError:
            return f"{pilot.node} left no log. Its machine must see {self._directory}."

    def _of(self, pilot: Pilot) -> tuple[Path, Path]:
        return self._directory / f"{pilot.tag}.secret", self._directory / f"{pilot.node}.log"


def run(command: list[str], given: str = "") -> subprocess.CompletedProcess[str]:
    # Without SQUEUE_ALL, a job in a hidden partition would seem to have ended.
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("SQUEUE_", "SCANCEL_"))}
    with explained():
        return subprocess.run(
            command,
            input=given,
            env=environment | {"SQUEUE_ALL": "1"},
            capture_output=True,
            errors="replace",
            timeout=_COMMAND_SECONDS,
        )


def failure(done: subprocess.CompletedProcess[str]) -> Trouble:
    return Trouble(f"{done.args[0]} failed: {' '.join((done.stderr or done.stdout).split())[:500]}")


@contextlib.contextmanager
def explained() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        hint = "Run `headway up` where it is on PATH."
        raise Trouble(f"{error.filename} was not found.", hint) from None
    except Exception as error:  # PSI/J's parsers raise whatever they stumble on
        cause = getattr(error, "message", None) or f"{type(error).__name__}: {error}"
        raise Trouble(" ".join(cause.split())[:500]) from None
