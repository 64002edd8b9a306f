"""What nodes report, and reconciling with a node that has reconnected."""

from headway.cluster import notices, rewind
from headway.cluster.jobs import attempts, barriers, runs, signals
from headway.cluster.nodes import health, leases, service
from headway.cluster.state import Cluster, part_of
from headway.model.jobs import Attempt, Job, Run, Step
from headway.model.nodes import Node
from headway.model.text import printable
from headway.protocol import link


def on_report(cluster: Cluster, node: Node, report: link.Report) -> None:
    if isinstance(report, link.Ended):
        cluster.out.acknowledged[node.name].append(report.part)
        if report.how == "node-fault":
            service.suspect(cluster, node, report.message)
        if cluster.streaks or report.how == "launch":
            health.note_end(cluster, node, report)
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
        if report.load and report.load.cards:
            health.sample_cards(cluster, node, report.load)
    elif isinstance(report, link.Opened):
        if cluster.streaks and (found := cluster.live_run(report.part)):
            health.note_launched(cluster, node, found[0])
        attempts.on_opened(cluster, node.name, report)
    elif isinstance(report, link.Fence):
        barriers.on_barrier(cluster, node.name, report)
    elif isinstance(report, link.Hello):
        _on_hello(cluster, node, report)
    elif isinstance(report, link.Signalled):
        signals.confirm(cluster, node.name, report)
    elif isinstance(report, link.Notified):
        notices.confirm(cluster, report.key)
    elif isinstance(report, link.Unreadable):
        _on_unreadable(cluster, node, report)
    else:
        health.on_health(cluster, node, report.fault)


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
        foreign_gpu_memory=int(config.gpus.foreign_memory),
        logs_to=config.logs.to,
        log_size=int(config.logs.size),
        logs_kept=config.logs.keep,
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
    health.on_hello(cluster, node, restarted)
    cluster.node_changed(node)
    for job, run in _runs_on(cluster, node.name):
        part = part_of(job, run)
        if isinstance(run, Attempt) and node.name in run.leaving and not (restarted or restored):
            known.discard(part)
            orders.append(link.Stop(part))
        elif part in known:
            known.remove(part)
            orders += _reminders(cluster, job, run)
        elif restored:
            if not isinstance(run, Step):
                attempts.stop(cluster, job, rewind.UNKNOWN_END)
            attempts.on_ended(cluster, node.name, link.Ended(part, "lost"))
        elif restarted:
            message = f"{node.name} came back without it, as after a reboot."
            attempts.on_ended(cluster, node.name, link.Ended(part, "lost", message=message))
        elif run.outcome or _recalled(cluster, job) or _must_move(node, run):
            orders.append(link.Stop(part))
        elif isinstance(run, Step):
            orders.append(runs.launch_of_step(cluster, job, run))
        else:
            orders.append(runs.launch_of(cluster, job, job.assigned or job.attempts[-1]))
        orders += signals.unconfirmed(job, run, node.name)
    notices.forget_sent(cluster, node.name)
    orders += (link.Stop(part, grace=0) for part in sorted(known))


def _on_unreadable(cluster: Cluster, node: Node, report: link.Unreadable) -> None:
    """Its jobs go on, so a greeting or a heartbeat still renews its lease."""
    what = printable(f"{report.kind or 'a message'}: {report.problem}"[:300])
    service.set_aside(
        cluster,
        node,
        f"It and the controller do not understand each other ({what}). "
        "Give both the same release, then resume it.",
    )
    if report.sent_at is not None and report.kind in ("Hello", "Heartbeat"):
        if report.kind == "Hello":
            cluster.grants[node.name] = [node.lease]
        if node.name in cluster.grants:
            leases.renew(cluster, node, report.sent_at, None)


def _must_move(node: Node, run: Run) -> bool:
    """Whether a launch that never arrived is taken back. Others wait for the node's upgrade."""
    return node.outdated and len(run.slices) == 1 and not isinstance(run, Step)


def _recalled(cluster: Cluster, job: Job) -> bool:
    return job.assigned is not None and cluster.slots[job.assigned.slot].recalled


def _reminders(cluster: Cluster, job: Job, run: Run) -> list[link.Order]:
    """Orders that the node may have missed."""
    part = part_of(job, run)
    if run.outcome:
        return [runs.stop_of(job, run)]
    if job.assigned:
        return [link.Recall(part)] if _recalled(cluster, job) else []
    return [runs.retime_of(cluster, job, run)]


def _runs_on(cluster: Cluster, name: str) -> list[tuple[Job, Run]]:
    """In the order in which they were sent, which is the order in which a slot runs them."""
    found: list[tuple[Job, Run]] = []
    for job in cluster.on_node[name].values():
        attempt = attempts.current(job)
        assert attempt is not None
        found.append((job, attempt))
        found += ((job, s) for s in cluster.steps.get(job.id, {}).values() if name in s.live)
    return found
