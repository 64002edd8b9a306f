"""Requests of `headway.Executor` and of its workers. To the controller, pickles are only bytes."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from headway.model import limits

Number = Annotated[int, Meta(ge=0, le=limits.AMOUNT)]
Numbers = Annotated[tuple[Number, ...], Meta(max_length=limits.CALLS)]
Pickle = Annotated[bytes, Meta(max_length=limits.PICKLE_BYTES)]

# value, error: a pickle.  lost: JSON with a "code", a "message" and perhaps an "exit_code".
Outcome = Literal["value", "error", "lost", "cancelled"]


class _Request(Struct, frozen=True, tag_field="op", gc=False):
    pass


class Call(_Request, frozen=True, tag="call"):
    """One function, once for each of the arguments. Result: {"first": the first call's number}."""

    executor: Number
    pool: Number
    function: Pickle
    arguments: Annotated[tuple[Pickle, ...], Meta(min_length=1, max_length=10_000)]
    after: dict[Number, Numbers] = {}  # by place among the arguments: the calls that it needs


class Work(_Request, frozen=True, tag="work"):
    """A worker gives its results, gives back the calls that it has not begun, and gets others.

    Result: {"calls": [[number, function, arguments, after]], "function", "inputs"}; no calls if
    it is to exit. `serial` rises by one each time, so that a repeat gets the same calls.
    """

    job: Number
    attempt: Number
    serial: Number
    results: tuple[tuple[Number, Outcome, Pickle], ...] = ()
    most: Annotated[int, Meta(ge=1, le=1000)] = 1
    known: Number | None = None  # the function that it has


class Collect(_Request, frozen=True, tag="collect"):
    """Result: {"calls": how many there are, "results": [[number, outcome, data]]}."""

    executor: Number
    seen: Number = 0  # how many results the caller has had; they keep their order
    patience: Annotated[float, Meta(ge=0, le=60)] = 20


class CancelCalls(_Request, frozen=True, tag="cancel-calls"):
    """Result: {"cancelled": those of them that no worker had}."""

    executor: Number
    numbers: Numbers


class Discard(_Request, frozen=True, tag="discard"):
    """Forget an executor with its calls and results, and stop its workers."""

    executor: Number


class ListExecutors(_Request, frozen=True, tag="executors"):
    """Result: {"executors": [views]}. An operator gets everybody's."""


CallRequest = Call | Work | Collect | CancelCalls | Discard | ListExecutors
