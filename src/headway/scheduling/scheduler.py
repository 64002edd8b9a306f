"""The scheduler as the state machine sees it. It reads job and node records, and changes none."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from headway.model.errors import Invalid, Refused
from headway.model.jobs import Allocation, Job, Shape, State
from headway.model.nodes import Load, Node, Reservation, Scalar
from headway.model.policy import Policy
from headway.scheduling import admission, autoscale, bending, checks, invariants, prefetch, sizing
from headway.scheduling.admitted import Admitted
from headway.scheduling.backfill.registry import BACKFILL_RULES
from headway.scheduling.decisions import Cause, Forecast, PlannedStart, Preemption
from headway.scheduling.explain import causes, views
from headway.scheduling.explain.forecast import forecast, next_starts
from headway.scheduling.explain.playout import end_of
from headway.scheduling.order.base import Order
from headway.scheduling.order.predictor import Predictor
from headway.scheduling.placement import reservations
from headway.scheduling.queues import access
from headway.scheduling.queues.gates import Gate
from headway.scheduling.queues.queue import over_limit
from headway.scheduling.queues.running import RunningJob
from headway.scheduling.queues.serving import LookAhead
from headway.scheduling.queues.tree import USAGE_PREFIX
from headway.scheduling.resources.amounts import CPUS
from headway.scheduling.resources.hosts import INFINITY
from headway.scheduling.scheduling_pass import SchedulingPass, Start
from headway.scheduling.site.budgets import Budgets
from headway.scheduling.site.checks import only_new_jobs_differ
from headway.scheduling.state import SchedulerState

_HALF_LIVES_KEPT = 30  # after which the past usage of a queue that nobody has used is dropped


def check(policy: Policy) -> None:
    """Raise Invalid for a policy that a live cluster cannot have, whatever its state."""
    checks.check_policy(policy)
    if not BACKFILL_RULES.find(name := policy.scheduler.backfill).live:
        why = "a wide job could wait for ever"
        message = f"scheduler.backfill cannot be {name!r} on a live cluster: {why}."
        raise Invalid(message, "It is for `headway simulate`; use easy.", "bad-config")


class Scheduler:
    """The one way into this package. Events note what has changed, and `schedule` acts on it.

    `order`, if given, ranks the jobs of every queue in place of the configured order.
    """

    def __init__(self, policy: Policy, now: float, order: Order | None = None) -> None:
        checks.check_policy(policy)
        self.policy = policy
        self.wake_at: float | None = None
        self.is_asked = True  # for estimates or prefetching, which need runtimes under any order
        self.awaits_jobs = False  # some have yet to be loaded, so none may start before them
        self._order = order
        self._predictor = Predictor()
        self._nodes: dict[str, Node] = {}
        self._loads: dict[str, Load] = {}
        self._reservations: dict[int, Reservation] = {}
        self.budgets = Budgets(policy, now)
        self._state = SchedulerState(
            policy, self._predictor, self._reservations, order, self.budgets, now
        )
        self._pass = SchedulingPass.first(self._state)
        self._admitted = Admitted()
        self._changed = False  # since the last pass
        self._put_off = False  # the last pass was futile, and is made only if somebody asks
        self._outdated = False  # the hosts have to be numbered anew
        self._last_number = -INFINITY

    def configure(self, policy: Policy, now: float) -> None:
        check(policy)
        checks.check_change(self._state, policy)
        self.policy = policy
        self.budgets.configure(policy)
        self._rebuild(now)

    def amend(self, policy: Policy) -> bool:
        """Take the policy if that needs no look at the jobs, as when a budget is raised."""
        if not only_new_jobs_differ(self.policy, policy):
            return False
        check(policy)
        self.policy, self._changed = policy, True
        self.budgets.configure(policy)
        self._state.amend(policy)
        self._admitted.clear()
        return True

    def note_balances(self) -> None:
        """Some budget has more left than before."""
        self._changed = True

    def _rebuild(self, now: float) -> None:
        old, old_claims = self._state, self._pass.preemptor
        state = self._state = SchedulerState(
            self.policy, self._predictor, self._reservations, self._order, self.budgets, now
        )
        self._pass = SchedulingPass.first(state)
        self._outdated, self._changed, state.hosts_changed = False, True, True
        self._admitted.clear()
        for node in sorted(self._nodes.values(), key=lambda node: node.number):
            state.inventory.set_node(node)
            state.inventory.report_load(node.name, self._loads.get(node.name))
        state.take_over(old, now)
        self._pass.preemptor.take_over(old_claims, now)

    def _current(self, now: float | None = None) -> SchedulerState:
        """The state, with every index up to date."""
        now = self._state.inventory.now if now is None else now
        if self._outdated:
            self._rebuild(now)
        self._state.catch_up(now)
        return self._state

    def _last_pass(self, now: float | None = None) -> SchedulingPass:
        state = self._current(now)
        if self._put_off and self._pass.would_be_futile():
            self._put_off, self._pass = False, self._pass.following(state.inventory.now)
            self._pass.run(lambda job, _: job)
        return self._pass

    def set_node(self, node: Node, now: float) -> None:
        state = self._state
        inventory, known = state.inventory, state.inventory.named.get(node.name)
        if known is None:
            self._outdated |= node.number < self._last_number
            self._last_number = max(self._last_number, node.number)
        elif (known.hardware, known.user) != (node.hardware, node.user):
            self._admitted.clear()
        if node.user is not None and node.user not in inventory.owners:
            self._outdated = True  # this user's jobs no longer share their requests with others'
        self._nodes[node.name], inventory.now = node, now
        if inventory.set_node(node):
            self._changed = state.hosts_changed = True

    def remove_node(self, name: str, now: float) -> None:
        inventory = self._state.inventory
        inventory.remove_node(name)
        self._nodes.pop(name, None)
        self._loads.pop(name, None)
        self._admitted.clear()
        self._outdated |= len(inventory.hosts) > 2 * len(inventory.named) + 64
        self._changed = self._state.hosts_changed = True

    def report_load(self, name: str, load: Load | None, now: float) -> None:
        if load is None:
            self._loads.pop(name, None)
        elif name in self._nodes:
            self._loads[name] = load
        self._state.inventory.now = now
        self._changed |= self._state.inventory.report_load(name, load)

    def admit(
        self, user: str, groups: Sequence[str], queue: str, shape: Shape, now: float
    ) -> tuple[str, Shape]:
        """The job's queue and its completed shape. Raises if it may not or could never run."""
        if self._outdated:
            self._rebuild(now)
        return self._admitted.admit(self._state, user, groups, queue, shape, now)

    def check_possible(self, user: str, shape: Shape) -> None:
        """Raises if an admitted job could not run even with all nodes up and empty."""
        admission.check_possible(self._current(), user, shape)

    def could_run(self, user: str, queue: str, shape: Shape, now: float) -> bool:
        return sizing.could_run(self._current(now), user, queue, shape, now)

    def may_administer(self, user: str, groups: Sequence[str], queue: str) -> bool:
        return access.may_administer(self.policy, user, groups, queue)

    def projects_of(self, user: str, groups: Sequence[str]) -> list[str]:
        return self._state.entitlements.projects_of(user, groups)

    def open_to(self, user: str, groups: Sequence[str]) -> list[str]:
        return access.open_to(self.policy, user, groups)

    def enqueue(self, job: Job, now: float, count: int = 1) -> None:
        """The job, or so many of an array's tasks, may start. It keeps its place if it has one."""
        pending = self._state.pending
        if pending.count(job):
            self._recount(job, count, now)
        elif count > 0:
            self._state.inventory.now = now
            pending.add(job, count, now)
            for stand_in in bending.stand_ins(job) if job.choices else ():
                pending.add(stand_in, count, now, pending.due[job.id])
            self._changed = True

    def withdraw(self, job: Job, now: float) -> None:
        if self._state.pending.count(job):
            self._recount(job, 0, now)

    def _recount(self, job: Job, count: int, now: float) -> None:
        if count != self._state.pending.count(job):
            self._pass.recount([job, *bending.stand_ins(job)], max(count, 0), now)
            self._changed = True

    def schedule(self, now: float, start: Start) -> list[Preemption]:
        """One pass. `start` is called for each job that gets its resources."""
        if self.awaits_jobs or (not self._changed and (self.wake_at is None or now < self.wake_at)):
            return []
        pending = self._state.pending
        if not (pending.due or pending.deferred or self.policy.preemption.enabled):
            self._changed, self.wake_at = False, None
            self._pass.scan.blocked.clear()
            return []
        self._current(now)
        self._changed, self._put_off = False, self._pass.would_be_futile()
        if self._put_off:
            self.wake_at = None
            return []
        self._pass = self._pass.following(now)
        orders = self._pass.run(start)
        wake_at = self._pass.wake_at
        self.wake_at = wake_at if wake_at < INFINITY else None
        return orders

    def adopt(self, job: Job, now: float) -> None:
        """Book a job that is running already, whether or not it fits."""
        before = self._state.running.get(job.id)
        self.release(job, now, learn=False)
        attempt = job.attempts[-1]
        slices = attempt.slices
        if attempt.suspension and not attempt.suspension.resuming:
            slices = tuple(replace(each, cpus=0) for each in slices)
        self._state.adopt(job, slices, attempt.started_at + attempt.paused, now)
        if before and attempt.slot:
            self.make_room(job, before.slices, now)
        self._pass.plan.clear()
        self._changed = True

    def cpus_in_use(self, name: str) -> int:
        """By jobs that have started and are not suspended."""
        state = self._state
        return sum(
            held.cpus
            for run in state.inventory.named[name].bookings
            if isinstance(run, RunningJob) and state.running.get(run.job.id) is run
            if run.job.state is not State.SUSPENDED
            for held in run.slices
            if held.node == name
        )

    def gate_in_the_way(self, job: Job, suspended: Iterable[int]) -> str:
        """The class or project whose limit on CPUs a resuming job would break by going on now."""
        running = self._state.running
        run, others = running[job.id], [running[each] for each in suspended if each != job.id]
        for gate in run.accounts:
            if isinstance(gate, Gate) and (most := dict(gate.max).get(CPUS)) is not None:
                idle = sum(each.amounts[0][1] for each in others if gate in each.accounts)
                if gate.usage[CPUS] - idle > max(most, run.amounts[0][1]):
                    return gate.title
        return ""

    def waiting(self) -> int:
        """How many jobs may start. An array counts as one."""
        return len(self._state.pending.due) + self._state.pending.deferred

    def has_claims(self, job_id: int) -> bool:
        """Whether room that was preempted for this job is still kept for it."""
        return job_id in self._pass.preemptor.claims

    def check_move(self, job: Job, queue: str) -> None:
        state = self._current()
        if run := state.running.get(job.id):
            gained = tuple(
                each for each in state.tree.leaf(queue).chain if each not in run.accounts
            )
            if over := over_limit(gained, run.amounts):
                cause = causes.limit_cause(state, *over)
                raise Refused(
                    f"Job {job.label} cannot move to {queue}.", cause.message, "over-limit"
                )

    def release(self, job: Job, now: float, learn: bool = True) -> None:
        state = self._state
        if run := state.running.pop(job.id, None):
            state.vacate(run, now)
            self._changed = True
            if learn and (self.is_asked or self.policy.queues or run.leaf.order.predicts):
                self._learn(run, now)
            self._pass.plan.round += 1

    def _learn(self, run: RunningJob, now: float) -> None:
        attempt = run.job.attempts[-1]
        ended_at = now if attempt.ended_at is None else attempt.ended_at
        self._predictor.learn(
            run.user_request.keys,
            max(0.0, ended_at - attempt.started_at - attempt.paused),
            run.user_request.limit,
            run.user_request.compiled.total_cpus,
        )
        pending = self._state.pending
        if pending.by_user and pending.by_user.get(run.user_request.user):
            pending.informed[run.user_request.user] = None

    def next_in_slot(
        self, running: Job, now: float, is_alone: bool = False
    ) -> tuple[Job, Allocation] | None:
        """The waiting job that would get this one's place next. It counts as started.

        `is_alone` says that it could not use another place, however many are idle.
        """
        state = self._current(now)
        run = state.running.get(running.id)
        if not run or not (job_class := prefetch.next_class(self._pass, run, is_alone)):
            return None
        if (job := job_class.head).choices:  # its shape is settled only by a pass
            return None
        if (slices := prefetch.slices_for(job_class, run)) is None:
            return None
        state.make_room(run, slices[0].memory, now)
        state.pending.take(job_class, job, now)
        if self._pass.plan.jobs:
            self._pass.trim(job, now)
        self._changed |= not job_class.blocks  # others may have been waiting behind it
        return job, slices

    def make_room(self, running: Job, following: Allocation, now: float) -> None:
        """Let a running job's booking cover a job that has been prefetched behind it."""
        self._state.make_room(self._state.running[running.id], following[0].memory, now)

    def memory_booked(self, running: Job) -> int:
        return self._state.running[running.id].slices[0].memory

    def slot_is_contested(self, running: Job, is_alone: bool = False) -> bool:
        run = self._current().running.get(running.id)
        if not run or prefetch.contested(self._pass, run):
            return True
        return not (self._changed or is_alone) and prefetch.idle_elsewhere(self._pass, run)

    def hand_over(self, old: Job, new: Job, now: float, learn: bool = True) -> None:
        """`old` has ended, and `new` has begun on its slices."""
        state = self._state
        run = state.running.get(old.id)
        if run and (user_request := prefetch.heir_to(state, run, new)):
            if learn:
                self._learn(run, now)
            state.hand_over(run, new, user_request, new.attempts[-1].started_at)
            self._changed |= len(state.pending.classes) > 1
        else:
            self.release(old, now, learn)
            self.adopt(new, now)
            if run:
                self.make_room(new, run.slices, now)

    def set_reservation(self, reservation: Reservation, now: float) -> None:
        self._reservations[reservation.id] = reservation
        self._replan()

    def remove_reservation(self, id: int, now: float) -> None:
        self._reservations.pop(id, None)
        self._replan()

    def _replan(self) -> None:
        self._state.inventory.version += 1
        self._changed = self._state.hosts_changed = True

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
        return reservations.pick(
            self._current(now).timeline, count, among, starts_at, end, user, now
        )

    def available_nodes(self, user: str, now: float) -> list[str]:
        return [
            host.name for host in reservations.available(self._current(now).timeline, user, now)
        ]

    def wanted(self, offers: Sequence[autoscale.NodeOffer], now: float) -> dict[str, bool]:
        return autoscale.wanted(self._current(now), offers, now)

    def reason(self, job: Job) -> str:
        """The code of the main cause for which a queued job waits."""
        return causes.reason(self._last_pass(), job)

    def forecast(
        self, job: Job, now: float, by_limits: bool = False
    ) -> Generator[None, None, Forecast]:
        """Yields after each small stretch of work; the scheduler may be used in between.

        With `by_limits`, every job is taken to use its whole limit.
        """
        found = yield from forecast(self._last_pass(now), self._loads, job, now, by_limits)
        if len(job.choices) > 1 and found.causes:
            reasons = _in_partition(job, found.causes)
            for stand_in in bending.stand_ins(job):
                last = self._last_pass(now)
                other = yield from forecast(last, self._loads, stand_in, now, by_limits)
                if not other.causes:
                    return other
                reasons += _in_partition(stand_in, other.causes)
                found = min(found, other, key=lambda each: each.start or INFINITY)
            found = replace(found, causes=reasons)
        return found

    def next_starts(
        self, most: int, now: float, by_limits: bool = False
    ) -> Generator[None, None, list[PlannedStart]]:
        """As `forecast`, for the first jobs in line and for all that have been promised a start."""
        return next_starts(self._last_pass(now), self._loads, most, now, by_limits)

    def likely_end(self, job: Job, now: float) -> float:
        """Of a running job, as forecasts take it. Infinite if it cannot be told."""
        run = self._state.running.get(job.id)
        return end_of(self._state, run, now, False) if run else INFINITY

    def in_line(self, now: float) -> Iterator[Job]:
        """In serving order. Nothing may change while it is in use."""
        return (job for _, job in LookAhead(self._last_pass(now).state.pending, now, tasks=False))

    def bookings(self) -> list[PlannedStart]:
        return [each for each in self._last_pass().planned_starts() if each.start < INFINITY]

    def free(self, name: str) -> dict[str, int]:
        return views.free(self._state, name)

    def free_cards(self, name: str) -> list[int]:
        return views.free_cards(self._state, name)

    def alarm(self, name: str, now: float) -> str:
        return self._state.inventory.gauge.alarm(views.host(self._state, name), now)

    def partitions(self) -> dict[str, list[str]]:
        return views.partitions(self._current())

    def default_partition(self) -> str:
        return self._state.inventory.default_partition

    def attributes(self, name: str, now: float) -> dict[str, Scalar]:
        return views.attributes(self._state, name)

    def weight(self, name: str) -> int:
        return self._state.catalog.settings(name).weight

    def scaling(self, name: str, attribute: str) -> float:
        return views.scaling(self._state, name, attribute)

    def meeting(self, require: Sequence[str], now: float) -> list[str]:
        return views.meeting(self._state, require, now)

    def attribute_table(self) -> list[dict[str, Any]]:
        return views.attribute_table(self._state)

    def queues(self, now: float) -> list[dict[str, Any]]:
        return views.queues(self._current(now), now)

    def take_learned(self) -> dict[str, list[float] | None]:
        """What has changed since the last call. None means that the entry is to be deleted."""
        changed, self._predictor.changed = self._predictor.changed, {}
        tree = self._state.tree
        for queue in tree.used:
            changed[USAGE_PREFIX + queue.name] = [queue.decayed, queue.decayed_at]
        tree.used.clear()
        return changed

    def restore_learned(self, entries: Mapping[str, list[float] | None]) -> None:
        self._predictor.restore(entries)
        self._state.pending.informed |= dict.fromkeys(self._state.pending.by_user)
        forgotten = self._state.inventory.now - _HALF_LIVES_KEPT * self.policy.sharing.half_life
        for key, entry in entries.items():
            if key.startswith(USAGE_PREFIX) and entry and len(entry) >= 2:
                if entry[1] < forgotten:
                    self._predictor.changed[key] = None
                else:
                    self._state.tree.remember(key.removeprefix(USAGE_PREFIX), entry[0], entry[1])

    def check_invariants(self) -> None:
        self._current()
        invariants.check_invariants(self._pass)


def _in_partition(job: Job, found: Sequence[Cause]) -> tuple[Cause, ...]:
    lead = f"In partition {job.shape.partition}: "
    return tuple(replace(each, message=lead + each.message) for each in found)
