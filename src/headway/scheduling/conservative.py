"""Conservative backfilling: every job gets a booking, and none may delay another's."""

from collections.abc import Callable, Iterator

from headway.model.jobs import Allocation, Job
from headway.scheduling import locality
from headway.scheduling.core import Core
from headway.scheduling.hosts import INFINITY
from headway.scheduling.lanes import Lane
from headway.scheduling.placement import View, least_of
from headway.scheduling.timeline import Slot, Timeline
from headway.scheduling.walk import Walk

DEFAULT_DEPTH = 1000
LATE = 60.0  # seconds that a booking waits for a job which overstays, before all are made anew
_STEPS = 20  # of planning in one pass, for each job of the depth

PlaceNow = Callable[[Lane, View], Allocation | None]


class Plan:
    def __init__(self, core: Core) -> None:
        self.core = core
        depth = core.policy.scheduler.backfill_depth
        self.depth = DEFAULT_DEPTH if depth is None else max(depth, 1)
        self.timeline = Timeline(core)
        self.slots: dict[int, tuple[Lane, Job, list[Slot]]] = {}  # an array has one for each task
        self.round = 0  # rises whenever room is given back
        self.standing = False  # bookings outlive the pass, as they do under plain FIFO
        self.unfinished = False  # the last pass ran out of steps
        self.unbooked: dict[Lane, None] = {}  # they wait for jobs that have no limit
        self._version = -1

    def clear(self) -> None:
        self.timeline, self.slots = Timeline(self.core), {}

    def begin(self, now: float) -> None:
        """Drop the bookings, unless they are promises that can still be kept."""
        leaf = self.core.tree.only_leaf()
        plain = leaf and leaf.order == "fifo" and leaf.ranked[0][0] == leaf.ranked[-1][0]
        stood, self.standing = self.standing, bool(plain and not self.core.backlog.order)
        version, self._version = self._version, self.core.machines.version
        keep = stood and self.standing and version == self._version
        if not keep or any(slot.start + LATE <= now for _, _, slot in self.bookings()):
            self.clear()

    def bookings(self) -> Iterator[tuple[Lane, Job, Slot]]:
        for lane, job, slots in self.slots.values():
            for slot in slots:
                yield lane, job, slot

    def trim(self, job: Job, count: int) -> None:
        """Only so many of this job's tasks still wait."""
        if job.id in self.slots:
            for slot in self.slots[job.id][2][count:]:
                self.cancel(job, slot)
                self.round += 1

    def cancel(self, job: Job, slot: Slot) -> None:
        slots = self.slots[job.id][2]
        slots.remove(slot)
        self.timeline.lift(slot)
        if not slots:
            del self.slots[job.id]

    def view(self, limit: float, now: float) -> View:
        """What a job can take now without touching any booking."""
        profile = self.timeline.profile
        return lambda host: least_of(host.free, profile(host).floor(now, now + limit))

    def update(self, place_now: PlaceNow, now: float) -> None:
        """In serving order, book each new job, and move each other one as early as it goes."""
        core, walk = self.core, Walk(self.core, now)
        turns: dict[int, int] = {}
        last_step = self.timeline.steps + _STEPS * max(self.depth, DEFAULT_DEPTH)
        self.unfinished, self.unbooked, kept = False, {}, 0
        for _, (lane, job) in zip(range(self.depth), walk, strict=False):
            turn = turns[job.id] = turns.get(job.id, -1) + 1
            slots = self.slots[job.id][2] if job.id in self.slots else []
            slot = slots[turn] if turn < len(slots) else None
            if slot is None or slot.round != self.round:
                if self.timeline.steps > last_step:
                    self.unfinished = True
                    return
                if slot is not None:
                    slots[turn] = slot = self._move(lane, slot, place_now, now)
                elif self._bookable(lane, walk, kept, now):
                    slot = self._find(lane, place_now, now, INFINITY)
                    if slot is None:
                        self.unbooked[lane] = None
                        mask = core.usable(lane, lane.kind.limit, now)
                        kept |= mask if core.placer.possible(lane.form, mask) else 0
                    elif walk.allows(lane, core.machines.parts(slot.slices)[1]):
                        self.timeline.book(slot)
                        self.slots.setdefault(job.id, (lane, job, slots))[2].append(slot)
                    else:
                        slot = None
            if slot is None:
                walk.dropped[lane] = None
            else:
                slot.round = self.round
                walk.count(lane, core.machines.parts(slot.slices)[1])

    def _bookable(self, lane: Lane, walk: Walk, kept: int, now: float) -> bool:
        """The others can still start at once, wherever that touches no booking."""
        core = self.core
        if lane.claims or not walk.allows(lane, lane.form.least):
            return False
        if lane.kind.limit == INFINITY and lane.form.shape.reservation is not None:
            return False
        if lane.kind.limit == INFINITY and core.placer.mask(lane.form) & kept:
            self.unbooked[lane] = None
            return False
        return not (lane.form.shape.prefer and locality.relaxes_at(core, lane, now))

    def _find(self, lane: Lane, place_now: PlaceNow, now: float, latest: float) -> Slot | None:
        machines, limit = self.core.machines, lane.kind.limit
        self.timeline.steps += 1
        if lane.form.total_cpus <= machines.free_cpus and (
            slices := place_now(lane, self.view(limit, now))
        ):
            self.core.placer.granted(slices)
            return Slot(now, now + limit, slices, machines.parts(slices)[0])
        if found := self.timeline.earliest(lane.form, limit, now, latest):
            return Slot(found[0], found[0] + limit, found[1], machines.parts(found[1])[0])
        return None

    def _move(self, lane: Lane, slot: Slot, place_now: PlaceNow, now: float) -> Slot:
        if self.timeline.is_stuck(lane.form, slot, lane.kind.limit, now):
            return slot
        self.timeline.lift(slot)
        slot = self._find(lane, place_now, now, slot.start) or slot
        self.timeline.book(slot)
        return slot
