"""Mistakes among service classes and projects, and which changes to them leave jobs as they are."""

import re
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from msgspec.structs import replace

from headway.model.errors import Invalid, did_you_mean
from headway.model.policy import NORMAL, Amounts, BudgetConfig, Policy, ProjectConfig
from headway.scheduling.site import terms

_DEEPEST = 14  # so that a user's queue beneath the project's still has a valid name


def _bad(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-config")


def check(policy: Policy) -> None:
    classes, projects = [*dict.fromkeys([NORMAL, *policy.classes])], list(policy.projects)
    for name in (*classes, *projects):
        if not re.fullmatch(r"\w[\w+@-]{0,63}", name):
            hint = "Use up to 64 letters, digits, dashes and underscores."
            raise _bad(f"{name[:70]!r} cannot be the name of a class or a project.", hint)
    for key, name in _classes_named(policy):
        if name not in classes:
            raise _bad(f"{key}: there is no class {name[:64]!r}.", did_you_mean(name[:64], classes))
    named = [(f"projects.{name}.parent", each.parent) for name, each in policy.projects.items()]
    named += [(f"users.{name}.project", each.project) for name, each in policy.users.items()]
    for key, name in named:
        if name and name not in policy.projects:
            hint = did_you_mean(name[:64], projects)
            raise _bad(f"{key}: there is no project {name[:64]!r}.", hint)
    for name in projects:
        lineage = policy.lineage(name)
        if policy.projects[lineage[-1]].parent:
            raise _bad(f"The parents of project {name} go round in a circle.")
        if len(lineage) > _DEEPEST:
            raise _bad(f"Project {name} lies more than {_DEEPEST} deep.")
    try:
        TopologicalSorter({name: each.preempts for name, each in policy.classes.items()}).prepare()
    except CycleError as error:
        circle = ", ".join(dict.fromkeys(error.args[1]))
        raise _bad(f"These classes would preempt each other for ever: {circle}.") from None


def _classes_named(policy: Policy) -> Iterator[tuple[str, str]]:
    yield "accounting.default_class", policy.accounting.default_class
    for name, config in policy.classes.items():
        yield from ((f"classes.{name}.preempts", each) for each in config.preempts)
    for name, project in policy.projects.items():
        members = {f"projects.{name}.users.{user}": each for user, each in project.users.items()}
        for key, each in {f"projects.{name}": project, **members}.items():
            yield from ((f"{key}.classes", word) for word in each.classes or ())
            if each.default_class:
                yield f"{key}.default_class", each.default_class


def amounts(policy: Policy) -> Iterator[tuple[str, Amounts]]:
    """Every table of amounts, with its key."""
    for name, config in policy.classes.items():
        yield f"classes.{name}.max", config.max
        yield f"classes.{name}.max_per_job", config.max_per_job
        yield f"classes.{name}.each_user.max", config.each_user.max
        yield f"classes.{name}.each_project.max", config.each_project.max
    for name, project in policy.projects.items():
        yield f"projects.{name}.each_user.max", project.each_user.max
        members = {f"projects.{name}.users.{user}": each for user, each in project.users.items()}
        for key, each in {f"projects.{name}": project, **members}.items():
            yield f"{key}.max", each.max
            yield f"{key}.max_per_job", each.max_per_job


def only_new_jobs_differ(old: Policy, new: Policy) -> bool:
    """Whether the jobs that wait and run keep their gates and places, as when a member joins."""
    if not (terms.is_used(old) and terms.is_used(new)):
        return False
    kept = [name for name in old.projects if name in new.projects]
    return _bearing(old, kept) == _bearing(new, kept)


def _bearing(policy: Policy, projects: list[str]) -> object:
    users = {name: replace(each, project="") for name, each in policy.users.items()}
    return replace(
        policy,
        users={name: each for name, each in users.items() if each != type(each)()},
        classes={name: replace(c, description="", users=()) for name, c in policy.classes.items()},
        projects={name: _bearing_of(policy.projects[name]) for name in projects},
    )


def _bearing_of(project: ProjectConfig) -> ProjectConfig:
    budget = BudgetConfig(units=1 if project.budget.amounts else None)
    return replace(project, description="", members=(), coordinators=(), budget=budget)
