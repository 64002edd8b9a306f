"""The agent: it wires the session to the controller, the supervisors and the node's socket."""

import asyncio
import contextlib
import logging
import math
import os
import resource
import shutil
import signal
import time
from collections.abc import Coroutine

import msgspec

from headway.agent import cgroups, hooks, identity, messages, names
from headway.agent.hardware import detection, gpus, pinning, topology
from headway.agent.hardware.devices import Device
from headway.agent.hardware.load import Gauges
from headway.agent.identity import Identity
from headway.agent.link.calls import Relays, StreamCalls
from headway.agent.link.dialer import Dialer
from headway.agent.link.session import Action, Announce, Inform, Redial, Session, Start
from headway.agent.messages import clock
from headway.agent.spool import Spool
from headway.agent.supervisors import cleanup
from headway.agent.supervisors.fork_client import ForkClient
from headway.agent.supervisors.pool import News, SupervisorPool
from headway.model.errors import Forbidden, Refused
from headway.model.nodes import Load
from headway.protocol import daemon_log, link, local, pidlock
from headway.protocol.home import Home

log = logging.getLogger(__name__)

_KILLED = (128 + signal.SIGTERM, 128 + signal.SIGKILL)
_QUIET_SECONDS = 0.5


def serve(home: Home, name: str) -> None:
    """Run until SIGTERM or SIGINT, and leave the jobs running. Raises Refused if dismissed."""
    directory = home.node(name)
    node = identity.load(directory)
    if node.user is None and os.geteuid() != 0:
        message = f"Node {name} serves every user, so its agent must run as root."
        raise Forbidden(message, code="needs-root")
    if not pidlock.acquire(directory):
        hint = "Stop it with `headway down` first."
        raise Refused(f"The agent of node {name} is running already.", hint, "already-running")
    asyncio.run(_serve(home, node))


async def _serve(home: Home, node: Identity) -> None:
    agent = Agent(home, node)
    try:
        await agent.run()
    finally:
        agent.close()


def _setup(home: Home, node: Identity, cards: list[Device]) -> messages.Setup:
    shared, cgroup = node.user is None, cgroups.claim(cgroups.own())
    setup = messages.Setup(node.name, home.path, shared, gpus.labels(cards, ()), cgroup)
    is_invented = len(home.node_names()) > 1 and not node.borrowed
    setup = msgspec.structs.replace(
        setup,
        hosts_file=names.write_hosts_file(home, node.name) if is_invented else "",
        hook_variables=hooks.site_variables(home),
    )
    if not cards:
        return setup
    vendor, installed = gpus.installed()
    guarded = {file for each in installed for file in each.files} if shared and cgroup else set()
    if guarded and (cause := cgroups.cannot_filter_devices(cgroup)):
        log.warning("Jobs cannot be kept from each other's GPUs: %s.", cause)
        guarded.clear()
    return msgspec.structs.replace(
        setup,
        gpu_vendor=vendor,
        card_files=tuple(each.files for each in cards),
        guarded_files=tuple(sorted(guarded)),
        card_domains=tuple(topology.domain_of_device(each.address) for each in cards),
    )


class Agent:
    """One node's daemon. It decides nothing: it carries out the session's actions."""

    def __init__(self, home: Home, node: Identity) -> None:
        self._node, self._directory = node, home.node(node.name)
        self._loop = asyncio.get_running_loop()
        self._done: asyncio.Future[None] = self._loop.create_future()
        self._tasks: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._flushing = self._checking = False
        self._quiet_until = 0.0
        self._config = link.Configure(heartbeat=0)
        found = detection.detect(node.cpus, node.memory, node.gpus, node.first_gpu)
        self._cards = gpus.share(node.gpus, node.first_gpu)
        setup = _setup(home, node, self._cards)
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        self._spool = Spool(self._directory)
        self._forks = ForkClient(f"{self._directory}/log", soft)
        cpus = pinning.CpuPool(pinning.node_cpus(home, node))
        self._pool = SupervisorPool(
            setup, self._spool, self._forks, cpus, self._on_news, self._background
        )
        with contextlib.suppress(OSError):  # the health check tells of that
            found = msgspec.structs.replace(found, disk=shutil.disk_usage(self._pool.tmp).total)
        self._gauges = Gauges(node.name, self._cards, self._pool.pids)
        self._session = Session(
            os.urandom(6).hex(),
            self._spool.incarnation,
            found,
            "cgroup" if setup.cgroup else "process-tree",
            self._measure,
            None if node.ends_at is None else clock() + node.ends_at - time.time(),
            self._pool.sampler.take,
        )
        self._dialer = Dialer(node, self._on_up, self._on_down, self._on_message)
        self._relays = Relays(node, self._dialer.send, lambda: self._session.established)
        self._calls = StreamCalls(
            node, self._dialer.send, self._pool, self._forks, self._background
        )

    async def run(self) -> None:
        # An agent in a state that nobody foresaw does best to die: its jobs and spool survive it.
        self._loop.set_exception_handler(self._on_error)
        for number in (signal.SIGTERM, signal.SIGINT):
            self._loop.add_signal_handler(number, self._end)
        running, results = self._pool.recover()
        for part in running:
            self._session.recovered(part)
        for result in results:
            self._on_news(result)
        self._pool.warm_up()
        log.info("Node %s is starting, with %d running.", self._node.name, len(running))
        server = await local.LocalServer(self._relays.request).listen(self._directory)
        try:
            await self._done
        finally:
            server.close()
            with contextlib.suppress(FileNotFoundError):
                os.unlink(f"{self._directory}/socket")

    def close(self) -> None:
        self._relays.fail_all()
        self._session.disconnected()
        self._dialer.close()
        self._pool.close()
        self._forks.close()

    def _end(self, error: BaseException | None = None) -> None:
        if not self._done.done():
            if error:
                self._done.set_exception(error)
            else:
                self._done.set_result(None)

    def _on_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, object]) -> None:
        error = context.get("exception")
        if isinstance(error, Exception) and "handle" in context:
            self._end(error)
        else:
            loop.default_exception_handler(context)

    def _background(self, work: Coroutine[None, None, None]) -> None:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            self._end(error)

    def _measure(self) -> tuple[Load, tuple[tuple[link.Part, float, int], ...]]:
        load, usage = self._gauges.read(self._pool.tmp, self._directory), self._pool.usage.values()
        self._pool.relabel(gpus.labels(self._cards, load.cards))
        return load, tuple((u.part, u.cpu_seconds, u.peak_memory) for u in usage)

    # Events

    def _on_up(self) -> None:
        self._act(self._session.connected(clock()))

    def _on_down(self) -> None:
        self._session.disconnected()
        self._relays.fail_all()
        self._calls.disconnected()
        try:
            os.stat(self._directory)
        except FileNotFoundError:  # nobody could find us to stop us
            self._end(Refused(f"{self._directory} has been removed.", code="no-node"))
        except OSError as error:
            log.warning("Cannot reach %s: %s.", self._directory, error.strerror)

    def _on_timer(self) -> None:
        self._timer_at = math.inf
        self._act(self._session.tick(clock()))

    def _on_message(self, message: link.ToAgent | link.Unreadable) -> None:
        match message:
            case link.Down() | link.Resync():
                was_established = self._session.established
                self._act(self._session.receive(message, clock()))
                if self._session.established and not was_established:
                    log.info("Connected to the controller.")
            case link.Answer():
                self._relays.answer(message)
            case link.Call():
                self._calls.call(message)
            case link.Piece():
                self._session.receiving(clock())
            case link.Extend():
                self._act(self._session.extend(message))
            case link.Unreadable():
                self._act(self._session.unreadable(message))
            case link.Dismiss(reason):
                self._end(Refused(reason, code="dismissed"))

    def _on_news(self, news: News) -> None:
        if isinstance(news, messages.Result):
            ended = news.ended
            if self._node.borrowed and ended.how == "exit" and ended.exit_code in _KILLED:
                # A batch system that ends an allocation signals its processes one by one. If our
                # turn is about to come, the job has lost its node, and has not failed.
                self._quiet_until = self._quiet_until or clock() + _QUIET_SECONDS
            self._act(self._session.ended(ended, news.fault))
        elif isinstance(news, link.Opened):
            self._session.opened(news)
            self._act([])
        elif isinstance(news, link.Fence):
            self._session.reached(news)
            self._act([])
        else:
            self._calls.replied(news)

    # Actions

    def _act(self, actions: list[Action]) -> None:
        for action in actions:
            match action:
                case Start(launch, blobs):
                    self._start(launch, blobs)
                case link.Acknowledge(parts):
                    self._pool.acknowledge(parts)
                case messages.Lease():
                    self._pool.renew(action)
                case Announce():
                    self._dialer.send(link.Attach(link.VERSION))
                case Redial():
                    self._dialer.redial("has fallen silent")
                case link.Configure():
                    self._configure(action)
                case link.CheckHealth(routine):
                    self._background(self._check_health(routine))
                case link.Reboot(command):
                    self._background(self._reboot(command))
                case Inform(order, environment):
                    self._background(self._notify(order, environment))
                case _:
                    self._pool.forward(action)
        if actions:
            self._pool.flush()
        if not self._flushing:
            self._flushing = True
            self._loop.call_soon(self._flush)

    def _flush(self) -> None:
        """Once for each turn of the loop, so that reports travel together."""
        if self._quiet_until and (left := self._quiet_until - clock()) > 0:
            self._loop.call_later(left, self._flush)
            return
        self._flushing, self._quiet_until = False, 0.0
        if batch := self._session.flush():
            self._dialer.send(batch)
        if (wake_at := self._session.wake_at) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            self._timer_at = wake_at
            self._timer = self._loop.call_later(wake_at - clock(), self._on_timer)

    def _start(self, launch: link.Launch, blobs: dict[str, bytes]) -> None:
        if self._node.user in (None, launch.user):
            self._pool.start(launch, blobs)
            self._calls.launched(launch.part)
        else:
            message = f"Node {self._node.name} runs only the jobs of {self._node.user}."
            self._act(self._session.ended(link.Ended(launch.part, "launch", 1, message=message)))

    def _configure(self, config: link.Configure) -> None:
        self._config = config
        daemon_log.direct(config.logs_to, config.log_size, config.logs_kept)
        setup = msgspec.structs.replace(
            self._pool.setup,
            prolog=config.prolog,
            epilog=config.epilog,
            hook_timeout=config.hook_timeout,
        )
        self._pool.configure(setup)
        self._gauges.tolerated = config.foreign_gpu_memory
        self._gauges.configure(config.sensors, hooks.environment(setup))
        known = self._node.controllers
        # The addresses that the node joined by stay, since others may not work from here.
        endpoints = tuple(dict.fromkeys(known + config.controllers))
        if endpoints != known:
            self._node = msgspec.structs.replace(self._node, controllers=endpoints)
            self._dialer.add_endpoints(endpoints)
            try:
                identity.save(self._directory, self._node)
            except OSError as error:
                log.warning("Cannot save the controllers' addresses: %s.", error.strerror)

    async def _check_health(self, routine: bool) -> None:
        """One at a time, since a check that hangs on a dead mount would pile up."""
        if self._checking:
            return
        if not routine:
            self._pool.tmp = cleanup.temporary_directory(self._pool.setup.shared)
        fault = self._spool.check() or cleanup.try_directory(self._pool.tmp)
        if not routine:
            self._pool.replace_supervisors()
        if not fault and self._config.health_check:
            self._checking = True
            fault = await self._run_hook("health check", self._config.health_check)
            self._checking = False
        self._session.report(link.Health(fault))
        self._act([])

    async def _reboot(self, command: str) -> None:
        log.info("Rebooting, with: %s", command)
        if fault := await self._run_hook("reboot command", command):
            self._session.report(link.Health(fault))
            self._act([])

    async def _run_hook(self, name: str, command: str) -> str:
        variables = hooks.environment(self._pool.setup)
        return await cleanup.run_hook(name, command, variables, self._config.hook_timeout)

    async def _notify(self, order: link.Notify, environment: bytes) -> None:
        if self._node.user not in (None, order.user):
            return
        user, seconds = order.user if self._node.user is None else None, self._config.hook_timeout
        variables = order.variables | {"HEADWAY_HOME": self._pool.setup.home}
        errand: messages.Errand
        if letter := order.letter:
            kind = messages.CallWebhook if "://" in letter.to else messages.SendMail
            errand, seconds = kind(user, letter), messages.LETTER_SECONDS
        else:
            errand = messages.RunNotify(user, order.program, environment, variables, seconds)
        if error := (await self._forks.errand(errand, seconds + 5)).error:
            log.warning("A notice for %s failed: %s", order.user, error["message"])
        again = error and error["code"] in ("node-busy", "try-later")
        self._session.notified(order.key, ran=not again)
        self._act([])
