"""True time, which nothing under test can see, and the clocks that go by it imperfectly."""

from heapq import heappop, heappush
from itertools import count


class Violation(BaseException):
    """A broken promise. It is no Exception, or the controller would catch it and carry on."""


class Timeline:
    def __init__(self, tell=None):
        self.now = 0.0
        self._tell = tell
        self._events = []
        self._order = count()

    def at(self, moment, action, *arguments):
        heappush(self._events, (max(moment, self.now), next(self._order), action, arguments))

    def after(self, seconds, action, *arguments):
        self.at(self.now + seconds, action, *arguments)

    def run_until(self, moment):
        events = self._events
        while events and events[0][0] <= moment:
            self.now, _, action, arguments = heappop(events)
            action(*arguments)
        self.now = moment

    def note(self, *words):
        if self._tell:
            self._tell(f"{self.now:9.4f} " + " ".join(map(str, words)))


class Clocks:
    """One machine's clocks: a steady one that drifts, and a wall clock that may be set."""

    def __init__(self, timeline, rng):
        self._timeline = timeline
        self._rate = rng.uniform(0.992, 1.008)  # a hundred times worse than a cheap crystal
        self._booted_at = -rng.uniform(0, 1000)
        self.wall_offset = 0.0

    def reboot(self):
        self._booted_at = self._timeline.now

    def steady(self):
        return (self._timeline.now - self._booted_at) * self._rate

    def wall(self):
        return 1.8e9 + self._timeline.now + self.wall_offset

    def when(self, steady):
        """The true time at which the steady clock has just passed this reading."""
        return steady / self._rate + self._booted_at + 1e-6
