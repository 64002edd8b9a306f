"""A node: the agent's real session, driven as `headway.agent.daemon` drives it."""

import math
from functools import partial

from headway.agent.link.session import Inform, Redial, Session, Start
from headway.agent.messages import Lease
from headway.protocol import link
from tests.faults.simulation.clock import Clocks
from tests.faults.simulation.network import Wire
from tests.faults.simulation.supervisors import Supervisors


class Machine:
    def __init__(self, world, name, hardware):
        self.world, self.name, self.hardware = world, name, hardware
        self.clocks = Clocks(world.time, world.rng)
        self.up = Wire(world, f"{name} >", partial(world.controller.hear, name))
        self.down = Wire(world, f"{name} <", partial(self.wake, self._receive))
        self.supervisors = Supervisors(self)
        self.session = None
        self.is_on = True
        self.stays_off = False  # an operator is about to say that it is off
        # Until then, something excuses the loss of its jobs: at first, that it has no session yet.
        self.troubled_until = math.inf
        self._time = world.time
        self._boots = self._runs = 0
        self._backlog = None  # what waits for the agent while it is frozen
        self._timer_at = math.inf
        self._dialing = False

    def trouble(self):
        self.troubled_until = max(self.troubled_until, self._time.now)

    def was_troubled(self, since):
        return self.troubled_until >= since or self.supervisors.lease_has_lapsed()

    # What befalls it

    def start_agent(self):
        if self.session or not self.is_on:
            return
        self._time.note(self.name, "starts its agent")
        self._runs += 1
        self.session = Session(f"{self.name}.{self._runs}", f"boot{self._boots}", self.hardware)
        running, results = self.supervisors.recover()
        for part in running:
            self.session.recovered(part)
        for ended in results:
            self._obey(self.session.ended(ended))
        self.hang_up()

    def kill_agent(self, seconds):
        self._time.note(self.name, "loses its agent")
        self.session, self._backlog, self._timer_at, self._dialing = None, None, math.inf, False
        self.supervisors.orphan()
        self._time.after(seconds, self.start_agent)

    def freeze(self, seconds):
        if self.session and self._backlog is None:
            self._backlog = []
            self._time.after(seconds, self.thaw)

    def thaw(self):
        backlog, self._backlog = self._backlog or [], None
        for action, *arguments in backlog:
            self.wake(action, *arguments)

    def power_off(self, seconds):
        self.is_on, self.troubled_until = False, math.inf
        self.kill_agent(0)
        self.supervisors.power_off()
        self._time.after(seconds, self.power_on)

    def power_on(self):
        if not self.is_on and not self.stays_off:
            self.is_on = True
            self._boots += 1
            self.clocks.reboot()
            self.start_agent()

    # The agent

    def wake(self, action, *arguments):
        """Let the agent handle an event, if it is there and not frozen."""
        if self._backlog is not None:
            self._backlog.append((action, *arguments))
        elif self.session:
            self._obey(action(*arguments) or ())
            self._flush()

    def hang_up(self):
        self.wake(self._redial)

    def ended(self, ended):
        self.wake(lambda: self.session.ended(ended))

    def reached(self, fence):
        self.wake(lambda: self.session.reached(fence))

    def _notified(self, session, notice):
        if session is self.session:  # or the command has died with that agent
            self.world.judge.notified.add(int(notice.variables["HEADWAY_JOB_ID"]))
            self.world.seen["notices"] += 1
            session.notified(notice.key, ran=True)

    def _receive(self, message):
        actions = self.session.receive(message, self.clocks.steady())
        if self.session.established:  # the controller now knows of any reboot
            self.troubled_until = min(self.troubled_until, self._time.now)
        return actions

    def _redial(self):
        self.session.disconnected()
        if not self._dialing:
            self._dialing = True
            self._time.after(self.world.rng.uniform(0, 0.5), self.wake, self._dial, self.session)

    def _dial(self, session):
        if session is not self.session:
            return ()
        self._dialing = False
        if self.up.is_cut or not self.world.controller.engine:
            return [Redial()]
        return session.connected(self.clocks.steady())

    def _tick(self, due):
        if due != self._timer_at:
            return ()
        self._timer_at = math.inf
        return self.session.tick(self.clocks.steady())

    def _obey(self, actions):
        world, supervisors = self.world, self.supervisors
        for action in actions:
            if not self.session:
                return
            if world.happens("agent killed amid its orders", world.weather.crashing / 4):
                self.kill_agent(world.rng.expovariate(1))
            elif isinstance(action, Lease):
                supervisors.renew(action.until)
            elif isinstance(action, Start):
                supervisors.start(action.launch)
            elif isinstance(action, Redial):
                self._redial()
            elif isinstance(action, Inform):
                self._time.after(0.5, self.wake, self._notified, self.session, action.order)
            elif isinstance(action, link.CheckHealth):
                self.session.report(link.Health(supervisors.spool_fault()))
            else:
                supervisors.obey(action)

    def _flush(self):
        if not self.session:
            return
        if batch := self.session.flush():
            self.up.send(batch)
        if (due := self.session.wake_at) < self._timer_at:
            self._timer_at = due
            self._time.at(self.clocks.when(due), self.wake, self._tick, due)
