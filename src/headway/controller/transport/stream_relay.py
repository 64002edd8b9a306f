"""Stream and log requests: checked here, then passed to a node and back, past core and store."""

from collections.abc import Callable
from itertools import count

from headway.controller.state import PersistentState
from headway.controller.transport.tickets import Ticket
from headway.model.errors import Forbidden, HeadwayError, Refused, Unreachable
from headway.model.jobs import STARTED, Job
from headway.protocol import link, streams

_PATIENCE = streams.POLL_SECONDS + 5


class StreamRelay:
    """Pairs each call to a node with its answer, or with an error if none comes."""

    def __init__(self, send: Callable[[bytes, link.ToAgent], None]) -> None:
        self._send = send
        self._numbers = count(1)
        self.routes: dict[str, bytes] = {}  # each node's socket for calls
        self._open: dict[int, tuple[Ticket, float]] = {}  # oldest first

    def call(self, state: PersistentState, ticket: Ticket, data: bytes) -> None:
        request: streams.StreamRequest = ticket.request
        try:
            context = ticket.context(state)
            job = state.find(str(request.job))
            if not (isinstance(request, streams.ListProcesses) and context.is_operator):
                context.check_owns(job)
            if isinstance(request, streams.WriteFile) and not _runs_on(job, request.node):
                raise Refused(f"Job {job.label} does not run on that node.", code="not-running")
            if not any(each.node == request.node for run in job.attempts for each in run.slices):
                raise Forbidden(f"Job {job.label} has not run on that node.", code="not-its-node")
            node = state.cluster.nodes.get(request.node)
            if node is None or not node.reachable or node.name not in self.routes:
                raise _silent(request.node)
        except HeadwayError as error:
            ticket.refuse(error)
            return
        number = next(self._numbers)
        self._open[number] = (ticket, state.cluster.steady + _PATIENCE)
        self._send(
            self.routes[node.name], link.Call(number, job.user, ticket.without_token(), data)
        )

    def on_answer(self, node: str, answer: link.Answer) -> None:
        ticket, _ = self._open.get(answer.call, (None, 0.0))
        if ticket is not None and ticket.request.node == node:
            del self._open[answer.call]
            ticket.reply(answer.header, answer.data)

    def attach(self, node: str, route: bytes) -> None:
        """A new route is a new connection, so calls that went out on the old one are lost."""
        if self.routes.get(node) != route:
            self.routes[node] = route
            self._give_up(lambda ticket, deadline: ticket.request.node == node)

    def expire(self, steady: float) -> None:
        if self._open and next(iter(self._open.values()))[1] < steady:
            self._give_up(lambda ticket, deadline: deadline < steady)

    def _give_up(self, on: Callable[[Ticket, float], bool]) -> None:
        for number, (ticket, deadline) in list(self._open.items()):
            if on(ticket, deadline):
                del self._open[number]
                ticket.refuse(_silent(ticket.request.node))


def _runs_on(job: Job, node: str) -> bool:
    return job.state in STARTED and bool(job.attempts) and node in job.attempts[-1].live


def _silent(node: str) -> Unreachable:
    hint = "`headway nodes` shows its state."
    return Unreachable(f"Node {node[:60]} does not answer.", hint, "node-unreachable")
