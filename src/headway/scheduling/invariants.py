"""What must hold of the scheduler's state: every index agrees with the records behind it."""

from headway.scheduling.queues.queue import age
from headway.scheduling.resources.amounts import CPUS, add
from headway.scheduling.scheduling_pass import SchedulingPass


def check_invariants(last: SchedulingPass) -> None:
    state = last.state
    inventory, tree, pending = state.inventory, state.tree, state.pending
    state.catch_up(inventory.now)
    claims = [claim for each in last.preemptor.claims.values() for claim in each]
    runs = [*state.running.values(), *claims]
    held = {host: [0] * len(host.free) for host in (*inventory.hosts, inventory.pool)}
    gates = list(tree.gates.all.values()) if tree.gates else []
    usage = {
        account: [0] * len(account.usage)
        for account in (*tree.queues.values(), *tree.users.values(), *gates)
    }
    for run in runs:
        for host, use in run.parts:
            assert host.bookings[run] == use
            add(held[host], use)
        for account in run.accounts:
            add(usage[account], run.amounts)
    assert sum(len(host.bookings) for host in held) == sum(len(run.parts) for run in runs)
    for host, amounts in held.items():
        assert [a + b for a, b in zip(host.free, amounts, strict=True)] == host.capacity, host.name
    levels = {host: max(0, host.free[CPUS]) * host.open for host in inventory.hosts}
    assert inventory.free_cpus == sum(levels.values())
    assert inventory.cpus.order == sorted(set(levels.values()) - {0})
    assert all(inventory.cpus.masks[level] & host.bit for host, level in levels.items() if level)
    assert all(account.usage == amounts for account, amounts in usage.items())

    demand = {queue: [0] * len(queue.usage) for queue in tree.queues.values()}
    ids = []
    for job_class in pending.classes.values():
        jobs = list(job_class)
        assert jobs[0] is job_class.head and jobs == sorted(jobs, key=age)
        assert job_class.claims == sum(claim.job_class is job_class for claim in claims)
        ids += [job.id for job in jobs]
        jobs = [job for job in jobs if job.id == job.real_id]
        for queue in job_class.leaf.chain:
            add(demand[queue], job_class.request.least, sum(map(pending.count, jobs)))
    deferred = [job for _, job in pending if pending.overflow_with(job)]
    assert len(deferred) == pending.deferred and not any(j.id in pending.due for j in deferred)
    for job in deferred:
        for queue in tree.leaf(job.queue).chain:
            add(demand[queue], pending.user_request(job.user, job.shape).compiled.least)
    assert sorted(ids) == sorted(pending.due) and pending.counts.keys() <= pending.due.keys()
    assert all(queue.pending == amounts for queue, amounts in demand.items())
    ranked = [each for each in pending.classes.values() if each.parked is None]
    parked = {each for gate in gates for each in gate.parked if each.parked is gate.parked}
    assert parked == set(pending.classes.values()).difference(ranked)
    wide = filter(pending.is_wide, ranked)
    assert pending.wide == sorted(wide, key=lambda job_class: age(job_class.head))
    classes = len(ranked)
    assert classes == sum(len(request.limits) for *_, request in pending.requests)
    assert classes == sum(len(leaf.ranked) for leaf in tree.waiting_leaves())
    assert classes == len(pending.dues) + sum(len(leaf.overdue) for leaf in pending.overdue)
    for queue in (tree.root, *tree.queues.values()):
        assert queue.ranked == sorted(queue.ranked) and queue.waiting == sorted(queue.waiting)
        assert bool(queue.entry) == bool(queue.pending_jobs) or (parked and not queue.entry)
    for _, job, bookings in last.plan.jobs.values():
        assert 0 < len(bookings) <= pending.count(job)
