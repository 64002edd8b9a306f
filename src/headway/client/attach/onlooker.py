"""Look at a running job or step from outside: its streams, its processes and its nodes' files."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from headway.client.attach.streams import Printer, in_background
from headway.client.wire import Connection
from headway.model.errors import HeadwayError, Invalid, NotFound, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from typing import Any, TypeVar

    from headway.protocol.typed.processes import ProcessView
    from headway.protocol.typed.views import JobView, StepView

    Result = TypeVar("Result")


_PIECE_BYTES = 512 * 1024
_NODES_AT_ONCE = 32


class Running:
    """A job's own processes, which are its step 0, or those of a later step."""

    def __init__(self, connection: Connection, job: JobView, step: int = 0) -> None:
        """The view must be a raw and detailed one."""
        if job["state"] not in ("running", "suspended") or "array" in job:
            hint = "Name one of its running tasks." if "array" in job else ""
            raise Refused(f"Job {job['label']} is not running.", hint, "not-running")
        self._connection = connection
        launch = job["record"]["attempts"][-1]["number"]
        steps = {each["step"]: each for each in job["steps"] if each["launch"] == launch}
        if step and (step not in steps or steps[step]["state"] != "running"):
            raise NotFound(f"Job {job['label']} has no such step running.", code="unknown-step")
        self.step = steps.get(step)
        self.view: JobView | StepView = self.step or job
        self.nodes = self.view["nodes"]
        self._part = {"job": job["id"], "attempt": launch, "step": step}

    def processes(self) -> list[ProcessView]:
        def on(node: str, connection: Connection) -> list[Any]:
            data = connection.exchange({"op": "processes", "node": node, **self._part})[1]
            return [each | {"node": node, "step": self._part["step"]} for each in json.loads(data)]

        return [each for found in self._on_each(self.nodes, on) for each in found]

    def copy(
        self,
        source: str,
        path: str,
        replace: bool,
        keep_times: bool = False,
        nodes: Sequence[str] = (),
    ) -> None:
        """Give each node a copy of a file. Nodes that share that path then write one file."""
        if not os.path.isabs(path):
            raise Invalid("The path on the nodes must be an absolute one.", code="bad-directory")
        found = os.stat(source)
        if not stat.S_ISREG(found.st_mode):
            raise Invalid(f"{source} is not a regular file.", code="not-a-file")
        request: dict[str, Any] = {"op": "write-file", "path": path, **self._part}
        request |= {"mode": found.st_mode & 0o777}
        request["times"] = (found.st_atime_ns, found.st_mtime_ns) if keep_times else None

        def refuse_if_there(node: str, connection: Connection) -> None:
            probe = {"op": "read-file", "node": node, "path": path, "offset": 2**62, **self._part}
            with contextlib.suppress(NotFound):
                connection.exchange(probe)
                raise Refused(f"{path} exists on {node}.", code="file-exists")

        def send(node: str, connection: Connection) -> None:
            own = request | {"node": node, "draft": int.from_bytes(os.urandom(7))}
            with open(source, "rb") as file:
                offset, last = 0, False
                while not last:
                    last = len(piece := file.read(_PIECE_BYTES)) < _PIECE_BYTES
                    connection.exchange(own | {"offset": offset, "last": last}, piece)
                    offset += len(piece)

        if not replace:
            self._on_each(nodes or self.nodes, refuse_if_there)
        self._on_each(nodes or self.nodes, send)

    def watch(self, printer: Printer, source: int | None, rank: int | None = None) -> None:
        """Print its recent output and all that follows, and give it or one rank our input."""

        def follow(node: str, connection: Connection) -> None:
            offset, is_first = 0, True
            while not printer.closed:
                request = {"op": "watch", "node": node, "offset": offset, **self._part}
                result, data = connection.exchange(request)
                if result.get("unknown") and is_first:
                    message = "Its output goes to files, and not to an attached client."
                    raise Refused(message, "Use `headway logs --follow`.", "not-attached")
                printer.write_records(data)
                if result.get("unknown") or result["end"]:
                    return
                offset, is_first = result["offset"] + len(data), False

        if source is not None:
            threading.Thread(target=self._type, args=(source, rank), daemon=True).start()
        self._on_each(self.nodes, follow, len(self.nodes))
        printer.finish()

    def _type(self, source: int, rank: int | None) -> None:
        connection = self._connection.another()
        with contextlib.suppress(OSError, HeadwayError):
            while in_background(source):
                time.sleep(0.5)
            while data := os.read(source, 1 << 16):
                for node in self.nodes:
                    connection.exchange(
                        {"op": "type", "node": node, "rank": rank, **self._part}, data
                    )

    def _on_each(
        self,
        nodes: Sequence[str],
        act: Callable[[str, Connection], Result],
        most: int = _NODES_AT_ONCE,
    ) -> list[Result]:
        def on(node: str) -> Result:
            with contextlib.closing(self._connection.another()) as connection:
                return act(node, connection)

        pool = ThreadPoolExecutor(most)
        try:
            return list(pool.map(on, nodes))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def running_steps(job: JobView) -> list[int]:
    return [each["step"] for each in job["steps"] if each["state"] == "running"]


def processes(connection: Connection, reference: str) -> list[ProcessView]:
    """Those of a job and of all its steps."""
    job = connection.ask("show", job=reference, raw=True)
    parts = (Running(connection, job, step) for step in (0, *running_steps(job)))
    return [each for part in parts for each in part.processes()]
