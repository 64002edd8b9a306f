"""Start and stop the daemons of the providers, and say how they are."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from headway.client.news import tell
from headway.client.wire import Connection
from headway.daemons import processes
from headway.protocol import pidlock
from headway.protocol.home import Home
from headway.providers import CLOSING, HOLDING, STARTING, directory_of

if TYPE_CHECKING:
    from headway.protocol.typed.views import ProviderView

_START_SECONDS = 60.0
_CLOSE_SECONDS = 90.0


def check_installed(config: str) -> None:
    from headway.model.config import parse
    from headway.providers import backend

    for provider in parse(config).providers.values():
        backend.check_installed(provider.type)


def start(home: Home) -> None:
    """Those that the cluster needs. One that has paused is started afresh, which ends the pause."""
    with contextlib.closing(Connection(home)) as connection:

        def providers() -> list[ProviderView]:
            return connection.ask("status")["providers"]

        if not (needed := providers()):
            return
        started, marks = [], []
        for provider in needed:
            directory = directory_of(home, provider["name"])
            if provider["state"] == "paused" or Path(directory, CLOSING).exists():
                processes.stop([directory])
            Path(directory, CLOSING).unlink(missing_ok=True)
            started += _start(home, directory)
            marks.append(Path(directory, STARTING))
        processes.wait_until(lambda: not any(map(Path.exists, marks)), started, _START_SECONDS)
        for provider in providers():
            if provider["state"] == "paused" and not provider["resumes_at"]:
                tell(f"Provider {provider['name']} can start no node. {provider['reason']}")


def _start(home: Home, directory: str) -> list[processes.Daemon]:
    if pidlock.holder(directory):
        return []
    # A batch system's commands need the user's environment, but must not be our own `sbatch`.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("HEADWAY_")}
    ours = os.path.realpath(f"{home.path}/bin")
    path = [each for each in os.get_exec_path() if os.path.realpath(each) != ours]
    environment["PATH"] = os.pathsep.join(path)
    os.makedirs(directory, mode=0o700, exist_ok=True)
    Path(directory, STARTING).touch()
    words = "headway.providers.daemon", home.path, os.path.basename(directory)
    return [processes.Daemon(home, directory, *words, environment=environment)]


def directories(home: Home) -> list[str]:
    return sorted(map(str, Path(home.host).glob("providers/*")))


def holding(home: Home) -> list[str]:
    """The directories of those that have allocations."""
    return [each for each in directories(home) if Path(each, HOLDING).exists()]


def hand_over(home: Home) -> None:
    """Leave the allocations to the daemons beside the next leader."""
    processes.stop(directories(home))
    for directory in holding(home):
        Path(directory, HOLDING).unlink()


def close(home: Home) -> list[str]:
    """Give every allocation back and stop the daemons. Gives the directories of any that failed."""
    everyone = directories(home)
    for directory in everyone:
        Path(directory, CLOSING).touch()
    started = [daemon for directory in holding(home) for daemon in _start(home, directory)]

    def have_exited() -> bool:
        return all(d.has_exited() for d in started) and not any(map(pidlock.holder, everyone))

    processes.wait_until(have_exited, [], _CLOSE_SECONDS)
    processes.stop(everyone)
    return holding(home)
