"""How long a job will really run, judged by the user's jobs that have ended."""

import math
from bisect import bisect_left
from collections.abc import Mapping
from itertools import accumulate

from headway.scheduling.resources.hosts import INFINITY

_UNKNOWN_SECONDS = 600.0  # for a job with neither a limit nor a history
_MOST_ENTRIES = 50_000
RUNTIME_PREFIX = "runtime/"
_LATEST, _LATEST_RUNS = "/latest", 16
# Beside the user's last run with the same limit and CPUs: the limit itself, each step further
# back, and a run that differs in either.
_LIMIT_WEIGHT, _AGE_WEIGHT, _OTHER_LIMIT_WEIGHT, _OTHER_CPUS_WEIGHT = 0.15, 0.85, 0.1, 0.3


class Predictor:
    """Moving averages of runtimes for each user and each request, and each user's latest runs."""

    def __init__(self) -> None:
        # Moving averages of the logarithm of runtimes, of runtimes, and (once there has been a
        # limit) of the logarithm of runtime / limit. Under _LATEST, the limit, CPUs and seconds of
        # each run, newest first. The entry that changed longest ago is first.
        self.history: dict[str, list[float]] = {}
        self.changed: dict[str, list[float] | None] = {}

    def copy(self) -> "Predictor":
        twin = Predictor()
        twin.history = self.history.copy()
        return twin

    def learn(self, keys: tuple[str, str], seconds: float, limit: float, cpus: int) -> None:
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
        if part is not None:
            key = keys[1] + _LATEST
            earlier = history.pop(key, [])[: 3 * _LATEST_RUNS - 3]
            history[key] = self.changed[key] = [limit, cpus, seconds, *earlier]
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

    def expected(self, keys: tuple[str, str], limit: float, cpus: int, elapsed: float) -> float:
        """How long a job with a limit will run, once it has for `elapsed`.

        This is the weighted median of the user's latest runs, each scaled to this limit, but for
        those that it has outlived. It is nearer the truth than `predict`, and far slower.
        """
        runs = self.history.get(keys[1] + _LATEST, [])
        lengths, recency = [(limit, _LIMIT_WEIGHT)], 1.0
        for its_limit, its_cpus, seconds in zip(runs[::3], runs[1::3], runs[2::3], strict=True):
            if (length := min(limit, seconds * limit / its_limit)) > elapsed:
                weight = recency * (1 if its_limit == limit else _OTHER_LIMIT_WEIGHT)
                lengths.append((length, weight * (1 if its_cpus == cpus else _OTHER_CPUS_WEIGHT)))
            recency *= _AGE_WEIGHT
        lengths.sort()
        sums = list(accumulate(weight for _, weight in lengths))
        return lengths[bisect_left(sums, sums[-1] / 2)][0]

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
