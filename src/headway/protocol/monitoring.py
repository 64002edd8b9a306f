"""What dashboards ask of the controller. The cost of none grows with the number of waiting jobs."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

_Short = Annotated[str, Meta(max_length=256)]


class _Request(Struct, frozen=True, tag_field="op", gc=False):
    pass


class Summary(_Request, frozen=True, tag="summary"):
    """Result: {"now", "since", "jobs": counts by state, "nodes": likewise, "booked", "capacity",
    "histograms", "history": [[time, shares of CPUs, GPUs and memory booked, running, pending]],
    "running": [views of the latest to start], "waiting": [views of the first submitted],
    "ended": [views of the last to end]}.

    Ended jobs, histograms and history count from `since`, when the controller loaded its state.
    """

    span: Literal["hour", "day", "week"] | None = None  # of the history
    listed: Annotated[int, Meta(ge=0, le=200)] = 0  # of running, of waiting and of ended jobs


class Occupancy(_Request, frozen=True, tag="occupancy"):
    """A page of nodes. Result: {"total", "nodes": [views, each with the "holders" of its CPUs]}."""

    names: Annotated[tuple[_Short, ...], Meta(max_length=200)] = ()  # by default, all
    containing: _Short = ""  # in the name
    closed: bool = False  # only those that take no jobs
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 200


class Events(_Request, frozen=True, tag="events"):
    """Jobs' changes of state. Result: {"events", "cursor", "missed": whether some were lost}.

    Without a cursor there are no events, only the cursor for those to come.
    """

    cursor: _Short | None = None
    patience: Annotated[float, Meta(ge=0, le=60)] = 20


MonitoringRequest = Summary | Occupancy | Events
