"""One executor's link to the cluster: calls go out, and a thread settles their futures."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

from headway.client import payloads
from headway.client.calls import futures
from headway.client.calls.futures import Future
from headway.client.cluster import Cluster
from headway.client.spec import Caller, JobSpec
from headway.model import limits
from headway.model.errors import HeadwayError, NotFound

_AT_A_GO = 2000  # calls in one request

# Any Python can run this far.
_BOOT = f"""import sys
minor, (unnamed, directory, *paths) = int(sys.argv[1]), sys.argv[2:]
if sys.version_info[:2] != (3, minor): sys.exit({futures.OTHER_PYTHON} + sys.version_info[1])
sys.path += paths
try: from headway.client.calls import worker
except ImportError: sys.exit({futures.LACKS_HEADWAY})
try: import cloudpickle
except ImportError: sys.exit({futures.LACKS_CLOUDPICKLE})
del sys.path[len(sys.path) - len(paths):], sys.argv[1:]
worker.main(unnamed, directory, *paths)"""


class Session:
    def __init__(self, cluster: Cluster, executor: int | None) -> None:
        self._cluster, self._id = cluster, executor
        self._lock = threading.Lock()  # a result must not be looked at before its future is there
        self._settling = threading.Lock()  # futures that have left `open`
        self.open: dict[int, Future[Any]] = {}
        self._pools: dict[str, int] = {}
        self._collector: threading.Thread | None = None
        self.is_closed = self._has_left = False

    @property
    def id(self) -> int:
        assert self._id is not None
        return self._id

    def _ask(self, op: str, **fields: Any) -> Any:
        return self._cluster._connection.ask(op, executor=self._id, **fields)

    def pool(self, given: dict[str, Any]) -> int:
        """Raises as `submit` would for a job with these options."""
        if (key := repr(sorted(given.items()))) not in self._pools:
            options, blobs = dict(given), payloads.Blobs()
            terms = {"most": options.pop("max_workers"), "idle": options.pop("idle")}
            job = _worker(options.pop("python"), options, blobs)
            self._cluster._connection.start_if_personal()
            reply = self._ask("open-pool", job=job, blobs=blobs.by_key(), **terms)
            self._id, self._pools[key] = reply["executor"], reply["pool"]
        return self._pools[key]

    def recover(self) -> list[Future[Any]]:
        """Of all the calls that other processes have made."""
        found: list[Future[Any]] = []
        self._adopt(0, self._ask("collect", seen=limits.AMOUNT, patience=0)["calls"], found)
        return found

    def _adopt(self, first: int, count: int, into: list[Future[Any]]) -> None:
        made = {n: Future[Any](self.id, n, self.cancel) for n in range(first, first + count)}
        into += made.values()
        self.open |= made
        if self._collector is None:
            self._collector = threading.Thread(target=self._collect, daemon=True)
            self._collector.start()

    def call(self, pool: int, function: object, arguments: Iterable[object]) -> list[Future[Any]]:
        """When this returns, the calls are on disk."""
        if self.is_closed:
            raise RuntimeError("cannot schedule new futures after shutdown")
        pickled, common = futures.pack(self.id, function, "the function is")
        made: list[Future[Any]] = []
        try:
            for packed, after in self._batches(arguments, common):
                with self._lock:
                    fields = {
                        "pool": pool,
                        "function": pickled,
                        "arguments": packed,
                        "after": after,
                    }
                    self._adopt(self._ask("call", **fields)["first"], len(packed), made)
        except Exception:
            with contextlib.suppress(HeadwayError):  # nobody would get their futures
                self.cancel([each.number for each in made])
            raise
        return made

    def _batches(
        self, arguments: Iterable[object], common: list[int]
    ) -> Iterator[tuple[list[bytes], dict[int, list[int]]]]:
        packed: list[bytes] = []
        after, size = dict[int, list[int]](), 0
        for each in arguments:
            data, needs = futures.pack(self.id, each, "the arguments are")
            if len(packed) == _AT_A_GO or size + len(data) > limits.PICKLE_BYTES:
                yield packed, after
                packed, after, size = [], {}, 0
            if needs or common:
                after[len(packed)] = list(dict.fromkeys(common + needs))
            packed.append(data)
            size += len(data)
        if packed:
            yield packed, after

    def cancel(self, numbers: list[int]) -> None:
        if numbers and not self._has_left:
            with self._lock:
                cancelled = self._ask("cancel-calls", numbers=numbers)["cancelled"]
                found = [self.open.pop(number, None) for number in cancelled]
            for future in filter(None, found):
                future._settle("cancelled")

    def _collect(self) -> None:
        """Results keep their order in the store, so a count of those seen gives each once."""
        connection, seen = self._cluster._first.another(), 0
        connection.outwait()
        try:
            while not self._has_left:
                results = connection.ask("collect", executor=self.id, seen=seen)["results"]
                seen += len(results)
                with self._settling:
                    with self._lock:
                        found = [(self.open.pop(each[0], None), each) for each in results]
                    for future, (_, outcome, data) in found:
                        if future:
                            future._settle(outcome, data)
        except HeadwayError as error:
            self._fail(error)
        finally:
            connection.close()

    def drain(self) -> None:
        """Until every future is settled."""
        concurrent.futures.wait(self.open.copy().values())
        if threading.current_thread() is not self._collector:
            with self._settling:
                pass

    def _fail(self, error: HeadwayError) -> None:
        for number in list(self.open):
            if future := self.open.pop(number, None):
                future.set_exception(error)

    def leave(self, discard: bool) -> None:
        self.is_closed = True
        if not self._has_left:
            self._has_left = True
            with contextlib.suppress(NotFound):
                if discard:
                    self._ask("discard")
            what = "been discarded" if discard else "been detached from this process"
            self._fail(futures.WorkerError(f"Executor {self.id} has {what}.", code="left"))


def _worker(python: str | None, options: dict[str, Any], blobs: payloads.Blobs) -> object:
    """It starts in `/` unless it is told otherwise, since a node need not have our directory."""
    caller, is_contained = Caller(), bool(options.get("image"))
    directory = caller.directory(options.get("chdir") and os.fspath(options["chdir"]))
    installed = tuple(f"{each}/" for each in (sys.prefix, sys.base_prefix))
    paths = [p for each in sys.path if not (p := os.path.abspath(each)).startswith(installed)]
    python = python or ("python3" if is_contained else sys.executable)
    has_output = options.get("output") or options.get("output_pack")
    unnamed = "" if has_output else "1" if options.get("error") else "12"
    command = [python, "-c", _BOOT, str(sys.version_info[1]), unnamed, directory, *paths]
    spec = JobSpec(command, **{"name": "executor", **options})
    job = spec._submission(caller, blobs, attached=False)
    program = job["program"]
    program["output"] = program["output"] if options.get("output") else ""
    if not (is_contained or any(options.get(each) for each in ("chdir", "output", "error"))):
        program["directory"] = "/"
    return job
