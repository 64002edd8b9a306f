"""Submitting, listing and changing jobs for a visitor, as both the pages and the API do it."""

import os
import pwd
from typing import Any

from msgspec.structs import asdict

from headway.client import directives, payloads
from headway.client.job_options import OF_SWEEPS
from headway.client.spec import Caller, JobSpec
from headway.model.errors import Invalid, Refused
from headway.protocol import frames
from headway.protocol.typed.drafts import Selector
from headway.protocol.typed.views import JobPage, JobView
from headway.web.access import Visitor, digest
from headway.web.schema import NewJob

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
        return os.path.join(home, chosen) if chosen else home

    def environment(self, extra: dict[str, str]) -> bytes:
        return payloads.pack_environment(extra)


def submit(visitor: Visitor, job: NewJob, key: str | None) -> JobView:
    """The job's view. With a `key`, it may be that of the job that an earlier request made."""
    given = asdict(job)
    command, script = given.pop("command"), given.pop("script")
    caller, blobs = _Remote(visitor.user), payloads.Blobs()
    text = None if script is None else payloads.tidy_script(script.encode(), "in the request")
    written = directives.read(text, "The script") if text else {}
    if written.keys() & OF_SWEEPS[:3]:
        message = "A #HEADWAY line names a file of items, which the server cannot read for you."
        raise Invalid(message, "Give the items in the request.", "bad-directive")
    given = directives.under(given, written)
    # JobSpec would take a script for the path of a file here, so it is given a name instead.
    spec = JobSpec(command if script is None else ["script", *command], **given)
    submission = spec._submission(caller, blobs, attached=False)
    if text is not None:
        blob = blobs.key(text)
        submission["program"] |= {"script": blob, "runs": "once"}
        submission["command"] = command
    if key:
        submission["labels"] = [(_BODY_LABEL, digest([key, job]))]
    (made,) = visitor.ask_once(key, "", "submit", jobs=[submission], blobs=blobs.by_key())["ids"]
    view = visitor.ask("show", job=str(made), raw=bool(key))
    if key:
        del view["logs"]
        if dict(view.pop("record")["labels"])[_BODY_LABEL] != digest([key, job]):
            message = f"This Idempotency-Key made job {made}, from another body."
            raise Refused(message, "Use a new key for each job.", "idempotency-key-reused")
    return view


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
