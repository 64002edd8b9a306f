"""What a program holds on to: a job, a host, a reservation, and snapshots of them."""

from __future__ import annotations

import time

from headway.client import job_options, options
from headway.model.errors import TimedOut
from headway.protocol import frames

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from typing import Any, Protocol, Self

    from headway.client.spec import Word
    from headway.client.wire import Connection
    from headway.protocol.typed.views import Explanation, ReservationView

    class Owner(Protocol):
        """What a handle needs of the `Cluster` that made it."""

        @property
        def _connection(self) -> Connection: ...

        def submit(self, command: Sequence[Word] = (), **given: Any) -> Job: ...


_AT_A_GO = 200


class Info(dict):  # type: ignore[type-arg]
    """A snapshot with the keys of the matching command's JSON. `info.state` is `info["state"]`."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(f"There is no {name!r}; there are {', '.join(self)}.") from None


class Job:
    """A job, an array or one task. `id` is the integer that was printed for it."""

    __slots__ = ("_cluster", "id", "label")

    def __init__(self, cluster: Owner, job_id: int, label: str | None = None) -> None:
        self._cluster = cluster
        self.id = job_id
        self.label = label or str(job_id)

    def __repr__(self) -> str:
        return f"<headway.Job {self.label}>"

    def info(self) -> Info:
        return Info(self._cluster._connection.ask("show", job=self.label))

    def wait(self, timeout: float | None = None) -> Info:
        """Its final state, whatever that is. Raises TimedOut after `timeout` seconds."""
        return wait_for(self._cluster, [self.label], timeout)[0]

    def why(self) -> Info:
        return Info(explanation(self._cluster._connection.ask("why", job=self.label, latest=True)))

    def failures(self) -> list[Info]:
        """An array's failed tasks, grouped by cause and last line of output."""
        from headway.client.triage import failures

        connection = self._cluster._connection
        return list(map(Info, failures.grouped(connection, connection.ask("show", job=self.label))))

    def use(self, attempt: int | None = None) -> Info:
        """The CPUs, memory and GPUs that it has used over its run."""
        return Info(self._cluster._connection.ask("use", job=self.label, attempt=attempt))

    def logs(
        self,
        tail: int | None = None,
        failed: bool = False,
        label: bool = False,
        *,
        attempt: int | None = None,
        rank: int | None = None,
        stream: str | None = None,
    ) -> str:
        from headway.client import logs

        how = logs.Manner(tail, failed, label, None, attempt, rank, stream)
        chunks = logs.read(self._cluster._connection, self.label, how=how)
        return b"".join(chunks).decode(errors="replace")

    def processes(self) -> list[Info]:
        """What it runs at this moment, with the CPU time, memory and traffic of each."""
        from headway.client.attach import onlooker

        return list(map(Info, onlooker.processes(self._cluster._connection, self.label)))

    def copy(self, source: str, path: str, replace: bool = False) -> None:
        """Copy a file to that absolute path on each of its nodes."""
        from headway.client.attach.onlooker import Running

        connection = self._cluster._connection
        Running(connection, connection.ask("show", job=self.label, raw=True)).copy(
            source, path, replace
        )

    def cancel(self, reason: str = "") -> None:
        self._act("cancel", reason=reason)

    def hold(self, lock: bool = False) -> None:
        self._act("hold", lock=lock or None)

    def release(self) -> None:
        self._act("release")

    def suspend(self) -> None:
        self._act("suspend")

    def resume(self) -> None:
        self._act("resume")

    def requeue(
        self,
        hold: bool = False,
        *,
        failed: bool = False,
        refresh: bool = False,
        downstream: bool = False,
        **changes: Any,
    ) -> None:
        from headway.client.triage import filters, mending

        connection, fields = self._cluster._connection, mending.requeue_fields(changes)
        if refresh:
            view = connection.ask("show", job=self.label, raw=True)
            fields = mending.refreshed_fields(connection, [view], changes)
        states = filters.FAILED if failed else ()
        self._act("requeue", states, hold=hold, downstream=downstream, **fields)

    def resubmit(self, *, refresh: bool = False, **given: Any) -> Job:
        """A new job like this one, but for the options of `submit` that are given."""
        from headway.client.triage import mending

        made = mending.resubmit(self._cluster._connection, self.label, refresh, given)
        return Job(self._cluster, made)

    def signal(self, signal: int | str) -> None:
        self._act("signal", signal=options.signal(signal))

    def update(self, *, step: int | None = None, **changes: Any) -> None:
        if step:
            self._act("update", step=step, changes=job_options.changes(changes))
            return
        if job_options.is_relative(changes.get("time")):
            from headway.client.triage import mending

            connection = self._cluster._connection
            moved = mending.moved_limits(connection, {"ids": [self.label]}, changes["time"])
            changes["time"] = moved[self.label]
        self._act("update", changes=job_options.changes(changes))

    def _act(self, op: str, states: Sequence[str] = (), **fields: Any) -> None:
        select = {"ids": [self.label], "states": states}
        for error in self._cluster._connection.ask(op, select=select, **fields)["errors"]:
            raise frames.error_from(error)


def wait_for(cluster: Owner, labels: Sequence[str], timeout: float | None) -> list[Info]:
    deadline = None if timeout is None else time.monotonic() + timeout
    ended: list[Info] = []
    while some := labels[len(ended) : len(ended) + _AT_A_GO]:
        patience = 20.0 if deadline is None else min(20, max(0, deadline - time.monotonic()))
        views = cluster._connection.ask("wait", jobs=some, patience=patience)["jobs"]
        live = next(
            (view for view in views if view["state"] in ("pending", "running", "suspended")), None
        )
        if live is None:
            ended += map(Info, views)
        elif deadline is not None and time.monotonic() >= deadline:
            message = f"Job {live['label']} is still {live['state']} after {timeout:g} s."
            raise TimedOut(message, code="timed-out")
    return ended


def explanation(view: Explanation) -> Explanation:
    """With the times in its messages spelt in this machine's time zone."""
    for cause in view["causes"]:
        if cause["at"] is not None:
            cause["message"] = cause["message"].replace("{at}", clock_text(cause["at"]))
    return view


def clock_text(moment: float) -> str:
    local = time.localtime(min(moment, 2**35))
    if local[:3] != time.localtime()[:3]:
        return time.strftime("%Y-%m-%d %H:%M", local)
    return time.strftime("%H:%M:%S" if abs(moment - time.time()) < 600 else "%H:%M", local)


class Host:
    """Questions about one node."""

    def __init__(self, cluster: Owner, name: str) -> None:
        self._cluster = cluster
        self.name = name

    def attribute(self, name: str) -> bool | int | float | str:
        """Its value as the scheduler sees it: scaled, and for a consumable what is left."""
        value: bool | int | float | str = self._ask("attribute", name)
        return value

    def scaling(self, name: str) -> float:
        return float(self._ask("scaling", name))

    def slots(self, job: Job | int | str) -> int:
        """The CPUs that a running job holds here."""
        return int(self._ask("slots", options.reference(job)))

    def _ask(self, question: str, name: str) -> Any:
        return self._cluster._connection.ask("host", node=self.name, question=question, name=name)[
            "value"
        ]


class Reservation:
    """Whole nodes, held until `free` or until this process ends. `main` is the first of `nodes`."""

    def __init__(self, cluster: Owner, view: ReservationView) -> None:
        from headway.client.attach.leases import Lease

        self._cluster = cluster
        self.id: int = view["id"]
        self.nodes: list[str] = view["nodes"]
        self.main = self.nodes[0]
        self.remaining: int = view["remaining"]
        self._lease = Lease(cluster._connection, reservations=[self.id]) if view["leased"] else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.free()

    def take(self, count: int) -> list[str]:
        """The names of the next nodes that have not been taken, the main node first."""
        if count == 0:
            return []
        reply = self._cluster._connection.ask(
            "take", reservation=self.id, count=options.count(count, "count")
        )
        self.remaining = reply["remaining"]
        return list(reply["nodes"])

    def submit(self, command: Sequence[Word] = (), **given: Any) -> Job:
        """As `Cluster.submit`, on the reserved nodes."""
        return self._cluster.submit(command, reservation=self.id, **given)

    def free(self, main_dead: bool = False) -> None:
        """Cancel its jobs and give its nodes back; with `main_dead`, all but the main one."""
        self._cluster._connection.ask("free", reservation=self.id, main_dead=main_dead)
        self.remaining = 0
        if self._lease:
            self._lease.close()
