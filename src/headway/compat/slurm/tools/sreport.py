"""sreport: who has used how much, over a period."""

from __future__ import annotations

import pwd
import time
from collections import Counter

from headway.compat.entry import connect
from headway.compat.options import Given, Table, honoured
from headway.compat.slurm import CLUSTER, command, values
from headway.compat.slurm.command import Failure
from headway.compat.slurm.listings import jobs, report
from headway.compat.slurm.moments import moment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from headway.client.wire import Connection

    Row = dict[str, object]

TABLE = Table(
    "sreport",
    "[OPTIONS] cluster|user|job REPORT [start=TIME] [end=TIME] [KEY=VALUE...]",
    [
        honoured("-t", "UNIT", "Seconds, Minutes, Hours, Percent, SecPer, MinPer or HourPer."),
        honoured("-T --tres", "NAMES", "Some of cpu, mem, gres/gpu and billing."),
        honoured("-Q --quiet", "", "Print no warnings."),
        *report.options(),
        command.verbose_option(),
        *command.common_options("-h --usage --help"),
        *command.federation_options("-a --all_clusters", "--federation", "--local"),
    ],
)
complain = command.complainer("sreport")

_WIDTHS = report.widths(
    "Cluster:9 Account:15 Login:9 Proper_Name:15 TRES_Name:14 Used:8 Energy:8 Allocated:8 "
    "Down:8 PLND_Down:8 Idle:8 Planned:8 Reported:8"
)
_GROWING = ("Used", "Allocated", "Down", "PLND_Down", "Idle", "Planned", "Reported")
_ALIASES = {
    "accounts": "Account",
    "proper": "Proper_Name",
    "user": "Login",
    "tresname": "TRES_Name",
}
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600}
# Each one's figure in a report, what an hour of that is in Slurm's unit, and its key in a node.
_TRES = {
    "cpu": ("cpu_hours", 1, "cpus"),
    "mem": ("memory_gb_hours", 1024, "memory"),
    "gres/gpu": ("gpu_hours", 1, "gpus"),
    "billing": ("charged_units", 1, "cpus"),
}
_KEYS = ("start", "end", "users", "accounts", "format", "topcount", "grouping", "clusters")


class Asked:
    """The words after a report's name, and the use in that period."""

    def __init__(self, connection: Connection, given: Given, words: list[str]) -> None:
        self.connection, self.terms, self.flags = connection, dict[str, str](), set[str]()
        for written, equals, value in (each.partition("=") for each in words):
            word = written.lower()
            key = next((each for each in _KEYS if word and each.startswith(word)), "")
            if equals and key:
                self.terms[key] = value
            elif not equals and word in ("tree", "group", "printjobcount"):
                self.flags.add(word)
            else:
                raise Failure(f"Unknown condition: {word}. Known: {', '.join(_KEYS)}.")
        now = time.time()
        self.until = min(now, moment(self.terms.get("end", "today"), "end", now, past=True))
        self.since = moment(self.terms.get("start", "yesterday"), "start", now, past=True)
        if self.since >= self.until:
            raise Failure("The period must end after its start. Without end=, it ends at midnight.")
        self.tres = [each.lower() for each in given.listed("tres")] or ["cpu"]
        self.tres = list(_TRES) if "all" in self.tres else self.tres
        for name in set(self.tres).difference(_TRES):
            raise Failure(f"No valid TRES given: {name}. Known: {', '.join(_TRES)}.")
        word = given.get("t", "minutes").lower()
        self.has_percent, stem = word.endswith("per") or word[:1] == "p", word.removesuffix("per")
        self.unit = next((each for each in _UNITS if stem and each.startswith(stem)), "")
        if not (self.unit or (word and "percent".startswith(word))):
            raise values.invalid("-t", word, "Write Seconds, Minutes, Hours or Percent.")
        self._nodes: list[Any] = connection.ask("nodes")["nodes"]

    def listed(self, key: str) -> list[str]:
        return [each for each in self.terms.get(key, "").split(",") if each]

    def offered(self, tres: str) -> float:
        """The seconds of it that today's nodes would have had."""
        total = sum(node[_TRES[tres][2]] for node in self._nodes)
        return float(total / (values.MEBIBYTE if tres == "mem" else 1) * (self.until - self.since))

    def text(self, seconds: float, tres: str) -> str:
        part = f"{100 * seconds / (self.offered(tres) or 1):.2f}%"
        amount = f"{seconds / _UNITS.get(self.unit, 1):.0f}"
        return part if not self.unit else f"{amount}({part})" if self.has_percent else amount

    def used(self) -> dict[str, Counter[tuple[str, str]]]:
        """Seconds, by TRES and then by account and user."""
        period = {"since": self.since, "until": self.until, "users": self.listed("users")}
        found = {tres: Counter[tuple[str, str]]() for tres in self.tres}
        rows: list[Any] = self.connection.ask("report", by=["user", "project", "queue"], **period)[
            "rows"
        ]
        for row in rows:
            account, wanted = row["project"] or row["queue"], self.listed("accounts")
            for tres in self.tres if not wanted or values.names_account(wanted, account) else ():
                figure, factor, _ = _TRES[tres]
                found[tres][account, row["user"]] += row[figure] * factor * 3600
        return found

    def row(self, account: str, user: str, tres: str, seconds: float) -> Row:
        return {"Account": account, "Login": user, "Proper_Name": _full_name(user)} | {
            "TRES_Name": tres,
            "Used": self.text(seconds, tres),
            "Energy": 0,
        }


def main(argv: list[str]) -> None:
    given = command.parse(TABLE, argv)
    command.tell_options(TABLE, given)
    kind, name, *words = [*given.operands, "", ""]
    if kind.lower() in ("help", "version"):
        command.parse(TABLE, [f"--{kind.lower()}"])
    chosen = (
        k
        for k in _REPORTS
        if kind and name and k[0].startswith(kind.lower()) and k[1].startswith(name.lower())
    )
    if not (key := next(chosen, None)):
        known = "; ".join(" ".join(each) for each in _REPORTS)
        raise Failure(f"Not valid report {kind} {name}. Known: {known}.")
    title, layout, rows_of = _REPORTS[key]
    asked = Asked(connect("sreport"), given, [each for each in words if each])
    rows = rows_of(asked)
    if "tres" in given:
        layout = layout.replace("Used,Energy", "TRES_Name,Used").replace("Alloc", "TRES_Name,Alloc")
    of_sizes = rows_of is _sizes
    widths = _WIDTHS | {"Account": 9} if of_sizes else dict(_WIDTHS)
    for field in _GROWING:
        widths[field] = max([widths[field], *(len(str(row.get(field, ""))) for row in rows)])
    shown = report.choose(asked.terms.get("format") or layout, widths, _ALIASES)
    if of_sizes:
        shown += [*((each, 13) for each in _groups(asked)[1]), ("%_of_cluster", 12)]
    if "noheader" not in given:
        span = f"{values.moment_text(asked.since)} - {values.moment_text(asked.until - 1)}"
        unit = (asked.unit or "Percentage of Total").title()
        print("-" * 80)
        length = "" if rows_of is _utilization else f" ({asked.until - asked.since:.0f} secs)"
        print(title.format(asked.terms.get("topcount", 10)), span + length)
        what = f"Usage reported in {'TRES' if 'tres' in given else 'CPU'}"
        print(f"{'Time reported in' if of_sizes else what} {unit}\n{'-' * 80}")
    cells = ([({"Cluster": CLUSTER} | row).get(name, "") for name, _ in shown] for row in rows)
    report.show(given, shown, cells)


def _full_name(user: str) -> str:
    try:
        return pwd.getpwnam(user).pw_gecos.partition(",")[0]
    except KeyError:
        return ""


def _utilization(asked: Asked) -> list[Row]:
    """How long nodes were down is not recorded, so that counts as idle."""
    rows: list[Row] = []
    for tres, used in asked.used().items():
        busy = float(used.total())
        whole = max(busy, asked.offered(tres))
        amounts = {"Allocated": busy, "Idle": whole - busy, "Reported": whole}
        amounts |= dict.fromkeys(("Down", "PLND_Down", "Planned"), 0)
        rows.append({"TRES_Name": tres} | {k: asked.text(v, tres) for k, v in amounts.items()})
    return rows


def _by_account(asked: Asked) -> list[Row]:
    rows, found = [], asked.used()
    accounts = sorted({account for used in found.values() for account, _ in used})
    indent = " " * ("tree" in asked.flags)
    if has_top := not asked.listed("accounts") + asked.listed("users"):
        rows += [asked.row("root", "", tres, used.total()) for tres, used in found.items()]
    for account in sorted(accounts, key="root".__ne__):
        for tres, used in found.items():
            own = {user: seconds for (each, user), seconds in used.items() if each == account}
            if not asked.listed("users") and not (has_top and account == "root"):
                rows.append(asked.row(indent + account, "", tres, sum(own.values())))
            rows += [asked.row(indent * 2 + account, u, tres, own[u]) for u in sorted(own)]
    return rows


def _by_user(asked: Asked) -> list[Row]:
    """The heaviest first."""
    found = asked.used()
    if "group" in asked.flags:
        found = {tres: _merged(used) for tres, used in found.items()}
    heaviest = found[asked.tres[0]].most_common()
    return [asked.row(*key, tres, used[key]) for key, _ in heaviest for tres, used in found.items()]


def _merged(used: Counter[tuple[str, str]]) -> Counter[tuple[str, str]]:
    merged = Counter[tuple[str, str]]()
    for (_, user), seconds in used.items():
        merged[",".join(sorted(a for a, each in used if each == user)), user] += seconds
    return merged


def _top(asked: Asked) -> list[Row]:
    count = values.count(asked.terms.get("topcount", "10"), "TopCount")
    return _by_user(asked)[: count * len(asked.tres)]


def _groups(asked: Asked) -> tuple[list[int], list[str]]:
    """The sizes that part them, and their names."""
    bounds = sorted(
        values.count(each, "Grouping")
        for each in asked.listed("grouping") or ["50", "250", "500", "1000"]
    )
    names = [f"{low}-{high - 1}_CPUs" for low, high in zip([0, *bounds], bounds, strict=False)]
    return bounds, [*names, f">=_{bounds[-1]}_CPUs"]


def _sizes(asked: Asked) -> list[Row]:
    bounds, names = _groups(asked)
    seconds, counts, wanted = (
        Counter[tuple[str, str]](),
        Counter[tuple[str, str]](),
        asked.listed("accounts"),
    )
    for job in jobs.fetch(
        asked.connection, {"users": asked.listed("users")}, ended_since=asked.since
    ):
        if (
            job.started_at
            and job.started_at < asked.until
            and (not wanted or values.names_account(wanted, job.account))
        ):
            key = job.account, names[sum(job.view["cpus"] >= each for each in bounds)]
            length = min(job.ended_at or asked.until, asked.until) - max(
                job.started_at, asked.since
            )
            seconds[key] += round(max(0, length) * job.view["cpus"])
            counts[key] += 1
    rows: list[Row] = []
    for account in sorted({account for account, _ in counts}):
        row: Row = {"Account": account}
        for name in names:
            by_count = "printjobcount" in asked.flags
            row[name] = (
                counts[account, name] if by_count else asked.text(seconds[account, name], "cpu")
            )
        share = sum(seconds[account, name] for name in names) / (seconds.total() or 1)
        rows.append(row | {"%_of_cluster": f"{share:.2%}"})
    return rows


_OF_USERS = "Cluster,Login,Proper_Name,Account,Used,Energy"
_REPORTS: dict[tuple[str, str], tuple[str, str, Callable[[Asked], list[Row]]]] = {
    ("cluster", "utilization"): (
        "Cluster Utilization",
        "Cluster,Allocated,Down,PLND_Down,Idle,Planned,Reported",
        _utilization,
    ),
    ("cluster", "accountutilizationbyuser"): (
        "Cluster/Account/User Utilization",
        "Cluster,Account,Login,Proper_Name,Used,Energy",
        _by_account,
    ),
    ("cluster", "userutilizationbyaccount"): (
        "Cluster/User/Account Utilization",
        _OF_USERS,
        _by_user,
    ),
    ("user", "topusage"): ("Top {} Users", _OF_USERS, _top),
    ("job", "sizesbyaccount"): ("Job Sizes", "Cluster,Account", _sizes),
}
