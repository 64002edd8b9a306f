"""Submitting, listing and changing jobs for a visitor, as both the pages and the API do it."""

import os
import pwd
from typing import Any, NamedTuple

from msgspec.structs import asdict

from headway.client import directives, payloads
from headway.client.job_options import OF_SWEEPS
from headway.client.spec import Caller, JobSpec
from headway.client.triage import mending
from headway.client.triage.filters import FAILED
from headway.model.errors import Invalid, Refused
from headway.protocol import frames
from headway.protocol.typed.drafts import Selector
from headway.protocol.typed.views import Explanation, JobPage, JobView
from headway.web.access import Visitor, digest
from headway.web.schema import NewJob, Requeue

_MOST_FETCHES = 5  # for one page
_BODY_LABEL = ".rest.body"


class _Remote(Caller):
    """Stands in for the submitting process, so that a job inherits nothing from the server's."""

    def __init__(self, user: str) -> None:
        self._user = user
        self.umask = 0o022

    def directory(self, chosen: str | None) -> str:
        if chosen and os.path.isabs(chosen):
            return chosen
        try:
            home = pwd.getpwnam(self._user).pw_dir
        except KeyError:
            message = f"The home directory of {self._user} is not known here."
            raise Invalid(message, "Give an absolute path as chdir.", "bad-directory") from None
        first, _, rest = (chosen or "").partition("/")
        chosen = rest.lstrip("/") if first == "~" else chosen  # no shell has seen it
        return os.path.join(home, chosen) if chosen else home

    def environment(self, extra: dict[str, str]) -> bytes:
        return payloads.pack_environment(extra)


class Draft(NamedTuple):
    """A job that is ready to be submitted, or to be asked about."""

    submission: Any
    blobs: dict[str, bytes]
    body: object  # what it was made from
    like: str = ""  # the earlier job, whose environment it has with these variables
    variables: bytes = b""


def _parts(job: NewJob) -> tuple[list[str], bytes | None, dict[str, Any]]:
    given = asdict(job)
    command, script = given.pop("command"), given.pop("script")
    text = None if script is None else payloads.tidy_script(script.encode(), "in the request")
    return command, text, given


def options_in(script: bytes, name: str = "The script") -> dict[str, Any]:
    """Those of its #HEADWAY lines."""
    return _without_files(directives.read(script, name), name)


def _without_files(written: dict[str, Any], name: str = "The script") -> dict[str, Any]:
    if written.keys() & OF_SWEEPS[:3]:
        message = f"{name} names a file of items, which the server cannot read for you."
        raise Invalid(message, "Give the items themselves.", "bad-directive")
    return written


def new(visitor: Visitor, job: NewJob) -> Draft:
    command, text, given = _parts(job)
    caller, blobs = _Remote(visitor.user), payloads.Blobs()
    if text:
        directives.check_native(text)
        given = directives.under(given, options_in(text))
    # JobSpec would take a script for the path of a file here, so it is given a name instead.
    spec = JobSpec(command if text is None else ["script", *command], **given)
    submission = spec._submission(caller, blobs, attached=False)
    if text is not None:
        submission["program"] |= {"script": blobs.key(text), "runs": "once"}
        submission["command"] = command
    return Draft(submission, blobs.by_key(), job)


def like(visitor: Visitor, earlier: str, changes: NewJob, has_command: bool = False) -> Draft:
    """An empty command changes nothing, unless `has_command` says that it is meant."""
    command, text, given = _parts(changes)
    with visitor.connection() as connection:
        if text is not None:
            old = mending.stored_script(connection, connection.ask("show", job=earlier))
            given = directives.under(given, _without_files(directives.edited(old, text)))
        words = command if command or has_command else None
        caller = _Remote(visitor.user)
        made = mending.resubmission(connection, earlier, given, caller, False, words, text)
    return Draft(made["submission"], made["blobs"], [earlier, changes], earlier, made["variables"])


def dry_run(visitor: Visitor, draft: Draft) -> Explanation:
    fields = {"blobs": draft.blobs, "like": draft.like, "variables": draft.variables}
    return visitor.ask("dry-run", job=draft.submission, **fields)


def submit(visitor: Visitor, draft: Draft, key: str | None) -> JobView:
    """The job's view. With a `key`, it may be that of the job that an earlier request made."""
    submission, mark = draft.submission, digest([key, draft.body])
    if key:
        submission["labels"] = [*submission.get("labels", ()), (_BODY_LABEL, mark)]
    if draft.like:
        fields = {"job": draft.like, "submission": submission, "variables": draft.variables}
        reply = visitor.ask_once(key, "", "resubmit", blobs=draft.blobs, **fields)
    else:
        reply = visitor.ask_once(key, "", "submit", jobs=[submission], blobs=draft.blobs)
    view = visitor.ask("show", job=str(reply["ids"][0]), raw=bool(key))
    if key:
        del view["logs"], view["may_change"]
        if dict(view.pop("record")["labels"])[_BODY_LABEL] != mark:
            message = f"This Idempotency-Key made job {view['id']}, from another body."
            raise Refused(message, "Use a new key for each job.", "idempotency-key-reused")
    return view


def requeue(visitor: Visitor, job: str, asked: Requeue, key: str | None) -> int:
    """How many jobs, or sets of tasks, it took."""
    given = asdict(asked)
    states = [*given.pop("state"), *(FAILED if given.pop("failed") else ())]
    fields = {name: given.pop(name) for name in ("hold", "downstream")}
    fields |= mending.requeue_fields(given)
    visitor.ask("show", job=job)  # which refuses anything but the name of one job or task
    reply = visitor.ask_once(key, job, "requeue", select={"ids": [job], "states": states}, **fields)
    if reply["errors"]:
        error = frames.error_from(reply["errors"][0])
        done = f"{reply['count']:,} others were requeued. " if reply["count"] else ""
        raise type(error)(error.message, done + error.hint, error.code)
    if not reply["count"]:
        raise Refused(f"Nothing of job {job} is in such a state.", code="not-running")
    return int(reply["count"])


def page(visitor: Visitor, select: Selector, cursor: int | None, limit: int, **how: Any) -> JobPage:
    """The controller may drop some jobs from a page after cutting it, so it is topped up."""
    found: list[JobView] = []
    for _ in range(_MOST_FETCHES):
        more = visitor.ask("jobs", select=select, cursor=cursor, limit=limit, **how)
        found, cursor = found + more["jobs"], more["next"]
        if cursor is None or len(found) >= limit:
            break
    return {"jobs": found[:limit], "next": found[limit - 1]["id"] if found[limit:] else cursor}


def act(visitor: Visitor, action: str, job: str, key: str | None, **fields: Any) -> JobView:
    """The job as it is afterwards."""
    visitor.ask("show", job=job)  # which refuses anything but the name of one job or task
    if errors := visitor.ask_once(key, job, action, select={"ids": [job]}, **fields)["errors"]:
        raise frames.error_from(errors[0])
    return visitor.ask("show", job=job)
