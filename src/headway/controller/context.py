"""What a handler has to work with: who is asking, what they may do, and a way to wait."""

import grp
import os
import pwd
from collections.abc import Callable, Sequence

from headway.cluster.state import Held
from headway.controller.state import PersistentState
from headway.model.errors import Forbidden
from headway.model.jobs import Job


class Later(Exception):
    """Raised by a handler, to be run again once `ready()` or once `seconds` have passed.

    The second time, `Context.patient` is false if the time has run out.
    """

    def __init__(self, ready: Callable[[], bool], seconds: float, recalls: bool = False) -> None:
        self.ready = ready
        self.seconds = seconds
        self.recalls = recalls  # nothing is sent ahead meanwhile


class Caller:
    """A user on one connection, named by the kernel or vouched for by a node."""

    def __init__(self, user: str) -> None:
        self.user = user
        self.renewed: list[Held] = []


class Context:
    """One request's user, with the state that it may read or change."""

    def __init__(self, state: PersistentState, caller: Caller, user: str, patient: bool) -> None:
        self.state = state
        self.cluster = state.cluster
        self.caller = caller
        self.user = user  # the caller's, or that of the token which the caller has shown
        self.patient = patient

    @property
    def is_operator(self) -> bool:
        operators = self.cluster.config.cluster.operators
        return self.user in (self.state.settings.owner, "root") or self.user in operators

    def groups(self, user: str) -> Sequence[str]:
        """Looked up here, never taken from a request, and remembered for a minute."""
        known = _GROUPS.get(user)
        if known is None or abs(self.cluster.now - known[0]) > 60:
            known = _GROUPS[user] = (self.cluster.now, _look_up_groups(user))
        return known[1]

    def may_change(self, job: Job) -> bool:
        if job.user == self.user or self.is_operator:
            return True
        return self.cluster.scheduler.may_administer(self.user, self.groups(self.user), job.queue)

    def check_may_change(self, job: Job) -> None:
        if not self.may_change(job):
            raise _not_yours(job, "Only they or an operator can change it.")

    def check_owns(self, job: Job) -> None:
        """For whatever acts as the job's user, or shows their files. Operators are no exception."""
        if job.user != self.user:
            raise _not_yours(job, "Only they can do this.")

    def check_operator(self, what: str) -> None:
        if not self.is_operator:
            hint = "Operators are named under [cluster] in headway.toml."
            raise Forbidden(f"Only an operator can {what}.", hint, "not-operator")


_GROUPS: dict[str, tuple[float, tuple[str, ...]]] = {}


def _look_up_groups(user: str) -> tuple[str, ...]:
    """The primary group first."""
    try:
        primary = pwd.getpwnam(user).pw_gid
    except KeyError:
        return ()
    names = []
    for gid in dict.fromkeys([primary, *os.getgrouplist(user, primary)]):
        try:
            names.append(grp.getgrgid(gid).gr_name)
        except KeyError:
            names.append(str(gid))
    return tuple(names)


def _not_yours(job: Job, hint: str) -> Forbidden:
    return Forbidden(f"Job {job.label} belongs to {job.user}.", hint, "not-owner")
