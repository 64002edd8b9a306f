"""Read a job's output from the nodes that have it, so that no shared file system is needed."""

from __future__ import annotations

import re

from headway.client.wire import Connection
from headway.model.errors import Forbidden, NotFound, Refused
from headway.protocol.frames import PACK_HEADER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from headway.protocol.typed.views import JobView, LogFile

    _Seen = dict[tuple[str, int], list[tuple[int, bytes]]]  # by path and inode: disks, first bytes
    _Packs = dict[tuple[str, str], tuple[int, bytes]]  # by node and path: the piece last read

_POLL_SECONDS = 0.25
_POLLS_FOR_A_NAME = 8
_COMPARED_BYTES = 4096
_LIVE = ("pending", "running", "suspended")
_ESCAPES = r"\x1b\[[0-?]*[ -/]*[@-~]|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"


def read(connection: Connection, job: str, follow: bool = False) -> Iterator[bytes]:
    """Output and then errors, rank by rank; for an array, task by task."""
    view = connection.ask("show", job=job, raw=True)
    if "directory" not in view:
        raise Forbidden(f"Job {view['label']} belongs to {view['user']}.", code="not-owner")
    packs: _Packs = {}
    if "tasks" not in view:
        yield from _of_job(connection, view, follow, packs)
        return
    if follow:
        raise Refused(f"Job {job} is an array.", f"Follow one task, as in {job}_1.", "array")
    tasks = connection.pages(select={"ids": [job]}, tasks=True, raw=True)
    for task in sorted(
        (each for each in tasks if each["logs"]), key=lambda each: each["index"] or 0
    ):
        yield from _of_job(connection, task, False, packs)


def _of_job(connection: Connection, view: JobView, follow: bool, packs: _Packs) -> Iterator[bytes]:
    offsets: dict[tuple[str, str], int] = {}
    polls = _POLLS_FOR_A_NAME
    while True:
        is_last = not follow or view["state"] not in _LIVE
        program = view["record"]["program"]
        if (
            view["state"] == "running"
            and not view["logs"]
            and (program["output"] or program["pack"])
        ):
            # Its node is about to say which file it has opened, or is still in the prolog.
            if is_last and not polls:
                return
            is_last, polls = False, max(0, polls - 1)
        if is_last and not view["logs"]:
            raise _no_log(view, "has no output file" if view["attempt"] else "has not started")
        seen: _Seen = {}
        for log in view["logs"]:
            try:
                if "start" in log:
                    key = log["node"], f"{log['path']}:{log['start']}"
                    for data in _packed(connection, view["id"], log, offsets.get(key, 0), packs):
                        offsets[key] = offsets.get(key, 0) + len(data)
                        yield data
                else:
                    yield from _new_bytes(connection, view["id"], log, offsets, seen)
            except NotFound:
                if is_last and view["state"] not in _LIVE and len(view["logs"]) == 1:
                    raise
        if is_last:
            return
        reply = connection.ask("wait", jobs=[view["label"]], patience=_POLL_SECONDS, raw=True)
        view = reply["jobs"][0]


def _new_bytes(
    connection: Connection,
    job_id: int,
    log: LogFile,
    offsets: dict[tuple[str, str], int],
    seen: _Seen,
) -> Iterator[bytes]:
    """A file that several nodes share is read once.

    Cloned machines have files of their own with the same path and inode. So two are one only if
    they also begin alike, and are not known to be on different disks.
    """
    request = _read_request(job_id, log)
    found, data = connection.exchange(request | {"offset": 0})
    key, disk, start = (log["node"], log["path"]), found.get("disk", 0), data[:_COMPARED_BYTES]
    alike = seen.setdefault((log["path"], found["inode"]), [])
    for other_disk, other_start in alike:
        is_apart = disk and other_disk and disk != other_disk
        if not is_apart and (start.startswith(other_start) or other_start.startswith(start)):
            return
    alike.append((disk, start))
    offset = offsets.get(key, 0)
    offset = 0 if offset > found["size"] else offset  # it has been truncated
    data = data[offset:]
    while offset < found["size"]:
        if not (data := data or connection.exchange(request | {"offset": offset})[1]):
            break
        offset += len(data)
        yield data
        data = b""
    offsets[key] = offset


def _packed(
    connection: Connection, job_id: int, log: LogFile, skipped: int, packs: _Packs
) -> Iterator[bytes]:
    """A task's part of a pack. If its end was never reported, the next task's header is its end."""
    key, offset, end = (log["node"], log["path"]), log["start"] + skipped, log["end"]
    while end is None or offset < end:
        at, data = packs.get(key, (0, b""))
        if end is None or not at <= offset < at + len(data):
            request = _read_request(job_id, log) | {"offset": offset}
            found, data = connection.exchange(request)
            at, data = packs[key] = offset, data
        if end is not None and not data:
            message = f"{log['path']} has been cut short, and lacks this job's output."
            raise NotFound(message, code="no-file")
        if end is not None:
            piece = data[offset - at : end - at]
        elif PACK_HEADER in data or offset + len(data) >= found["size"]:
            yield data.partition(PACK_HEADER)[0]
            return
        else:
            piece = data[: -len(PACK_HEADER)]  # a header may begin in those
        offset += len(piece)
        yield piece


def _tail_of_packed(
    connection: Connection, job_id: int, log: LogFile, most: int
) -> tuple[bytes, int]:
    size, data = max(0, (log["end"] or 0) - log["start"] - most), b""
    for piece in _packed(connection, job_id, log, size, {}):
        size, data = size + len(piece), (data + piece)[-most:]
    return data, size


def tail(connection: Connection, job_id: int, log: LogFile, most: int) -> tuple[str, int]:
    """The text in a log's last `most` bytes, and the size of the file.

    It is for showing: without colours, and with only the last state of each progress bar.
    """
    if "start" in log:
        data, size = _tail_of_packed(connection, job_id, log, most)
    else:
        found, data = connection.exchange(_read_request(job_id, log) | {"offset": -most})
        size = found["size"]
    if size > len(data):  # it probably begins in the middle of a line
        data = data.partition(b"\n")[2] or data
    lines = re.sub(_ESCAPES, "", data.decode(errors="replace")).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines), size


def _read_request(job_id: int, log: LogFile) -> dict[str, Any]:
    where = {"node": log["node"], "path": log["path"]}
    return {"op": "read-file", "job": job_id, "attempt": 0, "step": 0, **where}


def _no_log(view: JobView, why: str) -> Refused:
    return Refused(f"Job {view['label']} {why}.", code="no-log")
