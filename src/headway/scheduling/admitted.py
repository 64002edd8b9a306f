"""What admission has let through, so that the like of it need not be checked again."""

from collections.abc import Sequence

from msgspec.structs import replace

from headway.model.jobs import Need, Shape, lean
from headway.scheduling import admission
from headway.scheduling.state import SchedulerState

_MOST = 4096

Key = tuple[str, tuple[str, ...], str, Shape]  # the user, their groups, the queue and the request
Verdict = tuple[str, Shape]  # the queue, and the completed shape


class Admitted:
    """It must be cleared when the policy changes, or when a node goes or shrinks."""

    def __init__(self) -> None:
        self._verdicts: dict[Key, Verdict] = {}
        self._largest: dict[Key, tuple[int, Verdict]] = {}  # by the request without its memory
        self._shapes: dict[Shape, Shape] = {}

    def clear(self) -> None:
        self._verdicts, self._largest, self._shapes = {}, {}, {}

    def admit(
        self,
        state: SchedulerState,
        user: str,
        groups: Sequence[str],
        queue: str,
        shape: Shape,
        now: float,
    ) -> Verdict:
        key = user, tuple(groups), queue, shape
        if verdict := self._verdicts.get(key):
            return verdict
        if len(self._shapes) >= _MOST or len(self._verdicts) >= _MOST:
            self.clear()
        memory = next((need for need in shape.needs if need.name == "memory"), None)
        family = (*key[:3], _with(shape, Need("memory", 0, memory.per))) if memory else key
        most, verdict = self._largest.get(family, (0, None))
        if memory and verdict and 0 < memory.amount <= most:
            queue, completed = verdict[0], lean(_with(verdict[1], memory))
        else:
            queue, completed = admission.admit(state, user, groups, queue, shape, now)
            completed = lean(completed)
            if memory and memory.amount > most and _passes_with_less(state, user, completed):
                self._largest[family] = memory.amount, (queue, completed)
        verdict = queue, self._shapes.setdefault(completed, completed)
        if completed.reservation is None:  # or the answer would depend on the time
            self._verdicts[key] = verdict
        return verdict


def _with(shape: Shape, need: Need) -> Shape:
    needs = [need if each.name == need.name else each for each in shape.needs]
    return replace(shape, needs=tuple(needs))


def _passes_with_less(state: SchedulerState, user: str, shape: Shape) -> bool:
    """With less memory it may go to other hosts, so it must take the same of any."""
    request = state.pending.user_request(user, shape).compiled
    is_fixed = request.most == 1 and not request.elastic and shape.reservation is None
    return is_fixed and not any(need in state.catalog.defaults for need in shape.needs)
