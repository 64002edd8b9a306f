"""Which of the controllers on one PostgreSQL store leads.

The leader keeps changing one row. Whoever has watched it stand still for the time that it names
may take it, with the next epoch. So no two clocks are compared, and none that can be set is read.
The leader counts its own time from before each renewal, and so gives up before it is replaced.
"""

import logging
import os
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from headway.controller.store.database import StoreFailed
from headway.controller.store.postgres import EVICT, Postgres
from headway.controller.store.records import Settings
from headway.controller.store.store import Store
from headway.model.config import ClusterConfig
from headway.protocol.home import Home, host_name

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_TRUSTED_PART = 0.9  # of a lease; the rest allows for clocks that run at different rates
_HUNG_SECONDS = 300.0  # a controller with a million jobs takes a while to load them

_LOOK = sa.text("SELECT epoch, renewals, holder, seconds FROM leadership")
_EVICT = sa.text(EVICT + "AND EXISTS (SELECT FROM leadership WHERE renewals = :renewals)")
_TAKE = sa.text(
    "UPDATE leadership SET epoch = :next, renewals = 0, holder = :holder, seconds = :seconds "
    "WHERE epoch = :epoch AND renewals = :renewals RETURNING epoch"
)
_RENEW = sa.text(
    "UPDATE leadership SET renewals = renewals + 1, seconds = :seconds "
    "WHERE epoch = :epoch RETURNING epoch"
)
_RESIGN = sa.text("UPDATE leadership SET holder = NULL WHERE epoch = :epoch RETURNING epoch")
_CHECK_IN = sa.text(
    "INSERT INTO controllers VALUES (:host, :home, :address, :holder, :pid, now()) "
    "ON CONFLICT (host, home) DO UPDATE SET address = excluded.address, holder = excluded.holder, "
    "pid = excluded.pid, seen_at = excluded.seen_at RETURNING pid"
)
_OTHERS = sa.text(
    "SELECT address, controllers.holder = leadership.holder FROM controllers, leadership "
    "WHERE seen_at > now() - interval '30 days' ORDER BY host, home"
)
_FORGET = sa.text("DELETE FROM controllers WHERE seen_at < now() - interval '30 days' RETURNING 1")


class Term(NamedTuple):
    epoch: int
    until: float


def _clock() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)  # it runs on while the machine sleeps


class Leadership:
    """It has a thread and a connection of its own, so that a long commit loses no lease."""

    def __init__(self, database: Postgres, home: Home, address: str) -> None:
        self.seconds = float(ClusterConfig().leader_timeout)
        self.addresses: tuple[str, ...] = (address,)  # of every controller; our own comes first
        self.leader = ""  # its address, if that is another controller
        self.settings: Settings | None = None  # None until the cluster's first leader makes them
        self.trouble = ""  # why the store cannot be used
        self._database, self._home = database, home
        # We hold the lock on this file, so any earlier controller of this name is dead.
        lock = os.stat(f"{home.controller}/lock")
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        self._name = f"{boot}/{lock.st_dev}/{lock.st_ino}"
        self._term: Term | None = None
        self._watched: tuple[tuple[int, int], float] | None = None  # the row, and since when
        self._asked_at = _clock()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def epoch(self) -> int | None:
        """The epoch in which we lead at this very moment. A controller that stops asking hangs."""
        self._asked_at = now = _clock()
        term = self._term
        return term.epoch if term and now < term.until else None

    def start(self) -> None:
        self._database.rows(_FORGET)
        self._step()
        self._thread.start()

    def resign(self) -> None:
        """Let a standby take over at once. The caller has stopped serving."""
        self._stopped.set()
        self._thread.join(self.seconds)
        if not self._thread.is_alive():
            with suppress(StoreFailed):
                if self._term:
                    self._database.rows(_RESIGN, epoch=self._term.epoch)
                self._check_in(pid=None)
            self._database.close()

    def _run(self) -> None:
        while not self._stopped.wait(min(1.0, self.seconds / 6) if self._term else _LOOK_SECONDS):
            if _clock() - self._asked_at > _HUNG_SECONDS:
                continue
            try:
                self._step()
                self.trouble = ""
            except StoreFailed as error:
                if not self.trouble:
                    log.error("%s", error)
                # The leader could not renew either, so it gets its whole time again.
                self.trouble, self._watched = error.message, None

    def _step(self) -> None:
        self._check_in(os.getpid())
        if self._term:
            self._renew(self._term)
        else:
            self._campaign()
        rows, own = self._database.rows(_OTHERS), self.addresses[0]
        self.addresses = tuple(dict.fromkeys([own, *(address for address, _ in rows)]))
        self.leader = next((address for address, leads in rows if leads and address != own), "")

    def _check_in(self, pid: int | None) -> None:
        who = {"host": host_name(), "home": self._home.path, "address": self.addresses[0]}
        self._database.rows(_CHECK_IN, **who, holder=self._name, pid=pid)

    def _renew(self, term: Term) -> None:
        seconds = self.seconds
        until = _clock() + _TRUSTED_PART * seconds
        self._term = Term(term.epoch, min(term.until, until))  # a shorter lease counts at once
        renewed = self._database.rows(_RENEW, epoch=term.epoch, seconds=seconds)
        self._term = Term(term.epoch, until) if renewed else None

    def _campaign(self) -> None:
        database = self._database
        epoch, renewals, holder, seconds = database.rows(_LOOK)[0]
        if self._watched is None or self._watched[0] != (epoch, renewals):
            self._watched = ((epoch, renewals), _clock())
        vacant = holder in (None, self._name) or _clock() - self._watched[1] > seconds
        if vacant or self.settings is None:
            self.settings = Store(database).records("cluster", Settings).get("settings")
        if not vacant:
            return
        database.rows(_EVICT, epoch=epoch, renewals=renewals)
        # A store that was moved or restored has been through epochs that this row never saw.
        fresh = max(epoch, self.settings.epoch if self.settings else 0) + 1
        seconds = self.seconds
        until = _clock() + _TRUSTED_PART * seconds
        claim = {"next": fresh, "holder": self._name, "seconds": seconds}
        if database.rows(_TAKE, epoch=epoch, renewals=renewals, **claim):
            self._term = Term(fresh, until)
