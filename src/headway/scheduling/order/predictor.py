"""How long a job will really run, judged by the user's jobs that have ended."""

import math
from collections.abc import Mapping

from headway.scheduling.resources.hosts import INFINITY

_UNKNOWN_SECONDS = 600.0  # for a job with neither a limit nor a history
_MOST_ENTRIES = 50_000
RUNTIME_PREFIX = "runtime/"


class Predictor:
    """Moving averages of runtimes, for each user's request and for each user."""

    def __init__(self) -> None:
        # [moving average of the logarithm of runtimes, moving average of runtimes]; oldest first
        self.history: dict[str, list[float]] = {}
        self.changed: dict[str, list[float] | None] = {}

    def learn(self, keys: tuple[str, str], seconds: float) -> None:
        history, logarithm = self.history, math.log(seconds) if seconds > 1 else 0.0
        for key in keys:
            old = history.pop(key, None)
            entry = (
                [(old[0] + logarithm) / 2, (old[1] + seconds) / 2] if old else [logarithm, seconds]
            )
            history[key] = self.changed[key] = entry
        if len(history) > _MOST_ENTRIES:
            for key in list(history)[: _MOST_ENTRIES // 10]:
                del history[key]
                self.changed[key] = None

    def predict(self, keys: tuple[str, str], limit: float) -> float:
        entry = self.history.get(keys[0]) or self.history.get(keys[1])
        if entry:
            return min(limit, math.exp(entry[0]))
        return limit if limit < INFINITY else _UNKNOWN_SECONDS

    def measured(self, keys: tuple[str, str]) -> float:
        """The usual runtime of this very request, or infinity if it has never run."""
        entry = self.history.get(keys[0])
        return entry[1] if entry else INFINITY

    def restore(self, entries: Mapping[str, list[float] | None]) -> None:
        for key, entry in entries.items():
            if key.startswith(RUNTIME_PREFIX) and entry and len(entry) >= 2:
                self.history[key] = entry


def keys_of(user: str, limit: float | None, cpus: int, gpus: int) -> tuple[str, str]:
    """Where the history of equal requests is kept, and that of all the user's jobs."""
    return f"{RUNTIME_PREFIX}{user}/{int(limit or 0)}/{cpus}/{gpus}", f"{RUNTIME_PREFIX}{user}"
