"""A job that only holds nodes, for salloc or for an srun outside any job."""

from __future__ import annotations

import contextlib
import math
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from headway.client import payloads
from headway.client.attach.leases import Lease
from headway.client.fields import of_view
from headway.client.wire import Connection
from headway.compat import inheritance
from headway.compat.options import Given, Table
from headway.compat.slurm import values
from headway.compat.slurm.command import Failure, say
from headway.compat.slurm.requests import environment, hardware, shapes, submitting
from headway.model import templates
from headway.model.errors import HeadwayError, Invalid, Refused

if TYPE_CHECKING:
    from headway.protocol.typed.views import JobView


class Allocation:
    """Submits the job, waits for its start, and ends it when its command has."""

    def __init__(
        self,
        table: Table,
        given: Given,
        connection: Connection,
        name: str,
        others: Sequence[Given] = (),
    ) -> None:
        shapes.check_memory_options(given)
        given = hardware.settled(connection, given)
        self._command, self._given, self._connection = table.command, given, connection
        self._others = others
        self._patient = connection.another(math.inf)
        directory = payloads.working_directory(given.get("chdir") or None)
        job = submitting.describe(
            table, given, name, {"runs": "nothing", "directory": directory}, others
        )
        self._attached = "no-shell" not in given
        job["rules"] = {"attached": self._attached, "rerun": False}
        job["rules"]["outlives_nodes"] = submitting.outlives_nodes(given)
        if given.operands:
            job["labels"].append((".command", given.operands[0][:1024]))
        self.submitter = submitting.Submitter(table, given, connection, job, {})
        self.id, self.revoked = 0, False
        self.exit_code = 1  # with which the job is recorded

    def tell(self, news: str) -> None:
        if "quiet" not in self._given:
            say(f"{self._command}: {news}")

    @contextlib.contextmanager
    def held(self) -> Iterator[JobView]:
        """Gives the job's view once it runs, and ends the job afterwards."""
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        if "hold" in self._given and "immediate" in self._given:
            raise Invalid("A held job cannot start at once.", code="bad-dependency")
        self.id = self.submitter.submit()
        with contextlib.closing(Lease(self._connection, jobs=[self.id])):
            try:
                view = self._await_start()
            except (KeyboardInterrupt, Refused, Failure) as error:
                self._connection.ask("cancel", select={"ids": [str(self.id)]})
                is_interrupt = isinstance(error, KeyboardInterrupt)
                if is_interrupt or self._command == "salloc":
                    self.tell(f"Job allocation {self.id} has been revoked.")
                if is_interrupt and self._command == "salloc":
                    self.tell("Job aborted due to signal")
                raise
            # Most allocations end within a second, and are spared the request.
            listener = threading.Timer(1, self._listen)
            listener.daemon = True
            listener.start()
            try:
                yield view
            finally:
                if self._attached:
                    self._finish()

    def _listen(self) -> None:
        connection, heard = self._connection.another(math.inf), 0
        with contextlib.suppress(HeadwayError):
            while (
                told := connection.ask("listen", job=str(self.id), heard=heard)["told"]
            ) is not None:
                heard += len(told)
                for text in told:
                    say(f"{self._command}: {text}")

    def wait(self, until: str, patience: float = 20) -> JobView:
        named = [str(self.id)]
        reply = self._patient.ask("wait", jobs=named, until=until, patience=patience, raw=True)
        return reply["jobs"][0]

    def _await_start(self) -> JobView:
        limit = time.monotonic() + patience_of(self._given)
        view = self.wait("started", 0.5)
        if queued := view["state"] == "pending" and patience_of(self._given) > 1:
            if self._command == "salloc":
                self.tell(f"Pending job allocation {self.id}")
            self.tell(f"job {self.id} queued and waiting for resources")
        while view["state"] == "pending":
            if (left := limit - time.monotonic()) <= 0:
                raise Failure("Unable to allocate resources: Requested nodes are busy")
            view = self.wait("started", min(20, left))
        if view["state"] == "cancelled":
            self.tell("Job has been cancelled")
            raise Refused(view["message"], code="allocation-cancelled")
        if view["state"] not in ("running", "suspended"):
            raise Failure(f"Unable to allocate resources: {view['message']}")
        if queued:
            self.tell(f"job {self.id} has been allocated resources")
        return view

    def _finish(self) -> None:
        connection = self._connection.another()
        with contextlib.suppress(Refused):  # it has ended in some other way
            connection.ask("finish", job=self.id, exit_code=self.exit_code)
        # Whoever runs next may count on its resources being free.
        connection.ask("wait", jobs=[str(self.id)], patience=2)

    def variables(self, view: JobView) -> dict[str, str]:
        """What a process of this job finds in its environment."""
        fields = of_view(view)
        found = environment.of_job(self._given, payloads.working_directory(), self._others)
        filled = {name: templates.fill(text, fields) for name, text in found.items()}
        return inheritance.marked(filled) | {"HEADWAY_JOB_ID": str(view["id"])}


def patience_of(given: Given) -> float:
    """Seconds for which --immediate waits for resources."""
    if "immediate" not in given:
        return math.inf
    return values.count(given["immediate"] or "1", "--immediate", 0)
