"""The scheduler as the state machine sees it. It reads job and node records, and changes none."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

from headway.model.errors import Invalid, Refused
from headway.model.jobs import Job, Shape
from headway.model.nodes import Load, Node, Reservation, Scalar
from headway.model.policy import Policy
from headway.scheduling import (
    access,
    admission,
    ahead,
    causes,
    checks,
    demand,
    forecast,
    queues,
    views,
)
from headway.scheduling.backlog import Order
from headway.scheduling.core import Core, over_limit
from headway.scheduling.decisions import Booking, Forecast, Preemption
from headway.scheduling.dispatch import Dispatcher, Start
from headway.scheduling.hosts import INFINITY, Run
from headway.scheduling.prediction import Predictor

_MOST_ADMITTED = 100_000
_HALF_LIVES_KEPT = 30  # after which the past usage of a queue that nobody has used is dropped


def check(policy: Policy) -> None:
    """Raise Invalid for a policy that a live cluster cannot have, whatever its state."""
    checks.check_policy(policy)
    if policy.scheduler.backfill == "unprotected":
        raise Invalid(
            "scheduler.backfill cannot be 'unprotected' on a live cluster: a wide job could "
            "wait for ever.",
            "It is for `headway simulate`; use easy.",
            "bad-config",
        )


class Scheduler:
    """`order`, if given, ranks the jobs of every queue in place of the configured order."""

    def __init__(self, policy: Policy, now: float, order: Order | None = None) -> None:
        checks.check_policy(policy)
        self.policy = policy
        self.wake_at: float | None = None
        self._order = order
        self._predictor = Predictor()
        self._nodes: dict[str, Node] = {}
        self._loads: dict[str, Load] = {}
        self._reservations: dict[int, Reservation] = {}
        self._core = Core(policy, self._predictor, self._reservations, order, now)
        self._dispatcher = Dispatcher(self._core)
        self._admitted: dict[tuple[str, tuple[str, ...], str, Shape], tuple[str, Shape]] = {}
        self._shapes: dict[Shape, Shape] = {}
        self._changed = False  # since the last pass
        self._outdated = False  # the hosts have to be numbered anew
        self._last_number = -INFINITY

    def configure(self, policy: Policy, now: float) -> None:
        check(policy)
        checks.check_change(self._core, policy)
        self.policy = policy
        self._rebuild(now)

    def _rebuild(self, now: float) -> None:
        old, old_claims = self._core, self._dispatcher.preemptor
        core = self._core = Core(self.policy, self._predictor, self._reservations, self._order, now)
        self._dispatcher = Dispatcher(core)
        self._outdated, self._changed, core.hosts_changed = False, True, True
        self._admitted.clear()
        for node in sorted(self._nodes.values(), key=lambda node: node.number):
            core.machines.set_node(node)
            core.machines.report_load(node.name, self._loads.get(node.name))
        core.take_over(old, now)
        self._dispatcher.preemptor.take_over(old_claims, now)

    def _current(self, now: float | None = None) -> Core:
        """The state, with every index up to date."""
        now = self._core.machines.now if now is None else now
        if self._outdated:
            self._rebuild(now)
        self._core.catch_up(now)
        return self._core

    def set_node(self, node: Node, now: float) -> None:
        core = self._core
        machines, known = core.machines, core.machines.named.get(node.name)
        if known is None:
            self._outdated |= node.number < self._last_number
            self._last_number = max(self._last_number, node.number)
        elif (known.hardware, known.user) != (node.hardware, node.user):
            self._admitted.clear()
        if node.user is not None and node.user not in machines.owners:
            self._outdated = True  # this user's jobs no longer share their forms with others'
        self._nodes[node.name], machines.now = node, now
        if machines.set_node(node):
            self._changed = core.hosts_changed = True

    def remove_node(self, name: str, now: float) -> None:
        machines = self._core.machines
        machines.remove_node(name)
        self._nodes.pop(name, None)
        self._loads.pop(name, None)
        self._admitted.clear()
        self._outdated |= len(machines.hosts) > 2 * len(machines.named) + 64
        self._changed = self._core.hosts_changed = True

    def report_load(self, name: str, load: Load | None, now: float) -> None:
        if load is None:
            self._loads.pop(name, None)
        elif name in self._nodes:
            self._loads[name] = load
        self._core.machines.now = now
        self._changed |= self._core.machines.report_load(name, load)

    def admit(
        self, user: str, groups: Sequence[str], queue: str, shape: Shape, now: float
    ) -> tuple[str, Shape]:
        """The job's queue and its completed shape. Raises if it may not or could never run."""
        key = user, tuple(groups), queue, shape
        if admitted := self._admitted.get(key):
            return admitted
        if self._outdated:
            self._rebuild(now)
        if len(self._admitted) >= _MOST_ADMITTED or len(self._shapes) >= _MOST_ADMITTED:
            self._admitted, self._shapes = {}, {}
        queue, shape = admission.admit(self._core, user, groups, queue, shape, now)
        admitted = queue, self._shapes.setdefault(shape, shape)
        if shape.reservation is None:  # or the answer would depend on the time
            self._admitted[key] = admitted
        return admitted

    def may_administer(self, user: str, groups: Sequence[str], queue: str) -> bool:
        return access.may_administer(self.policy, user, groups, queue)

    def enqueue(self, job: Job, now: float, count: int = 1) -> None:
        """The job, or so many of an array's tasks, may start. It keeps its place if it has one."""
        backlog = self._core.backlog
        if job.id in backlog.due:
            self._recount(job, count, now)
        elif count > 0:
            self._core.machines.now = now
            backlog.add(job, count, now)
            self._changed = True

    def withdraw(self, job: Job, now: float) -> None:
        if job.id in self._core.backlog.due:
            self._recount(job, 0, now)

    def _recount(self, job: Job, count: int, now: float) -> None:
        backlog = self._core.backlog
        if count != backlog.count(job):
            backlog.set_count(backlog.lane_of_waiting(job), job, max(count, 0))
            self._dispatcher.trim(job, now)
            self._changed = True

    def schedule(self, now: float, start: Start) -> list[Preemption]:
        """One pass. `start` is called for each job that gets its resources."""
        if not self._changed and (self.wake_at is None or now < self.wake_at):
            return []
        if not (self._core.backlog.due or self.policy.preemption.enabled):
            self._changed, self.wake_at = False, None
            self._dispatcher.sweep.blocked.clear()
            return []
        self._current(now)
        self._changed = False
        orders = self._dispatcher.run(now, start)
        wake_at = self._dispatcher.wake_at
        self.wake_at = wake_at if wake_at < INFINITY else None
        return orders

    def adopt(self, job: Job, now: float) -> None:
        """Book a job that is running already, whether or not it fits."""
        self.release(job, now, learn=False)
        attempt = job.attempts[-1]
        self._core.adopt(job, attempt.slices, attempt.started_at, now)
        if self._dispatcher.plan:
            self._dispatcher.plan.clear()
        self._changed = True

    def check_move(self, job: Job, queue: str) -> None:
        core = self._current()
        if run := core.runs.get(job.id):
            gained = tuple(each for each in core.tree.leaf(queue).chain if each not in run.accounts)
            if over := over_limit(gained, run.amounts):
                cause = causes.limit_cause(core, *over)
                raise Refused(
                    f"Job {job.label} cannot move to {queue}.", cause.message, "over-limit"
                )

    def release(self, job: Job, now: float, learn: bool = True) -> None:
        core = self._core
        if run := core.runs.pop(job.id, None):
            core.vacate(run, now)
            self._changed = True
            if learn:
                self._learn(run, now)
            if self._dispatcher.plan:
                self._dispatcher.plan.round += 1

    def _learn(self, run: Run, now: float) -> None:
        attempt = run.job.attempts[-1]
        ended_at = now if attempt.ended_at is None else attempt.ended_at
        self._predictor.learn(run.kind.keys, max(0.0, ended_at - attempt.started_at))
        backlog = self._core.backlog
        if backlog.by_user.get(run.kind.user):
            backlog.informed[run.kind.user] = None

    def next_in_slot(self, running: Job, now: float) -> Job | None:
        """The waiting job that would get exactly these slices next. It counts as started."""
        core = self._current(now)
        run = core.runs.get(running.id)
        if not run or not (lane := ahead.next_lane(self._dispatcher, run)):
            return None
        job = lane.head
        core.backlog.take(lane, job, now)
        if self._dispatcher.plan:
            self._dispatcher.trim(job, now)
        self._changed |= not lane.blocks  # others may have been waiting behind it
        return job

    def slot_is_contested(self, running: Job) -> bool:
        run = self._current().runs.get(running.id)
        if not run or ahead.contested(self._dispatcher, run):
            return True
        return not self._changed and ahead.idle_elsewhere(self._dispatcher, run)

    def hand_over(self, old: Job, new: Job, now: float) -> None:
        """`old` has ended, and `new` has begun on its slices."""
        core = self._core
        run = core.runs.get(old.id)
        alike = (old.user, old.queue, old.shape) == (new.user, new.queue, new.shape)
        if run and alike and not run.leaving and run.leaf.order in ("fifo", "predictive"):
            self._learn(run, now)
            core.hand_over(run, new, new.attempts[-1].started_at)
            self._changed |= len(core.backlog.lanes) > 1
        else:
            self.release(old, now)
            self.adopt(new, now)

    def set_reservation(self, reservation: Reservation, now: float) -> None:
        self._reservations[reservation.id] = reservation
        self._replan()

    def remove_reservation(self, id: int, now: float) -> None:
        self._reservations.pop(id, None)
        self._replan()

    def _replan(self) -> None:
        self._core.machines.version += 1
        self._changed = self._core.hosts_changed = True

    def pick_for_reservation(
        self,
        count: int,
        among: Sequence[str],
        starts_at: float,
        ends_at: float | None,
        user: str,
        now: float,
    ) -> list[str]:
        end = INFINITY if ends_at is None else ends_at
        return self._current(now).calendar.pick(count, among, starts_at, end, user, now)

    def available_nodes(self, user: str, now: float) -> list[str]:
        return [host.name for host in self._current(now).calendar.available(user, now)]

    def wanted(self, offers: Sequence[demand.Offer], now: float) -> dict[str, bool]:
        return demand.wanted(self._current(now), offers, now)

    def reason(self, job: Job) -> str:
        """The code of the main cause for which a queued job waits."""
        self._current()
        return causes.reason(self._dispatcher, job)

    def forecast(self, job: Job, now: float) -> Generator[None, None, Forecast]:
        """Yields after each small stretch of work; the scheduler may be used in between."""
        self._current(now)
        return (yield from forecast.forecast(self._dispatcher, self._loads, job, now))

    def bookings(self) -> list[Booking]:
        self._current()
        return [each for each in self._dispatcher.bookings() if each.start < INFINITY]

    def free(self, name: str) -> dict[str, int]:
        return views.free(self._core, name)

    def free_cards(self, name: str) -> list[int]:
        return views.free_cards(self._core, name)

    def alarm(self, name: str, now: float) -> str:
        return self._core.machines.gauge.alarm(views.host(self._core, name), now)

    def partitions(self) -> dict[str, list[str]]:
        return views.partitions(self._current())

    def default_partition(self) -> str:
        return self._core.machines.default_partition

    def attributes(self, name: str, now: float) -> dict[str, Scalar]:
        return views.attributes(self._core, name)

    def scaling(self, name: str, attribute: str) -> float:
        return views.scaling(self._core, name, attribute)

    def attribute_table(self) -> list[dict[str, Any]]:
        return views.attribute_table(self._core)

    def queues(self, now: float) -> list[dict[str, Any]]:
        return views.queues(self._current(now), now)

    def take_learned(self) -> dict[str, list[float] | None]:
        """What has changed since the last call. None means that the entry is to be deleted."""
        changed, self._predictor.changed = self._predictor.changed, {}
        tree = self._core.tree
        for queue in tree.used:
            changed[queues.PREFIX + queue.name] = [queue.decayed, queue.decayed_at]
        tree.used.clear()
        return changed

    def restore_learned(self, entries: Mapping[str, list[float] | None]) -> None:
        self._predictor.restore(entries)
        self._core.backlog.informed |= dict.fromkeys(self._core.backlog.by_user)
        forgotten = self._core.machines.now - _HALF_LIVES_KEPT * self.policy.sharing.half_life
        for key, entry in entries.items():
            if key.startswith(queues.PREFIX) and entry and len(entry) >= 2:
                if entry[1] < forgotten:
                    self._predictor.changed[key] = None
                else:
                    self._core.tree.remember(key.removeprefix(queues.PREFIX), entry[0], entry[1])

    def check_invariants(self) -> None:
        self._current()
        checks.check_invariants(self._dispatcher)
