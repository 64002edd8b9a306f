"""Run jobs again with changes: under their ids, or as new jobs."""

from __future__ import annotations

import os
from binascii import a2b_base64

from headway.client import directives, job_options, options, payloads
from headway.client.spec import Caller, JobSpec
from headway.model import indices
from headway.model.errors import Invalid, Refused

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector
    from headway.protocol.typed.views import JobView


def stored_script(connection: Connection, view: JobView) -> bytes:
    script = connection.ask("script", job=view["label"])["script"]
    if script is None:
        raise Refused(f"Job {view['label']} runs a command, and has no script.", code="no-script")
    return a2b_base64(script)


def _on_disk(connection: Connection, view: JobView) -> tuple[bytes, dict[str, Any]]:
    """Its script as it is now, and the options that have been edited in. The view is a raw one."""
    old = stored_script(connection, view)
    first = old.partition(b"\n")[0]
    if not (path := view.get("script")) or not os.path.isfile(path):
        fact = f"{path} is not a file" if path else "its path was not recorded"
        message = f"The script of job {view['label']} cannot be read again, as {fact}."
        raise Refused(message, "Submit it afresh.", "missing-script")
    script = payloads.read_script(path)
    if view["record"]["program"].get("interpreter") and script.partition(b"\n")[0] != first:
        message = f"The first line of {path} is not that of job {view['label']}'s script."
        raise Refused(message, "Submit it afresh.", "bad-script")
    return script, directives.edited(old, script)


def has_changed(view: JobView) -> bool:
    """Whether its script is no longer as on disk. The view is a raw one."""
    from hashlib import sha256

    try:
        path = view.get("script") or ""
        script = payloads.read_script(path) if os.path.isfile(path) else None
    except Invalid:
        return False
    return script is not None and sha256(script).hexdigest() != view["record"]["program"]["script"]


def requeue_fields(given: Mapping[str, Any]) -> dict[str, Any]:
    """For the request."""
    found: Any = {}
    job_options.fill(found, job_options.OF_REQUEUES, given)
    variables = payloads.pack_environment(found.pop("variables", {}))
    return {"changes": found or None, "variables": variables}


def refreshed_fields(
    connection: Connection, views: Sequence[JobView], given: Mapping[str, Any]
) -> dict[str, Any]:
    """For a requeue that takes their script as it is on disk now. The views are raw ones."""
    if len({view.get("script") for view in views}) != 1:
        raise Invalid("--refresh needs jobs that all come from one script.", code="no-script")
    versions = {view["record"]["program"]["script"]: view for view in views}.values()
    written: dict[str, Any] = {}
    for view in versions:
        script, edited = _on_disk(connection, view)
        written |= edited
    for name in sorted(written.keys() - job_options.OF_REQUEUES.keys()):
        flag = job_options.OF_JOBS[name].flag
        message = f"The script now has another {flag}, which a requeue cannot change."
        raise Invalid(message, "`headway resubmit --refresh` can.", "bad-directive")
    return requeue_fields(directives.under(given, written)) | {"script": script}


def moved_limits(connection: Connection, select: Selector, change: str) -> dict[str, float]:
    """For `+5m` or `-5m`, each job's new time limit, by its label."""
    seconds = options.seconds(change[1:]) * (-1 if change[0] == "-" else 1)
    for each in select.get("ids", ()):  # so that a mistyped id is an error
        connection.ask("show", job=str(indices.parse_reference(each)[0]))
    found = {}
    for view in connection.pages(select=select):
        if view["time_limit"] is None:
            raise Refused(f"Job {view['label']} has no time limit to change.", code="no-limit")
        found[view["label"]] = view["time_limit"] + seconds
        if found[view["label"]] <= 0:
            raise Refused(f"That would leave job {view['label']} no time.", code="bad-time")
    return found


def resubmit(connection: Connection, job: str, refresh: bool, given: Mapping[str, Any]) -> int:
    fields = resubmission(connection, job, given, Caller(), refresh)
    return int(connection.ask("resubmit", **fields)["ids"][0])


def resubmission(
    connection: Connection,
    job: str,
    given: Mapping[str, Any],
    caller: Caller,
    refresh: bool = False,
    command: Sequence[str] | None = None,
    script: bytes | None = None,
) -> dict[str, Any]:
    """The request for a job like that one, perhaps with another command or script.

    It takes over all but its dependencies, its hold, and the times that were set for it.
    """
    view: Any = connection.ask("show", job=job, raw=True)
    record, blobs = view["record"], payloads.Blobs()
    if "directory" not in view:
        connection.ask("script", job=job)  # which says whose it is
    if record["rules"].get("attached"):
        raise Refused(f"Job {job} belonged to an attached client.", "Run it again.", "attached")
    program = record["program"]
    base: Any = {key: view[key] for key in ("name", "queue", "priority", "comment")}
    base |= {key: record[key] for key in ("shape", "rules")}
    base["labels"] = [each for each in record["labels"] if not each[0].startswith(".rest.")]
    base["command"] = record["command"] if command is None else list(command)
    if refresh:
        script, edited = _on_disk(connection, view)
        given = directives.under(given, edited)
    base["program"] = program | ({} if script is None else {"script": blobs.key(script)})
    if choices := record.get("choices"):
        base["shape"] = choices[0] | {
            "partition": ",".join(e.get("partition", "") for e in choices)
        }
    if "array" in view:
        cap = view["array"]["cap"]
        base["array"] = view["array"]["indices"] + (f"%{cap}" if cap else "")
    elif view["index"] is not None:
        base["array"] = str(view["index"])
    if given.get("project"):
        base["queue"] = ""
    given = {"chdir": None, **given}
    if program.get("items") or any(given.get(key) for key in job_options.OF_SWEEPS):
        given = _with_items(connection, view, base, dict(given), command is not None)
    spec = JobSpec(
        ["script", *base["command"]] if program["script"] else base["command"] or ["script"],
        **given,
    )
    submission = spec._laid_over(base, caller, blobs)
    variables = payloads.pack_environment(spec._variables)
    return {"job": job, "submission": submission, "variables": variables, "blobs": blobs.by_key()}


def _with_items(
    connection: Connection, view: Any, base: Any, given: dict[str, Any], has_command: bool
) -> dict[str, Any]:
    """New items, paths or commands are checked against each other, as for any sweep."""
    from headway.client.sweeps.stored import Stored

    if not any(given.get(key) for key in job_options.OF_SWEEPS):
        if not has_command and all(given.get(key) is None for key in ("output", "error", "array")):
            return given
        given["each_row"] = Stored(connection, view["label"]).table()
        if given.get("array") is None or str(given["array"]).startswith("%"):
            chosen = indices.to_text(indices.parse(base["array"])[0])
            given["array"] = chosen + given["array"] if given.get("array") else base["array"]
    if not given.get("output_pack") and "array" in base:
        given |= {
            key: given.get(key) or base["program"][key] or None for key in ("output", "error")
        }
    return given | {"chdir": given["chdir"] or base["program"]["directory"]}
