"""sacctmgr: projects as accounts, and service classes as QOS."""

from __future__ import annotations

import sys

from headway.compat.entry import connect
from headway.compat.options import Given, Table, harmless, honoured
from headway.compat.slurm import CLUSTER, RELEASE, command, values
from headway.compat.slurm.accounts import changing, loading
from headway.compat.slurm.accounts import rows as site_rows
from headway.compat.slurm.accounts.draft import Draft
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import associations, jobs, report
from headway.compat.slurm.listings.associations import Account
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from headway.client.wire import Connection
    from headway.model.errors import HeadwayError

    Row = dict[str, object]

TABLE = Table(
    "sacctmgr",
    "[OPTION...] show|add|modify|delete ENTITY [NAME] [KEY=VALUE...], or load FILE",
    [
        honoured("-s --associations", "", "With each user or account, its associations."),
        *report.options(),
        *command.common_options("-h --usage --help"),
        honoured("-i --immediate", "", "Make a change without asking first."),
        honoured("-r --readonly", "", "Refuse to make any change."),
        honoured("-Q --quiet", "", "Do not list the changes."),
        harmless("-v --verbose", "", "There is no more to tell."),
    ],
)

_WIDTHS = report.widths(
    "Account:10 Admin:9 Cluster:10 ControlHost:15 ControlPort:12 Def_Acct:10 Def_QOS:9 Descr:20 "
    "Flags:40 GraceTime:10 GrpCPUs:8 GrpJobs:7 GrpMem:7 GrpNodes:8 GrpSubmit:9 GrpTRES:13 "
    "GrpTRESMins:13 GrpTRESRunMins:13 GrpWall:11 ID:6 MaxCPUs:8 MaxCPUMins:11 MaxCPUsPU:9 "
    "MaxJobs:7 MaxJobsPA:9 MaxJobsPU:9 MaxNodes:8 MaxSubmit:9 MaxSubmitPA:11 MaxSubmitPU:11 "
    "MaxTRES:13 MaxTRESMins:13 MaxTRESPA:13 MaxTRESPerNode:14 MaxTRESPU:13 MaxWall:11 MinTRES:13 "
    "Name:10 Org:20 Partition:10 Par_Name:10 Preempt:10 PreemptExemptTime:19 PreemptMode:11 "
    "Priority:10 QOS:20 RPC:5 Share:9 Type:8 User:10 UsageFactor:11 UsageThres:10 "
    "Coord_Accounts:20"
)
_ALIASES = {
    "accounts": "Account",
    "acct": "Account",
    "adminlevel": "Admin",
    "clusters": "Cluster",
    "coordinators": "Coord_Accounts",
    "defaultaccount": "Def_Acct",
    "defaultqos": "Def_QOS",
    "description": "Descr",
    "fairshare": "Share",
    "grpsubmitjobs": "GrpSubmit",
    "maxcpusperuser": "MaxCPUsPU",
    "maxjobsperuser": "MaxJobsPU",
    "maxjobsperaccount": "MaxJobsPA",
    "maxsubmitjobsperaccount": "MaxSubmitPA",
    "maxtresperaccount": "MaxTRESPA",
    "maxsubmitjobs": "MaxSubmit",
    "maxsubmitjobsperuser": "MaxSubmitPU",
    "maxtresperjob": "MaxTRES",
    "maxtresperuser": "MaxTRESPU",
    "maxwalldurationperjob": "MaxWall",
    "names": "Name",
    "organization": "Org",
    "parentname": "Par_Name",
    "qoslevel": "QOS",
    "shares": "Share",
    "users": "User",
}
_LIMITS = "MaxJobs,MaxNodes,MaxCPUs,MaxSubmit,MaxWall,MaxCPUMins,QOS,Def_QOS"
# Each entity's field for a bare name, its usual columns, and those that associations add.
_ENTITIES = {
    "accounts": ("Account", "Account,Descr,Org", f"Cluster,Par_Name,User,Share,Priority,{_LIMITS}"),
    "associations": (
        "Account",
        "Cluster,Account,User,Partition,Share,Priority,GrpJobs,GrpTRES,GrpSubmit,GrpWall,"
        "GrpTRESMins,MaxJobs,MaxTRES,MaxTRESPerNode,MaxSubmit,MaxWall,MaxTRESMins,QOS,Def_QOS,"
        "GrpTRESRunMins",
        "",
    ),
    "clusters": (
        "Cluster",
        "Cluster,ControlHost,ControlPort,RPC,Share,GrpJobs,GrpTRES,GrpSubmit,MaxJobs,MaxTRES,"
        "MaxSubmit,MaxWall,QOS,Def_QOS",
        "",
    ),
    "qos": (
        "Name",
        "Name,Priority,GraceTime,Preempt,PreemptMode,Flags,UsageFactor,GrpTRES,GrpJobs,GrpSubmit,"
        "MaxTRES,MaxWall,MaxTRESPU,MaxJobsPU,MaxSubmitPU,MaxTRESPA,MaxJobsPA,MaxSubmitPA",
        "",
    ),
    "tres": ("Type", "Type,Name%15,ID", ""),
    "users": ("User", "User,Def_Acct,Admin", f"Cluster,Account,Partition,Share,Priority,{_LIMITS}"),
}
_VERBS = {
    **{"show": "show", "list": "show", "load": "load", "add": "add", "create": "add"},
    **{"modify": "modify", "update": "modify", "delete": "delete", "remove": "delete"},
}
_NOTHING = {"add": "Nothing new added.", "modify": "Nothing modified", "delete": "Nothing deleted"}
_HEADINGS = {  # of adding, modifying and deleting
    "account": (" Adding Account(s)", " Modified account associations...", " Deleting accounts..."),
    "user": (" Adding User(s)", " Modified user associations...", " Deleting users..."),
    "qos": (" Adding QOS(s)", " Modified qos...", " Deleting QOS(s)..."),
}
_MOST_SHOWN = 200  # changes


def complain(error: HeadwayError) -> int:
    return min(1, command.complainer("sacctmgr")(error))


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv)
    verb, word, *words = [*given.operands, "", ""]
    if verb.lower() == "version":
        print(f"slurm {RELEASE}")
        return
    verb = next((_VERBS[each] for each in _VERBS if verb and each.startswith(verb.lower())), "")
    if not verb:
        raise Failure("Give one of show, add, modify, delete and load.")
    if verb == "show":
        _show(given, word, words)
    else:
        _change(given, verb, [each for each in (word, *words) if each])


def _change(given: Given, verb: str, words: list[str]) -> None:
    if "readonly" in given:
        raise Failure("Can't run this command in readonly mode.")
    connection = connect("sacctmgr")
    draft = Draft(connection.ask("config")["settings"])
    if verb == "load":
        loading.load(draft, words)
    elif not changing.change(draft, verb, "".join(words[:1]), words[1:]):
        print(f" {_NOTHING[verb]}")
        sys.exit(1)
    for remark in draft.remarks:
        command.say(f"sacctmgr: {remark}")
    if not (draft.edits or draft.afresh):
        return
    if "quiet" not in given:
        lines = [*map(_spelt, draft.edits), *(f"reset usage of {each}" for each in draft.afresh)]
        entity = (each for each in _HEADINGS if each.startswith(words[0].lower().rstrip("s")))
        if verb != "load" and (name := next(entity, "")):
            print(_HEADINGS[name][("add", "modify", "delete").index(verb)])
        for line in lines[:_MOST_SHOWN]:
            print(f" {printable(line)}")
        if lines[_MOST_SHOWN:]:
            print(f" and {len(lines) - _MOST_SHOWN:,} more")
    if "immediate" not in given:
        print("Would you like to commit changes? (N/y): ", end="", flush=True)
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            print(" Changes Discarded")
            sys.exit(1)
    connection.ask("amend", edits=draft.edits, afresh=draft.afresh)


def _spelt(edit: dict[str, Any]) -> str:
    sign = {"set": "=", "add": "+=", "remove": "-="}.get(edit["op"])
    key = ".".join(edit["path"])
    return f"{key} {sign} {edit['value']}" if sign else f"{edit['op']} {key}"


def _show(given: Given, word: str, words: list[str]) -> None:
    entity = next((each for each in _ENTITIES if word and each.startswith(word.lower())), None)
    if entity is None:
        raise Failure(f"No valid entity in list command. Known: {', '.join(_ENTITIES)}.")
    name_field, usual, more = _ENTITIES[entity]
    layout, wanted, linked = "", {}, "associations" in given
    for key, equals, value in (each.partition("=") for each in words if each):
        if equals and "format".startswith(key.lower()):
            layout += f",{value}"
        elif equals:
            field = report.choose(key, _WIDTHS, _ALIASES)[0][0] if key else name_field
            wanted[name_field if field == "Name" else field] = value.split(",")
        elif key.lower().startswith("withassoc"):
            linked = True
        elif key.lower().startswith("withcoord"):
            usual += ",Coord_Accounts"
        elif key.lower() not in ("where", "tree", "withdeleted"):
            wanted[name_field] = key.split(",")
    chosen = report.choose(layout or f"{usual},{more if linked else ''}", _WIDTHS, _ALIASES)
    rows = _rows(connect("sacctmgr"), entity, wanted.get("User", []))
    if entity != "clusters":  # a script may name the cluster that it was written for
        wanted.pop("Cluster", None)
    if entity == "associations" and (named := wanted.pop("QOS", None)):
        rows = [row for row in rows if set(named) & set(str(row["QOS"]).split(","))]
    if accounts := wanted.pop("Account", None):
        rows = [row for row in rows if values.names_account(accounts, str(row.get("Account")))]
    rows = [
        row for row in rows if all(str(row.get(key, "")) in each for key, each in wanted.items())
    ]
    if entity in ("accounts", "users") and not linked:
        own = [*usual.split(","), "Coord_Accounts"]
        first = {row[name_field]: {key: row.get(key, "") for key in own} for row in reversed(rows)}
        rows = [first[name] for name in dict.fromkeys(row[name_field] for row in rows)]
    report.show(given, chosen, ([row.get(name, "") for name, _ in chosen] for row in rows))


def _rows(connection: Connection, entity: str, users: list[str]) -> list[Row]:
    draft = Draft(connection.ask("config")["settings"])
    if entity == "qos":
        return list(site_rows.of_classes(draft))
    if entity == "tres":
        kinds = (("cpu", "", 1), ("mem", "", 2), ("node", "", 4), ("gres", "gpu", 1001))
        return [dict(zip(("Type", "Name", "ID"), each, strict=True)) for each in kinds]
    if entity == "clusters":
        return [{"Cluster": CLUSTER, "Share": 1, "QOS": "normal"}]
    if draft.projects:
        return [row for row in site_rows.of_associations(draft) if row["User"] or entity != "users"]
    status = connection.ask("status")
    rows = []
    for account in associations.accounts(connection, users):
        for user in account.users if entity == "users" else ["", *account.users]:
            level = "Administrator" if user == status["user"] and status["operator"] else "None"
            rows.append(_association(account) | {"User": user, "Def_Acct": user, "Admin": level})
    return rows


def _association(account: Account) -> Row:
    view = account.view
    most = {"cpus": 0, "memory": 0, "gpus": 0} | view.get("max", {})
    return {
        "Cluster": CLUSTER,
        "Account": account.name,
        "Descr": account.name,
        "Org": account.name.partition(".")[0],
        "Par_Name": view["parent"] or "root",
        "Share": f"{view['weight']:g}",
        "GrpJobs": view.get("max_running") or "",
        "GrpCPUs": most["cpus"] or "",
        "GrpMem": values.size_text(most["memory"]) if most["memory"] else "",
        "GrpTRES": jobs.joined(jobs.tres(most, 0).items()),
        "QOS": "normal",
    }
