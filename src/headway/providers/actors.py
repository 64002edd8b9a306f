"""Allocations on a Ray cluster. Each is an actor that holds the resources and runs a pilot."""

import contextlib
import os
import socket
import subprocess
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from headway.agent import pilot as program
from headway.model.providers import Pilot
from headway.protocol.autoscale import News
from headway.providers.backend import Trouble, end_of, last_words

_NAMESPACE = "headway"
_LINGER_SECONDS = 120  # after its pilot has ended, for its last words to be fetched


class Borrower:
    """The actor. A worker imports this module, so Headway must be installed there."""

    def __init__(self, tag: str, briefing: bytes) -> None:
        pipe = subprocess.PIPE
        self._pilot = subprocess.Popen(program.command(tag), stdin=pipe, stderr=pipe)
        assert self._pilot.stdin is not None
        with self._pilot.stdin as file:
            file.write(briefing)
        self._last_words: str | None = None
        threading.Thread(target=self._follow, daemon=True).start()

    def last_words(self) -> str | None:
        return self._last_words

    def _follow(self) -> None:
        lines = deque(self._pilot.stderr or (), maxlen=1)
        self._pilot.wait()
        self._last_words = last_words(b"".join(lines))
        time.sleep(_LINGER_SECONDS)
        os._exit(0)  # nobody has come for it, and it must not hold the resources for ever


class Actors:
    """They are detached and named by their tags, so that they outlive this process."""

    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray: Any = import_module("ray")
        self._actors: dict[str, Any] = {}  # unlike a name, a handle tells how its actor died
        self._questions: dict[str, Any] = {}  # an actor that is still queued answers none
        with _explained():
            # Without an address of its own, `init` might start a new cluster.
            address = address or os.environ.get("RAY_ADDRESS") or "auto"
            _check_reachable(address)
            self._ray.init(address, namespace=_NAMESPACE, log_to_driver=False)
        self._class = self._ray.remote(Borrower)

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        terms = pilot.terms
        with _explained():
            self._actors[pilot.tag] = self._class.options(
                name=pilot.tag,
                lifetime="detached",
                max_restarts=0,
                num_cpus=terms.cpus,
                num_gpus=terms.gpus,
                memory=terms.memory or None,
                resources=terms.options,
            ).remote(pilot.tag, briefing)
        return pilot.tag

    def ended(self, pilots: Sequence[Pilot]) -> list[News]:
        with _explained():
            found = [news for pilot in pilots if (news := self._end_of(pilot))]
            for news in found:
                if actor := self._actors.pop(news.tag, None):
                    self._ray.kill(actor)
        return found

    def cancel(self, pilot: Pilot) -> None:
        with _explained():
            if actor := self._find(pilot.tag):
                self._ray.kill(actor)

    def _end_of(self, pilot: Pilot) -> News | None:
        ray, errors = self._ray, self._ray.exceptions
        if not (actor := self._find(pilot.tag)):
            return end_of(pilot, "Its Ray actor is gone.", doubtful=True)
        question = self._questions.pop(pilot.tag, None) or actor.last_words.remote()
        try:
            words = ray.get(question, timeout=0.05)
        except errors.GetTimeoutError:
            self._questions[pilot.tag] = question
            return None
        except errors.ActorUnavailableError:  # it may yet be alive
            return None
        except (errors.ActorDiedError, errors.ActorUnschedulableError) as error:
            cause = [line for line in str(error).splitlines() if line[:1].strip()][-1]
            return end_of(pilot, f"Ray: {cause}", doubtful="node has died" in str(error))
        return None if words is None else end_of(pilot, words)

    def _find(self, tag: str) -> Any:
        if tag not in self._actors:
            with contextlib.suppress(ValueError):
                self._actors[tag] = self._ray.get_actor(tag)
        return self._actors.get(tag)


def _check_reachable(address: str) -> None:
    """Ray itself would go on trying for many minutes."""
    host, _, port = address.rpartition("//")[2].rpartition(":")
    if host and port.isdigit():
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        except OSError as error:
            raise ConnectionError(f"Nothing answers at {address}: {error}.") from None


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Ray raises built-in errors as well as its own
        raise Trouble(f"Ray: {' '.join(str(error).split())[:500]}") from None
