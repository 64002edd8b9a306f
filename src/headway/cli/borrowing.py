"""Start and stop the daemons of the providers, and say how they are."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from headway.cli import daemons, output
from headway.client.handles import clock_text
from headway.client.wire import Connection
from headway.model.text import counted
from headway.protocol import pidlock
from headway.protocol.home import Home
from headway.providers import CLOSING, HOLDING, STARTING, directory_of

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

        def providers() -> list[dict[str, Any]]:
            return list(connection.ask("status")["providers"])

        if not (needed := providers()):
            return
        started, marks = [], []
        for provider in needed:
            directory = directory_of(home, provider["name"])
            if provider["state"] == "paused" or Path(directory, CLOSING).exists():
                daemons.stop([directory])
            Path(directory, CLOSING).unlink(missing_ok=True)
            started += _start(home, directory)
            marks.append(Path(directory, STARTING))
        daemons.wait_until(lambda: not any(map(Path.exists, marks)), started, _START_SECONDS)
        for provider in providers():
            if provider["state"] == "paused" and not provider["resumes_at"]:
                output.tell(f"Provider {provider['name']} can start no node. {provider['reason']}")


def _start(home: Home, directory: str) -> list[daemons.Daemon]:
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
    return [daemons.Daemon(home, directory, *words, environment=environment)]


def directories(home: Home) -> list[str]:
    return sorted(map(str, Path(home.host).glob("providers/*")))


def holding(home: Home) -> list[str]:
    """The directories of those that have allocations."""
    return [each for each in directories(home) if Path(each, HOLDING).exists()]


def hand_over(home: Home) -> None:
    """Leave the allocations to the daemons beside the next leader."""
    daemons.stop(directories(home))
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

    daemons.wait_until(have_exited, [], _CLOSE_SECONDS)
    daemons.stop(everyone)
    return holding(home)


def fields(providers: list[dict[str, Any]]) -> Iterator[tuple[str, str]]:
    for each in providers:
        states = [allocation["state"] for allocation in each["allocations"]]
        counts = ", ".join(f"{states.count(state):,} {state}" for state in dict.fromkeys(states))
        until = f" until {clock_text(each['resumes_at'])}" if each["resumes_at"] else ""
        held = counted(len(states), "allocation") + (f" ({counts})" if counts else "")
        yield (
            f"Provider {each['name']}",
            f"{each['state']}{until}, {held}. {each['reason']}".strip(),
        )
