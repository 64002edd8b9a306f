"""Allocations on a Ray cluster. Each is an actor that holds the resources and runs a pilot."""

import contextlib
import os
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from importlib import import_module
from typing import Any

from headway.agent import pilot as program
from headway.model.providers import Pilot
from headway.providers.backend import Trouble, last_line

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
        self._last_words = last_line(b"".join(lines)).partition(" ERROR ")[2]
        time.sleep(_LINGER_SECONDS)
        os._exit(0)  # nobody has come for it, and it must not hold the resources for ever


class Actors:
    """They are detached and named by their tags, so that they outlive this process."""

    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        self._ray: Any = import_module("ray")
        self._questions: dict[str, Any] = {}  # an actor that is still queued answers none
        with _explained():
            # Without an address of its own, `init` might start a new cluster.
            address = address or os.environ.get("RAY_ADDRESS") or "auto"
            self._ray.init(address, namespace=_NAMESPACE, log_to_driver=False)
        self._class = self._ray.remote(Borrower)

    def start(self, pilot: Pilot, briefing: bytes) -> str:
        terms = pilot.terms
        with _explained():
            self._class.options(
                name=pilot.tag,
                lifetime="detached",
                max_restarts=0,
                num_cpus=terms.cpus,
                num_gpus=terms.gpus,
                memory=terms.memory or None,
                resources=terms.options,
            ).remote(pilot.tag, briefing)
        return pilot.tag

    def ended(self, pilots: Sequence[Pilot]) -> dict[str, str]:
        found = {}
        for pilot in pilots:
            with _explained():
                if (words := self._last_words(pilot.tag)) is not None:
                    found[pilot.tag] = words
                    self.cancel(pilot)
        return found

    def cancel(self, pilot: Pilot) -> None:
        with _explained():
            if actor := self._find(pilot.tag):
                self._ray.kill(actor)

    def _last_words(self, tag: str) -> str | None:
        ray, question = self._ray, self._questions.pop(tag, None)
        if question is None:
            if not (actor := self._find(tag)):
                return ""
            question = actor.last_words.remote()
        try:
            words: str | None = ray.get(question, timeout=0.05)
        except ray.exceptions.GetTimeoutError:
            self._questions[tag], words = question, None
        except ray.exceptions.ActorUnavailableError:  # it may yet be alive
            words = None
        except (ray.exceptions.ActorDiedError, ray.exceptions.ActorUnschedulableError) as error:
            words = f"Its Ray actor died: {last_line(str(error).encode())}"
        return words

    def _find(self, tag: str) -> Any:
        try:
            return self._ray.get_actor(tag)
        except ValueError:
            return None


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except Trouble:
        raise
    except Exception as error:  # Ray raises built-in errors as well as its own
        print(f"Ray: {error}", file=sys.stderr)
        raise Trouble(f"Ray: {' '.join(str(error).split())[:500]}") from None
