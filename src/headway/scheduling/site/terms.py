"""Who may use which project and service class, and on what terms."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from headway.model import units
from headway.model.errors import Forbidden, Refused, did_you_mean
from headway.model.jobs import Shape
from headway.model.policy import NORMAL, Amounts, ClassConfig, MemberConfig, Policy, Quota

_PLAIN = ClassConfig()


class Limit(NamedTuple):
    """On all the jobs that share its title."""

    title: str
    code: str
    quota: Quota


def is_used(policy: Policy) -> bool:
    return bool(policy.classes or policy.projects or policy.accounting.require_project)


def is_listed(entries: Sequence[str], user: str, groups: Sequence[str]) -> bool:
    return "*" in entries or user in entries or any(f"@{group}" in entries for group in groups)


def class_of(policy: Policy, shape: Shape) -> ClassConfig:
    return policy.classes.get(shape.service_class or NORMAL, _PLAIN)


def coordinates(policy: Policy, user: str, groups: Sequence[str], project: str) -> bool:
    lists = (policy.projects[name].coordinators for name in policy.lineage(project))
    return any(is_listed(each, user, groups) for each in lists)


def member(policy: Policy, project: str, user: str) -> MemberConfig:
    """A user's terms in a project: their own, else the project's, else those from further up."""
    found = MemberConfig()
    for name in reversed(policy.lineage(project)):
        each = policy.projects[name]
        found = _overlaid(found, each.each_user, each)
    if project in policy.projects and (own := policy.projects[project].users.get(user)):
        found = _overlaid(found, own, own)
    return found


def _overlaid(base: MemberConfig, quota: Quota, terms: MemberConfig) -> MemberConfig:
    return MemberConfig(
        max=base.max | quota.max,
        max_running=base.max_running if quota.max_running is None else quota.max_running,
        max_jobs=base.max_jobs if quota.max_jobs is None else quota.max_jobs,
        max_per_job=base.max_per_job | terms.max_per_job,
        max_time=terms.max_time or base.max_time,
        classes=base.classes if terms.classes is None else terms.classes,
        default_class=terms.default_class or base.default_class,
    )


def classes_of(policy: Policy, terms: MemberConfig, user: str, groups: Sequence[str]) -> list[str]:
    """Those that the user may use on these terms, the default first."""
    known = {NORMAL: _PLAIN} | policy.classes
    if terms.classes is None:
        found = [name for name, each in known.items() if is_listed(each.users, user, groups)]
    else:
        found = list(terms.classes)
    usual = policy.accounting.default_class
    return sorted(found, key=lambda name: (name != terms.default_class, name != usual))


def limits(policy: Policy, user: str, project: str, service_class: str) -> Iterator[Limit]:
    name = service_class or NORMAL
    if config := policy.classes.get(name):
        yield Limit(f"user {user} in class {name}", "class-limit", config.each_user)
        if project:
            yield Limit(f"project {project} in class {name}", "class-limit", config.each_project)
        yield Limit(f"class {name}", "class-limit", config)
    if project in policy.projects:
        own = member(policy, project, user)
        yield Limit(f"user {user} in project {project}", "project-limit", own)
        for each in policy.lineage(project):
            yield Limit(f"project {each}", "project-limit", policy.projects[each])


class Granted(NamedTuple):
    """What follows from a user, a project and a class, whatever else the job asks for."""

    project: str
    service_class: str
    queue: str  # the project's, if it has one
    max_times: list[tuple[float, str]]  # with whose they are, shortest first
    max_per_job: list[tuple[Amounts, str]]


class Entitlements:
    """Settles the project and the class of each new job."""

    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.is_used = is_used(policy)
        queues = {policy.queue_of(name): name for name in policy.projects}
        self._owners = {queue: name for queue, name in queues.items() if queue in policy.queues}
        self._listing: dict[str, list[tuple[int, str]]] = {}  # by a user, "@group" or "*"
        for place, (name, project) in enumerate(policy.projects.items()):
            for entry in project.members:
                self._listing.setdefault(entry, []).append((place, name))
        self._granted: dict[tuple[str, tuple[str, ...], str, str], Granted] = {}

    def projects_of(self, user: str, groups: Sequence[str]) -> list[str]:
        """Those in which the user may run jobs: the default first, then those that name them."""
        listing, users = self._listing, self.policy.users
        wider = (
            each for entry in ("*", *(f"@{g}" for g in groups)) for each in listing.get(entry, ())
        )
        found = dict.fromkeys(name for _, name in (*listing.get(user, ()), *sorted(wider)))
        chosen = users[user].project if user in users else ""
        return sorted(found, key=lambda name: name != chosen)

    def grant(self, user: str, groups: Sequence[str], shape: Shape) -> Granted:
        key = user, tuple(groups), shape.project, shape.service_class
        if (granted := self._granted.get(key)) is None:
            granted = self._granted[key] = self._grant(*key)
        return granted

    def _grant(self, user: str, groups: Sequence[str], project: str, name: str) -> Granted:
        policy = self.policy
        project = self._project(user, groups, project)
        terms = member(policy, project, user)
        allowed = classes_of(policy, terms, user, groups)
        name = name or next(iter(allowed), NORMAL)
        if name != NORMAL and name not in policy.classes:
            hint = did_you_mean(name[:128], [NORMAL, *policy.classes])
            raise Refused(f"There is no service class {name[:60]!r}.", hint, "unknown-class")
        if name not in allowed:
            where = f" in project {project}" if project else ""
            hint = f"Open to them: {', '.join(allowed) or 'none'}."
            raise Forbidden(f"{user} may not use class {name}{where}.", hint, "class-forbidden")
        config = policy.classes.get(name, _PLAIN)
        both = (config, f"class {name}"), (terms, f"project {project}")
        queue = policy.queue_of(project)
        return Granted(
            project,
            name if policy.classes else "",
            queue if queue in self._owners else "",
            sorted((float(each.max_time), title) for each, title in both if each.max_time),
            [(each.max_per_job, title) for each, title in both if each.max_per_job],
        )

    def _project(self, user: str, groups: Sequence[str], asked: str) -> str:
        policy = self.policy
        own = self.projects_of(user, groups)
        if asked and asked not in policy.projects:
            hint = did_you_mean(asked[:128], own)
            raise Refused(f"There is no project {asked[:60]!r}.", hint, "unknown-project")
        if asked and asked not in own:
            hint = "One of its coordinators, or an operator, can add them."
            message = f"{user} is not a member of project {asked}."
            raise Forbidden(message, hint, "project-forbidden")
        if not own and policy.accounting.require_project:
            message = f"Every job here needs a project, and {user} is a member of none."
            raise Forbidden(message, "Ask an operator or a coordinator.", "project-forbidden")
        return asked or next(iter(own), "")

    def check_queue(self, granted: Granted, queue: str) -> None:
        """A project's share is for its own jobs."""
        name = queue
        while name and name not in self._owners:
            name = name.rpartition(".")[0]
        if name and self._owners[name] != granted.project:
            message = f"The queue {queue} is for the jobs of project {self._owners[name]}."
            raise Forbidden(message, "Choose the project with --project.", "project-forbidden")


def timed(granted: Granted, shape: Shape, asked: float | None) -> Shape:
    """A completed shape, within the longest time that it may have. `asked` is the job's own."""
    most, whose = granted.max_times[0]
    if (needed := shape.min_time or asked or 0) > most:
        raise Refused(
            f"This job asks for {units.format_duration(needed)}, but {whose} allows at most "
            f"{units.format_duration(most)}.",
            "Ask for less with --time.",
            "over-time-limit",
        )
    return shape if shape.time and shape.time <= most else replace(shape, time=most)
