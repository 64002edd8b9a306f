"""The REST API, under /api/v1."""

import time
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from litestar import Litestar, Router, get, post
from litestar.openapi import OpenAPIConfig
from litestar.openapi.spec import Components, SecurityScheme
from litestar.params import (
    FromPath,
    FromQuery,
    HeaderParameter,
    JSONBody,
    QueryParameter,
)
from litestar.response import Stream
from msgspec import json

import headway
from headway.client.attach import onlooker
from headway.client.handles import explanation
from headway.client.triage import failures, filters
from headway.model import limits
from headway.model.errors import HeadwayError
from headway.model.jobs import State
from headway.protocol.typed import views
from headway.protocol.typed.failures import FailureGroups
from headway.protocol.typed.processes import Processes
from headway.web import accounting, jobs, logs, schema, strictness
from headway.web.access import Visitor, error_body
from headway.web.calls import HOW, Attempt, Call, Cursor, JobId, Key, Text

_POLL_SECONDS = 1.0  # a stream notices within this time that its reader or the server has gone
_GATHERING_SECONDS = 0.2  # between polls, so that a busy controller answers in batches
_LARGE_BATCH = 1000  # after so many events there is no pause, or the reader might fall behind
_KEEP_ALIVE_SECONDS = 15.0

Why = JSONBody[schema.Reason | None]

_CHANGE: dict[str, Any] = HOW | {"status_code": 200}


@post("/jobs", summary="Submit a job", operation_id="submit", **HOW)
def submit(request: Call, data: JSONBody[schema.NewJob], key: Key = None) -> views.PublicJobView:
    return jobs.submit(request.user, jobs.new(request.user, data), key)


@post("/dry-run", summary="Say when a job would start", operation_id="dry_run", **_CHANGE)
def dry_run(request: Call, data: JSONBody[schema.NewJob]) -> views.Explanation:
    return explanation(jobs.dry_run(request.user, jobs.new(request.user, data)))


@post("/jobs/{job:str}/resubmit", summary="Submit a job like it", operation_id="resubmit", **HOW)
def resubmit(
    request: Call, job: JobId, data: JSONBody[schema.NewJob | None] = None, key: Key = None
) -> views.PublicJobView:
    return jobs.submit(request.user, jobs.like(request.user, job, data or schema.NewJob()), key)


@post("/jobs/{job:str}/requeue", summary="Run a job again", operation_id="requeue", **_CHANGE)
def requeue(
    request: Call, job: JobId, data: JSONBody[schema.Requeue | None] = None, key: Key = None
) -> views.PublicJobView:
    jobs.requeue(request.user, job, data or schema.Requeue(), key)
    return request.user.ask("show", job=job)


@get("/jobs", summary="List jobs, by rising id", operation_id="list_jobs", **HOW)
def list_jobs(
    request: Call,
    states: Annotated[list[State] | None, QueryParameter(name="state")] = None,
    user: FromQuery[list[str] | None] = None,
    name: FromQuery[list[str] | None] = None,
    search: Annotated[
        str,
        QueryParameter(
            max_length=limits.TEXT_LENGTH, description="A part of the name, in any case."
        ),
    ] = "",
    queue: FromQuery[list[str] | None] = None,
    partition: FromQuery[list[str] | None] = None,
    ended: Annotated[bool, QueryParameter(name="all", description="Also ended jobs.")] = False,
    tasks: Annotated[
        bool, QueryParameter(description="Also arrays' tasks that have begun.")
    ] = False,
    failed: Annotated[bool, QueryParameter(description="Only those that ended badly.")] = False,
    cursor: Cursor = None,
    limit: Annotated[int, QueryParameter(ge=1, le=200)] = 200,
) -> schema.JobPage:
    select = filters.selector(
        (), user, name, states, queue, partition, failed=failed, search=search
    )
    since = filters.ended_since(select, ended, None, None)
    found = jobs.page(request.user, select, cursor, limit, ended_since=since, tasks=tasks)
    return {"jobs": list(found["jobs"]), "next": found["next"]}


@get("/jobs/{job:str}", summary="Show a job", operation_id="show_job", **HOW)
def show_job(request: Call, job: JobId) -> views.PublicJobView:
    return request.user.ask("show", job=job)


@get("/jobs/{job:str}/why", summary="Say why a job waits", operation_id="why", **HOW)
def why(request: Call, job: JobId) -> views.Explanation:
    return explanation(request.user.ask("why", job=job, latest=True))


@get(
    "/jobs/{job:str}/failures",
    summary="Group an array's failed tasks by cause",
    operation_id="failures",
    **HOW,
)
def list_failures(request: Call, job: JobId) -> FailureGroups:
    with request.user.connection() as connection:
        return {"failures": failures.grouped(connection, connection.ask("show", job=job))}


@get("/jobs/{job:str}/use", summary="Give a job's use over its run", operation_id="use", **HOW)
def show_use(request: Call, job: JobId, attempt: Attempt = None) -> views.Use:
    return request.user.ask("use", job=job, attempt=attempt)


@get(
    "/jobs/{job:str}/processes",
    summary="List the processes of a running job",
    operation_id="processes",
    **HOW,
)
def list_processes(request: Call, job: JobId) -> Processes:
    with request.user.connection() as connection:
        return {"processes": onlooker.processes(connection, job)}


@post("/jobs/{job:str}/cancel", summary="Cancel a job", operation_id="cancel", **_CHANGE)
def cancel(
    request: Call, job: JobId, data: Why = None, reason: Text = "", key: Key = None
) -> views.PublicJobView:
    reason = strictness.reason(reason, data)
    return jobs.act(request.user, "cancel", job, key, reason=reason)


@post("/jobs/{job:str}/hold", summary="Keep a job from starting", operation_id="hold", **_CHANGE)
def hold(
    request: Call,
    job: JobId,
    key: Key = None,
    lock: Annotated[bool, QueryParameter(description="Only an operator can release it.")] = False,
) -> views.PublicJobView:
    return jobs.act(request.user, "hold", job, key, lock=lock or None)


@post("/jobs/{job:str}/release", summary="Let a held job go", operation_id="release", **_CHANGE)
def release(request: Call, job: JobId, key: Key = None) -> views.PublicJobView:
    return jobs.act(request.user, "release", job, key)


@post("/jobs/{job:str}/suspend", summary="Stop a job for now", operation_id="suspend", **_CHANGE)
def suspend(request: Call, job: JobId, key: Key = None) -> views.PublicJobView:
    return jobs.act(request.user, "suspend", job, key)


@post(
    "/jobs/{job:str}/resume",
    summary="Let a suspended job go on",
    operation_id="resume_job",
    **_CHANGE,
)
def resume_job(request: Call, job: JobId, key: Key = None) -> views.PublicJobView:
    return jobs.act(request.user, "resume", job, key)


@get("/nodes", summary="List the nodes", operation_id="list_nodes", **HOW)
def list_nodes(request: Call) -> views.Nodes:
    return request.user.ask("nodes")


def _node(visitor: Visitor, name: str) -> views.NodeView:
    return visitor.ask("nodes", names=[name])["nodes"][0]


@get("/nodes/{node:str}", summary="Show a node", operation_id="show_node", **HOW)
def show_node(request: Call, node: FromPath[str]) -> views.NodeView:
    return _node(request.user, node)


@post(
    "/nodes/{node:str}/drain", summary="Start no more jobs there", operation_id="drain", **_CHANGE
)
def drain(
    request: Call, node: FromPath[str], data: Why = None, reason: Text = "", key: Key = None
) -> views.NodeView:
    reason = strictness.reason(reason, data)
    request.user.ask_once(key, f"drain {node}", "node", action="drain", names=[node], reason=reason)
    return _node(request.user, node)


@post(
    "/nodes/{node:str}/resume", summary="Put it back in service", operation_id="resume", **_CHANGE
)
def resume(request: Call, node: FromPath[str], key: Key = None) -> views.NodeView:
    request.user.ask_once(key, f"resume {node}", "node", action="resume", names=[node])
    return _node(request.user, node)


@get("/partitions", summary="List the partitions", operation_id="list_partitions", **HOW)
def list_partitions(request: Call) -> views.Partitions:
    return request.user.ask("partitions")


@get("/queues", summary="List the queues, in tree order", operation_id="list_queues", **HOW)
def list_queues(request: Call) -> views.Queues:
    return request.user.ask("queues")


@get(
    "/events",
    summary="Follow jobs' changes of state, as server-sent events",
    operation_id="events",
    media_type="text/event-stream",
    **HOW,
)
def events(
    request: Call,
    user: Annotated[str | None, QueryParameter(description="Only this user's jobs.")] = None,
    cursor: Annotated[
        str | None,
        HeaderParameter(name="Last-Event-ID", max_length=256, description="Resume here."),
    ] = None,
) -> Stream:
    first = request.user.ask("events", cursor=cursor, patience=0)
    return Stream(_follow(request, first, user), media_type="text/event-stream")


def _follow(request: Call, batch: dict[str, Any], user: str | None) -> Iterator[bytes]:
    """Every poll shows the token again, so that revoking it ends the stream."""
    sent_at = -_KEEP_ALIVE_SECONDS
    while not request.app.state.is_closing():
        parts = [b"event: missed\ndata: {}\n\n"] if batch["missed"] else []
        for event in batch["events"]:
            place = event.pop("cursor").encode()
            if user in (None, event["user"]):
                parts.append(b"id: %b\nevent: job\ndata: %b\n\n" % (place, json.encode(event)))
        if parts or time.monotonic() - sent_at >= _KEEP_ALIVE_SECONDS:
            parts.append(b"id: %b\n\n" % batch["cursor"].encode())
            sent_at = time.monotonic()
        yield b"".join(parts)  # even if empty, as only then can the stream be ended
        if len(batch["events"]) < _LARGE_BATCH:
            time.sleep(_GATHERING_SECONDS)
        try:
            batch = request.user.ask("events", cursor=batch["cursor"], patience=_POLL_SECONDS)
        except HeadwayError as error:
            yield b"event: error\ndata: %b\n\n" % json.encode(error_body(error))
            return


@get("/openapi.json", include_in_schema=False, sync_to_thread=True)
def document() -> dict[str, Any]:
    return _document()


@cache
def _document() -> dict[str, Any]:
    config = OpenAPIConfig(
        title="Headway",
        version=headway.__version__,
        description="Sizes are bytes and times are Unix seconds. Answers may gain keys.",
        components=Components(security_schemes={"token": SecurityScheme("http", scheme="bearer")}),
        security=[{"token": []}],
    )
    described = Litestar([router()], openapi_config=config, logging_config=None)  # never served
    return described.openapi_schema.to_schema()


async def _check_request(request: Call) -> None:
    await strictness.check(request, _document())


def router() -> Router:
    about_jobs: list[Any] = [submit, list_jobs, show_job, why, cancel, hold, release, *logs.ROUTES]
    about_jobs += [dry_run, resubmit, requeue, show_use]
    about_jobs += [suspend, resume_job, list_processes, list_failures, events]
    others = [list_nodes, show_node, drain, resume, list_partitions, list_queues]
    others += [*accounting.ROUTES, document]
    return Router("/api/v1", route_handlers=[*about_jobs, *others], before_request=_check_request)
