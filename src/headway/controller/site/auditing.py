"""Which requests go into the audit trail, and in what words."""

import difflib
import json
from collections.abc import Iterable
from typing import Any

import msgspec
import sqlalchemy as sa

from headway.controller.context import Context
from headway.controller.store.schema import audit
from headway.model import hostlist
from headway.model.jobs import Job
from headway.protocol import requests as r
from headway.protocol.accounting import Audit
from headway.protocol.autoscale import Provide

_OF_ANYBODY = (r.NewToken, r.ReportFailed, r.Reserve, r.Free)
_NOTED_BY_HANDLERS = (r.Action, r.ApplyConfig, Provide)
_MOST_IDS = 1000


def note(context: Context, request: Any, result: Any, is_privileged: bool) -> None:
    """After a change. Whatever needs an operator is entered, even if nothing here knows of it."""
    if not (is_privileged or isinstance(request, _OF_ANYBODY)):
        return
    if isinstance(request, _NOTED_BY_HANDLERS):
        return
    action, subject, left_out = str(request.__struct_config__.tag), "cluster", ["key"]
    if isinstance(request, r.ChangeNodes):
        action, subject = request.action, f"node {hostlist.fold(request.names)}"
        left_out += ["action", "names"]
    elif isinstance(request, r.AddLocalNode | r.ReportFailed):
        subject = f"node {request.name if isinstance(request, r.AddLocalNode) else request.node}"
    elif isinstance(request, r.NewToken):
        subject = f"token {result['id']}"
    elif isinstance(request, r.Invite):
        subject = "invitation"
    elif isinstance(request, r.Reserve | r.Free):
        subject = f"reservation {result.get('id') or getattr(request, 'reservation', '')}"
    context.state.audit(context.user, action, subject, _fields(request, left_out))


def note_jobs(context: Context, request: Any, jobs: Iterable[tuple[str, Job]]) -> None:
    """One entry for each other user whose jobs were changed. Each job comes with its label."""
    labels: dict[str, list[str]] = {}
    for label, job in jobs:
        if job.user != context.user:
            labels.setdefault(job.user, []).append(label)
    for user, some in labels.items():
        more = f" and {len(some) - _MOST_IDS:,} more" if len(some) > _MOST_IDS else ""
        subject = f"job {','.join(some[:_MOST_IDS])}{more} of {user}"
        detail = _fields(request, ["select", "job", "variables", "script"])
        context.state.audit(context.user, request.__struct_config__.tag, subject, detail)


def note_config(context: Context, before: str, after: str) -> None:
    """Large files are compared as sets of lines, since a true diff could take minutes."""
    old, new = before.splitlines(), after.splitlines()
    if len(old) + len(new) <= 2000:
        lines = list(difflib.unified_diff(old, new, lineterm="", n=1))[2:]
    else:
        gone, fresh = set(old) - set(new), set(new) - set(old)
        lines = [f"-{e}" for e in old if e in gone] + [f"+{e}" for e in new if e in fresh]
    context.state.audit(context.user, "apply", "configuration", "\n".join(lines))


def _fields(request: msgspec.Struct, left_out: list[str]) -> str:
    given = (
        (field.name, getattr(request, field.name))
        for field in msgspec.structs.fields(request)
        if field.name not in left_out and getattr(request, field.name) != field.default
    )
    return " ".join(
        f"{name}={json.dumps(msgspec.to_builtins(value), ensure_ascii=False)}"
        for name, value in given
    )


def page(context: Context, request: Audit) -> object:
    query = sa.select(audit).where(audit.c.made_at >= request.since)
    if request.until is not None:
        query = query.where(audit.c.made_at <= request.until)
    if request.user is not None:
        query = query.where(audit.c.actor == request.user)
    if request.cursor is not None:
        query = query.where(audit.c.id < request.cursor)
    if request.about:
        texts = audit.c.action + " " + audit.c.subject + " " + audit.c.detail
        query = query.where(texts.icontains(request.about, autoescape=True))
    query = query.order_by(audit.c.id.desc()).limit(request.limit)
    rows = context.state.store.database.rows(query)
    keys = ("id", "at", "user", "action", "subject", "detail")
    return {
        "entries": [dict(zip(keys, row, strict=True)) for row in rows],
        "next": rows[-1][0] if len(rows) == request.limit else None,
    }
