"""Submitting, listing and changing jobs for a visitor, as both the pages and the API do it."""

import os
import pwd
from typing import Any

from msgspec.structs import asdict

from headway.client import payloads
from headway.client.spec import Caller, JobSpec
from headway.model.errors import Invalid
from headway.protocol import frames
from headway.web.access import Visitor
from headway.web.schema import NewJob

_MOST_FETCHES = 5  # for one page


class _Remote(Caller):
    """Stands in for the submitting process, so that a job inherits nothing from the server's."""

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self.umask = 0o022

    def environment(self, extra: dict[str, str]) -> bytes:
        return payloads.pack_environment(extra)


def submit(visitor: Visitor, job: NewJob) -> int:
    given = asdict(job)
    command, script = given.pop("command"), given.pop("script")
    caller, blobs = _Remote(_directory(visitor.user, given.pop("chdir"))), payloads.Blobs()
    given = {option: value for option, value in given.items() if value is not None}
    # JobSpec would take a script for the path of a file here, so it is given a name instead.
    spec = JobSpec(command if script is None else ["script"], **given)
    submission = spec._submission(caller, blobs, attached=False)
    if script is not None:
        key = blobs.key(payloads.tidy_script(script.encode(), "in the request"))
        submission["program"] |= {"script": key, "runs": "once"}
        submission["command"] = command
    return int(visitor.ask("submit", jobs=[submission], blobs=blobs.by_key())["ids"][0])


def _directory(user: str, chosen: str | None) -> str:
    if chosen and os.path.isabs(chosen):
        return chosen
    try:
        home = pwd.getpwnam(user).pw_dir
    except KeyError:
        message = f"The home directory of {user} is not known here."
        raise Invalid(message, "Give an absolute path as chdir.", "bad-directory") from None
    return os.path.join(home, chosen) if chosen else home


def page(
    visitor: Visitor, select: dict[str, Any], cursor: int | None, limit: int, **how: Any
) -> dict[str, Any]:
    """The controller may drop some jobs from a page after cutting it, so it is topped up."""
    found: list[Any] = []
    for _ in range(_MOST_FETCHES):
        more = visitor.ask("jobs", select=select, cursor=cursor, limit=limit, **how)
        found, cursor = found + more["jobs"], more["next"]
        if cursor is None or len(found) >= limit:
            break
    return {"jobs": found[:limit], "next": found[limit - 1]["id"] if found[limit:] else cursor}


def act(visitor: Visitor, action: str, job: str, **fields: Any) -> Any:
    """The job as it is afterwards."""
    visitor.ask("show", job=job)  # which refuses anything but the name of one job or task
    if errors := visitor.ask(action, select={"ids": [job]}, **fields)["errors"]:
        raise frames.error_from(errors[0])
    return visitor.ask("show", job=job)
