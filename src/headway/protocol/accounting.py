"""Requests about projects, service classes, budgets, reports and the audit trail."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model.site.amendments import Edit

_Name = Annotated[str, Meta(max_length=256, pattern=r"^[^\x00]*$")]
_Names = Annotated[tuple[_Name, ...], Meta(max_length=10_000)]
_Moment = Annotated[float, Meta(ge=0, le=2**35)]

Dimension = Literal["user", "project", "queue", "class"]
Interval = Literal["day", "week", "month", "quarter", "year"]


class _Request(Struct, frozen=True, tag_field="op", gc=False):
    pass


class Amend(_Request, frozen=True, tag="amend"):
    """Change projects, classes, users' defaults or the operators: all of the edits, or none."""

    edits: Annotated[tuple[Edit, ...], Meta(max_length=200_000)]
    afresh: _Names = ()  # projects whose spending so far is forgiven


class ListProjects(_Request, frozen=True, tag="projects"):
    """Result: {"projects": [views]}, parents first. With `user`, their default comes first."""

    names: _Names = ()
    user: _Name | None = None  # only those that this user is in, or coordinates; "" is the caller


class ListClasses(_Request, frozen=True, tag="classes"):
    """Result: {"classes": [views]}, by falling priority."""


class Report(_Request, frozen=True, tag="report"):
    """Result: {"since", "until", "rows": [figures], "total": figures, "wasteful": [jobs]}."""

    since: _Moment
    until: _Moment | None = None
    by: Annotated[tuple[Dimension, ...], Meta(max_length=4)] = ("user",)
    period: Interval | None = None  # a row for each
    users: _Names = ()
    projects: _Names = ()  # with those beneath them
    queues: _Names = ()
    wasteful: Annotated[int, Meta(ge=0, le=1000)] = 0  # how many jobs to list
    # From the start of `since`'s day until now, in sums that are kept ready. It takes no longer for
    # a long history, but has no `period` and no longest wait.
    by_days: bool = False


class Audit(_Request, frozen=True, tag="audit"):
    """A page, newest first. Result: {"entries": [...], "next": the next page's cursor, or null}."""

    since: _Moment = 0
    until: _Moment | None = None
    user: _Name | None = None
    about: _Name | None = None  # a part of the action, the subject or the detail
    cursor: Annotated[int, Meta(ge=0, le=2**62)] | None = None
    limit: Annotated[int, Meta(ge=1, le=200)] = 200


AccountingRequest = Amend | ListProjects | ListClasses | Report | Audit
