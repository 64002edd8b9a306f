"""Mistakes in a policy that no single key shows, and the invariants of the scheduler's state."""

from headway.model.errors import Invalid, Refused, did_you_mean
from headway.model.policy import Amounts, Policy
from headway.scheduling import access
from headway.scheduling.amounts import CPUS, add, resolve
from headway.scheduling.attributes import Catalog
from headway.scheduling.core import Core
from headway.scheduling.dispatch import Dispatcher
from headway.scheduling.lanes import age
from headway.scheduling.machines import partitions_of
from headway.scheduling.queues import is_parent


def _bad(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-config")


def check_policy(policy: Policy) -> None:
    try:
        resources = Catalog(policy).resources
    except Invalid as error:
        raise _bad(error.message, error.hint) from None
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
    for name, queue in policy.queues.items():
        access.check_name(name)
        for key in ("min", "max", "max_per_job", "max_per_child"):
            tables[f"queues.{name}.{key}"] = getattr(queue, key)
        if queue.order == ("predictive" if is_parent(policy, name) else "usage"):
            holds = "queues" if is_parent(policy, name) else "jobs"
            raise _bad(f"queues.{name} holds {holds}, so its order cannot be {queue.order}.")
    for key, amounts in tables.items():
        try:
            resolve(amounts, resources, [0] * len(resources))
        except Invalid as error:
            raise _bad(f"{key}: {error.message}", error.hint) from None
    _check_rules(policy)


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


def check_change(core: Core, policy: Policy) -> None:
    """Refuse a policy that takes away something which jobs are using or waiting for."""

    def refuse(what: str) -> Refused:
        hint = "Keep it until they have ended, or move or cancel them first."
        return Refused(f"This would drop {what}, which still has jobs.", hint, "in-use")

    for name, leaf in core.tree.queues.items():
        if not leaf.is_parent and (leaf.running or leaf.pending_jobs):
            lost = [
                q
                for q in leaf.chain
                if access.is_configured(core.policy, q.name)
                and not access.is_configured(policy, q.name)
            ]
            own = (
                not leaf.chain[1:]
                and not policy.sharing.placement
                and name in map(access.part, core.tree.users)
            )
            if is_parent(policy, name) or (lost and not own):
                raise refuse(f"the queue {name}")
    catalog, partitions = Catalog(policy), partitions_of(policy)[0]
    for *_, form in core.backlog.forms:
        shape = form.shape
        if shape.partition in core.machines.partitions and shape.partition not in partitions:
            raise refuse(f"the partition {shape.partition}")
        for need in form.needs:
            if need.name not in catalog.places:
                raise refuse(f"the consumable {need.name}")
        for text in shape.require:
            try:
                catalog.requirement(text)
            except Invalid:
                raise refuse(f"the attribute in {text!r}") from None


def check_invariants(dispatcher: Dispatcher) -> None:
    core = dispatcher.core
    machines, tree, backlog = core.machines, core.tree, core.backlog
    core.catch_up(machines.now)
    claims = [claim for each in dispatcher.preemptor.claims.values() for claim in each]
    runs = [*core.runs.values(), *(claim.run for claim in claims)]
    held = {host: [0] * len(host.free) for host in (*machines.hosts, machines.pool)}
    usage = {
        account: [0] * len(account.usage)
        for account in (*tree.queues.values(), *tree.users.values())
    }
    for run in runs:
        for host, use in run.parts:
            assert host.runs[run] == use
            add(held[host], use)
        for account in run.accounts:
            add(usage[account], run.amounts)
    assert sum(len(host.runs) for host in held) == sum(len(run.parts) for run in runs)
    for host, amounts in held.items():
        assert [a + b for a, b in zip(host.free, amounts, strict=True)] == host.capacity, host.name
    levels = {host: max(0, host.free[CPUS]) * host.open for host in machines.hosts}
    assert machines.free_cpus == sum(levels.values())
    assert machines.cpus.order == sorted(set(levels.values()) - {0})
    assert all(machines.cpus.masks[level] & host.bit for host, level in levels.items() if level)
    assert all(account.usage == amounts for account, amounts in usage.items())

    pending = {queue: [0] * len(queue.usage) for queue in tree.queues.values()}
    ids = []
    for lane in backlog.lanes.values():
        jobs = list(lane)
        assert jobs[0] is lane.head and jobs == sorted(jobs, key=age)
        assert lane.claims == sum(claim.lane is lane for claim in claims)
        ids += [job.id for job in jobs]
        for queue in lane.leaf.chain:
            add(pending[queue], lane.form.least, sum(map(backlog.count, jobs)))
    assert sorted(ids) == sorted(backlog.due) and backlog.counts.keys() <= backlog.due.keys()
    assert all(queue.pending == amounts for queue, amounts in pending.items())
    lanes = len(backlog.lanes)
    assert lanes == sum(len(form.limits) for *_, form in backlog.forms)
    assert lanes == sum(len(leaf.ranked) for leaf in tree.waiting_leaves())
    assert lanes == len(backlog.dues) + sum(len(leaf.overdue) for leaf in backlog.overdue)
    for queue in (tree.root, *tree.queues.values()):
        assert queue.ranked == sorted(queue.ranked) and queue.waiting == sorted(queue.waiting)
        assert bool(queue.entry) == bool(queue.pending_jobs)
    if dispatcher.plan:
        for _, job, slots in dispatcher.plan.slots.values():
            assert 0 < len(slots) <= backlog.count(job)
