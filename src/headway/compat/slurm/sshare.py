"""sshare: accounts, with their shares and their recent use."""

from __future__ import annotations

from headway.compat.entry import connect
from headway.compat.options import Table, harmless, honoured
from headway.compat.slurm import CLUSTER, command, values
from headway.compat.slurm.accounts.rows import minutes
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import associations, report
from headway.compat.slurm.listings.associations import Account

TABLE = Table(
    "sshare",
    "[OPTIONS]",
    [
        honoured("-A --accounts", "NAMES", "Only these accounts."),
        honoured("-a --all", "", "Every user who is known, and not just you."),
        honoured("-o --format", "FIELDS", "Columns, as in Account%30,FairShare."),
        honoured("-e --helpformat", "", "List the fields."),
        honoured("-l --long", "", "More columns."),
        honoured("-u --users", "NAMES", "These users, and not you."),
        honoured("-U --Users", "", "Only the lines of users."),
        *report.options("-h -n --noheader"),
        *command.common_options(),
        harmless("-m --partition", "", "Shares are the same in every partition."),
        harmless("-v --verbose", "", "There is no more to tell."),
    ],
)
complain = command.complainer("sshare")

_WIDTHS = report.widths(
    "Account:-20 Cluster:10 EffectvUsage:13 FairShare:10 GrpTRESMins:30 GrpTRESRaw:30 ID:6 "
    "LevelFS:10 NormShares:11 NormUsage:11 Partition:12 RawShares:10 RawUsage:11 TRESRunMins:30 "
    "User:10"
)
_USUAL = "Account,User,RawShares,NormShares,RawUsage,EffectvUsage,FairShare"
_LONG = (
    "Account,User,RawShares,NormShares,RawUsage,NormUsage,EffectvUsage,FairShare,LevelFS,"
    "GrpTRESMins,TRESRunMins"
)


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv)
    if given.operands:
        raise Failure(f"Unrecognized option: {given.operands[0]}")
    if "helpformat" in given:
        report.list_fields(_WIDTHS)
        return
    chosen = report.choose(given.get("format", _LONG if "long" in given else _USUAL), _WIDTHS)
    users = [] if "all" in given else given.listed("users") or [values.own_name()]
    accounts = associations.accounts(connect("sshare"), users)
    rows = []
    for account in accounts:
        if not account.is_named(given.listed("accounts")):
            continue
        figures, depth = _figures(account, accounts), account.depth
        if "Users" not in given:
            rows.append(figures | {"Account": " " * depth + account.name})
        indent = "" if "Users" in given else " " * (depth + 1)
        rows += [figures | {"Account": indent + account.name, "User": u} for u in account.users]
    report.show(given, chosen, ([row.get(name, "") for name, _ in chosen] for row in rows))


def _usage(account: Account) -> float:
    return float(sum(account.view.get("decayed_usage", {}).values()))


def _figures(account: Account, accounts: list[Account]) -> dict[str, object]:
    """Shares and use are parts of those of the account and its siblings."""
    siblings = [each for each in accounts if each.view["parent"] == account.view["parent"]]
    share = account.view["weight"] / (sum(each.view["weight"] for each in siblings) or 1)
    used = _usage(account) / (sum(map(_usage, siblings)) or 1)
    in_all = sum(_usage(each) for each in accounts if not each.view["parent"])
    return {
        "Cluster": CLUSTER,
        "GrpTRESMins": minutes(account.view.get("budget", {})),
        "GrpTRESRaw": minutes(account.view.get("spent", {})),
        "RawShares": f"{account.view['weight']:g}",
        "NormShares": f"{share:f}",
        "RawUsage": round(_usage(account)),
        "NormUsage": f"{_usage(account) / (in_all or 1):f}",
        "EffectvUsage": f"{used:f}",
        "FairShare": f"{2 ** (-used / share) if share else 0:f}",
        "LevelFS": f"{share / used:f}" if used else "inf",
    }
