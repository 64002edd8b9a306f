"""One turn of the controller: apply what has come in, commit it, and only then tell anybody.

This has no socket and no clock of its own, so that tests can drive it on fake ones.
"""

import logging
from collections import deque
from collections.abc import Callable, Generator, Iterator
from time import perf_counter  # for metrics; no decision goes by it

import msgspec

from headway.cluster import drive
from headway.cluster.jobs import dependencies
from headway.cluster.nodes import membership, reports
from headway.cluster.state import Outbox
from headway.controller.calls import staffing
from headway.controller.context import Caller
from headway.controller.handlers import table
from headway.controller.history import samples
from headway.controller.later import Later
from headway.controller.quarantine import Quarantine, Repeats, subject_of
from headway.controller.rules.regrowth import Regrowth
from headway.controller.rules.runner import RuleRunner
from headway.controller.site import auditing
from headway.controller.state import PersistentState
from headway.controller.store import pruning
from headway.controller.store.database import StoreFailed
from headway.controller.store.store import Store
from headway.controller.transport.sessions import Sessions, wrong_version
from headway.controller.transport.tickets import Ticket
from headway.model.errors import HeadwayError
from headway.model.nodes import Node
from headway.protocol import link
from headway.scheduling.blame import blame, blamed

log = logging.getLogger(__name__)

_REST_SECONDS = 1.0  # after a failed commit, before the store is tried again
_HANG_UP_SECONDS = 0.5  # what is left of a lease when its client's connection closes
_encode = msgspec.json.Encoder().encode

Enrolment = tuple[str, link.Enrol, Callable[[link.ToAgent], None]]


class Engine:
    """Collects requests and reports, and deals with all of them in each `turn`."""

    def __init__(
        self,
        store: Store,
        send: Callable[[str, link.ToAgent], None],
        controllers: tuple[str, ...],
        now: float,
        steady: float,
    ) -> None:
        self._store = store
        self._send = send
        self._controllers = controllers
        self._reports: list[tuple[str, str, link.Up]] = []
        self._unreadable: dict[str, link.Unreadable] = {}  # by node
        self._enrolments: list[Enrolment] = []
        self._writes: list[Ticket] = []
        self._reads: deque[Ticket] = deque()
        self._parked: list[Ticket] = []
        self._failure: HeadwayError | None = None  # while set, memory may be ahead of the store
        self._rest_until = 0.0
        self._pruned_at = steady - pruning.INTERVAL
        self._pruning: Iterator[None] | None = None
        self._quarantine, self._repeats = Quarantine(), Repeats()
        self.rules, self._regrowth = RuleRunner(), Regrowth()
        self._load(now, steady)

    def _load(self, now: float, steady: float) -> None:
        while True:
            try:
                self.state = PersistentState(self._store, now, steady, self._quarantine)
                break
            except Exception as error:
                if not self._quarantine.note(error, _internal(error).message):
                    raise
                log.exception("A fault in loading a job, which is set aside.")
        self.state.cluster.controllers = self._controllers
        self.state.rules = self.rules
        self._sessions = Sessions()

    # What comes in. Nothing happens until the next turn.

    def ask(self, ticket: Ticket) -> None:
        reads = table.TABLE[type(ticket.request)].effect is table.Effect.READS
        self.state.index.busy_at = self.state.cluster.steady
        (self._reads if reads else self._writes).append(ticket)

    def hear(self, node: str, address: str, up: link.Up) -> None:
        self._reports.append((node, address, up))

    def hear_garbled(self, node: str, unreadable: link.Unreadable) -> None:
        self._unreadable[node] = unreadable

    def enrol(self, enrolment: Enrolment) -> None:
        self._enrolments.append(enrolment)

    def hang_up(self, caller: Caller) -> None:
        cluster = self.state.cluster
        for held in caller.renewed:
            if held in cluster.clients:
                cluster.clients[held] = cluster.steady + _HANG_UP_SECONDS

    @property
    def has_reads(self) -> bool:
        return bool(self._reads or self._pruning) or (
            self.state.loader.is_done and self.state.index.is_due
        )

    # A turn

    def turn(self, now: float, steady: float) -> None:
        if self._failure is not None and not self._recover(now, steady):
            return
        cluster = self.state.cluster
        cluster.now, cluster.steady = now, steady
        writes, self._writes = self._writes, []
        enrolments, self._enrolments = self._enrolments, []
        replies: list[tuple[Ticket, bytes | HeadwayError]] = []
        unanswered = dict.fromkeys(writes)
        try:
            if not self.state.loader.is_done:
                self.state.loader.load_some(self.state)
            self._apply_reports()
            verdicts = [self._enrol(key, asked) for key, asked, _ in enrolments]
            self._unpark(unanswered)
            self._write_all(unanswered, replies)
            if self.state.executors.open and self.state.loader.is_done:
                self._unpark(unanswered)  # so that an idle worker gets a call in the same commit
                self._write_all(unanswered, replies)
                staffing.review(self.state.executors, cluster)
            if cluster.unjudged:
                self._regrowth.review(self.state)
            cluster.prefetches = not any(t.later and t.later.recalls for t in self._parked)
            self._quarantine.apply(cluster)
            prunes = steady - self._pruned_at >= pruning.INTERVAL and self.state.loader.is_done
            if prunes:
                dependencies.catch_up(cluster)
            began = perf_counter()
            drive.advance(cluster)
            passed = perf_counter()
            out = self.state.commit()
            if self.state.loader.is_done:
                self._quarantine.stored()
                self._repeats.loaded(steady)
            self.state.monitor.observe(out, passed - began, perf_counter() - passed)
            if out.jobs:
                self.state.index.busy_at = steady
            self._dispatch(out)
        except Exception as error:
            self._fail(error, list(unanswered), steady)
            return
        for ticket, result in replies:
            ticket.answer(result) if isinstance(result, bytes) else ticket.refuse(result)
        for (_, _, answer), verdict in zip(enrolments, verdicts, strict=True):
            answer(verdict)
        self._unpark(None)
        if prunes:
            self._pruned_at, self._pruning = steady, self.state.prune()

    def _write_all(
        self, tickets: dict[Ticket, None], replies: list[tuple[Ticket, bytes | HeadwayError]]
    ) -> None:
        """Those that have no reply yet. One that is parked leaves `tickets`."""
        for ticket in list(tickets)[len(replies) :]:
            if (result := self._write(ticket)) is None:
                del tickets[ticket]
            else:
                replies.append((ticket, result))

    def _apply_reports(self) -> None:
        cluster, received, self._reports = self.state.cluster, self._reports, []
        while self._unreadable:
            name, unreadable = self._unreadable.popitem()
            if name in cluster.nodes:
                reports.on_report(cluster, cluster.nodes[name], unreadable)
        for name, address, up in received:
            if (node := cluster.nodes.get(name)) is None:
                continue
            if (refusal := self._sessions.admit(name, up)) is not None:
                self._send(name, refusal)
                continue
            if up.seq == 0:
                node.address, node.outdated = address, up.version < link.VERSION
            for report in up.reports:
                try:
                    if not self._quarantine.ignores(cluster, name, report):
                        reports.on_report(cluster, node, report)
                        if isinstance(report, link.Heartbeat) and report.samples:
                            samples.take(self.state, name, report.samples)
                except Exception as error:
                    blame(error, subject_of(name, report))
                    raise

    def _enrol(self, key: str, asked: link.Enrol) -> link.ToAgent:
        state = self.state
        invitation = state.credential("invitation", key, state.cluster.now)
        if invitation is None:
            return link.Dismiss("The token has expired. Run `headway invite` again.")
        if asked.version != link.VERSION:
            return wrong_version(asked.version)
        if state.node_keys.get(asked.key) != asked.name:  # else our answer was lost
            if asked.key in state.node_keys or len(asked.key) != 40:
                return link.Dismiss("That key cannot be used.")
            if invitation.uses == 0:
                return link.Dismiss("The token has been used. Run `headway invite` again.")
            node = Node(asked.name, asked.hardware, key=asked.key, user=invitation.user)
            node.provider, node.lease = invitation.provider, 0.0
            try:
                membership.add(state.cluster, node)
            except HeadwayError as error:
                return link.Dismiss(str(error))
            state.node_keys[node.key] = node.name
            if invitation.uses:
                invitation.uses -= 1
                state.set_credential(key, invitation)
        return link.Enrolled(invitation.user)

    def _write(self, ticket: Ticket) -> bytes | HeadwayError | None:
        """The answer to give after the commit, or None if the ticket has been parked."""
        state, entry = self.state, table.TABLE[type(ticket.request)]
        try:
            context = ticket.context(state)
            table.check(context, ticket.request, ticket.token is not None)
            key = f"{context.user}/{ticket.id}"
            recorded = ticket.id and entry.effect is table.Effect.WRITES
            if recorded and (earlier := state.batch.replies.get(key) or state.store.reply(key)):
                return earlier
            if self._repeats.last_at:
                self._repeats.hold_back(_kind(ticket), state.cluster.steady)
            state.loader.hold_back(ticket.request, state.settings.config, context.memo)
            answer = entry.handler(context, ticket.request)
            auditing.note(context, ticket.request, answer, entry.who is not table.Who.USERS)
            result = _encode(answer)
        except Later as later:
            self._park(ticket, later)
            return None
        except StoreFailed:
            raise
        except HeadwayError as error:
            return error
        except Exception as error:
            blame(error, ticket)
            raise
        if recorded:
            state.batch.replies[key] = result
        return result

    def _park(self, ticket: Ticket, later: Later) -> None:
        ticket.later, ticket.work = later, None
        if ticket.deadline is None:
            ticket.deadline = self.state.cluster.steady + later.seconds
        self._parked.append(ticket)

    def _unpark(self, writes: dict[Ticket, None] | None) -> None:
        """Wake the parked writes, into `writes`; or, after the commit, the parked reads."""
        steady, parked, self._parked = self.state.cluster.steady, self._parked, []
        for ticket in parked:
            assert ticket.later is not None and ticket.deadline is not None
            reads = table.TABLE[type(ticket.request)].effect is table.Effect.READS
            if reads != (writes is None) or not (ticket.deadline <= steady or ticket.later.ready()):
                self._parked.append(ticket)
                continue
            if ticket.later.free:
                ticket.deadline = None
            if writes is None:
                self._reads.append(ticket)
            else:
                writes[ticket] = None

    def _dispatch(self, out: Outbox) -> None:
        for remark in out.remarks[:100]:
            log.info("%s", remark)
        for name, parts in out.acknowledged.items():
            out.orders[name].append(link.Acknowledge(tuple(parts)))
        epoch, blob = self.state.settings.epoch, self.state.blob
        for name, orders in out.orders.items():
            for down in self._sessions.wrap(name, orders, epoch, blob):
                self._send(name, down)
        for name, node in out.nodes.items():
            if node is None:
                self._sessions.drop(name)
                self._send(name, link.Dismiss(f"{name} has been removed from the cluster."))

    def next_deadline(self) -> float | None:
        """The steady time at which a parked request runs out of patience."""
        if not self.state.loader.is_done:
            return self.state.loader.next_turn()
        return min((t.deadline for t in self._parked if t.deadline is not None), default=None)

    # After a failure

    def _fail(self, error: Exception, unanswered: list[Ticket], steady: float) -> None:
        """Memory may now hold what the store does not, so it is all loaded again.

        If one request, job or report is to blame, that is set aside and the rest are done afresh.
        """
        culprit, is_contained = blamed(error, Ticket), False
        if isinstance(error, StoreFailed):
            log.error("%s", error)
            self._failure = error
        else:
            log.exception("A fault in the controller; its state is reloaded from the store.")
            self._failure = _internal(error)
            if culprit:
                self._repeats.note(_kind(culprit), steady)
            is_contained = bool(culprit) or self._quarantine.note(error, self._failure.message)
        self._rest_until = steady if is_contained else steady + _REST_SECONDS
        unanswered = [ticket for ticket in unanswered if ticket not in self._parked]
        for ticket in unanswered:
            if ticket is culprit or not is_contained:
                ticket.refuse(self._failure)
        if is_contained:
            self._writes[:0] = (ticket for ticket in unanswered if ticket is not culprit)
        for ticket in [*self._parked, *self._reads]:  # they have looked at the old state
            ticket.work = None
        parked, self._parked, self._pruning = self._parked, [], None
        for ticket in parked:
            self.ask(ticket)

    def _recover(self, now: float, steady: float) -> bool:
        if steady < self._rest_until:
            return False
        self._reports.clear()
        try:
            self._load(now, steady)
        except StoreFailed as error:
            for ticket in [*self._writes, *self._reads]:
                ticket.refuse(error)
            self._writes, self._reads = [], deque()
            self._rest_until = steady + _REST_SECONDS
            return False
        self._failure = None
        return True

    @property
    def resting(self) -> bool:
        return self._failure is not None

    # Between turns, when memory and store agree

    def read_some(self) -> None:
        """One request, or one stretch of a long one."""
        if not self._reads:
            self._prune_some() if self._pruning else self._index_some()
            return
        ticket = self._reads.popleft()
        try:
            if ticket.work is None:
                context = ticket.context(self.state)
                table.check(context, ticket.request, ticket.token is not None)
                self.state.loader.hold_back(
                    ticket.request, self.state.settings.config, context.memo
                )
                result = table.TABLE[type(ticket.request)].handler(context, ticket.request)
                if not isinstance(result, Generator):
                    ticket.answer(_encode(result))
                    return
                ticket.work = result
            next(ticket.work)
            self._reads.append(ticket)
        except StopIteration as finished:
            ticket.answer(_encode(finished.value))
        except Later as later:
            self._park(ticket, later)
        except HeadwayError as error:
            ticket.refuse(error)
        except Exception as error:
            log.exception("A fault in answering %s.", type(ticket.request).__name__)
            ticket.refuse(_internal(error))

    def _index_some(self) -> None:
        try:
            self.state.index.work()
        except StoreFailed as error:
            log.error("The index could not be brought up to date. %s", error)
        except Exception:
            log.exception("A fault in indexing.")

    def _prune_some(self) -> None:
        try:
            next(self._pruning or iter(()))
        except StopIteration:
            self._pruning = None
        except StoreFailed as error:
            log.error("Old history could not be removed. %s", error)
            self._pruning = None


def _kind(ticket: Ticket) -> tuple[str, str | None, type]:
    return ticket.caller.user, ticket.token, type(ticket.request)


def _internal(error: Exception) -> HeadwayError:
    message = f"The controller met a fault of its own ({type(error).__name__})."
    return HeadwayError(message, "Its log has the details; please report them.", "internal")
