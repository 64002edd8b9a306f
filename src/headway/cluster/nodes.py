"""Nodes: joining, reconciling after a reconnect, leases, and taking them out of service."""

from headway.cluster import attempts, fences, rewind, runs, vacancies
from headway.cluster.state import Cluster, part_of
from headway.model import hostlist, limits
from headway.model.errors import NotFound, Refused, did_you_mean
from headway.model.jobs import Job, Outcome, Run, State, Step
from headway.model.nodes import Load, Node
from headway.protocol import link


def lease_margin(lease: float) -> float:
    """How long after a lease has lapsed its jobs are surely dead, even if clocks drift apart."""
    return 2.0 + 0.02 * lease


def find(cluster: Cluster, name: str) -> Node:
    if name not in cluster.nodes:
        hint = did_you_mean(name, list(cluster.nodes))
        raise NotFound(f"There is no node {name[:60]!r}.", hint, "unknown-node")
    return cluster.nodes[name]


def add(cluster: Cluster, node: Node) -> None:
    hostlist.check_name(node.name)
    if node.name in cluster.nodes:
        raise Refused(
            f"The cluster already has a node named {node.name}.",
            f"Choose another with --name, or first run `headway node remove {node.name}`.",
            "node-exists",
        )
    if len(cluster.nodes) >= limits.HOSTS:
        raise Refused(f"A cluster may have at most {limits.HOSTS:,} nodes.", code="too-many-nodes")
    node.number = next(reversed(cluster.nodes.values())).number + 1 if cluster.nodes else 0
    cluster.nodes[node.name] = node
    cluster.on_node[node.name] = {}
    cluster.node_changed(node)


def on_report(cluster: Cluster, node: Node, report: link.Report) -> None:
    if isinstance(report, link.Ended):
        cluster.out.acknowledged[node.name].append(report.part)
        if report.how == "node-fault":
            suspect(cluster, node, report.message)
        if not attempts.on_ended(cluster, node.name, report):
            job, attempt, _ = report.part
            remark = (
                f"{node.name} reports on job {job}, launch {attempt}, which does not run there."
            )
            cluster.out.remarks.append(remark)
    elif isinstance(report, link.Heartbeat):
        _confirm(cluster, node, report.lease)
        _renew(cluster, node, report.sent_at, report.load)
        cluster.usage[node.name] = {part: (cpu, peak) for part, cpu, peak in report.usage}
    elif isinstance(report, link.Fence):
        fences.on_fence(cluster, node.name, report)
    elif isinstance(report, link.Hello):
        _on_hello(cluster, node, report)
    elif report.fault:
        suspect(cluster, node, report.fault)
    elif node.suspect:
        resume(cluster, node)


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
    _renew(cluster, node, hello.sent_at, hello.load)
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


def _confirm(cluster: Cluster, node: Node, held: float | None) -> None:
    """A node reports each change of its lease at once, and so in the order of their granting."""
    grants = cluster.grants[node.name]
    if len(grants) > 1 and grants[1] == held:
        del grants[0]
    if held is None and grants == [None]:
        cluster.unsuspended.discard(node.name)


def _renew(cluster: Cluster, node: Node, sent_at: float, load: Load | None) -> None:
    cluster.heard[node.name] = cluster.steady
    if not node.reachable:
        node.reachable = True
        cluster.node_changed(node)
    _grant(cluster, node, sent_at)
    if load is not None:
        cluster.loads[node.name] = load
        cluster.scheduler.report_load(node.name, load, cluster.now)


def _grant(cluster: Cluster, node: Node, sent_at: float) -> None:
    granted = None if node.local or cluster.stopping else float(cluster.config.cluster.lease)
    grants = cluster.grants[node.name]
    if granted != grants[-1]:
        grants.append(granted)
    # Any renewal may be the last to arrive, so we count on the longest until the node confirms.
    longest = None if None in grants else max(each or 0.0 for each in grants)
    if node.lease != longest:
        node.lease = longest
        cluster.node_changed(node)
    cluster.out.orders[node.name].append(link.Renewed(sent_at, granted))


def suspend_leases(cluster: Cluster) -> None:
    """Before a planned stop. `cluster.unsuspended` empties as the nodes confirm."""
    cluster.stopping = True
    for node in cluster.nodes.values():
        if not node.local and cluster.grants.get(node.name, [node.lease]) != [None]:
            cluster.unsuspended.add(node.name)
            if node.reachable:
                _grant(cluster, node, 0.0)


def sweep(cluster: Cluster) -> None:
    """Notice silent nodes and lapsed leases, and look after nodes that are suspect."""
    timeout = cluster.config.cluster.node_timeout
    for name, heard in cluster.heard.items():
        silence = cluster.steady - heard
        if silence <= timeout:
            continue
        node = cluster.nodes[name]
        if node.reachable:
            mark_unreachable(cluster, node)
        if node.lease is not None and silence > node.lease + lease_margin(node.lease):
            _lose(cluster, node, f"{name} was silent for longer than its lease.", only_leased=True)
    for name, checked in cluster.checked.items():
        if cluster.steady - checked > timeout:
            cluster.checked[name] = cluster.steady
            cluster.out.orders[name].append(link.CheckHealth())


def mark_unreachable(cluster: Cluster, node: Node) -> None:
    node.reachable = False
    cluster.node_changed(node)
    cluster.loads.pop(node.name, None)
    cluster.scheduler.report_load(node.name, None, cluster.now)
    cluster.out.remarks.append(f"{node.name} is unreachable.")


def _lose(cluster: Cluster, node: Node, message: str, only_leased: bool = False) -> None:
    for job in list(cluster.on_node[node.name].values()):
        attempt = attempts.current(job)
        if attempt and (job.rules.rerun or not only_leased):
            end = link.Ended(part_of(job, attempt), "lost", message=message)
            attempts.on_ended(cluster, node.name, end)


def _set_service(cluster: Cluster, node: Node, reason: str, suspect: bool = False) -> None:
    node.reason, node.suspect, node.reported_by = reason[: limits.TEXT_LENGTH], suspect, ""
    cluster.checked.pop(node.name, None)
    if suspect:
        cluster.checked[node.name] = cluster.steady
    cluster.node_changed(node)


def drain(cluster: Cluster, node: Node, reason: str) -> None:
    node.service = "drained"
    _set_service(cluster, node, reason)


def resume(cluster: Cluster, node: Node) -> None:
    node.service = "open"
    _set_service(cluster, node, "")


def suspect(cluster: Cluster, node: Node, fault: str) -> None:
    """Drain a node until it proves healthy. An operator's word on it stands."""
    if node.service == "open":
        node.service = "drained"
        _set_service(cluster, node, fault, suspect=True)
        cluster.out.remarks.append(f"{node.name} is drained: {fault}")


def report_failed(cluster: Cluster, node: Node, user: str, reason: str, trusted: bool) -> None:
    """Drain a node on a user's word. One who is no operator can keep only one node out."""
    if node.service != "open":
        return
    if not trusted:
        others = [other for other in cluster.nodes.values() if other is not node]
        if earlier := next((other for other in others if other.reported_by == user), None):
            message = f"{earlier.name} is still out of service on your word."
            raise Refused(message, "Ask an operator to look at both.", "too-many-reports")
        if not any(other.takes_jobs and other.hardware.cpus for other in others):
            message = f"{node.name} is the last node in service."
            raise Refused(message, "Ask an operator to look at it.", "too-many-reports")
    node.service = "drained"
    # Without a health check nothing could prove it healthy, so it waits for an operator.
    _set_service(cluster, node, reason, suspect=bool(cluster.config.hooks.health_check))
    node.reported_by = user


def take_down(cluster: Cluster, node: Node, reason: str, user: str, force: bool) -> None:
    """End the node's jobs: by asking it, by its lease, or with `force` on the operator's word."""
    node.service = "down"
    _set_service(cluster, node, reason or f"taken down by {user}")
    if force:
        message = f"{user} declared that {node.name} is off."
        cluster.out.remarks.append(message)
    else:
        message = f"{user} took {node.name} down."
    for job in list(cluster.on_node[node.name].values()):
        outcome = Outcome(State.NODE_FAILED, "node-lost", message, user)
        attempts.stop(cluster, job, outcome, 0 if force else None)
    if force:
        _lose(cluster, node, message)


def check_removable(cluster: Cluster, node: Node) -> None:
    if cluster.on_node[node.name]:
        hint = f"Drain it and wait for them, or run `headway node down {node.name}`."
        raise Refused(f"{node.name} still has jobs.", hint, "node-busy")
    for reservation in cluster.reservations.values():
        if node.name in reservation.nodes:
            message = f"{node.name} is part of reservation {reservation.id}."
            raise Refused(message, "Free that first.", "node-busy")


def remove(cluster: Cluster, node: Node) -> None:
    """Forget a node that `check_removable` has passed. Its key is worthless from then on."""
    name = node.name
    for table in (cluster.nodes, cluster.on_node, cluster.heard, cluster.checked):
        table.pop(name, None)
    cluster.grants.pop(name, None)
    cluster.loads.pop(name, None)
    cluster.usage.pop(name, None)
    vacancies.forget(cluster, name)
    cluster.out.nodes[name] = None
