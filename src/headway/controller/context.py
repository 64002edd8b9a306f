"""What a handler has to work with: who is asking, and what they may do."""

from collections.abc import Sequence
from typing import Any

from headway.cluster.state import Held
from headway.controller import groups
from headway.controller.state import PersistentState, unknown
from headway.model.errors import Forbidden, Refused
from headway.model.jobs import Job
from headway.scheduling.site import terms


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
        self.memo: dict[str, Any] = {}  # the same each time that a request is woken

    @property
    def is_operator(self) -> bool:
        operators = self.cluster.config.cluster.operators
        return self.user in (self.state.settings.owner, "root") or self.user in operators

    def groups(self, user: str) -> Sequence[str]:
        """Never taken from a request. This may raise `Later`, so ask before changing anything."""
        return groups.of(user, self.cluster.now)

    def may_change(self, job: Job) -> bool:
        if job.user == self.user or self.is_operator:
            return True
        return self.oversees(job.queue, job.shape.project)

    def oversees(self, queue: str, project: str) -> bool:
        """As an admin of that queue, or a coordinator of that project."""
        scheduler, groups = self.cluster.scheduler, self.groups(self.user)
        return scheduler.may_administer(self.user, groups, queue) or self.coordinates(project)

    def coordinates(self, project: str) -> bool:
        return terms.coordinates(self.cluster.config, self.user, self.groups(self.user), project)

    @property
    def sees_all(self) -> bool:
        return not self.cluster.config.cluster.private_jobs or self.is_operator

    def may_list(self, job: Job) -> bool:
        """Whether the job exists, as far as this user is told."""
        return self.sees_all or self.may_change(job)

    def check_may_change(self, job: Job) -> None:
        if not self.may_change(job):
            raise self._not_yours(job, "Only they or an operator can change it.")

    def check_owns(self, job: Job) -> None:
        """For whatever acts as the job's user, or shows their files. Operators are no exception."""
        if job.user != self.user:
            raise self._not_yours(job, "Only they can do this.")

    def check_operator(self, what: str) -> None:
        if not self.is_operator:
            hint = "Operators are named under [cluster] in headway.toml."
            raise Forbidden(f"Only an operator can {what}.", hint, "not-operator")

    def _not_yours(self, job: Job, hint: str) -> Refused:
        if not self.sees_all:
            return unknown(job.label)
        return Forbidden(f"Job {job.label} belongs to {job.user}.", hint, "not-owner")
