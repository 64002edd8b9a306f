"""A provider's daemon: it carries out the controller's orders, in the environment of `up`."""

import logging
import os
import signal
import sys
import time
from pathlib import Path

import msgspec

from headway.agent.linux import end_with_parent
from headway.agent.pilot import Briefing
from headway.client.wire import Connection
from headway.model.errors import HeadwayError, Unreachable
from headway.model.providers import Pilot, Terms
from headway.protocol import daemon_log, pidlock
from headway.protocol.autoscale import News, Orders, Provide
from headway.protocol.home import Home
from headway.providers import CLOSING, HOLDING, STARTING, directory_of
from headway.providers.backend import Backend, check_installed, end_of

log = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_GRACE_SECONDS = 20.0  # when closing, for jobs to stop in good order
_START_AGAIN = 4  # an exit code


def open_backend(terms: Terms, directory: str) -> Backend:
    check_installed(terms.type)
    if terms.type == "ray":
        from headway.providers.actors import Actors

        return Actors(terms.address)
    if terms.type in ("pbs", "lsf"):
        from headway.providers.commands import Lsf, Pbs

        return Pbs(directory) if terms.type == "pbs" else Lsf(directory)
    from headway.providers.batch import Local, Slurm

    return Local(directory) if terms.type == "local" else Slurm(directory)


class Daemon:
    """Starts and ends allocations as the controller asks, and reports what becomes of them."""

    def __init__(self, home: Home, provider: str, fresh: bool) -> None:
        self._home, self._provider, self._fresh = home, provider, fresh
        self._directory = Path(directory_of(home, provider))
        self._connection = Connection(home, patience=0)
        self._connection.via = home.controller  # only the leader's daemon is answered
        self._backend: Backend | None = None
        self._source = "", ""
        self._pilots: dict[str, Pilot] = {}
        self._news: dict[str, News] = {}  # until the controller has taken it in
        self._is_informed = False  # of which allocations there are
        self._trouble = ""
        self._poll = self._polled_at = 0.0
        self._closing_since: float | None = None

    def run(self) -> None:
        while True:
            if self._closing_since is None and (self._directory / CLOSING).exists():
                self._closing_since = time.monotonic()
            orders = self._ask()
            (self._directory / STARTING).unlink(missing_ok=True)
            if orders or self._closing_since:
                self._carry_out(orders)
            is_over = (self._closing_since and self._is_informed) or (orders and not orders.poll)
            if is_over and not self._pilots and not (orders and self._news):
                (self._directory / HOLDING).unlink(missing_ok=True)
                return
            time.sleep(0.1 if self._news or self._closing_since else _ROUND_SECONDS)

    def _ask(self) -> Orders | None:
        closing, news = self._closing_since is not None, tuple(self._news.values())
        request = Provide(self._provider, news, self._trouble, self._fresh, closing)
        try:
            result = self._connection.exchange(msgspec.to_builtins(request))[0]
        except HeadwayError as error:
            if not isinstance(error, Unreachable):
                log.error("%s", error)
            self._is_informed |= not (self._directory / HOLDING).exists()
            self._directory.stat()  # without it nobody could find us to stop us
            time.sleep(_ROUND_SECONDS)
            return None
        orders = msgspec.convert(result, Orders)
        self._news, self._fresh, self._poll = {}, False, orders.poll or 1.0
        self._pilots = {pilot.tag: pilot for pilot in orders.pilots}
        self._is_informed, holding = True, self._directory / HOLDING
        if holding.exists() != bool(self._pilots):
            holding.touch() if self._pilots else holding.unlink()
        return orders

    def _carry_out(self, orders: Orders | None) -> None:
        since = self._closing_since
        at_once = since is not None and (not orders or time.monotonic() - since > _GRACE_SECONDS)
        for pilot in list(self._pilots.values()):
            if orders and pilot.tag in orders.tokens:
                self._start(pilot, orders.tokens[pilot.tag])
            elif not pilot.id and (pilot.released or at_once or pilot.joined_at is None):
                # Its id was lost in a crash. Without its invitation or its node it ends by itself.
                words = "The provider's daemon was stopped while it asked for this allocation."
                self._report(end_of(pilot, words, doubtful=True))
        known = [pilot for pilot in self._pilots.values() if pilot.id]
        leaving = [pilot for pilot in known if pilot.released or at_once]
        pause = min(self._poll, 0.5 if since else 2.0) if leaving else self._poll
        if not known:
            self._trouble = ""
        elif time.monotonic() - self._polled_at >= pause:
            self._look_after(known, leaving)
            self._polled_at = time.monotonic()

    def _start(self, pilot: Pilot, token: str) -> None:
        terms = pilot.terms
        size = terms.cpus, terms.memory, terms.gpus
        earlier = int(pilot.node.rpartition("-")[2]) - 1 if terms.type == "local" else 0
        first_gpu = earlier * terms.gpus
        briefing = Briefing(token, pilot.node, self._home.path, *size, terms.lifetime, first_gpu)
        try:
            pilot.id = self._backend_for(pilot).start(pilot, msgspec.json.encode(briefing))
        except HeadwayError as error:
            self._report(end_of(pilot, str(error)))
        else:
            log.info("Asked for %s, as %s.", pilot.node, pilot.id)
            self._news[pilot.tag] = News(pilot.tag, pilot.id)

    def _look_after(self, known: list[Pilot], leaving: list[Pilot]) -> None:
        troubles = []
        for pilot in leaving:
            try:
                self._backend_for(pilot).cancel(pilot)
            except HeadwayError as error:  # some systems refuse to cancel what has just ended
                troubles.append(str(error))
        try:
            for news in self._backend_for(known[0]).ended(known):
                self._report(news)
        except HeadwayError as error:
            troubles.append(str(error))
        if troubles and troubles[-1] != self._trouble:
            log.error("%s", troubles[-1])
        self._trouble = troubles[-1] if troubles else ""

    def _report(self, end: News) -> None:
        log.info("The allocation of %s has ended. %s", self._pilots.pop(end.tag).node, end.message)
        self._news[end.tag] = end

    def _backend_for(self, pilot: Pilot) -> Backend:
        """The controller never has a provider hold allocations from two sources at once."""
        if self._backend and self._source != pilot.terms.source:
            if self._source[0] == "ray":  # a process can connect to Ray only once
                sys.exit(_START_AGAIN)
            self._backend = None
        if self._backend is None:
            self._backend = open_backend(pilot.terms, str(self._directory))
            self._source = pilot.terms.source
        return self._backend


def main() -> None:
    """The arguments are the home and the provider. Ray ends a process that loses its cluster, so
    the work is done in a child, which is started again."""
    daemon_log.set_up()
    home, provider = Home(sys.argv[1]), sys.argv[2]
    directory = directory_of(home, provider)
    if not pidlock.acquire(directory):
        return
    fresh = True
    while os.path.isdir(directory):
        if not (child := os.fork()):
            end_with_parent(signal.SIGKILL)
            Daemon(home, provider, fresh).run()
            sys.exit(0)
        if os.waitpid(child, 0)[1] == 0:
            return
        fresh = False
        time.sleep(2)
