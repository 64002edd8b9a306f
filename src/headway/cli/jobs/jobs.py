"""`jobs`."""

from __future__ import annotations

import time
from itertools import chain, islice

from headway.cli import output, plain
from headway.cli.jobs.selection import filter_parameters, selector
from headway.client.triage import filters
from headway.client.triage.filters import LIVE
from headway.model import hostlist, indices
from headway.model.errors import Invalid, did_you_mean
from headway.model.units import format_duration, format_size

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.views import JobView, RunView

_ALWAYS = ("id", "name", "user", "state", "time", "cpus", "nodes", "note")
_SAMPLED = 1000  # jobs by which the further columns are chosen


def _seconds(view: RunView) -> float | None:
    if view["started_at"] is None:
        return None
    return max(
        0, (view["ended_at"] or time.time()) - view["started_at"] - view["suspended_seconds"]
    )


def _left(view: JobView) -> float | None:
    if view["state"] not in LIVE[1:] or not view["time_limit"] or "tasks" in view:
        return None
    return max(0, view["time_limit"] - (_seconds(view) or 0))


def _stamp(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))


def _key(name: str) -> Callable[[Any], Any]:
    return lambda view: view[name]


# For each column, its value, by which it sorts, and how that is written. None is left empty.
_COLUMNS: dict[str, tuple[Callable[[JobView], Any], Callable[[Any], str]]] = {
    "id": (
        lambda view: (view["array_id"] or view["id"], view["index"] or 0, view["label"]),
        lambda id: id[2],
    ),
    **{name: (_key(name), str) for name in ("name", "item", "user", "state")},
    "time": (_seconds, format_duration),
    "left": (_left, format_duration),
    "cpus": (_key("cpus"), str),
    "gpus": (lambda view: view["gpus"] or None, "{:g}".format),
    "memory": (lambda view: view["memory"] or None, format_size),
    "nodes": (_key("nodes"), hostlist.fold),
    "ended": (_key("ended_at"), _stamp),
    "note": (lambda view: note(view), str),
    **{name: (_key(name), str) for name in ("queue", "partition", "project", "priority")},
    "limit": (_key("time_limit"), format_duration),
    "peak": (lambda view: view["peak_memory"] or None, format_size),
    "exit": (_key("exit_code"), str),
    "submitted": (_key("submitted_at"), _stamp),
    "started": (_key("started_at"), _stamp),
}
_IF_ANY = ("item", "left", "gpus", "memory", "ended")


@plain.command(
    plain.Parameter("--all", "everything", is_flag=True, help="Also the jobs that have ended."),
    plain.Parameter(
        "--since", metavar="TIME|DATE", help="Also those that ended since, as in 2h or 2030-01-31."
    ),
    plain.Parameter("--until", metavar="TIME|DATE", help="Only those submitted by then."),
    plain.Parameter("--tasks", is_flag=True, help="List each task of an array."),
    plain.Parameter("--columns", metavar="NAME,...", help=f"Of {', '.join(_COLUMNS)}."),
    plain.Parameter("--sort", metavar="NAME,...", help="By these columns; -time: longest first."),
    output.json_option,
    *filter_parameters(),
)
def jobs(
    everything: bool,
    since: str | None,
    until: str | None,
    tasks: bool,
    columns: str | None,
    sort: str | None,
    as_json: bool,
    **given: Any,
) -> None:
    """List the jobs that are waiting or running."""
    connection, select = output.connection(), selector(given)
    shown, order = _named(columns, ""), _named(sort, "-")
    ended_since = filters.ended_since(select, everything, since or None, until)
    for reference in select.get("ids", ())[:100]:  # so that a mistyped id is an error
        connection.ask("show", job=str(indices.parse_reference(reference)[0]))
    views = filters.listed(connection, select, ended_since, until, tasks)
    if tasks:
        views = _unfolded(connection, views, select.get("states", ()))
    for name in reversed(order):
        views = _sorted(list(views), _COLUMNS[name.lstrip("-")][0], name.startswith("-"))
    if as_json:
        output.print_json_list(views)
        return
    first = list(islice(views, _SAMPLED))
    shown = shown or [
        name
        for name, (value, _) in _COLUMNS.items()
        if name in _ALWAYS or (name in _IF_ANY and any(value(each) is not None for each in first))
    ]
    empty = "No jobs." if ended_since is not None else "No jobs are waiting or running."
    rows = (job_row(view, shown) for view in chain(first, views))
    output.print_table([name.upper() for name in shown], rows, empty)


def _named(text: str | None, sign: str) -> list[str]:
    names = [each.strip().lower() for each in text.split(",")] if text else []
    for name in (each for each in names if each.removeprefix(sign) not in _COLUMNS):
        hint = did_you_mean(name, list(_COLUMNS))
        raise Invalid(f"There is no column {name[:40]!r}.", hint, "bad-column")
    return names


def _sorted(views: list[JobView], value: Callable[[JobView], Any], down: bool) -> Iterator[JobView]:
    """Those without a value come last."""
    known = sorted((view for view in views if value(view) is not None), key=value, reverse=down)
    return chain(known, [view for view in views if value(view) is None])


def _unfolded(
    connection: Connection, views: Iterator[JobView], states: Sequence[str]
) -> Iterator[JobView]:
    """In place of each array, those of its tasks that have no record of their own."""
    for view in views:
        if "array" not in view:
            yield view
            continue
        shared: Any = {key: value for key, value in view.items() if key not in ("array", "tasks")}
        shared |= {"array_id": view["id"], "started_at": None, "exit_code": None}
        array, stored = view["array"], None
        if array["has_items"] and (array["waiting"] or array["dropped"]):
            from headway.client.sweeps.stored import Stored

            stored = Stored(connection, view["label"])
        for tasks, state in ((array["waiting"], "pending"), (array["dropped"], "cancelled")):
            if tasks and (state in states or not states):
                reason = view["reason"] if state == "pending" else None
                for index in indices.members(indices.parse(tasks)[0]):
                    label = f"{view['id']}_{index}"
                    yield shared | {
                        "label": label,
                        "index": index,
                        "item": stored and stored.label(index),
                        "state": state,
                        "reason": reason,
                    }


def job_row(view: JobView, columns: Sequence[str] = _ALWAYS) -> tuple[object, ...]:
    cells = ((_COLUMNS[name][0](view), _COLUMNS[name][1]) for name in columns)
    return tuple(["" if value is None else written(value) for value, written in cells])


def elapsed(view: RunView) -> str:
    return "" if (seconds := _seconds(view)) is None else format_duration(seconds)


def note(view: JobView) -> str:
    notes = [tally(view["tasks"])] if "tasks" in view else []
    notes += ["stopping"] if view["stopping"] else []
    notes += [f"{e['node']} silent since {_stamp(e['since'])}" for e in view["silent_nodes"][:1]]
    notes.append(view["reason"] or ("" if view["state"] == "completed" else view["message"]))
    notes += [view["comment"], *list(dict.fromkeys(view["comments"].values()))[:4]]
    return "; ".join(filter(None, notes))


def tally(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {state}" for state, count in counts.items())
