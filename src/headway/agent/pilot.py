"""What runs inside a borrowed allocation: it joins, keeps an agent, and leaves no process behind.

The controller reruns a node's jobs once its allocation has ended, so they must not outlive it,
however it ends. Two processes see to that, each of which kills whatever is beneath it when its
parent or its child has gone. The inner one has a session of its own, out of reach of a signal
to the allocation's process group.
"""

import contextlib
import logging
import os
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial

import msgspec

from headway.agent import interpreter, linux, tree
from headway.agent.supervisor import children
from headway.model.errors import HeadwayError, Unreachable
from headway.protocol import daemon_log
from headway.protocol.home import Home

log = logging.getLogger(__name__)

_ENDING = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP}
_AWAITED = _ENDING | {signal.SIGCHLD}
_JOIN_SECONDS = 30.0  # the controller may be restarting
_MOST_RESTARTS = 5
_REFUSED = 3


class Briefing(msgspec.Struct, frozen=True):
    """It arrives on standard input, since the token is a secret."""

    token: str
    node: str
    home: str
    cpus: int
    memory: int
    gpus: int
    lifetime: float | None
    first_gpu: int = 0  # for allocations that share a host with nothing to keep them apart


def command(tag: str) -> list[str]:
    """The tag is only there to be seen in a list of processes."""
    return interpreter.command(__name__, tag)


def main() -> None:
    began, launcher = time.time(), os.getppid()
    daemon_log.set_up()
    briefing = msgspec.json.decode(sys.stdin.buffer.read(), type=Briefing)
    ends_at = briefing.lifetime and began + briefing.lifetime
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    scratch = tempfile.mkdtemp(prefix="headway-")
    os.chmod(scratch, 0o711)
    home, link = _settle(briefing, scratch)
    outer = os.getpid()

    def mind(parent: int, work: Callable[[], int], restarts: int) -> int:
        try:
            return _keep(parent, work, restarts, ends_at)
        finally:
            _kill_descendants()
            if link and os.path.islink(link) and os.readlink(link) == home.node(briefing.node):
                os.unlink(link)
            shutil.rmtree(scratch, ignore_errors=True)

    def inner() -> int:
        os.setsid()
        return mind(outer, partial(_run_agent, home, briefing, ends_at), _MOST_RESTARTS)

    sys.exit(mind(launcher, inner, 0))


def _settle(briefing: Briefing, scratch: str) -> tuple[Home, str]:
    """The node's files stay on its own disk. Where the cluster's home is in sight, jobs keep it,
    and their commands find the agent through the link whose path this also gives."""
    if not os.access(f"{briefing.home}/hosts", os.W_OK):
        return Home(scratch), ""
    home = Home(briefing.home)
    link = "" if os.path.exists(home.controller) else home.node(briefing.node)
    home.host = scratch
    if link:
        os.makedirs(os.path.dirname(link), exist_ok=True)
        with contextlib.suppress(FileNotFoundError):
            os.unlink(link)
        os.symlink(home.node(briefing.node), link)
    return home, link


def _keep(parent: int, work: Callable[[], int], restarts: int, ends_at: float | None) -> int:
    """Do the work in a child, until it or our parent ends, or we are told to."""
    linux.adopt_orphans()
    child = _fork(work)
    while os.getppid() == parent and not (ends_at and time.time() >= ends_at):
        received = signal.sigtimedwait(_AWAITED, 0.2)
        if received and received.si_signo in _ENDING:
            break
        codes: dict[int, int] = {}
        children.reap(lambda pid, code, _, codes=codes: codes.update({pid: code}))  # type: ignore[misc]
        if (code := codes.get(child)) is not None:
            if code in (0, _REFUSED, -signal.SIGTERM) or not restarts:
                return int(code != 0)
            log.warning("The agent ended with status %d; starting it again.", code)
            child, restarts = _fork(work), restarts - 1
    return 0


def _fork(work: Callable[[], int]) -> int:
    if child := os.fork():
        return child
    code = 1
    try:
        code = work()
    except Exception as error:
        log.exception("A fault in the agent.")
        log.error("The agent failed: %r.", error)
    finally:
        os._exit(code)


def _kill_descendants() -> None:
    """Parents first, so that no agent is left to report its jobs as having failed."""
    while living := [each.pid for each in tree.descendants([os.getpid()]) if not each.dead]:
        tree.send(living, signal.SIGKILL)
        time.sleep(0.01)
        children.reap(lambda *_: None)


def _run_agent(home: Home, briefing: Briefing, ends_at: float | None) -> int:
    from headway.agent import daemon

    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
    try:
        if not os.path.exists(f"{home.node(briefing.node)}/identity.json"):
            _join(home, briefing, ends_at)
        daemon.serve(home, briefing.node)
    except HeadwayError as error:
        if error.code == "dismissed":
            return 0
        log.error("%s", error)
        return _REFUSED
    return 0


def _join(home: Home, briefing: Briefing, ends_at: float | None) -> None:
    from headway.agent import identity
    from headway.agent.link import enrol

    deadline = time.monotonic() + _JOIN_SECONDS
    size = briefing.cpus, briefing.memory, briefing.gpus
    while True:
        try:
            node = enrol.enrol(home, briefing.token, briefing.node, *size, ends_at)
            break
        except Unreachable:
            if time.monotonic() > deadline:
                raise
            time.sleep(1)
    # Unless the allocation is confined to its CPUs, we cannot know which of them are ours.
    pin = len(os.sched_getaffinity(0)) == briefing.cpus
    node = msgspec.structs.replace(node, pin=pin, borrowed=True, first_gpu=briefing.first_gpu)
    identity.save(home.node(node.name), node)
