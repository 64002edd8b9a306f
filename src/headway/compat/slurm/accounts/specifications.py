"""Slurm's specifications of an account, an association or a QOS, as keys of Headway's."""

from __future__ import annotations

import re

from headway.compat.slurm import values
from headway.compat.slurm.command import Failure
from headway.model import units
from headway.model.errors import did_you_mean

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from headway.compat.slurm.accounts.draft import Draft, Path

    Spec = tuple[str, str, str]  # a key, one of = += -=, and a value


class NoCounterpart(Failure):
    """A limit that Slurm has and Headway has not."""


def _keys(text: str) -> dict[str, str]:
    """`a,b:x` lets both of Slurm's names stand for the key x."""
    pairs = (each.split(":") for each in text.split())
    return {name: key for names, key in pairs for name in names.split(",")}


_COMMON = _keys("""
    grptres:max grpcpus:max.cpus grpmemory,grpmem:max.memory grpjobs:max_running
    grpsubmitjobs,grpsubmit:max_jobs maxtres,maxtresperjob,maxtrespj:max_per_job
    maxcpus,maxcpusperjob:max_per_job.cpus maxwall,maxwalldurationperjob:max_time
""")
_SHARED = _keys("fairshare,shares,share:weight qos,qoslevel:classes defaultqos:default_class")
_EACH_USER = _keys("maxjobs:each_user.max_running maxsubmitjobs,maxsubmit:each_user.max_jobs")
_OF_USERS = _COMMON | _SHARED | _keys("maxjobs:max_running maxsubmitjobs,maxsubmit:max_jobs")
_OF_ACCOUNTS = _keys("""
    description:description organization:organization parent:parent
    grptresmins:budget grpcpumins:budget.cpu_hours rawusage:spent
""")
_OF_ACCOUNTS |= _COMMON | _SHARED | _EACH_USER
_OF_QOS = _keys("""
    description:description priority:priority usagefactor:charge preempt:preempts
    maxtresperuser,maxtrespu:each_user.max maxcpusperuser,maxcpuspu:each_user.max.cpus
    maxjobsperuser,maxjobspu:each_user.max_running
    maxsubmitjobsperuser,maxsubmitjobspu,maxsubmitpu:each_user.max_jobs
    maxtresperaccount,maxtrespa:each_project.max
    maxjobsperaccount,maxjobspa:each_project.max_running
    maxsubmitjobsperaccount,maxsubmitjobspa,maxsubmitpa:each_project.max_jobs
""")
_OF_QOS |= _COMMON | _EACH_USER
_WITHOUT_EFFECT = {
    **dict.fromkeys(("gracetime", "preemptmode"), "[preemption] sets that for every class"),
    **dict.fromkeys(("wckeys", "defaultwckey", "comment", "classification"), "it is not kept"),
    "flags": "a job that is by itself over a limit is always refused, and no other flag applies",
}
_LACKING = """
    grpwall grpnodes grptresmins grpcpumins grptresrunmins grpcpurunmins grpjobsaccrue maxnodes
    maxnodesperjob maxnodesperuser maxtresmins maxtresminsperjob maxcpumins maxcpuminsperjob
    maxtrespernode maxtresrunminspa maxtresrunminspu maxjobsaccrue maxjobsaccruepa
    maxjobsaccruepu minpriothreshold mintres mintresperjob mincpus preemptexempttime
    usagethreshold limitfactor priority rawusage partition partitions
"""
_MEASURES = {"cpu": "cpu_hours", "gres/gpu": "gpu_hours", "billing": "units"}
_PARENTS_SHARE = ("parent", "2147483647")


def parse(word: str) -> Spec | None:
    if not (found := re.fullmatch(r"\s*(\w+)\s*([-+]?=)(.*)", word, re.DOTALL)):
        return None
    return found[1].lower(), found[2], unquoted(found[3])


def unquoted(text: str) -> str:
    text = text.strip()
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text


def listed(text: str) -> list[str]:
    return [name for each in text.split(",") if (name := unquoted(each))]


def apply(draft: Draft, path: Path, spec: Spec) -> None:
    """`path` is that of a class, a project, or a user in a project."""
    table = _OF_QOS if path[0] == "classes" else _OF_USERS if len(path) > 2 else _OF_ACCOUNTS
    word, _, text = spec
    known = [*table, *_WITHOUT_EFFECT, *_LACKING.split()]
    near = (each for each in known if len(word) > 2 and each.startswith(word))
    name = word if word in known else next(near, "")
    if name in table:
        _put(draft, path, table[name], (name, *spec[1:]))
    elif name in _WITHOUT_EFFECT:
        if text.lower() not in ("", "denyonlimit", "cluster", "-1"):
            draft.remarks[f"{name} has no effect: {_WITHOUT_EFFECT[name]}."] = None
    elif not name:
        raise Failure(f"Unknown option: {word[:40]}. {did_you_mean(word[:40], known)}")
    elif text not in ("", "-1"):
        raise NoCounterpart(f"Headway has no counterpart of {name} here.")


def _put(draft: Draft, path: Path, key: str, spec: Spec) -> None:
    name, sign, text = spec
    where, last = (*path, *key.split(".")), key.rpartition(".")[2]
    if last in ("classes", "preempts"):
        _change_list(draft, path, last, sign, text)
    elif sign != "=":
        raise Failure(f"{name} takes =, not {sign}.")
    elif last in ("max", "max_per_job", "budget"):
        _put_amounts(draft, where, name, text)
    elif last == "spent":
        if text != "0":
            raise Failure("RawUsage can only be set to 0.")
        draft.afresh.append(path[1])
    elif last == "cpu_hours":
        _put_amounts(draft, where[:-1], name, f"cpu={text}")
    else:
        draft.put(where, None if text in ("", "-1") else _value(draft, last, name, text))


def _value(draft: Draft, key: str, name: str, text: str) -> object:
    if key in ("description", "organization"):
        return text
    if key == "parent":
        return None if text.lower() == "root" else draft.account(text)
    if key == "default_class":
        return draft.qos(text)
    if key == "max_time":
        seconds = values.time_limit(text, name)
        return seconds and _written(seconds, units.format_duration, units.parse_duration, "s")
    if key == "memory":
        return _written(values.memory(text, name), units.format_size, units.parse_size, "B")
    if key == "weight" and text.lower() in (*_PARENTS_SHARE, "1"):
        return None
    if key == "charge":
        if not re.fullmatch(r"[0-9]{1,6}(\.[0-9]*)?|\.[0-9]+", text):
            raise values.invalid(name, text, "Write a number such as 0.5.")
        return float(text)
    return _count(text, name)


def _written(
    amount: int, write: Callable[[int], str], read: Callable[[str], float], unit: str
) -> str:
    """As the configuration shows it, so that to set it again is seen to change nothing."""
    return write(amount) if read(write(amount)) == amount else f"{amount}{unit}"


def _count(text: str, name: str) -> int:
    if not (found := re.fullmatch(r"([0-9]{1,15})([kKmM]?)", text)):
        raise values.invalid(name, text, "Write a whole number, or -1 to clear it.")
    return int(found[1]) << 10 * " km".index(found[2].lower() or " ")


def _put_amounts(draft: Draft, where: Path, name: str, text: str) -> None:
    """Those that Headway has are set even if another is not, which a load goes on after."""
    lacking, is_budget = [], where[-1] == "budget"
    if text in ("", "-1"):
        present = [key for key in draft.get(*where) or () if key != "period"]
        for key in present:
            draft.put((*where, key), None)
        return
    for kind, equals, amount in (each.lower().partition("=") for each in listed(text)):
        if not equals:
            raise values.invalid(name, text, "Write it like cpu=8,mem=64G,gres/gpu=2.")
        key = _MEASURES.get(kind) if is_budget else _resource(kind)
        if key is None:
            lacking += [kind] * (amount != "-1")
        elif amount == "-1":
            draft.put((*where, key), None)
        elif is_budget:
            if all(draft.get(*where, each) is None for each in _MEASURES.values()):
                draft.put((*where, "period"), "once")
            draft.put((*where, key), _count(amount, name) / 60)
        else:
            draft.put((*where, key), _value(draft, key if key == "memory" else "", name, amount))
    if lacking:
        raise NoCounterpart(f"Headway has no counterpart of {name} for {', '.join(lacking)}.")


def _resource(kind: str) -> str | None:
    if known := {"cpu": "cpus", "mem": "memory", "gres/gpu": "gpus"}.get(kind):
        return known
    family, _, name = kind.partition("/")
    return name if family in ("gres", "license") and ":" not in name else None


def _change_list(draft: Draft, path: Path, key: str, sign: str, text: str) -> None:
    """`a,b` replaces the list; `+a,-b` and the signs += and -= change it."""
    entries = [each if each[0] in "+-" else sign[:-1] + each for each in listed(text)]
    changes = [(each[0] != "-", draft.qos(each.lstrip("+-"))) for each in entries if each != "-1"]
    is_relative = bool(changes) and all(each[0] in "+-" for each in entries)
    paths = [path]
    if is_relative and key == "classes" and len(path) == 2:  # it reaches those with own lists too
        for name, project in draft.projects.items():
            if path[1] in draft.lineage(name):
                own = [("users", user) for user in project.get("users", ())]
                paths += [("projects", name, *each) for each in ((), *own)]
        paths = [p for p in dict.fromkeys(paths) if p == path or draft.get(*p, key) is not None]
    for each in paths:
        names = []
        if is_relative and key == "preempts":
            names = list(draft.get(*each, key) or ())
        elif is_relative:
            names = draft.classes_in(each[1], *each[3:])
        for wanted, name in changes:
            names = [other for other in names if other != name] + [name] * wanted
        draft.put((*each, key), sorted(names) if changes else None)
