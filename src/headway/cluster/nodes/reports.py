"""What nodes report, and reconciling with a node that has reconnected."""

from headway.cluster import rewind
from headway.cluster.jobs import attempts, barriers, runs
from headway.cluster.nodes import leases, service
from headway.cluster.state import Cluster, part_of
from headway.model.jobs import Job, Run, Step
from headway.model.nodes import Node
from headway.protocol import link


def on_report(cluster: Cluster, node: Node, report: link.Report) -> None:
    if isinstance(report, link.Ended):
        cluster.out.acknowledged[node.name].append(report.part)
        if report.how == "node-fault":
            service.suspect(cluster, node, report.message)
        if not attempts.on_ended(cluster, node.name, report):
            job, attempt, _ = report.part
            remark = (
                f"{node.name} reports on job {job}, launch {attempt}, which does not run there."
            )
            cluster.out.remarks.append(remark)
    elif isinstance(report, link.Heartbeat):
        leases.confirm(cluster, node, report.lease)
        leases.renew(cluster, node, report.sent_at, report.load)
        cluster.usage[node.name] = {part: (cpu, peak) for part, cpu, peak in report.usage}
    elif isinstance(report, link.Fence):
        barriers.on_barrier(cluster, node.name, report)
    elif isinstance(report, link.Hello):
        _on_hello(cluster, node, report)
    elif report.fault:
        service.suspect(cluster, node, report.fault)
    elif node.suspect:
        service.resume(cluster, node)


def settings_for(cluster: Cluster, node: Node) -> link.Configure:
    config = cluster.config
    return link.Configure(
        heartbeat=min(config.cluster.node_timeout / 5, 10),
        prolog=config.hooks.prolog,
        epilog=config.hooks.epilog,
        health_check=config.hooks.health_check,
        hook_timeout=float(config.hooks.timeout),
        sensors=cluster.sensors.get(node.name, ()),
        controllers=() if node.local else cluster.controllers,
    )


def _on_hello(cluster: Cluster, node: Node, hello: link.Hello) -> None:
    known = set(hello.parts)
    restarted = node.incarnation not in ("", hello.incarnation)
    restored = node.incarnation == rewind.INCARNATION
    node.incarnation, node.containment = hello.incarnation, hello.containment
    node.hardware = hello.hardware
    if hello.ends_in is not None:
        node.ends_at = cluster.now + hello.ends_in
    orders = cluster.out.orders[node.name] = [settings_for(cluster, node)]
    cluster.grants[node.name] = [node.lease]
    leases.renew(cluster, node, hello.sent_at, hello.load)
    cluster.node_changed(node)
    for job, run in _runs_on(cluster, node.name):
        part = part_of(job, run)
        if part in known:
            known.remove(part)
            orders += _reminders(cluster, job, run)
        elif restored:
            if not isinstance(run, Step):
                attempts.stop(cluster, job, rewind.UNKNOWN_END)
            attempts.on_ended(cluster, node.name, link.Ended(part, "lost"))
        elif restarted:
            message = f"{node.name} came back without it, as after a reboot."
            attempts.on_ended(cluster, node.name, link.Ended(part, "lost", message=message))
        elif run.outcome or _recalled(cluster, job):
            orders.append(link.Stop(part))
        elif isinstance(run, Step):
            orders.append(runs.launch_of_step(cluster, job, run))
        else:
            orders.append(runs.launch_of(cluster, job, job.assigned or job.attempts[-1]))
    orders += (link.Stop(part, grace=0) for part in sorted(known))


def _recalled(cluster: Cluster, job: Job) -> bool:
    return job.assigned is not None and cluster.slots[job.assigned.slot].recalled


def _reminders(cluster: Cluster, job: Job, run: Run) -> list[link.Order]:
    """Orders that the node may have missed."""
    part = part_of(job, run)
    if run.outcome:
        return [runs.stop_of(job, run)]
    if job.assigned:
        return [link.Recall(part)] if _recalled(cluster, job) else []
    if isinstance(run, Step):
        return [link.Retime(part, runs.step_time(cluster, job, run))]
    return [link.Retime(part, runs.time_limit(cluster, job))]


def _runs_on(cluster: Cluster, name: str) -> list[tuple[Job, Run]]:
    """In the order in which they were sent, which is the order in which a slot runs them."""
    found: list[tuple[Job, Run]] = []
    for job in cluster.on_node[name].values():
        attempt = attempts.current(job)
        assert attempt is not None
        found.append((job, attempt))
        found += ((job, s) for s in cluster.steps.get(job.id, {}).values() if name in s.live)
    return found
