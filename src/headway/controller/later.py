"""How a handler waits, without holding up anybody else."""

from collections.abc import Callable


class Later(Exception):
    """Raised by a handler, to be run again once `ready()` or once `seconds` have passed.

    The second time, `Context.patient` is false if the time has run out.
    """

    def __init__(
        self, ready: Callable[[], bool], seconds: float, recalls: bool = False, free: bool = False
    ) -> None:
        self.ready = ready
        self.seconds = seconds
        self.recalls = recalls  # nothing is prefetched meanwhile
        self.free = free  # it uses up none of the request's patience
