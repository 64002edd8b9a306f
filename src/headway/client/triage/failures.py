"""An array's failed tasks, grouped by what ended them and by the last line that they wrote."""

from __future__ import annotations

import os
import re
from itertools import islice

from headway.client import logs
from headway.client.triage.filters import FAILED
from headway.model import templates
from headway.model.errors import HeadwayError, Unreachable
from headway.model.sweeps import items

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from headway.client.wire import Connection
    from headway.protocol.typed.failures import Failures
    from headway.protocol.typed.views import JobView

MOST_TASKS = 10_000
_MOST_READ = 200  # tasks whose output is looked at
_LAST_BYTES = 512


def grouped(connection: Connection, array: JobView) -> list[Failures]:
    """The largest group first. Only its user can read a job's output."""
    if not any(array.get("tasks", {}).get(state) for state in FAILED):
        return []
    select = {"ids": [array["label"]], "states": FAILED}
    views = connection.pages(select=select, tasks=True, raw=True)
    tasks = islice((each for each in views if each["array_id"] is not None), MOST_TASKS)
    groups: dict[object, Failures] = {}
    silent: set[str] = set()
    for place, task in enumerate(sorted(tasks, key=lambda each: each["index"] or 0)):
        line = _last_line(connection, task, silent) if place < _MOST_READ else None
        message = _general(task["message"], task)
        # Messages about memory differ by what each task had reached.
        key = task["state"], task["cause"] == "out-of-memory" or message, line
        first: Failures = {
            "state": task["state"],
            "message": message,
            "last_line": line,
            "tasks": [],
            "items": [],
        }
        group = groups.setdefault(key, first)
        group["tasks"].append(task["label"])
        group["items"] += [] if task["item"] is None else [task["item"]]
    return sorted(groups.values(), key=lambda group: -len(group["tasks"]))


def _general(text: str, task: JobView) -> str:
    """With the task's own item as a placeholder, so that like errors are equal."""
    item = task["item"] or ""
    for value, name in (
        (item, "item"),
        (os.path.basename(item), "item"),
        (items.stem(item), "stem"),
    ):
        if value:
            text = re.sub(rf"(?<![\w{{]){re.escape(value)}(?!\w)", f"{{{name}}}", text)
    return text


def _last_line(connection: Connection, task: JobView, silent: set[str]) -> str | None:
    """Of its errors, if it has a file for those. None if that cannot be known."""
    program = task["record"]["program"]
    for log in sorted(task["logs"], key=lambda log: log["stream"] != "error")[:2]:
        template = program["error"] if log["stream"] == "error" else program["output"]
        is_shared = templates.emptied(template.replace("{unique}", ""), True, False) == "never"
        if log["node"] in silent or (is_shared and not program["pack"]):
            return None
        try:
            text = logs.tail(connection, task["id"], log, _LAST_BYTES, latest=True)
        except HeadwayError as error:
            silent.update([log["node"]] if isinstance(error, Unreachable) else [])
            return None
        if text.strip():
            return _general(text.strip().rpartition("\n")[2].strip(), task)[:300]
    return "" if task["logs"] else None


def lines(array: JobView, groups: list[Failures]) -> Iterator[str]:
    """For people. They are yet to be made printable."""
    for group in groups[:10]:
        yield f"{len(group['tasks']):,} {group['state']}: {group['message']}"
        if group["last_line"]:
            yield f"    > {group['last_line']}"
        named = [
            f"{item} ({task})" for item, task in zip(group["items"], group["tasks"], strict=False)
        ]
        named = named or group["tasks"]
        more = f" and {len(named) - 5:,} more" if named[5:] else ""
        yield f"    {', '.join(named[:5])}{more}"
    total = sum(array["tasks"].get(state, 0) for state in FAILED)
    if (rest := total - sum(len(group["tasks"]) for group in groups[:10])) > 0:
        yield f"{rest:,} more; `headway jobs {array['label']} --tasks --failed` lists all."
