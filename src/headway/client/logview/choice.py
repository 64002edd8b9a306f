"""Which of a job's logs is meant by an attempt, a rank and a stream."""

from __future__ import annotations

from headway.client.logview.source import Source
from headway.model.errors import Invalid, NotFound, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from headway.client.wire import Asker
    from headway.protocol.typed.views import LogPart, LogParts

STREAMS = ("output", "error")


def chosen(
    logs: LogParts, attempt: int | None = None, rank: int | None = None, stream: str | None = None
) -> list[LogPart]:
    """Without an attempt: the latest one's files, with what earlier attempts wrote to them."""
    job, parts = f"Job {logs['label']}", logs["files"]
    if stream not in (None, *STREAMS):
        raise Invalid(f"There is no stream {stream!r}.", "Give output or error.", "bad-option")
    if not parts:
        raise Refused(f"{job} has no output file, or has not started.", code="no-log")
    if not (parts := [e for e in parts if e["attempt"] == (attempt or parts[-1]["attempt"])]):
        raise NotFound(f"{job} has no log of an attempt {attempt}.", code="no-log")
    if rank is not None and not (parts := [each for each in parts if rank in each["ranks"]]):
        raise NotFound(f"{job} has no log of a rank {rank}.", code="no-log")
    if stream and not (parts := [each for each in parts if each["stream"] == stream]):
        hint = "Errors go with the output, unless the job was given a file for them."
        raise NotFound(f"{job} has no file for its {stream} stream alone.", hint, "no-log")
    if attempt is None:
        return [each if each["is_pack"] else each | {"start": 0} for each in parts]
    return parts


def read(
    asker: Asker, job: str, attempt: int | None, rank: int | None, stream: str | None
) -> Iterator[bytes]:
    """Just as they were written. A file that several nodes share is read once."""
    logs, seen = asker.ask("log-files", job=job), set()
    for part in chosen(logs, attempt, rank, stream):
        source = Source(asker, logs["id"], part, 0)
        if (key := (part["path"], source.inode, source.read(0, 4096))) not in seen:
            seen.add(key)
            yield from source.chunks(0)
