"""The Python API's way into a cluster."""

from __future__ import annotations

import os
import threading

from headway.client import options, payloads
from headway.client.handles import Host, Info, Job, Reservation, explanation, wait_for
from headway.client.spec import Caller, JobSpec
from headway.client.triage import filters
from headway.client.wire import Connection
from headway.model import limits
from headway.model.errors import HeadwayError, Invalid
from headway.protocol.home import Home

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any, Self

    from headway.client.spec import Word

_JOBS_AT_A_GO = 1000


def connect(home: str | os.PathLike[str] | None = None) -> Cluster:
    """The cluster in `home`, or else the one that the `headway` command would use."""
    return Cluster(Connection(Home(home)))


class Cluster:
    """Threads may share one. A request is tried again for 30 s if the controller restarts."""

    def __init__(self, connection: Connection) -> None:
        self._first = connection
        self._local = threading.local()
        self._local.held = (os.getpid(), connection)

    @property
    def _connection(self) -> Connection:
        """This thread's own, also after a fork."""
        pid, connection = getattr(self._local, "held", (0, self._first))
        if pid != os.getpid():
            connection = self._first.another()
            self._local.held = (os.getpid(), connection)
        return connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Jobs go on."""
        self._connection.close()

    def submit(self, command: Sequence[Word] = (), **given: Any) -> Job:
        """Takes what JobSpec does. When this returns, the job is on disk."""
        return self.submit_many([JobSpec(command, **given)])[0]

    def submit_many(self, specs: Iterable[JobSpec]) -> list[Job]:
        """Far faster than one by one. Each thousand goes in whole or not at all."""
        self._connection.start_if_personal()
        jobs: list[Job] = []
        try:
            for submissions, blobs in _in_batches(specs):
                reply = self._connection.ask("submit", jobs=submissions, blobs=blobs.by_key())
                jobs += (Job(self, job_id) for job_id in reply["ids"])
        except HeadwayError as error:
            if jobs:
                first, last = jobs[0].id, jobs[-1].id
                error.add_note(f"The first {len(jobs):,} were submitted, as {first} to {last}.")
            raise
        return jobs

    def dry_run(self, command: Sequence[Word] = (), **given: Any) -> Info:
        """When and where such a job would start, and why not sooner. Nothing is submitted."""
        return self._plan(JobSpec(command, **given))

    def _plan(self, spec: JobSpec) -> Info:
        blobs = payloads.Blobs()
        submission = spec._submission(Caller(), blobs, attached=False)
        self._connection.start_if_personal()
        return Info(
            explanation(self._connection.ask("dry-run", job=submission, blobs=blobs.by_key()))
        )

    def run(self, command: Sequence[Word], **given: Any) -> Info:
        """As `headway run`, without input: output goes to ours, and inside a job it is a step."""
        from headway.client.attach import running

        return Info(running.run(self._connection, JobSpec(command, **given), source=None).view)

    def job(self, job_id: int | str) -> Job:
        view = self._connection.ask("show", job=str(job_id))
        return Job(self, view["id"], view["label"])

    def jobs(
        self,
        ids: Iterable[Job | int | str] = (),
        *,
        all: bool = False,
        tasks: bool = False,
        user: str | Iterable[str] = (),
        name: str | Iterable[str] = (),
        search: str = "",
        state: str | Iterable[str] = (),
        queue: str | Iterable[str] = (),
        partition: str | Iterable[str] = (),
        node: str | Iterable[str] = (),
        failed: bool = False,
        since: Any = None,
        until: Any = None,
    ) -> list[Info]:
        """As `headway jobs`: those that have not ended, unless ids or filters ask for others."""
        select = filters.selector(ids, user, name, state, queue, partition, node, failed, search)
        ended_since = filters.ended_since(select, all, since, until)
        views = filters.listed(self._connection, select, ended_since, until, tasks)
        return [Info(view) for view in views]

    def wait(self, jobs: Iterable[Job | int | str], timeout: float | None = None) -> list[Info]:
        return wait_for(self, [options.reference(each) for each in jobs], timeout)

    def nodes(self, names: str | Iterable[str] = ()) -> list[Info]:
        return [
            Info(view)
            for view in self._connection.ask("nodes", names=options.hosts(names))["nodes"]
        ]

    def queues(self) -> list[Info]:
        return [Info(view) for view in self._connection.ask("queues")["queues"]]

    def projects(self, *, mine: bool = False) -> list[Info]:
        """With their budgets and what is left of them."""
        found = self._connection.ask("projects", user="" if mine else None)["projects"]
        return [Info(view) for view in found]

    def classes(self) -> list[Info]:
        return [Info(view) for view in self._connection.ask("classes")["classes"]]

    def report(
        self,
        since: Any = "30d",
        until: Any = None,
        *,
        by: str | Iterable[str] = "user",
        period: str | None = None,
        users: str | Iterable[str] = (),
        projects: str | Iterable[str] = (),
        queues: str | Iterable[str] = (),
        wasteful: int = 0,
    ) -> Info:
        """As `headway report --json`."""
        from headway.client import accounting

        filters = {"users": users, "projects": projects, "queues": queues}
        how = {"period": period, "wasteful": wasteful, **filters}
        return Info(accounting.report(self._connection, since, until, by, **how))

    def audit(
        self, since: Any = 0, until: Any = None, *, user: str | None = None, about: str = ""
    ) -> list[Info]:
        """Newest first. For operators."""
        from headway.client import accounting

        entries = accounting.audit(self._connection, since, until, user=user, about=about)
        return [Info(each) for each in entries]

    def host(self, name: str) -> Host:
        return Host(self, name)

    def available_nodes(self) -> int:
        """How many nodes are idle and not reserved. This holds none of them."""
        return len(self._connection.ask("reservations")["available"])

    def reserve(self, nodes: int | None = None, *, on: str | Iterable[str] = ()) -> Reservation:
        """Hold that many idle nodes, among those in `on` if it names any. All or nothing."""
        count = None if nodes is None else options.count(nodes, "nodes")
        return Reservation(
            self, self._connection.ask("reserve", count=count, on=options.hosts(on), leased=True)
        )

    def reservations(self) -> list[Info]:
        return [Info(view) for view in self._connection.ask("reservations")["reservations"]]


def _in_batches(specs: Iterable[JobSpec]) -> Iterator[tuple[list[Any], payloads.Blobs]]:
    caller, blobs, size = Caller(), payloads.Blobs(), 0
    batch: list[Any] = []
    for spec in specs:
        if not isinstance(spec, JobSpec):
            raise Invalid(f"submit_many takes JobSpecs, not a {type(spec).__name__}.")
        batch.append(spec._submission(caller, blobs, attached=False))
        size += sum(map(len, batch[-1]["command"]))
        if len(batch) == _JOBS_AT_A_GO or size + blobs.size > limits.MESSAGE_BYTES // 8:
            yield batch, blobs
            batch, blobs, size = [], payloads.Blobs(), 0
    if batch:
        yield batch, blobs
