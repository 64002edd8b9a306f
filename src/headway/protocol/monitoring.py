"""What dashboards ask of the controller. The cost of none grows with the number of waiting jobs."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model import limits
from headway.model.jobs import State

_Short = Annotated[str, Meta(max_length=256)]
_Text = Annotated[str, Meta(max_length=limits.TEXT_LENGTH, pattern=r"^[^\x00]*$")]
_Texts = Annotated[tuple[_Text, ...], Meta(max_length=100)]
_Number = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]

Order = Literal["id", "name", "state", "user", "queue", "time", "ended"]


class _Request(Struct, frozen=True, tag_field="op", gc=False):
    pass


class Summary(_Request, frozen=True, tag="summary"):
    """Result: {"now", "since", "jobs": counts by state, "nodes": likewise, "booked", "capacity",
    "histograms", "history": [[time, shares of CPUs, GPUs and memory booked, running, pending]],
    "running": [views of the latest to start], "waiting": [views of the next in line],
    "ended": [views of the last to end]}.

    Ended jobs and histograms count from `since`, when the controller loaded its state.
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


class FindJobs(_Request, frozen=True, tag="find"):
    """A page of the jobs and arrays, ended or not, that match every filter that is given.

    Result: {"jobs": [views], "total", "up_to": the last id that was looked at}.
    """

    containing: _Text = ""  # in the name, in any letter case
    users: _Texts = ()
    queues: _Texts = ()
    partitions: _Texts = ()
    states: tuple[State, ...] = ()
    order: Order = "id"
    falling: bool = False
    up_to: _Number | None = None  # of an earlier page, so that new jobs do not shift this one
    offset: _Number = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 200


class ListTasks(_Request, frozen=True, tag="tasks"):
    """A page of an array's tasks by index, with or without a record. Result: {"jobs", "total"}."""

    job: _Text
    states: tuple[State, ...] = ()
    offset: _Number = 0
    limit: Annotated[int, Meta(ge=1, le=200)] = 200


class TaskStates(_Request, frozen=True, tag="task-states"):
    """Likewise, but only this of each. Result: {"tasks": [[index, state]], "total"}."""

    job: _Text
    offset: _Number = 0
    limit: Annotated[int, Meta(ge=1, le=2000)] = 1000


class ShowUse(_Request, frozen=True, tag="use"):
    """What an attempt has used over its run. Result: {"attempt", "samples", "average_cpus"}."""

    job: _Text
    attempt: Annotated[int, Meta(ge=1, le=limits.AMOUNT)] | None = None  # by default the latest


class ListLogs(_Request, frozen=True, tag="log-files"):
    """Result: {"id", "label", "files": those of every attempt, each with its part of the file}."""

    job: _Text


MonitoringRequest = (
    Summary | Occupancy | Events | FindJobs | ListTasks | TaskStates | ShowUse | ListLogs
)
