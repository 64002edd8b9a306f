"""The agent's side of `headway.protocol.link`: sessions, reconciliation and the lease. No I/O.

Events and clock readings go in; actions come out. The driver carries out each action in order, and
then sends what `flush` gives. The daemon is one driver, and a simulation can be another.
"""

import math
from collections.abc import Callable

from msgspec import Struct

from headway.agent.link.parts import PartTracker
from headway.agent.messages import Lease, job_part
from headway.model.nodes import Hardware, Load
from headway.protocol import link
from headway.protocol.link import Part

PATIENCE_SECONDS = 5.0  # the least silence that makes us dial again
_RESYNC_PAUSE_SECONDS = 0.25
_NOTICES_KEPT = 10_000

Measure = Callable[[], tuple[Load | None, tuple[tuple[Part, float, int], ...]]]


class Start(Struct, frozen=True, gc=False):
    launch: link.Launch
    blobs: dict[str, bytes]


class Inform(Struct, frozen=True):
    order: link.Notify
    environment: bytes


class Redial(Struct, frozen=True):
    """The controller is silent: drop the connection, try the next address, call `connected`."""


class Announce(Struct, frozen=True):
    """Send `Attach` on the second socket."""


# Orders come out only if they have something to act on: a live part, or ends still in the spool.
Action = (
    Start
    | Lease
    | Redial
    | Announce
    | link.Configure
    | link.Stop
    | link.Recall
    | link.Signal
    | link.Retime
    | link.Acknowledge
    | link.Fenced
    | link.Tell
    | link.CheckHealth
    | link.Reboot
    | Inform
)


class Session:
    """Turns the controller's batches into actions, and the node's news into batches."""

    def __init__(
        self,
        run_id: str,
        incarnation: str,
        hardware: Hardware,
        containment: str = "",
        measure: Measure = lambda: (None, ()),
        ends_at: float | None = None,
        samples: Callable[[], tuple[link.Sample, ...]] = tuple,
    ) -> None:
        """`run_id` is new at each start of the agent. `ends_at` is on the clock of `now`."""
        self.parts = PartTracker()
        self.established = False  # the controller has answered this session's Hello
        self.epoch = 0
        self._hello = link.Hello(0.0, incarnation, hardware, containment=containment)
        self._run_id = run_id
        self._measure, self._samples = measure, samples
        self._ends_at = ends_at
        self._id = self._challenge = ""
        self._sessions = self._sent = self._received = 0
        self._reports: list[link.Report] = []
        self._notices: dict[str, bool] = {}  # the latest, with whether each is done
        self._heartbeat = 1.0
        self._lease: float | None = None
        self._renewed_from = self._piece_at = -math.inf
        self._beat_at = self._give_up_at = self._reopen_at = math.inf

    @property
    def wake_at(self) -> float:
        """When `tick` is next due."""
        return min(self._beat_at, self._give_up_at, self._reopen_at)

    def connected(self, now: float) -> list[Action]:
        """Begin a session."""
        self.disconnected()
        self._sessions += 1
        self._id = f"{self._run_id}-{self._sessions}"
        self._give_up_at = now + self._patience
        hello = link.Hello(
            sent_at=now,
            incarnation=self._hello.incarnation,
            hardware=self._hello.hardware,
            parts=self.parts.all(),
            containment=self._hello.containment,
            load=self._measure()[0],
            ends_in=None if self._ends_at is None else self._ends_at - now,
        )
        self._reports = [hello, *self.parts.outstanding()]
        return [Announce()]

    def disconnected(self) -> None:
        self._id, self.established, self._reports = "", False, []
        self._sent = self._received = 0
        self._beat_at = self._give_up_at = self._reopen_at = math.inf

    def tick(self, now: float) -> list[Action]:
        if now >= self._give_up_at:
            self.disconnected()
            return [Redial()]
        if now >= self._reopen_at:
            return self.connected(now)
        if now >= self._beat_at:
            self._beat(now)
            return [Announce()]
        return []

    def receive(self, message: link.Down | link.Resync, now: float) -> list[Action]:
        if not self._id or message.session != self._id:
            return []
        if isinstance(message, link.Resync):
            is_new, self._challenge = message.challenge != self._challenge, message.challenge
            return self.connected(now) if is_new else self._start_over(now)
        if message.epoch < self.epoch or message.seq < self._received:
            return []
        if message.seq > self._received:
            return self._start_over(now)
        self.epoch = message.epoch
        self._received += 1
        actions: list[Action] = []
        for order in message.orders:
            if isinstance(order, link.Launch):
                actions += self._launch(order, message.blobs)
            elif isinstance(order, link.Renewed):
                # Ahead of this batch's launches, which must not meet a lease that has lapsed.
                leases = sum(isinstance(action, Lease) for action in actions)
                actions[leases:leases] = self._renew(order, now)
            elif isinstance(order, link.Notify):
                actions += self._inform(order, message.blobs)
            else:
                actions += self._obey(order, now)
        return actions

    def receiving(self, now: float) -> None:
        """A piece of a long message has come, so the controller is not silent."""
        if self._id:
            self._give_up_at, self._piece_at = now + self._patience, now

    def extend(self, message: link.Extend) -> list[Action]:
        """It may have overtaken other renewals, so it must not change the lease's length."""
        renewed = message.renewed
        is_ours = self.established and (message.session, message.epoch) == (self._id, self.epoch)
        if not is_ours or renewed.lease is None or renewed.lease != self._lease:
            return []
        self._renewed_from = max(self._renewed_from, renewed.sent_at)
        return [Lease(self._renewed_from + renewed.lease)]

    def recovered(self, part: Part) -> None:
        """The spool says that the part has begun. Call this before `connected`."""
        self.parts.begin(part)

    def ended(self, ended: link.Ended, fault: str = "") -> list[Action]:
        self.report(*self.parts.end(ended, fault))
        return [link.Stop(step) for step in self.parts.steps_of(ended.part)]

    def unreadable(self, order: link.Unreadable) -> list[Action]:
        """The controller drains the node on hearing this, and runs a lost launch elsewhere."""
        self.report(link.Unreadable(order.kind, order.problem))
        if order.kind != "Launch" or order.part is None or order.part in self.parts:
            return []
        message = "The node could not read the order to start it."
        return self.ended(link.Ended(order.part, "node-fault", message=message))

    def reached(self, fence: link.Fence) -> None:
        self.report(*self.parts.reach(fence))

    def opened(self, opened: link.Opened) -> None:
        self.report(*self.parts.open(opened))

    def notified(self, key: str, ran: bool) -> None:
        """Unless the command `ran`, the controller will send the notice again."""
        self._notices.pop(key, None)
        if ran:
            self._notices[key] = True
            self.report(link.Notified(key))
        if len(self._notices) > _NOTICES_KEPT:
            del self._notices[next(iter(self._notices))]

    def report(self, *reports: link.Report) -> None:
        if self._id:
            self._reports += reports

    def flush(self) -> link.Up | None:
        if not self._reports:
            return None
        version, challenge = (0, "") if self._sent else (link.VERSION, self._challenge)
        batch = link.Up(self._id, self._sent, tuple(self._reports), version, challenge)
        self._sent += 1
        self._reports = []
        return batch

    @property
    def _patience(self) -> float:
        return max(PATIENCE_SECONDS, 3 * self._heartbeat)

    def _start_over(self, now: float) -> list[Action]:
        if self.established:
            return self.connected(now)
        self.disconnected()  # a controller that turns down every Hello must not make us spin
        self._reopen_at = now + _RESYNC_PAUSE_SECONDS
        return []

    def _beat(self, now: float) -> None:
        self._beat_at = now + self._heartbeat
        behind = now - self._piece_at < self._patience
        self.report(link.Heartbeat(now, self._lease, *self._measure(), behind, self._samples()))

    def _renew(self, renewed: link.Renewed, now: float) -> list[Action]:
        self._give_up_at = now + self._patience
        changed = renewed.lease != self._lease or not self.established
        self.established, self._lease = True, renewed.lease
        self._renewed_from = max(self._renewed_from, renewed.sent_at)
        if changed:
            self._beat(now)
        if renewed.lease is None:
            return [Lease(None)] if changed else []
        return [Lease(self._renewed_from + renewed.lease)]

    def _launch(self, launch: link.Launch, blobs: dict[str, bytes]) -> list[Action]:
        part = launch.part
        if part in self.parts:
            return []
        if part[2] and job_part(part) not in self.parts.live:
            message = "The job is not running on this node any more."
            return self.ended(link.Ended(part, "launch", exit_code=1, message=message))
        self.parts.begin(part)
        return [Start(launch, blobs)]

    def _inform(self, order: link.Notify, blobs: dict[str, bytes]) -> list[Action]:
        if order.key not in self._notices:
            self._notices[order.key] = False
            return [Inform(order, blobs.get(order.program.environment, b""))]
        if self._notices[order.key]:
            self.report(link.Notified(order.key))
        return []

    def _obey(self, order: link.Order, now: float) -> list[Action]:
        match order:
            case link.Acknowledge(parts):
                return [link.Acknowledge(tuple(filter(self.parts.forget, parts)))]
            case link.Configure():
                self._heartbeat = order.heartbeat
                self._give_up_at = now + self._patience
                if self.established:
                    self._beat_at = min(self._beat_at, now + order.heartbeat)
                return [order]
            case link.Stop(part) | link.Recall(part) if part not in self.parts:
                return self.ended(link.Ended(part, "unused"))
            case link.Signal(part, serial=serial):
                self.report(link.Signalled(part, serial))
                return [order] if self.parts.is_new_signal(part, serial) else []
            case link.Stop() | link.Recall() | link.Retime() | link.Fenced() | link.Tell():
                return [order] if order.part in self.parts.live else []
            case link.CheckHealth() | link.Reboot():
                return [order]
            case link.Unreadable():
                return self.unreadable(order)
        return []
