"""Signals that users send. Each is kept until its node confirms it, so no broken link drops it."""

from headway.cluster.state import Cluster, part_of
from headway.model.jobs import DueSignal, Job, Run, Target
from headway.protocol.link import Signal, Signalled


def send(
    cluster: Cluster, job: Job, run: Run, number: int, target: Target, lends: bool | None = None
) -> None:
    run.signals_sent += 1
    for name in run.live:
        order = Signal(part_of(job, run), number, target, run.signals_sent, lends)
        cluster.out.orders[name].append(order)
        if not cluster.nodes[name].outdated:  # which would never confirm it
            run.signals_due += (DueSignal(name, run.signals_sent, number, target, lends),)
    cluster.run_changed(job, run)


def unconfirmed(job: Job, run: Run, node: str) -> list[Signal]:
    due = (each for each in run.signals_due if each.node == node)
    return [
        Signal(part_of(job, run), each.signal, each.target, each.serial, each.lends) for each in due
    ]


def confirm(cluster: Cluster, node: str, report: Signalled) -> None:
    if found := cluster.live_run(report.part):
        job, run = found
        run.signals_due = tuple(
            each for each in run.signals_due if each.node != node or each.serial > report.serial
        )
        cluster.run_changed(job, run)
