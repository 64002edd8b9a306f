"""The filters that choose jobs, as the commands, Python and REST take them."""

from __future__ import annotations

import time

from headway.client import options
from headway.model.errors import Invalid, did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from headway.client.wire import Connection
    from headway.protocol.typed.drafts import Selector
    from headway.protocol.typed.views import JobView

LIVE = ("pending", "running", "suspended")
FAILED = ("failed", "timeout", "out_of_memory", "node_failed")
STATES = (*LIVE, "completed", "cancelled", *FAILED)


def selector(
    ids: Any = (),
    users: Any = (),
    names: Any = (),
    states: Any = (),
    queues: Any = (),
    partitions: Any = (),
    nodes: Any = (),
    failed: bool = False,
    search: str | None = None,
) -> Selector:
    wanted = [each.strip() for text in options.several(states) for each in text.split(",")]
    for state in (each for each in wanted if each not in STATES):
        raise Invalid(
            f"There is no state {state[:40]!r}.", did_you_mean(state, STATES), "bad-state"
        )
    names = options.several(names)
    values: Any = {
        "ids": [options.reference(each) for each in options.several(ids)],
        "users": options.several(users),
        "patterns" if any("*" in each or "?" in each for each in names) else "names": names,
        "states": [*wanted, *FAILED] if failed else wanted,
        "queues": options.several(queues),
        "partitions": options.several(partitions),
        "nodes": options.hosts(nodes),
        "containing": search,
    }
    select: Any = {key: value for key, value in values.items() if value}
    return select  # type: ignore[no-any-return]


def past(when: Any) -> float:
    """So long ago, as in `7d`, or a moment."""
    if isinstance(when, str) and "-" not in when:
        return max(0, time.time() - options.seconds(when))
    return max(0, options.moment(when))


def ended_since(select: Selector, everything: bool, since: Any, until: Any) -> float | None:
    """None if ended jobs are not asked for."""
    if since is not None:
        return past(since)
    asks = everything or until is not None or set(select.get("states", ())).difference(LIVE)
    return 0 if asks else None


def listed(
    connection: Connection, select: Selector, since: float | None, until: Any, tasks: bool
) -> Iterator[JobView]:
    last = None if until is None else past(until)
    views = connection.pages(select=select, ended_since=since, tasks=tasks)
    return views if last is None else (view for view in views if view["submitted_at"] <= last)
