"""Join a cluster: trade an invitation for a key of this node's own."""

import os
import time
from socket import getaddrinfo

import zmq
from zmq.utils.monitor import recv_monitor_message

from headway.agent import identity
from headway.agent.hardware import detection, division
from headway.agent.identity import Identity
from headway.agent.link import dialer
from headway.model import hostlist
from headway.model.errors import Forbidden, Invalid, Refused, Unreachable
from headway.protocol import invitation, link
from headway.protocol.home import Home
from headway.protocol.transport import addresses, decoding

_ANSWER_SECONDS = 10.0
_ASK_AGAIN = "Run `headway invite` on the cluster for a new one."


def enrol(
    home: Home,
    token: str,
    name: str,
    cpus: int | None = None,
    memory: int | None = None,
    gpus: int | None = None,
    ends_at: float | None = None,
) -> Identity:
    invited = invitation.read(token)
    directory = home.node(hostlist.check_name(name))
    public, secret = _keys(directory, invited)
    ((first_gpu, gpus),) = division.divide(home, [name], gpus)
    hardware = detection.detect(cpus, memory, gpus, first_gpu)
    request = link.Enrol(name, public, hardware, link.VERSION)
    answer = _ask_any(invited, request)
    if isinstance(answer, link.Dismiss):
        raise Refused(answer.reason, code="enrolment-refused")
    if answer.user is None and os.geteuid() != 0:
        message = "This invitation is for a node that serves every user, which needs root."
        raise Forbidden(message, "Join as root, or ask for a personal invitation.", "needs-root")
    joined = Identity(
        name,
        secret,
        public,
        invited.controller_key,
        invited.controllers,
        answer.user,
        cpus=cpus,
        memory=memory,
        gpus=gpus,
        first_gpu=first_gpu,
        ends_at=ends_at,
    )
    identity.save(directory, joined)
    return joined


def _keys(directory: str, invited: invitation.Invitation) -> tuple[str, str]:
    """A node that joins the same cluster again keeps its keys, and so its right to its name."""
    try:
        os.makedirs(os.path.dirname(directory), mode=0o755, exist_ok=True)
    except OSError as error:
        hint = "Set HEADWAY_HOME to a directory that you may write."
        raise Refused(f"Cannot create {directory}: {error.strerror}.", hint, "bad-home") from None
    try:
        known = identity.load(directory)
    except (Refused, Invalid):
        return identity.new_keys()
    same = known.controller_key == invited.controller_key
    return (known.public, known.secret) if same else identity.new_keys()


def _ask_any(invited: invitation.Invitation, request: link.Enrol) -> link.Enrolled | link.Dismiss:
    with zmq.Context() as context:
        for way in addresses.ways_to(invited.controllers):
            try:
                public = zmq.curve_public(invited.secret.encode()).decode()
                line = dialer.dial(context, *way, invited.controller_key, public, invited.secret)
            except (zmq.ZMQError, ValueError):
                raise Invalid("This token is damaged.", _ASK_AGAIN, "bad-token") from None
            try:
                if answer := _ask(*line, request, invited):
                    return answer
            finally:
                dialer.hang_up(*line)
    raise Unreachable(
        f"No controller answers at {', '.join(invited.controllers)}.",
        _likely_cause(addresses.host_of(invited.controllers[0])),
        "controller-unreachable",
    )


def _likely_cause(host: str) -> str:
    other = "Start it with --listen and a name or an address by which this machine can reach it."
    try:
        found = {str(each[4][0]) for each in getaddrinfo(host, None)}
    except (OSError, UnicodeError):
        return f"This machine does not know the name {host}. {other}"
    if all(map(addresses.is_loopback, found)):
        return f"Check that it is up. If it runs elsewhere, {host} means this machine. {other}"
    return f"Check that it is up at {', '.join(sorted(found))}, and that no firewall is between."


def _ask(
    socket: dialer.Socket,
    monitor: dialer.Socket,
    request: link.Enrol,
    invited: invitation.Invitation,
) -> link.Enrolled | link.Dismiss | None:
    deadline = time.monotonic() + _ANSWER_SECONDS
    while (left := deadline - time.monotonic()) > 0:
        ready = zmq.select([socket, monitor], [], [], left)[0]
        if socket in ready:
            answer = decoding.to_agent(socket.recv())
            if isinstance(answer, link.Unreadable):
                return link.Dismiss("The controller's answer cannot be read. Upgrade this node.")
            if isinstance(answer, link.Enrolled | link.Dismiss):
                return answer
        elif ready:
            event = recv_monitor_message(monitor)["event"]
            if event == zmq.EVENT_HANDSHAKE_SUCCEEDED:
                socket.send(dialer.encode(request))
            elif not event & dialer.REFUSALS:
                return None
            elif invited.expires_at <= time.time():
                raise Forbidden("This token has expired.", _ASK_AGAIN, "token-expired")
            else:
                raise Forbidden(
                    "The controller does not accept this token.", _ASK_AGAIN, "bad-token"
                )
    return None
