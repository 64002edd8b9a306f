"""Compare every index with the records that it is derived from. For tests."""

from collections import Counter

from headway.cluster.jobs import attempts
from headway.cluster.site.headcount import Headcount
from headway.cluster.state import Cluster
from headway.cluster.watchers import Watchers
from headway.model import indices
from headway.model.jobs import LIVE, STARTED, State


def check(cluster: Cluster) -> None:
    cluster.scheduler.check_invariants()
    on_node: dict[str, set[int]] = {name: set() for name in cluster.nodes}
    booked: Counter[str] = Counter()
    watchers = Watchers()
    for job in cluster.jobs.values():
        watchers.add(job)
        assert job.state in LIVE and job.id <= cluster.last_job, job
        if attempt := attempts.current(job):
            assert attempt.live and attempt.number <= job.launches, job
            for name in attempt.live:
                on_node[name].add(job.id)
            if job.assigned:
                assert job in cluster.slots[attempt.slot].prefetched, job
            elif job.state is State.RUNNING:
                booked.update({each.node: each.cpus for each in attempt.slices})
        if job.array is not None:
            tasks = cluster.tasks[job.id]
            assert tasks.waiting == indices.count(job.array.waiting), job
            recorded = sum(job.array.counts.values()) + indices.count(job.array.dropped)
            assert recorded + tasks.waiting == indices.count(job.array.indices), job
            states = Counter(task.state for task in tasks.by_index.values())
            assert all(job.array.counts.get(state, 0) == states[state] for state in LIVE), job
            assert tasks.waiting or tasks.by_index, job
    running = [job for job in cluster.jobs.values() if job.state in STARTED and not job.array]
    assert cluster.watchers == watchers
    paying = {
        job.id for jobs in cluster.on_node.values() for job in jobs.values() if job.shape.project
    }
    assert cluster.kept.keys() == paying
    budgets = cluster.scheduler.budgets
    for balance in budgets.balances.values():
        chains = (
            (budgets.chains[cluster.jobs[n].shape.project], c) for n, c in cluster.kept.items()
        )
        costs = [cost for chain, cost in chains if balance in chain]
        assert balance.kept == [sum(cost[measure] for cost in costs) for measure in range(3)]
    if cluster.headcount:
        assert cluster.headcount.counts == Headcount(cluster.config, cluster.jobs.values()).counts
    assert cluster.running == len(running)
    suspended = {job.id for job in running if job.attempts[-1].suspension}
    assert suspended == {job.id for job in running if job.state is State.SUSPENDED}
    assert suspended == cluster.suspended.keys()
    assert on_node == {name: set(jobs) for name, jobs in cluster.on_node.items()}
    for name, node in cluster.nodes.items():
        assert booked[name] <= node.hardware.cpus, name
    for job_id in cluster.steps:
        assert cluster.jobs[job_id].state in STARTED, job_id
    for slot in cluster.slots.values():
        assert slot.running.state in STARTED and slot.running.id in cluster.jobs, slot
        following = (job.assigned.slices[0].memory for job in slot.prefetched if job.assigned)
        assert max(following, default=0) <= cluster.scheduler.memory_booked(slot.running), slot
