"""How long a job will really run, judged by the user's jobs that have ended."""

import math
from collections.abc import Mapping

from headway.scheduling.resources.hosts import INFINITY

_UNKNOWN_SECONDS = 600.0  # for a job with neither a limit nor a history
_OVERRUN_POWER = 0.75
_MOST_ENTRIES = 50_000
RUNTIME_PREFIX = "runtime/"


class Predictor:
    """Moving averages of runtimes, for each user's request and for each user."""

    def __init__(self) -> None:
        # Moving averages of the logarithm of runtimes, of runtimes, and (once there has been a
        # limit) of the logarithm of runtime / limit. The entry that changed longest ago is first.
        self.history: dict[str, list[float]] = {}
        self.changed: dict[str, list[float] | None] = {}

    def copy(self) -> "Predictor":
        twin = Predictor()
        twin.history = self.history.copy()
        return twin

    def learn(self, keys: tuple[str, str], seconds: float, limit: float) -> None:
        history, logarithm = self.history, math.log(seconds) if seconds > 1 else 0.0
        part = min(0.0, logarithm - math.log(limit)) if limit < INFINITY else None
        for key in keys:
            if old := history.pop(key, None):
                entry = old.copy()
                entry[0], entry[1] = (old[0] + logarithm) / 2, (old[1] + seconds) / 2
            else:
                entry = [logarithm, seconds]
            if part is not None and len(entry) > 2:
                entry[2] = (entry[2] + part) / 2
            elif part is not None:
                entry.append(part)
            history[key] = self.changed[key] = entry
        if len(history) > _MOST_ENTRIES:
            for key in list(history)[: _MOST_ENTRIES // 10]:
                del history[key]
                self.changed[key] = None

    def predict(self, keys: tuple[str, str], limit: float) -> float:
        if entry := self.history.get(keys[0]):
            return min(limit, math.exp(entry[0]))
        if not (entry := self.history.get(keys[1])):
            return limit if limit < INFINITY else _UNKNOWN_SECONDS
        usual = min(limit, math.exp(entry[0]))
        if len(entry) < 3 or limit == INFINITY:
            return usual
        # The nearer this user's jobs have come to their limits, the more the limit counts.
        part = math.exp(entry[2])
        return math.pow(usual, 1 - part) * math.pow(limit * part, part)

    def expected(self, keys: tuple[str, str], limit: float, elapsed: float) -> float:
        """How long a job with a limit will hold its resources, once it has for `elapsed`.

        For a sum of runtimes this serves better than `predict`, which gives the typical one.
        """
        user = self.history.get(keys[1], [])
        if entry := self.history.get(keys[0]):
            length = entry[1]
        else:
            length = max(self.predict(keys, limit), limit * math.exp(user[2] if user[2:] else 0))
        if elapsed >= length:  # a job that has outlived that mostly goes on for much of its limit
            length = max(elapsed, 1) ** (1 - _OVERRUN_POWER) * limit**_OVERRUN_POWER
        return min(length, limit)

    def measured(self, keys: tuple[str, str]) -> float:
        """The usual runtime of this request, or else of its user's latest jobs, or infinity."""
        entry = self.history.get(keys[0]) or self.history.get(keys[1])
        return entry[1] if entry else INFINITY

    def restore(self, entries: Mapping[str, list[float] | None]) -> None:
        for key, entry in entries.items():
            if key.startswith(RUNTIME_PREFIX) and entry and len(entry) >= 2:
                self.history[key] = entry


def keys_of(user: str, limit: float | None, cpus: int, gpus: int) -> tuple[str, str]:
    """Where the history of equal requests is kept, and that of all the user's jobs."""
    return f"{RUNTIME_PREFIX}{user}/{int(limit or 0)}/{cpus}/{gpus}", f"{RUNTIME_PREFIX}{user}"
