"""A part's CPU time and memory."""

import os
import resource
from collections.abc import Collection

from headway.agent import tree
from headway.agent.cgroups import Group
from headway.agent.messages import clock
from headway.model.jobs import Traffic

FIRST_SECONDS = 0.05  # a task shorter than this is never sampled, and costs nothing to watch
_SLOWEST_SECONDS = 1.0
_LIMITED_SECONDS = 0.25
_CONFIRM_SECONDS = 0.02
_COST = 0.02  # the share of a core that sampling may take

_inherited_peak = 0


class Meter:
    """Samples a part's processes, ever less often, and says when they exceed its memory."""

    def __init__(self, limit: int, group: Group | None, now: float) -> None:
        self.limit = limit
        self.peak = self._lately = 0
        self.over = False
        self.sample_at = now + FIRST_SECONDS
        self._group = group
        self._interval = FIRST_SECONDS
        self._reaped_seconds = self._sampled_seconds = 0.0
        self._suspect = False
        self.system_seconds = 0.0
        self.traffic: Traffic | None = None
        self._moved: tuple[int, int] | None = None  # by earlier children, once traffic is counted

    def count_traffic(self) -> None:
        """From now on. That costs too much for a task which is never sampled."""
        self._moved = self._moved or tree.moved_by_children()

    @property
    def cpu_seconds(self) -> float:
        counted = self._group.cpu_seconds() if self._group else 0.0
        return max(counted, self._reaped_seconds, self._sampled_seconds)

    def take_memory(self) -> int:
        """The most that was resident since the last call."""
        most, self._lately = min(self._lately, self.peak), 0
        return most

    def reaped(self, usage: resource.struct_rusage) -> None:
        global _inherited_peak
        self._reaped_seconds += usage.ru_utime + usage.ru_stime
        self.system_seconds += usage.ru_stime
        if before := self._moved:
            self._moved = tree.moved_by_children()
            read, written = (max(0, self._moved[side] - before[side]) for side in (0, 1))
            self.traffic = Traffic(read, written, read, written).plus(self.traffic)
        # A child's ru_maxrss starts at its parent's, so only a higher one says anything of the job.
        # The kernel's counts are approximate, hence the margin.
        if (peak := 1024 * usage.ru_maxrss) > _inherited_peak:
            _inherited_peak = tree.kilobyte_fields("/proc/self/status", b"VmHWM")[0] + (2 << 20)
            if peak > _inherited_peak:
                self.peak = max(self.peak, peak)
        if self._group and self._group.out_of_memory():
            self.over = True

    def sample(self, step_supervisors: Collection[int]) -> None:
        """The job's later steps count towards its memory, and have CPU time of their own."""
        cost_before = sum(os.times()[:2])
        self.count_traffic()
        own = tree.descendants([os.getpid()])
        running = sum(process.cpu_seconds for process in own)
        self._sampled_seconds = max(self._sampled_seconds, self._reaped_seconds + running)
        steps = tree.descendants(step_supervisors) if step_supervisors else []
        too_much = self._measure([process for process in own + steps if not process.dead])
        # The kernel enforces a cgroup's limit. Otherwise two samples must agree.
        if self._group:
            self.over, too_much = self._group.out_of_memory(), False
        elif too_much and self._suspect:
            self.over = True
        self._suspect = too_much
        slowest = _LIMITED_SECONDS if self.limit else _SLOWEST_SECONDS
        self._interval = min(slowest, 1.5 * self._interval)
        affordable = min(10.0, (sum(os.times()[:2]) - cost_before - 0.01) / _COST)
        pause = _CONFIRM_SECONDS if too_much else max(self._interval, affordable)
        self.sample_at = clock() + pause

    def _measure(self, processes: list[tree.Process]) -> bool:
        """Raise the peak, and say whether the limit is exceeded."""
        resident = sum(process.resident for process in processes)
        self._lately = max(self._lately, resident)
        near = 0 < self.limit < resident
        if not near and resident <= self.peak:
            return False
        if not near and len(processes) == 1:
            self.peak = resident
            return False
        total, firm = tree.shared_out(
            processes
        )  # slow, but resident sizes count shared pages twice
        self.peak = max(self.peak, total)
        return 0 < self.limit < firm
