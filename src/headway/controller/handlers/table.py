"""The one gate: every request, its handler, and who may make it. Anything not listed is refused."""

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

from headway.controller.context import Context
from headway.controller.handlers import (
    accounting,
    acting,
    explaining,
    hosts,
    inside,
    listing,
    monitoring,
    operating,
    reserving,
    submitting,
)
from headway.model.errors import Forbidden
from headway.protocol import requests as r
from headway.protocol.monitoring import Events, Occupancy, Summary
from headway.protocol.providing import Provide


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
    r.Submit: Entry(submitting.submit, WRITES),
    r.DryRun: Entry(explaining.dry_run, READS),
    r.Why: Entry(explaining.why, READS),
    r.Plan: Entry(explaining.plan, READS),
    r.ListJobs: Entry(listing.list_jobs, READS),
    r.Show: Entry(listing.show, READS),
    r.ShowScript: Entry(listing.show_script, READS),
    r.Wait: Entry(listing.wait, READS),
    r.Usage: Entry(accounting.usage, READS),
    Summary: Entry(monitoring.summary, READS),
    Occupancy: Entry(monitoring.occupancy, READS),
    Events: Entry(monitoring.events, READS),
    r.Cancel: Entry(acting.cancel, WRITES),
    r.Hold: Entry(acting.hold, WRITES),
    r.Release: Entry(acting.release, WRITES),
    r.Requeue: Entry(acting.requeue, WRITES),
    r.SendSignal: Entry(acting.signal, WRITES),
    r.Update: Entry(acting.change, WRITES),
    r.StartStep: Entry(inside.start_step, WRITES),
    r.WaitStep: Entry(inside.wait_step, READS),
    r.StopStep: Entry(inside.stop_step, WRITES),
    r.Finish: Entry(inside.finish, WRITES),
    r.Comment: Entry(inside.comment, UNRECORDED),
    r.ReportFailed: Entry(inside.report_failed, WRITES),
    r.Renew: Entry(inside.renew, UNRECORDED),
    r.Reserve: Entry(reserving.reserve, WRITES),
    r.Take: Entry(reserving.take, WRITES),
    r.Free: Entry(reserving.free, WRITES),
    r.ListReservations: Entry(reserving.list_reservations, READS),
    r.ListNodes: Entry(hosts.list_nodes, READS),
    r.ListPartitions: Entry(hosts.list_partitions, READS),
    r.ListQueues: Entry(hosts.list_queues, READS),
    r.ListAttributes: Entry(hosts.list_attributes, READS),
    r.AskHost: Entry(hosts.ask_host, READS),
    r.ChangeNodes: Entry(hosts.change_nodes, WRITES, Who.OPERATORS),
    r.AddLocalNode: Entry(hosts.add_local_node, WRITES, Who.ADMINISTRATOR, takes_tokens=False),
    r.Status: Entry(operating.status, READS),
    r.ShowConfig: Entry(operating.show_config, READS),
    # Hooks and sensors run as the agents' user, so whoever configures them is as good as root.
    r.ApplyConfig: Entry(operating.apply_config, WRITES, Who.ADMINISTRATOR, takes_tokens=False),
    r.Invite: Entry(operating.invite, UNRECORDED, Who.OPERATORS, takes_tokens=False),
    Provide: Entry(operating.provide, UNRECORDED, Who.ADMINISTRATOR, takes_tokens=False),
    r.Stop: Entry(operating.stop, UNRECORDED, Who.ADMINISTRATOR, takes_tokens=False),
    r.NewToken: Entry(operating.new_token, UNRECORDED, takes_tokens=False),
    r.ListTokens: Entry(operating.list_tokens, READS),
    r.RevokeToken: Entry(operating.revoke_token, WRITES),
}


def check(context: Context, request: object, by_token: bool) -> None:
    entry = TABLE[type(request)]
    if by_token and not entry.takes_tokens:
        raise Forbidden("A token is not enough for this.", "Use the command.", "token-refused")
    if entry.who is Who.OPERATORS:
        context.check_operator("do this")
    if entry.who is Who.ADMINISTRATOR and context.user != context.ledger.settings.owner:
        raise Forbidden(f"Only {context.ledger.settings.owner} can do this.", code="not-root")
