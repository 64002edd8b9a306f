"""`concurrent.futures` on a cluster."""

from __future__ import annotations

import concurrent.futures
import contextlib
import copy
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, Self, TypeVar

from headway.client import options
from headway.client.calls.futures import Future
from headway.client.calls.session import Session
from headway.client.cluster import Cluster, connect
from headway.model.errors import HeadwayError, Invalid

if TYPE_CHECKING:
    from headway.client.calls.joblib_backend import Backend

T = TypeVar("T")

_MOST_WORKERS = 1000


class Executor(concurrent.futures.Executor):
    """Runs Python functions in jobs. `given` are the options of `submit`, for each worker.

    Calls and results are kept by the cluster, so they outlive this process. `shutdown`, or the end
    of a `with` block, waits for the calls and then has the cluster forget them.
    """

    def __init__(
        self,
        max_workers: int | None = None,
        *,
        cluster: Cluster | None = None,
        idle: float | str = 10,
        python: str | None = None,
        **given: Any,
    ) -> None:
        self._begin(cluster, None)
        self._configure({"max_workers": max_workers, "idle": idle, "python": python, **given})

    def _begin(self, cluster: Cluster | None, executor: int | None) -> None:
        self._cluster = cluster or connect()
        self._session = Session(self._cluster, executor)
        self._given: dict[str, Any] = {"max_workers": None, "idle": 10, "python": None}
        self._pool = 0
        self.futures: list[Future[Any]] = []  # after `attach`, of the calls made before

    def _configure(self, given: dict[str, Any]) -> None:
        given = self._given | given
        most = _MOST_WORKERS if given["max_workers"] is None else given["max_workers"]
        given |= {"max_workers": options.count(most, "max_workers")}
        if not 0 <= (idle := options.seconds(given["idle"])) <= 60:
            raise Invalid("A worker may stay idle for at most 60s.", code="bad-option")
        self._given = given | {"idle": idle}
        self._pool = self._session.pool(self._given)

    @classmethod
    def attach(cls, id: int, *, cluster: Cluster | None = None) -> Self:
        """One that another process has made. `futures` has all its calls, in their order."""
        executor = cls.__new__(cls)
        executor._begin(cluster, options.count(id, "An executor's id"))
        executor.futures = executor._session.recover()
        return executor

    @property
    def id(self) -> int:
        return self._session.id

    def options(self, **given: Any) -> Self:
        """The same executor, with other workers for the calls that are made through this."""
        other = copy.copy(self)
        other._configure(given)
        return other

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        """A future among the arguments is waited for, and replaced by its result."""
        return self._session.call(self._pool, fn, [(args, kwargs)])[0]

    def map(
        self,
        fn: Callable[..., T],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        progress: bool = False,
    ) -> Iterator[T]:
        """Short calls travel in batches by themselves, so `chunksize` is seldom needed."""
        deadline = None if timeout is None else time.monotonic() + timeout
        size, rows = options.count(chunksize, "chunksize"), zip(*iterables, strict=False)
        if size == 1:
            made = self._session.call(self._pool, fn, ((each, {}) for each in rows))
            return self._results(made, deadline, progress)
        chunks = iter(lambda: list(islice(rows, size)), [])
        made = self._session.call(self._pool, partial(_each, fn), (((c,), {}) for c in chunks))
        return chain.from_iterable(self._results(made, deadline, progress))

    def _results(self, made: list[Future[Any]], deadline: float | None, bar: bool) -> Iterator[Any]:
        """As in the standard library, to stop early cancels the calls that have not begun."""
        made.reverse()
        try:
            with _progress(made) if bar else contextlib.nullcontext():
                while made:
                    yield made[-1].result(deadline and deadline - time.monotonic())
                    made.pop()
        finally:
            with contextlib.suppress(HeadwayError):
                self._session.cancel([each.number for each in made if not each.done()])

    def joblib(self) -> Backend:
        """For `joblib.parallel_config(backend=...)`."""
        from headway.client.calls.joblib_backend import Backend

        cpus = sum(node.cpus for node in self._cluster.nodes())
        each = self._given.get("cpus") or 1
        fit = cpus // int(each) if str(each).isdigit() else len(self._cluster.nodes())
        return Backend(self, min(self._given["max_workers"] or _MOST_WORKERS, max(2, fit)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        session = self._session
        session.is_closed = True
        if cancel_futures:
            session.cancel(list(session.open))

        def finish() -> None:
            session.drain()
            session.leave(discard=True)

        finish() if wait else threading.Thread(target=finish, daemon=True).start()

    def detach(self) -> int:
        """Leave the calls to go on without this process. Gives the id for `attach`."""
        self._session.leave(discard=False)
        return self.id

    def discard(self) -> None:
        """Stop the calls, those that run too, and forget the results."""
        self._session.leave(discard=True)


def _each(function: Callable[..., T], rows: list[tuple[Any, ...]]) -> list[T]:
    return [function(*row) for row in rows]


@contextlib.contextmanager
def _progress(made: list[Future[Any]]) -> Iterator[None]:
    """It counts the calls that have ended, in whatever order."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task("Calls", total=(total := len(made)))
        for future in made:
            future.add_done_callback(lambda _: bar.advance(task))
        yield
        bar.update(task, completed=total)
