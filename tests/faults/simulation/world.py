"""One seed: a small cluster, a storm of work and faults, and then calm, in which all must end."""

import random
import secrets
from collections import Counter
from contextlib import closing, nullcontext
from functools import cache
from typing import NamedTuple
from unittest import mock

from headway.controller import engine, groups, loading
from headway.controller.store.database import Database
from headway.controller.store.records import Settings
from headway.controller.store.store import Batch
from headway.model import config
from headway.model.nodes import Hardware, Node
from tests.faults.simulation.calls import Executor
from tests.faults.simulation.clock import Timeline, Violation
from tests.faults.simulation.controller import Controller
from tests.faults.simulation.judge import Judge
from tests.faults.simulation.machine import Machine
from tests.faults.simulation.store import FakeStore
from tests.faults.simulation.users import Users, configuration

STORM_SECONDS = 30
_CALM_SECONDS = 1000  # several times what the most work could take, one job at a time

_parse_config = cache(config.parse)  # or it would take most of each restart's time


class Weather(NamedTuple):
    """Chances for each message or commit. Seeds differ in them, so some have none of a kind."""

    latency: float = 0.002
    dropping: float = 0.0
    repeating: float = 0.0
    straying: float = 0.0
    failing: float = 0.0
    crashing: float = 0.0


def has_executor(seed):
    return seed % 8 == 5


class World:
    def __init__(self, seed, tell=None):
        rng = self.rng = random.Random(seed)
        self.time = Timeline(tell)
        self.seen = Counter()
        self._loads_slowly = seed % 3 == 0
        self.latest_offset = 0.0  # of the controller's wall clock; a job may wait for that time
        self.weather = Weather(
            rng.choice((0.002, 0.002, 0.05, 0.4)),
            *(rng.choice((0, 0, 0.01, 0.06)) for _ in range(3)),
            *(rng.choice((0, 0, 0.005, 0.02)) for _ in range(2)),
        )
        self.leases = rng.choice(((5,), (5, 9), (5, 3600), (3600,)))
        self.judge, self.store = Judge(self), FakeStore(self)
        self.controller, self.users = Controller(self), Users(self)
        self.executor = Executor(self) if has_executor(seed) else None
        self.machines = {
            name: Machine(self, name, Hardware(rng.choice((2, 2, 4)), 16))
            for name in "abc"[: rng.choice((2, 3))]
        }
        text = configuration(rng, self.leases[0])
        keys = dict.fromkeys(("public_key", "secret_key", "local_endpoint"), "")
        records = {
            ("cluster", "settings"): Settings(owner="root", shared=True, config=text, **keys)
        }
        for number, (name, machine) in enumerate(self.machines.items()):
            node = Node(name, machine.hardware, number, key=name, local=rng.random() < 0.1)
            node.lease = None if node.local else 0.0
            records["node", name] = node
        self.store.write(Batch(records=records))

    def happens(self, what, chance):
        if chance and self.rng.random() < chance:
            self.seen[what] += 1
            self.time.note(what)
            return True
        return False

    def run(self):
        """Raises Violation if a promise is broken."""
        log = mock.Mock(exception=_fail_loudly, info=self._log, error=self._log)
        # In some worlds, even a short queue is loaded over many turns.
        pace = {"AT_ONCE": 1, "IN_A_TURN": 1} if self._loads_slowly else {"IN_A_TURN": 200}
        self.store.database = self.executor and Database(":memory:")
        with (
            closing(self.store.database) if self.executor else nullcontext(),
            mock.patch.multiple(loading, **pace),
            mock.patch.object(engine, "log", log),
            mock.patch.object(groups, "of", lambda user, now: ()),
            mock.patch.object(config, "parse", _parse_config),
            mock.patch.object(secrets, "token_hex", lambda size: self.rng.randbytes(size).hex()),
        ):
            self._storm()
            self._calm()
        self.seen["jobs and tasks"] += len(self.judge.jobs)
        self.seen["commits"] += self.store.commits
        self.seen["simulated seconds"] += round(self.time.now)
        return self

    def _log(self, text, *values):
        self.time.note("log:", text % values)

    def _storm(self):
        rng = self.rng
        self.controller.start()
        for machine in self.machines.values():
            machine.start_agent()
        if self.executor:
            self.time.at(1, self.executor.start)
        kinds = ["link cut", *rng.sample(list(FAULTS), rng.randint(2, len(FAULTS)))]
        # Bunched together, since it is in one another's wake that faults do harm.
        moments = [rng.uniform(1, STORM_SECONDS - 3) for _ in range(5)]
        for moment in rng.sample(moments, 3):
            self.time.at(moment - 1, self.users.submit_long)
        for _ in range(rng.randint(6, 18)):
            self.time.at(rng.choice(moments) + rng.uniform(-2, 1), self.users.act)
        for moment in moments:
            victim = rng.choice(list(self.machines.values()))
            for _ in range(rng.randint(0, 4)):
                self.time.at(moment + rng.expovariate(0.7), self._strike, rng.choice(kinds), victim)
        self.time.run_until(STORM_SECONDS)

    def _strike(self, kind, machine):
        if self.time.now < STORM_SECONDS:
            seconds = self.rng.uniform(*self.rng.choice(((0, 0.5), (0, 4), (5, 14))))
            self.seen[kind] += 1
            self.time.note(f"FAULT {kind}: {machine.name}, {seconds:.2f} s")
            FAULTS[kind](self, machine, seconds)

    def _calm(self):
        """Whatever has struck runs its course, and nothing new does."""
        self.weather = Weather()
        self.time.note("CALM")
        self.users.add_to_grant()
        while not self._is_at_rest() and self.time.now < STORM_SECONDS + _CALM_SECONDS:
            self.controller.clocks.wall_offset = self.latest_offset
            if any(job.held or job.state == "suspended" for job in self.judge.unfinished()):
                self.users.release_everything()
            self.time.run_until(self.time.now + 2)
        if self.executor:
            self.executor.check_at_rest(self.controller.engine.state.executors)
        self.judge.check_at_rest(self.controller.engine.state.cluster)

    def _is_at_rest(self):
        engine = self.controller.engine
        if not engine or engine.resting or self.judge.unfinished() or self.users.unanswered:
            return False
        if self.executor and not self.executor.is_done():
            return False
        return not engine.state.cluster.notices and all(
            engine.state.cluster.nodes[name].takes_jobs
            and machine.session
            and machine.session.established
            and not machine.session.parts.all()
            for name, machine in self.machines.items()
        )


def _fail_loudly(*_):
    raise Violation("The controller met a fault of its own.")


def _cut(world, machine, seconds):
    for wire in world.rng.choice(([machine.up], [machine.down], *[[machine.up, machine.down]] * 2)):
        wire.cut_until = world.time.now + seconds


def _stall(world, machine, seconds):
    world.rng.choice((machine.up, machine.down)).stalled_until = world.time.now + seconds


def _scramble(world, machine, seconds):
    world.rng.choice((machine.up, machine.up, machine.down)).stray_until = world.time.now + seconds


def _step_clock(world, machine, seconds):
    clocks = world.rng.choice((machine.clocks, world.controller.clocks))
    clocks.wall_offset += world.rng.choice((-1, 1)) * world.rng.choice((seconds, 3600, 86400))
    world.latest_offset = max(world.latest_offset, world.controller.clocks.wall_offset)


def _fill_spool(world, machine, seconds):
    machine.supervisors.full_until = world.time.now + seconds


def _fill_store(world, machine, seconds):
    world.store.full_until = world.time.now + seconds


FAULTS = {
    "link cut": _cut,
    "link stalled": _stall,
    "link scrambled": _scramble,
    "wall clock stepped": _step_clock,
    "spool full": _fill_spool,
    "store full": _fill_store,
    "controller killed": lambda world, machine, seconds: world.controller.stop(seconds),
    "controller frozen": lambda world, machine, seconds: world.controller.freeze(seconds),
    "agent killed": lambda world, machine, seconds: machine.kill_agent(seconds),
    "agent frozen": lambda world, machine, seconds: machine.freeze(seconds),
    "supervisor killed": lambda world, machine, seconds: machine.supervisors.kill_one(),
    "node rebooted": lambda world, machine, seconds: machine.power_off(seconds),
}
