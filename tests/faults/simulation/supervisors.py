"""A model of one node's supervisors, their spool and their processes.

A command here is a list of numbers: seconds, exit code, MPI barriers, and whether it ignores TERM.
"""

from collections import deque

from msgspec.structs import replace

from headway.agent.messages import job_part, lapsed
from headway.protocol import link
from tests.faults.simulation.calls import WORKER

_SLOWEST_KILL = 1.5  # seconds from SIGKILL until the last process is gone


class Process:
    """All that one launch runs on one node."""

    def __init__(self, launch, node, clocks):
        self.launch, self.part, self.node = launch, launch.part, node
        self.held = next(each for each in launch.slices if each.node == node)
        seconds, code, barriers, stubborn = map(float, launch.command)
        self.code, self.stubborn = int(code), bool(stubborn)
        self.barriers = int(barriers) if launch.program.runs == "per-process" else 0
        self.stretch = seconds / (self.barriers + 1)
        runs = launch.program.runs
        self.has_ranks = runs == "per-process" or (runs == "once" and self.held is launch.slices[0])
        self.began, self.began_at = clocks.steady(), clocks.wall()
        self.time = launch.time
        self.fence = None  # the latest that it has reached
        self.waits_at = None  # its number, until it may pass
        self.has_run = self.is_dead = self.is_stopped = self.is_overdue = False
        self.how = None


class Supervisors:
    def __init__(self, machine):
        self._machine, self._world, self._clocks = machine, machine.world, machine.clocks
        self._time, self._rng = machine.world.time, machine.world.rng
        self.running = {}  # by part
        self.full_until = 0.0
        self._queues = {}  # for each busy slot, the launches that wait for it
        self._spool = {}  # ends that are not acknowledged
        self._lease = None

    def spool_fault(self):
        return "No space left on device." if self._time.now < self.full_until else ""

    # From the agent

    def recover(self):
        for process in self.running.values():
            if process.fence and len(process.launch.slices) > 1:
                self._time.after(0.01, self._machine.reached, process.fence)
        return list(self.running), sorted(self._spool.values(), key=lambda e: e.ended_at or 0)

    def renew(self, until):
        if self.lease_has_lapsed():
            self._machine.trouble()
        self._lease = until
        if until is not None:
            self._time.at(self._clocks.when(until), self._check_lease)

    def start(self, launch):
        if launch.slot in self._queues:
            self._queues[launch.slot].append(launch)
        elif launch.part[2] and job_part(launch.part) not in self.running:
            self._report(link.Ended(launch.part, "stopped"))
        else:
            self._begin(launch)

    def obey(self, order):
        if isinstance(order, link.Acknowledge):
            for part in order.parts:
                if self._rng.random() < 0.9:  # or the agent dies before the spool hears of it
                    self._spool.pop(part, None)
        elif isinstance(order, link.Stop | link.Recall | link.Retime | link.Fenced | link.Signal):
            if process := self.running.get(order.part):
                self._obey_running(process, order)
            else:
                self._obey_waiting(order)

    def _obey_running(self, process, order):
        if isinstance(order, link.Stop):
            self._world.judge.stopping(process)
            self._stop(process, "stopped", order.grace)
        elif isinstance(order, link.Signal):
            if order.lends and not process.is_stopped:
                process.stopped_at = self._clocks.steady()
            elif process.is_stopped and not order.lends:
                process.began += self._clocks.steady() - process.stopped_at
            process.is_stopped = order.lends
            self._watch_time(process)
            if process.is_overdue and not process.is_stopped:
                process.is_overdue = False
                self._computed(process)
        elif isinstance(order, link.Retime):
            process.time = order.time and order.time - order.paused
            self._watch_time(process)
        elif isinstance(order, link.Fenced) and process.waits_at == order.number:
            self._compute(process)

    def _obey_waiting(self, order):
        for queue in self._queues.values():
            for place, launch in enumerate(queue):
                if launch.part == order.part:
                    if isinstance(order, link.Retime):
                        queue[place] = replace(launch, time=order.time)
                    elif not isinstance(order, link.Signal):
                        del queue[place]
                        self._report(link.Ended(order.part, "unused"))
                    return

    # What befalls them

    def orphan(self):
        for queue in self._queues.values():
            queue.clear()

    def power_off(self):
        """Results are synced, but that a job has begun only if it may not be rerun."""
        for part, process in self.running.items():
            self._world.judge.gone(process)
            if not process.launch.leased or self._rng.random() < 0.6:
                self._spool[part] = link.Ended(part, "lost")
        self.running, self._queues, self._lease = {}, {}, None

    def kill_one(self):
        if self.running:
            process = self._rng.choice(list(self.running.values()))
            self._machine.trouble()
            process.how = "lost"
            self._stop(process, "lost", 0)

    # A process's life

    def _begin(self, launch):
        if lapsed(launch.leased, self._lease, self._clocks.steady()):
            self._report(link.Ended(launch.part, "unused"))
            return False
        if fault := self.spool_fault():
            self._report(link.Ended(launch.part, "node-fault", message=fault))
            return False
        process = self.running[launch.part] = Process(launch, self._machine.name, self._clocks)
        if launch.slot:
            self._queues.setdefault(launch.slot, deque())
        self._world.judge.began(process, self._machine)
        if self._world.judge.jobs[launch.part[0]].name == WORKER and not launch.part[2]:
            self._world.executor.began(process, self._machine)
        self._watch_time(process)
        if launch.part[2] and self.running[job_part(launch.part)].how:
            self._stop(process, "stopped", 0)
        elif len(launch.slices) > 1:
            self._reach(process, 0)
        else:
            process.barriers = 0
            self._compute(process)
        return True

    def _reach(self, process, number):
        process.fence, process.waits_at = link.Fence(process.part, number), number
        self._time.after(0, self._machine.reached, process.fence)

    def _compute(self, process):
        process.waits_at = None
        if not process.how and process.has_ranks:
            process.has_run = True
            self._time.after(process.stretch * self._rng.uniform(0.5, 1), self._computed, process)

    def _computed(self, process):
        if process.how or not self._is_here(process):
            return
        if process.is_stopped:
            process.is_overdue = True
        elif process.barriers and process.fence.number < process.barriers:
            self._reach(process, process.fence.number + 1)
        else:
            self.exit(process)

    def exit(self, process):
        process.how = "exit"
        self._die(process)

    def _is_here(self, process):
        return self.running.get(process.part) is process

    def _watch_time(self, process):
        if process.time is not None:
            due = self._clocks.when(process.began + process.time)
            self._time.at(due, self._check_time, process, process.began + process.time)

    def _check_time(self, process, due):
        is_due = process.time is not None and process.began + process.time == due
        if self._is_here(process) and is_due and not (process.how or process.is_stopped):
            self._stop(process, "timeout", None)

    def _check_lease(self):
        now = self._clocks.steady()
        if lapsed(True, self._lease, now):
            self._world.seen["lease lapsed"] += 1
            for process in list(self.running.values()):
                if lapsed(process.launch.leased, self._lease, now):
                    self._stop(process, "lease", 0)

    def lease_has_lapsed(self):
        return lapsed(True, self._lease, self._clocks.steady())

    def _stop(self, process, how, grace):
        process.how = process.how or how
        grace = process.launch.program.grace if grace is None else grace
        slow = self._rng.uniform(0, self._rng.choice((0.01, _SLOWEST_KILL)))
        self._time.after(slow + (grace if process.stubborn else 0), self._die, process)
        for step in self._steps_of(process):
            self._stop(step, "stopped", grace)

    def _steps_of(self, process):
        parts = () if process.part[2] else self.running
        return [self.running[part] for part in parts if part[2] and job_part(part) == process.part]

    def _die(self, process):
        """A job is reported only when its steps are gone too."""
        if not self._is_here(process):
            return
        process.is_dead = True
        if steps := self._steps_of(process):
            for step in steps:
                self._stop(step, "stopped", None)
            return
        del self.running[process.part]
        self._world.judge.gone(process)
        code = (process.code if process.how == "exit" else 137) if process.has_run else None
        ended = link.Ended(process.part, process.how, code, None, started_at=process.began_at)
        self._spool[process.part] = ended = replace(ended, ended_at=self._clocks.wall())
        self._report(ended)
        if process.part[2] and (job := self.running.get(job_part(process.part))) and job.is_dead:
            self._die(job)
        slot = process.launch.slot
        while self._queues.get(slot):
            if self._begin(self._queues[slot].popleft()):
                return
        self._queues.pop(slot, None)

    def _report(self, ended):
        """It reaches the agent that is there now, or none."""
        machine, session = self._machine, self._machine.session
        self._time.after(0, lambda: machine.session is session and machine.ended(ended))
