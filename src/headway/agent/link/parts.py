"""The parts that a node answers for, from their launch until their end is acknowledged. No I/O."""

from headway.agent.messages import job_part
from headway.protocol.link import Ended, Fence, Health, Opened, Part, Report


class PartTracker:
    """Which parts are live here, and which reports the controller has yet to acknowledge."""

    def __init__(self) -> None:
        self.live: set[Part] = set()
        self._ended: dict[Part, list[Report]] = {}
        self._fences: dict[Part, Fence] = {}
        self._opened: dict[Part, Opened] = {}
        self._signals: dict[Part, int] = {}  # the serial of the latest
        self._steps: dict[Part, set[Part]] = {}  # the live later steps of each step 0
        self._withheld: dict[Part, list[Report]] = {}  # ends of step 0 that wait for those

    def __contains__(self, part: Part) -> bool:
        return part in self.live or part in self._ended or part in self._withheld

    def all(self) -> tuple[Part, ...]:
        return (*sorted(self.live), *self._withheld, *self._ended)

    def outstanding(self) -> list[Report]:
        """What a new session must repeat."""
        ends = [report for reports in self._ended.values() for report in reports]
        return [*ends, *self._opened.values(), *self._fences.values()]

    def steps_of(self, part: Part) -> list[Part]:
        return sorted(self._steps.get(part, ()))

    def begin(self, part: Part) -> None:
        self.live.add(part)
        if part[2]:
            self._steps.setdefault(job_part(part), set()).add(part)

    def reach(self, fence: Fence) -> list[Report]:
        if fence.part not in self.live or fence.number < self._fences.get(fence.part, fence).number:
            return []
        self._fences[fence.part] = fence
        return [fence]

    def open(self, opened: Opened) -> list[Report]:
        if opened.part not in self.live:
            return []
        self._opened[opened.part] = opened
        return [opened]

    def is_new_signal(self, part: Part, serial: int) -> bool:
        if part not in self.live or 0 < serial <= self._signals.get(part, 0):
            return False
        self._signals[part] = serial
        return True

    def end(self, ended: Ended, fault: str = "") -> list[Report]:
        """What can be reported now. Only the first end of a part counts."""
        part = ended.part
        if part in self._ended or part in self._withheld:
            return []
        self.live.discard(part)
        self._fences.pop(part, None)
        self._opened.pop(part, None)
        self._signals.pop(part, None)
        # The fault goes first, so that the node is closed before its resources are free.
        reports: list[Report] = [Health(fault), ended] if fault else [ended]
        if part in self._steps:
            self._withheld[part] = reports
            return []
        self._ended[part] = reports
        return reports + self._release(part) if part[2] else reports

    def forget(self, part: Part) -> bool:
        return self._ended.pop(part, None) is not None

    def _release(self, step: Part) -> list[Report]:
        job = job_part(step)
        steps = self._steps.get(job, set())
        steps.discard(step)
        if steps:
            return []
        self._steps.pop(job, None)
        if job not in self._withheld:
            return []
        self._ended[job] = self._withheld.pop(job)
        return self._ended[job]
