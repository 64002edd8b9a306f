"""The one gate: every request, its handler, and who may make it. Anything not listed is refused."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from headway.controller.context import Context
from headway.controller.handlers import (
    accounting,
    actions,
    admin,
    calls,
    explaining,
    finding,
    listing,
    mending,
    monitoring,
    nodes,
    projects,
    reservations,
    steps,
    submit,
)
from headway.controller.site import auditing
from headway.controller.views import privacy
from headway.model.errors import Forbidden
from headway.protocol import requests as r
from headway.protocol.accounting import Amend, Audit, ListClasses, ListProjects, Report
from headway.protocol.autoscale import Provide
from headway.protocol.calls import Call, CancelCalls, Collect, Discard, ListExecutors, Work
from headway.protocol.monitoring import (
    Events,
    FindJobs,
    ListLogs,
    ListTasks,
    Occupancy,
    ShowUse,
    Summary,
    TaskStates,
)


class Effect(Enum):
    READS = 1  # run after the commit; the handler may be a generator, to share the time
    WRITES = 2  # answered after the commit; the answer is stored, in case the request comes again
    WRITES_UNRECORDED = 3  # harmless to repeat, or the answer is a secret


class Who(Enum):
    USERS = 1  # the handler checks whose job it is
    OPERATORS = 2
    ADMINISTRATOR = 3  # root, or the owner of a personal cluster


class Entry(NamedTuple):
    handler: Callable[[Context, Any], Any]
    effect: Effect
    who: Who = Who.USERS
    takes_tokens: bool = True


READS, WRITES, UNRECORDED = Effect

TABLE: dict[type, Entry] = {
    r.Submit: Entry(submit.submit, WRITES),
    r.Resubmit: Entry(mending.resubmit, WRITES),
    r.ListItems: Entry(listing.list_items, READS),
    r.DryRun: Entry(explaining.dry_run, READS),
    r.Why: Entry(explaining.why, READS),
    r.Plan: Entry(explaining.plan, READS),
    r.ListJobs: Entry(listing.list_jobs, READS),
    FindJobs: Entry(finding.find_jobs, READS),
    ListTasks: Entry(finding.list_tasks, READS),
    TaskStates: Entry(finding.task_states, READS),
    ListLogs: Entry(listing.list_logs, READS),
    ShowUse: Entry(listing.show_use, READS),
    r.Show: Entry(listing.show, READS),
    r.ShowScript: Entry(listing.show_script, READS),
    r.Wait: Entry(listing.wait, READS),
    r.Usage: Entry(accounting.usage, READS),
    Report: Entry(accounting.report, READS),
    ListProjects: Entry(projects.list_projects, READS),
    ListClasses: Entry(projects.list_classes, READS),
    Amend: Entry(projects.amend, WRITES),
    Audit: Entry(auditing.page, READS, Who.OPERATORS),
    Summary: Entry(monitoring.summary, READS),
    Occupancy: Entry(monitoring.occupancy, READS),
    Events: Entry(monitoring.events, READS),
    r.OpenPool: Entry(calls.open_pool, WRITES),
    Call: Entry(calls.call, WRITES),
    Work: Entry(calls.work, UNRECORDED),
    Collect: Entry(calls.collect, READS),
    CancelCalls: Entry(calls.cancel_calls, WRITES),
    Discard: Entry(calls.discard, WRITES),
    ListExecutors: Entry(calls.list_executors, READS),
    r.Cancel: Entry(actions.cancel, WRITES),
    r.Hold: Entry(actions.hold, WRITES),
    r.Release: Entry(actions.release, WRITES),
    # A suspended job keeps its GPUs for as long as it likes, and resumes ahead of the queue.
    r.Suspend: Entry(actions.suspend, WRITES, Who.OPERATORS),
    r.Resume: Entry(actions.resume, WRITES, Who.OPERATORS),
    r.Requeue: Entry(actions.requeue, WRITES),
    r.SendSignal: Entry(actions.signal, WRITES),
    r.Update: Entry(actions.change, WRITES),
    r.Tell: Entry(steps.tell, WRITES),
    r.Listen: Entry(steps.listen, READS),
    r.StartStep: Entry(steps.start_step, WRITES),
    r.WaitStep: Entry(steps.wait_step, READS),
    r.StopStep: Entry(steps.stop_step, WRITES),
    r.Finish: Entry(steps.finish, WRITES),
    r.Comment: Entry(steps.comment, UNRECORDED),
    r.ReportFailed: Entry(steps.report_failed, WRITES),
    r.Renew: Entry(steps.renew, UNRECORDED),
    r.Reserve: Entry(reservations.reserve, WRITES),
    r.ChangeReservation: Entry(reservations.change, WRITES, Who.OPERATORS),
    r.Take: Entry(reservations.take, WRITES),
    r.Free: Entry(reservations.free, WRITES),
    r.ListReservations: Entry(reservations.list_reservations, READS),
    r.ListNodes: Entry(nodes.list_nodes, READS),
    r.Suits: Entry(nodes.suits, READS),
    r.Access: Entry(nodes.access, READS),
    r.ListPartitions: Entry(nodes.list_partitions, READS),
    r.ListQueues: Entry(nodes.list_queues, READS),
    r.ListAttributes: Entry(nodes.list_attributes, READS),
    r.AskHost: Entry(nodes.ask_host, READS),
    r.ChangeNodes: Entry(nodes.change_nodes, WRITES, Who.OPERATORS),
    r.CheckNodes: Entry(nodes.check_nodes, READS, Who.ADMINISTRATOR, takes_tokens=False),
    r.AddLocalNode: Entry(nodes.add_local_node, WRITES, Who.ADMINISTRATOR, takes_tokens=False),
    r.Status: Entry(admin.status, READS),
    r.ShowConfig: Entry(admin.show_config, READS),
    # Hooks and sensors run as the agents' user, so whoever configures them is as good as root.
    r.ApplyConfig: Entry(admin.apply_config, WRITES, Who.ADMINISTRATOR, takes_tokens=False),
    r.Invite: Entry(admin.invite, UNRECORDED, Who.OPERATORS, takes_tokens=False),
    Provide: Entry(admin.provide, UNRECORDED, Who.ADMINISTRATOR, takes_tokens=False),
    r.Stop: Entry(admin.stop, UNRECORDED, Who.ADMINISTRATOR, takes_tokens=False),
    r.NewToken: Entry(admin.new_token, UNRECORDED, takes_tokens=False),
    r.ListTokens: Entry(admin.list_tokens, READS),
    r.RevokeToken: Entry(admin.revoke_token, WRITES),
}


def check(context: Context, request: object, by_token: bool) -> None:
    entry = TABLE[type(request)]
    if by_token and not entry.takes_tokens:
        raise Forbidden("A token is not enough for this.", "Use the command.", "token-refused")
    if entry.who is Who.OPERATORS:
        context.check_operator("do this")
    if entry.who is Who.ADMINISTRATOR and context.user != context.state.settings.owner:
        raise Forbidden(f"Only {context.state.settings.owner} can do this.", code="not-root")
    if not context.sees_all:
        privacy.check_named(context, request)
