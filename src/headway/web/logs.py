"""The REST routes for a job's output: whole, by pages, and searched."""

from collections.abc import Iterator
from itertools import chain
from typing import Annotated

from litestar import get
from litestar.params import QueryParameter
from litestar.response import Stream

from headway.client import logs
from headway.client.logview import choice, pages
from headway.client.logview.source import Source
from headway.client.wire import Asker
from headway.model.errors import Invalid
from headway.protocol.typed.logs import LogMatches, LogPage
from headway.web.calls import HOW, Attempt, Call, JobId, LogStream, Rank

Byte = Annotated[int | None, QueryParameter(ge=0, le=2**60, description="An offset in the log.")]


@get(
    "/jobs/{job:str}/logs",
    summary="Read a job's output so far",
    operation_id="logs",
    media_type="text/plain",
    **HOW,
)
def read_logs(
    request: Call, job: JobId, attempt: Attempt = None, rank: Rank = None, stream: LogStream = None
) -> Stream:
    def read() -> Iterator[bytes]:
        with request.user.connection() as connection:
            how = logs.Manner(attempt=attempt, rank=rank, stream=stream)
            yield from logs.read(connection, job, how=how)

    chunks = read()
    first = next(chunks, b"")  # while a refusal can still set the status
    return Stream(chain([first], chunks), media_type="text/plain")


@get("/jobs/{job:str}/logs/page", summary="Read a page of a log", operation_id="log_page", **HOW)
def read_page(
    request: Call,
    job: JobId,
    attempt: Attempt = None,
    rank: Rank = None,
    stream: LogStream = None,
    before: Byte = None,
    after: Byte = None,
) -> LogPage:
    if before is not None and after is not None:
        raise Invalid("A page is either before or after an offset.", code="bad-request")
    with request.user.connection() as connection:
        source = _open(connection, job, attempt, rank, stream, after)
        return pages.before(source, before) if after is None else pages.after(source, after)


@get("/jobs/{job:str}/logs/search", summary="Search a log", operation_id="search_log", **HOW)
def search(
    request: Call,
    job: JobId,
    text: Annotated[str, QueryParameter(min_length=1, max_length=256)],
    attempt: Attempt = None,
    rank: Rank = None,
    stream: LogStream = None,
    after: Byte = None,
    line: Annotated[
        int, QueryParameter(ge=1, le=2**60, description="The number of that line.")
    ] = 1,
) -> LogMatches:
    with request.user.connection() as connection:
        source = _open(connection, job, attempt, rank, stream, after or 0)
        return pages.search(source, text, after or 0, line)


def _open(
    asker: Asker,
    job: str,
    attempt: int | None,
    rank: int | None,
    stream: str | None,
    near: int | None,
) -> Source:
    """The first of the files that are chosen."""
    found = asker.ask("log-files", job=job)
    return Source(asker, found["id"], choice.chosen(found, attempt, rank, stream)[0], near)


ROUTES = [read_logs, read_page, search]
