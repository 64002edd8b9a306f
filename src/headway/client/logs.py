"""Read a job's output from the nodes that have it, so that no shared file system is needed."""

from __future__ import annotations

from headway.client.logview import choice, pages
from headway.client.logview.source import Source
from headway.client.triage.filters import FAILED
from headway.client.wire import Connection
from headway.model import indices
from headway.model.errors import Forbidden, Invalid, NotFound, Refused
from headway.model.text import printable
from headway.protocol.frames import PACK_HEADER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator
    from typing import Any

    from headway.protocol.typed.views import JobView, LogFile

    _Seen = dict[tuple[str, int], list[tuple[int, bytes]]]  # by path and inode: disks, first bytes
    _Packs = dict[tuple[str, str], tuple[int, bytes]]  # by node and path: the piece last read

_POLL_SECONDS = 0.25
_POLLS_FOR_A_NAME = 8
_COMPARED_BYTES = 4096
_BACK_BYTES = 32 << 10  # less than a node gives at a time
_MOST_OF_PACKED = 64 << 20  # in which a task's last lines are looked for
_LIVE = ("pending", "running", "suspended")
_REDRAWS = 2048  # bytes that are read for each one that can be seen, at most


class Manner:
    """Which part of the output is given, and how. `marks` is told where a later attempt begins."""

    def __init__(
        self,
        tail: int | None = None,
        failed: bool = False,
        label: bool = False,
        marks: Callable[[str], None] | None = None,
        attempt: int | None = None,
        rank: int | None = None,
        stream: str | None = None,
    ) -> None:
        self.tail, self.failed, self.label, self.marks = tail, failed, label, marks
        self.choice = attempt, rank, stream


def read(
    connection: Connection, job: str, follow: bool = False, how: Manner | None = None
) -> Iterator[bytes]:
    """Output and then errors, rank by rank; for an array, task by task."""
    how, (number, chosen) = how or Manner(), indices.parse_reference(job)
    if how.choice != (None, None, None):
        if follow or how.tail is not None or how.failed or how.label:
            message = "An attempt, a rank or a stream is given whole, and as it is now."
            raise Invalid(message, "Leave out follow, tail, failed and label.", "bad-option")
        yield from choice.read(connection, job, *how.choice)
        return
    if chosen and indices.count(chosen) > 1:
        job = str(number)
    view = connection.ask("show", job=job, raw=True)
    if "directory" not in view:
        raise Forbidden(f"Job {view['label']} belongs to {view['user']}.", code="not-owner")
    packs: _Packs = {}
    if "tasks" not in view:
        if job == str(number) and chosen:
            raise NotFound(f"Job {job} is not an array.", code="unknown-job")
        if not how.failed or view["state"] in FAILED:
            yield from _labelled(_of_job(connection, view, follow, packs, how), view, how)
        return
    if follow:
        raise Refused(f"Job {job} is an array.", f"Follow one task, as in {job}_1.", "array")
    select = {"ids": [job], "states": FAILED if how.failed else ()}
    tasks = [
        each
        for each in connection.pages(select=select, tasks=True, raw=True)
        if each["logs"] and (not chosen or indices.contains(chosen, each["index"] or 0))
    ]
    has_headings, last = (how.failed or how.tail is not None) and not how.label, b"\n"
    for task in sorted(tasks, key=lambda each: each["index"] or 0):
        if has_headings:
            title = printable(" ".join(filter(None, (task["label"], task["item"]))))
            yield (
                b"\n" * (not last.endswith(b"\n")) + f"==> {title} ({task['state']}) <==\n".encode()
            )
            last = b"\n"
        try:
            for chunk in _labelled(_of_job(connection, task, False, packs, how), task, how):
                last = chunk or last
                yield chunk
        except NotFound:
            if task["cause"] != "launch":  # or else it never had a file
                raise


def _labelled(chunks: Iterable[bytes], view: JobView, how: Manner) -> Iterator[bytes]:
    if not how.label:
        yield from chunks
        return
    label, is_fresh = f"{printable(view['item'] or view['label'])}: ".encode(), True
    for chunk in filter(None, chunks):
        yield label * is_fresh + chunk[:-1].replace(b"\n", b"\n" + label) + chunk[-1:]
        is_fresh = chunk.endswith(b"\n")
    if not is_fresh:
        yield b"\n"


def _start_of_lines(connection: Connection, job_id: int, log: LogFile, count: int) -> int:
    """Where its last lines begin, counted from its start."""
    if "start" in log:
        data, size = _tail_of_packed(connection, job_id, log, _MOST_OF_PACKED)
        return size - len(b"".join(data.splitlines(keepends=True)[-count:] if count else []))
    request = _read_request(job_id, log)
    found, data = connection.exchange(request | {"offset": -_BACK_BYTES})
    size = int(found["size"])
    start, data = size - len(data), data.removesuffix(b"\n")
    while count:
        if len(pieces := data.rsplit(b"\n", count)) > count:
            return start + len(pieces[0]) + 1
        if not start:
            return 0
        count, end, start = count - len(pieces) + 1, start, max(0, start - _BACK_BYTES)
        data = connection.exchange(request | {"offset": start})[1][: end - start]
    return size


def _marked(
    chunks: Iterable[bytes], offset: int, log: LogFile, view: JobView, how: Manner
) -> Iterator[bytes]:
    """`offset` is that of the first of them."""
    for chunk in chunks:
        for number, start in log["attempts"] if how.marks else ():
            if offset <= start < offset + len(chunk) and how.marks:
                yield chunk[: start - offset]
                how.marks(f"--- attempt {number} of job {view['label']} ---")
                chunk, offset = chunk[start - offset :], start
        offset += len(chunk)
        yield chunk


def _of_job(
    connection: Connection, view: JobView, follow: bool, packs: _Packs, how: Manner
) -> Iterator[bytes]:
    offsets: dict[tuple[str, str], int] = {}
    polls, tail = _POLLS_FOR_A_NAME, how.tail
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
                key = log["node"], log["path"] + (f":{log['start']}" if "start" in log else "")
                if tail is not None and key not in offsets:
                    offsets[key] = _start_of_lines(connection, view["id"], log, tail)
                if "start" in log:
                    for data in _packed(connection, view["id"], log, offsets.get(key, 0), packs):
                        offsets[key] = offsets.get(key, 0) + len(data)
                        yield data
                else:
                    chunks = _new_bytes(connection, view["id"], log, offsets, seen)
                    yield from _marked(chunks, offsets.get(key, 0), log, view, how)
            except NotFound:
                if is_last and view["state"] not in _LIVE and len(view["logs"]) == 1:
                    raise
        if is_last:
            return
        tail = None if view["logs"] else tail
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


def tail(connection: Connection, job_id: int, log: LogFile, most: int, latest: bool = False) -> str:
    """About so much of the last text that can be seen in a log.

    With `latest`, it is without what earlier attempts are known to have written.
    """
    start = log["attempts"][-1][1] if latest and log["attempts"] else 0
    source = Source(connection, job_id, {"start": start, "is_pack": "start" in log, **log})
    page = pages.before(source, None, most, min(pages.REACH_BYTES, most * _REDRAWS))
    return page["text"] + page["rest"]


def _read_request(job_id: int, log: LogFile) -> dict[str, Any]:
    where = {"node": log["node"], "path": log["path"]}
    return {"op": "read-file", "job": job_id, "attempt": 0, "step": 0, **where}


def _no_log(view: JobView, why: str) -> Refused:
    return Refused(f"Job {view['label']} {why}.", code="no-log")
