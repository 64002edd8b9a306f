"""Mistakes in a policy that no single key shows, and changes of policy that would strand a job."""

from headway.model.errors import Invalid, Refused, did_you_mean
from headway.model.policy import Amounts, Policy
from headway.scheduling.backfill.registry import BACKFILL_RULES
from headway.scheduling.order.registry import ORDERS
from headway.scheduling.placement.registry import HOST_SELECTIONS
from headway.scheduling.queues import access
from headway.scheduling.queues.queue import is_parent
from headway.scheduling.queues.sharing import SHARING_ORDERS
from headway.scheduling.resources.amounts import resolve
from headway.scheduling.resources.attributes import Catalog
from headway.scheduling.resources.inventory import partitions_of
from headway.scheduling.site import checks as site_checks
from headway.scheduling.state import SchedulerState


def _bad(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-config")


def check_policy(policy: Policy) -> None:
    try:
        resources = Catalog(policy).resources
    except Invalid as error:
        raise _bad(error.message, error.hint) from None
    ORDERS.find(policy.scheduler.order, "scheduler.order")
    BACKFILL_RULES.find(policy.scheduler.backfill, "scheduler.backfill")
    HOST_SELECTIONS.find(policy.scheduler.host_selection, "scheduler.host_selection")
    if policy.sharing.resource not in resources:
        hint = did_you_mean(policy.sharing.resource, resources)
        raise _bad(f"sharing.resource cannot be {policy.sharing.resource!r}.", hint)
    defaults = [name for name, each in policy.partitions.items() if each.default]
    if len(defaults) > 1:
        raise _bad(f"Only one partition can be the default, not {' and '.join(defaults)}.")
    for name, each in partitions_of(policy)[0].items():
        if each.default_time and each.max_time and each.default_time > each.max_time:
            raise _bad(f"partitions.{name}.default_time is longer than its max_time.")
    tables: dict[str, Amounts] = {
        f"users.{name}.max": each.max for name, each in policy.users.items()
    }
    tables["sharing.each_user.max"] = policy.sharing.each_user.max
    tables["sharing.each_queue.max"] = policy.sharing.each_queue.max
    site_checks.check(policy)
    tables.update(site_checks.amounts(policy))
    for name, queue in policy.queues.items():
        access.check_name(name)
        for key in ("min", "max", "max_per_job", "max_per_child"):
            tables[f"queues.{name}.{key}"] = getattr(queue, key)
        if queue.order:
            _check_order(name, queue.order, is_parent(policy, name))
    for key, amounts in tables.items():
        try:
            resolve(amounts, resources, [0] * len(resources))
        except Invalid as error:
            raise _bad(f"{key}: {error.message}", error.hint) from None
    _check_rules(policy)


def _check_order(name: str, order: str, holds_queues: bool) -> None:
    known = list(SHARING_ORDERS) if holds_queues else ORDERS.names()
    if order not in known:
        holds = "queues" if holds_queues else "jobs"
        message = f"queues.{name} holds {holds}, so its order cannot be {order[:40]}."
        raise _bad(message, did_you_mean(order[:128], known))
    if not holds_queues:
        ORDERS.find(order, f"queues.{name}.order")


def _check_rules(policy: Policy) -> None:
    rules = policy.sharing.placement
    for number, rule in enumerate(rules, 1):
        access.check_name(rule.queue)
        final = rule.rule == "reject" or (
            rule.rule in ("user", "primary-group", "default") and rule.create and not rule.nested
        )
        if rule.rule == "default" and not rule.nested:
            final = rule.create or rule.queue in policy.queues
            if is_parent(policy, rule.queue):
                hint = "Set nested = true to give each user a queue in it."
                raise _bad(f"Placement rule {number} names {rule.queue}, which holds queues.", hint)
        elif rule.rule == "default":
            final = rule.create and is_parent(policy, rule.queue)
        if number == len(rules) and not final:
            hint = 'End the list with {rule = "default"} or {rule = "reject"}.'
            raise _bad("The last placement rule must be one that cannot pass.", hint)


def check_change(state: SchedulerState, policy: Policy) -> None:
    """Refuse a policy that takes away a queue in which jobs run or wait."""

    def refuse(what: str) -> Refused:
        hint = "Keep it until they have ended, or move or cancel them first."
        return Refused(f"This would drop {what}, which still has jobs.", hint, "in-use")

    for name, leaf in state.tree.queues.items():
        if not leaf.is_parent and (leaf.running or leaf.pending_jobs):
            lost = [
                q
                for q in leaf.chain
                if access.is_configured(state.policy, q.name)
                and not access.is_configured(policy, q.name)
            ]
            own = (
                not leaf.chain[1:]
                and not policy.sharing.placement
                and name in map(access.part, state.tree.users)
            )
            if is_parent(policy, name) or (lost and not own):
                raise refuse(f"the queue {name}")
