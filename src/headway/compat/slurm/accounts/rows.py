"""Projects and service classes as the rows of sacctmgr's listings."""

from __future__ import annotations

from headway.compat.slurm import CLUSTER, values
from headway.model import units

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from headway.compat.slurm.accounts.draft import Draft

    Row = dict[str, object]

_TRES = {"cpus": "cpu", "memory": "mem", "gpus": "gres/gpu"}
_MEASURES = {"cpu_hours": "cpu", "gpu_hours": "gres/gpu", "units": "billing"}


def minutes(hours: dict[str, Any]) -> str:
    """A budget, or what has been spent."""
    amounts = ((name, hours.get(key)) for key, name in _MEASURES.items())
    return ",".join(f"{name}={round(60 * each)}" for name, each in amounts if each is not None)


def _amount(name: str, amount: object) -> object:
    is_size = name == "memory" and not str(amount).endswith("%")
    return values.size_text(units.parse_size(str(amount))) if is_size else amount


def _tres(amounts: dict[str, Any]) -> str:
    pairs = ((_TRES.get(name, f"gres/{name}"), _amount(name, n)) for name, n in amounts.items())
    return ",".join(f"{name}={amount}" for name, amount in sorted(pairs))


def _number(value: object) -> object:
    return "" if value is None else value


def _limits(table: dict[str, Any]) -> Row:
    most, per_job = table.get("max", {}), table.get("max_per_job", {})
    time = table.get("max_time")
    return {
        "GrpTRES": _tres(most),
        "GrpCPUs": most.get("cpus", ""),
        "GrpMem": _amount("memory", most["memory"]) if "memory" in most else "",
        "GrpJobs": _number(table.get("max_running")),
        "GrpSubmit": _number(table.get("max_jobs")),
        "MaxTRES": _tres(per_job),
        "MaxCPUs": per_job.get("cpus", ""),
        "MaxWall": values.clock_text(time and units.parse_duration(time), ""),
    }


def of_classes(draft: Draft) -> Iterator[Row]:
    preemption = draft.settings["preemption"]
    for name in sorted(draft.classes, key=lambda name: name != "normal"):
        table = draft.classes[name]
        row = _limits(table) | {
            "Name": name,
            "Descr": table.get("description") or name,
            "Priority": table.get("priority", 0),
            "Preempt": ",".join(table.get("preempts", ())),
            "PreemptMode": "cluster",
            "GraceTime": values.clock_text(0),
            "UsageFactor": f"{table.get('charge', 1):f}",
        }
        if any(name in each.get("preempts", ()) for each in draft.classes.values()):
            row["GraceTime"] = values.clock_text(units.parse_duration(preemption["grace"]))
        for key, suffix in (("each_user", "PU"), ("each_project", "PA")):
            each = _limits(table.get(key, {}))
            for field in ("TRES", "CPUs", "Jobs", "Submit"):
                row[f"Max{field}{suffix}"] = each[f"Grp{field}"]
        yield row | {"MaxJobs": row["MaxJobsPU"], "MaxSubmit": row["MaxSubmitPU"]}


def of_associations(draft: Draft) -> Iterator[Row]:
    """Each account's own, and then its users'."""
    operators = draft.settings["cluster"]["operators"]
    first: dict[str, str] = {}
    coordinated: dict[str, list[str]] = {}
    for name, project in draft.projects.items():
        for user in project["members"]:
            if user not in first or draft.get("users", user, "project") == name:
                first[user] = name
        for user in project["coordinators"]:
            coordinated.setdefault(user, []).append(name)
    for name in sorted(draft.projects, key=lambda name: draft.lineage(name)[::-1]):
        project = draft.projects[name]
        common = {
            "Cluster": CLUSTER,
            "Account": name,
            "Descr": project["description"] or name,
            "Org": project["organization"] or draft.lineage(name)[-1],
            "Coord_Accounts": ",".join(project["coordinators"]),
        }
        own = _limits(project) | {"GrpTRESMins": minutes(project["budget"]), "User": ""}
        yield common | own | _terms(draft, name, "") | {"Par_Name": project["parent"] or "root"}
        for user in sorted(project["members"]):
            row = _limits({"max": draft.get("projects", name, "users", user, "max") or {}})
            row |= {"User": user, "Def_Acct": first[user]}
            row |= {"Admin": "Operator" if user in operators else "None"}
            row |= {"Coord_Accounts": ",".join(coordinated.get(user, ()))}
            yield common | row | _terms(draft, name, user)


def _terms(draft: Draft, name: str, user: str) -> Row:
    """With what is inherited, as Slurm shows it."""
    own = draft.get("projects", name, "users", user) or {}
    above = [draft.projects[each] for each in reversed(draft.lineage(name))]
    quotas = [*(each["each_user"] for each in above), own]
    set_ones = {key: value for each in quotas for key, value in each.items() if value is not None}
    per_job = {k: v for each in (*above, own) for k, v in each.get("max_per_job", {}).items()}
    limits = _limits({"max_per_job": per_job, "max_time": draft.inherited(name, user, "max_time")})
    weight = (own if user else above[-1]).get("weight")
    return {
        **{key: limits[key] for key in ("MaxTRES", "MaxCPUs", "MaxWall")},
        "MaxJobs": set_ones.get("max_running", ""),
        "MaxSubmit": set_ones.get("max_jobs", ""),
        "Share": f"{1 if weight is None else weight:.15g}",
        "QOS": ",".join(sorted(draft.classes_in(name, user))),
        "Def_QOS": draft.inherited(name, user, "default_class") or "",
    }
