"""The real engine, driven as `headway.controller.daemon` drives it."""

import math

from headway.cluster import drive
from headway.controller.engine import Engine
from headway.controller.store.records import Settings
from headway.controller.store.store import Batch
from headway.controller.transport import tickets
from tests.faults.simulation.clock import Clocks
from tests.faults.simulation.store import Crash

_LONGEST_STRIDE = 2.0


class Controller:
    def __init__(self, world):
        self._world, self._time = world, world.time
        self.clocks = Clocks(world.time, world.rng)
        self.engine = None
        self._frozen_until = 0.0
        self._turn_at = math.inf
        self._steady = self._ticked_at = 0.0

    def start(self):
        if self.engine:
            return
        store = self._world.store
        settings = store.records("cluster", Settings)["settings"]
        settings.epoch += 1
        store.write(Batch(records={("cluster", "settings"): settings}))
        self._time.note("the controller starts")
        self._steady, self._ticked_at, self._frozen_until = 0.0, self.clocks.steady(), 0.0
        self.engine = Engine(store, self._send, (), self.clocks.wall(), 0.0)
        self._turn_within(0)

    def stop(self, seconds):
        if not self.engine:
            return
        self._time.note("the controller is gone")
        self.engine, self._turn_at = None, math.inf
        for machine in self._world.machines.values():
            if not machine.down.is_cut:
                self._time.after(self._world.weather.latency, machine.hang_up)
        self._time.after(seconds, self.start)

    def freeze(self, seconds):
        self._frozen_until = self._time.now + seconds

    def hear(self, name, up):
        if self.engine:
            self.engine.hear(name, name, up)
            self._turn_within(0.001)

    def ask(self, caller, header, reply):
        if self.engine and (ticket := tickets.decode(caller, header, reply)):
            self.engine.ask(ticket)
            self._turn_within(0.001)

    def _send(self, name, message):
        world = self._world
        if world.happens("crash amid sending", world.weather.crashing / 4):
            raise Crash
        world.machines[name].down.send(message)

    def _turn_within(self, seconds):
        if (due := max(self._time.now + seconds, self._frozen_until)) < self._turn_at:
            self._turn_at = due
            self._time.at(due, self._turn, due)

    def _turn(self, due):
        if due != self._turn_at:
            return
        self._turn_at, engine, world = math.inf, self.engine, self._world
        if self._time.now < self._frozen_until:
            self._turn_within(0)
            return
        ticked_at = self.clocks.steady()
        self._steady += min(ticked_at - self._ticked_at, _LONGEST_STRIDE)
        self._ticked_at = ticked_at
        commits = world.store.commits
        try:
            engine.turn(self.clocks.wall(), self._steady)
            while world.executor and engine.has_reads and not engine.resting:  # it collects
                engine.read_some()
        except Crash:
            self.stop(world.rng.expovariate(1))
            return
        pause = drive.SWEEP_SECONDS
        if not engine.resting:
            cluster = engine.state.cluster
            if commits != world.store.commits:
                world.judge.turned(cluster)
            if engine.state.closing:
                self.stop(world.rng.uniform(0, 20))
                return
            if not engine.state.loader.is_done:
                world.seen["turns while loading"] += 1
                pause = 0.1
            if (wakeup := drive.next_wakeup(cluster)) is not None:
                pause = min(pause, max(0.001, wakeup - cluster.now))
        self._turn_within(pause)
