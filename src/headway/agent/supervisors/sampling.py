"""Which of the supervisors' reports of use go to the controller: fewer as a job goes on."""

from collections import deque

from headway.agent.messages import Usage
from headway.protocol.link import Part, Sample, sample_number

_MOST_WAITING = 20_000  # while the controller is away; the oldest are dropped
_IN_A_HEARTBEAT = 5000


class Sampler:
    def __init__(self) -> None:
        self._waiting: deque[Sample] = deque(maxlen=_MOST_WAITING)
        self._last: dict[Part, tuple[float, int]] = {}  # when sampled, and the most memory since

    def note(self, usage: Usage) -> None:
        seconds, (before, memory) = usage.seconds, self._last.get(usage.part, (0.0, 0))
        memory = max(memory, usage.memory)
        if sample_number(seconds, seconds) > sample_number(before, seconds):
            self._waiting.append(Sample(usage.part, seconds, usage.cpu_seconds, memory))
            before, memory = seconds, 0
        self._last[usage.part] = before, memory

    def forget(self, part: Part) -> None:
        self._last.pop(part, None)

    def take(self) -> tuple[Sample, ...]:
        count = min(len(self._waiting), _IN_A_HEARTBEAT)
        return tuple([self._waiting.popleft() for _ in range(count)])
