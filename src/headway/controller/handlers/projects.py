"""Requests about projects, service classes and budgets."""

from headway.controller.context import Context
from headway.controller.site import amending
from headway.controller.views.jobs import View
from headway.model import config
from headway.model.errors import NotFound, did_you_mean
from headway.model.policy import MEASURES, NORMAL, ClassConfig
from headway.model.site.spending import HOUR
from headway.protocol.accounting import Amend, ListClasses, ListProjects
from headway.scheduling.site import terms


def amend(context: Context, request: Amend) -> object:
    cluster = context.cluster
    if request.afresh:
        context.check_operator("forgive what a project has spent")
        _check_known(context, request.afresh)
    amending.amend(context, request.edits)
    for name in request.afresh:
        spending = cluster.out.spending[name] = cluster.scheduler.budgets.balances[name].spending
        spending.reset()
        cluster.scheduler.budgets.risen[name] = None
        cluster.scheduler.note_balances()
        context.state.audit(context.user, "reset-spending", f"project {name}")
    return {}


def _check_known(context: Context, names: tuple[str, ...]) -> None:
    for name in names:
        if name not in (projects := context.cluster.config.projects):
            hint = did_you_mean(name, list(projects))
            raise NotFound(f"There is no project {name!r}.", hint, "unknown-project")


def list_projects(context: Context, request: ListProjects) -> object:
    """With private jobs, users see the projects that they are in or coordinate, and those above."""
    policy, user = context.cluster.config, request.user or context.user
    _check_known(context, request.names)
    names = sorted(request.names or policy.projects, key=lambda name: policy.lineage(name)[::-1])
    groups = context.groups(user)
    own = context.cluster.scheduler.projects_of(user, groups)
    if request.user is not None:
        theirs = _concerning(context, user)
        names = sorted(filter(theirs.__contains__, names), key=lambda name: [name] != own[:1])
    if not context.sees_all:
        names = list(filter(_concerning(context, context.user).__contains__, names))
    views = []
    for name in names:
        classes = terms.classes_of(policy, terms.member(policy, name, user), user, groups)
        views.append(_view(context, name) | {"default": [name] == own[:1], "classes": classes})
    return {"projects": views}


def _concerning(context: Context, user: str) -> set[str]:
    policy, groups = context.cluster.config, context.groups(user)
    own = context.cluster.scheduler.projects_of(user, groups)
    own += (name for name in policy.projects if terms.coordinates(policy, user, groups, name))
    return {each for name in own for each in policy.lineage(name)}


def _view(context: Context, name: str) -> View:
    project = context.cluster.config.projects[name]
    balance = context.cluster.scheduler.budgets.balances[name]
    start, end = balance.bounds()
    return {
        "name": name,
        "parent": project.parent or None,
        "description": project.description,
        "members": project.members,
        "coordinators": project.coordinators,
        "period": balance.period,
        "period_start": start,
        "period_end": end,
        "spent": {each: balance.spent(place) / HOUR for place, each in enumerate(MEASURES)},
        "budgets": [
            {
                "measure": MEASURES[measure],
                "amount": cap / HOUR,
                "spent": balance.spent(measure) / HOUR,
                "kept": balance.kept[measure] / HOUR,
                "left": balance.left(measure) / HOUR,
            }
            for measure, cap in balance.caps.items()
        ],
        "settings": config.as_tables(project),
    }


def list_classes(context: Context, request: ListClasses) -> object:
    classes = {NORMAL: ClassConfig()} | context.cluster.config.classes
    views = [
        {
            "name": name,
            "priority": each.priority,
            "charge": each.charge,
            "preempts": each.preempts,
            "settings": config.as_tables(each),
        }
        for name, each in sorted(classes.items(), key=lambda pair: -pair[1].priority)
    ]
    return {"classes": views}
