"""Queues, hosts, parallel environments and settings, as qconf prints them."""

from __future__ import annotations

from headway.compat.gridengine import values
from headway.compat.gridengine.command import Failure
from headway.compat.gridengine.complexes import LIMITS
from headway.compat.gridengine.requests.shaping import NOTICE_SECONDS
from headway.compat.gridengine.site import Host, Site
from headway.model import limits

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping

_ACCESS = dict.fromkeys(("user_lists", "xuser_lists"), "NONE")
_PROJECTS = dict.fromkeys(("projects", "xprojects"), "NONE")
_ZEROS = {"TIME": "0:0:0", "STRING": "NONE", "CSTRING": "NONE", "HOST": "NONE"}


def _lines(fields: Mapping[str, object], width: int = 22) -> list[str]:
    return [f"{name:{width - 1}} {value}" for name, value in fields.items()]


def _pairs(pairs: Mapping[str, object]) -> str:
    return ",".join(f"{name}={value}" for name, value in pairs.items()) or "NONE"


def complexes(site: Site) -> Iterator[str]:
    row = "{:19} {:10} {:9} {:5} {:11} {:10} {:8} {}".format
    yield row(
        "#name", "shortcut", "type", "relop", "requestable", "consumable", "default", "urgency "
    )
    yield "#" + "-" * 86
    for name, each in sorted(site.complexes.by_name.items()):
        once = each.attribute.get("per") == "job"
        consumable = "NO" if not each.consumable else "JOB" if once else "YES"
        default = each.attribute.get("default") or _ZEROS.get(each.type, int(name == "slots"))
        requestable = each.attribute.get("requestable", "yes").upper()
        yield row(
            name, each.shortcut, each.type, each.relation, requestable, consumable, str(default), 0
        )
    yield "# >#< starts a comment but comments are not saved across edits --------"


def queues(site: Site, text: str) -> Iterator[str]:
    instances = site.instances_named([text])
    if "@" in text:
        found = [(each.queue, "hostname", [each.host]) for each in instances]
    else:
        hosts = {
            name: [i.host for i in instances if i.queue == name] for name in site.queues_named(text)
        }
        found = [(name, "hostlist", own) for name, own in hosts.items()]
    if not found:
        raise Failure(f'No cluster queue or queue instance matches the phrase "{text[:80]}"')
    for name, key, own in found:
        yield from _queue(site, name, key, own)


def _queue(site: Site, name: str, key: str, hosts: list[Host]) -> list[str]:
    usual, longest = hosts[0].slots if hosts else 0, site.partitions[name]["max_time"]
    unusual = [f",[{each.name}={each.slots}]" for each in hosts if each.slots != usual]
    methods = ("starter_method", "suspend_method", "resume_method", "terminate_method")
    fields = {
        **{"qname": name, key: " ".join(each.name for each in hosts) or "NONE", "seq_no": 0},
        "load_thresholds": _pairs(site.settings["load"]["thresholds"]),
        **{"suspend_thresholds": "NONE", "nsuspend": 1, "suspend_interval": "00:05:00"},
        **{"priority": 0, "min_cpu_interval": "00:05:00", "processors": "UNDEFINED"},
        **{"qtype": "BATCH INTERACTIVE", "ckpt_list": "NONE"},
        **{"pe_list": " ".join(site.environments), "rerun": "FALSE"},
        **{"slots": f"{usual}{''.join(unusual)}", "tmpdir": "/tmp", "shell": "/bin/sh"},
        **{"prolog": "NONE", "epilog": "NONE", "shell_start_mode": "unix_behavior"},
        **dict.fromkeys(methods, "NONE"),
        **{"notify": f"00:00:{NOTICE_SECONDS}", "owner_list": "NONE", **_ACCESS},
        **{"subordinate_list": "NONE", "complex_values": "NONE", **_PROJECTS},
        **{"calendar": "NONE", "initial_state": "default"},
        **dict.fromkeys(LIMITS, "INFINITY"),
        "h_rt": values.clock_text(longest) if longest else "INFINITY",
    }
    return _lines(fields)


def environment(site: Site, name: str) -> list[str]:
    if not (layout := site.environments.get(name)):
        raise Failure(f"{name[:80]} is not a parallel environment")
    spread = "$round_robin" if layout.get("spread") == "round-robin" else "$fill_up"
    fields = {
        **{"pe_name": name, "slots": limits.PROCESSES, **_ACCESS},
        **{"start_proc_args": "NONE", "stop_proc_args": "NONE"},
        "allocation_rule": layout.get("procs_per_node")
        or ("$pe_slots" if layout.get("nodes") == 1 else spread),
        **{"control_slaves": "TRUE", "job_is_first_task": "FALSE", "urgency_slots": "min"},
        **{"accounting_summary": "TRUE", "qsort_args": "NONE"},
    }
    return _lines(fields, 19)


def host(site: Site, name: str) -> list[str]:
    from headway.model import hostlist

    if name != "global" and name not in site.hosts:
        raise Failure(f'can\'t resolve hostname "{name[:60]}"')
    found = site.hosts.get(name)
    definitions = site.attributes["attributes"]
    totals = {each["name"]: each["total"] for each in definitions if each["total"] is not None}
    given = {} if found else site.attributes["cluster"] | totals
    scaling: dict[str, float] = {}
    for names, section in site.settings["nodes"].items():
        if name in hostlist.expand(names):
            given |= section["attributes"]
            scaling |= section["scaling"]
    offers = [
        (site.complexes.find(key), value) for key, value in (found.offers if found else {}).items()
    ]
    fields = {
        **{"hostname": name, "load_scaling": _pairs(scaling), "complex_values": _pairs(given)},
        "load_values": _pairs({each.name: each.text(v) for each, v in offers if each.is_reported}),
        **{"processors": found.slots if found else 0, **_ACCESS, **_PROJECTS},
        **{"usage_scaling": "NONE", "report_variables": "NONE"},
    }
    return _lines(fields)


def configuration(site: Site) -> list[str]:
    """Those of Grid Engine's settings that have a value here."""
    hooks, login = site.settings["hooks"], "builtin"
    fields = {
        **{"prolog": hooks["prolog"] or "none", "epilog": hooks["epilog"] or "none"},
        **{"shell_start_mode": "unix_behavior", "login_shells": "none", "enforce_project": "false"},
        **{"reporting_params": "accounting=true reporting=false", "finished_jobs": 100},
        **{"rlogin_command": login, "rlogin_daemon": login, "rsh_command": login},
        **{"rsh_daemon": login, "max_aj_instances": 0, "max_aj_tasks": limits.ARRAY_TASKS},
        **{"max_u_jobs": 0, "max_jobs": 0, "jsv_url": "none"},
    }
    return ["#global:", *_lines(fields, 29)]


def scheduler(site: Site) -> list[str]:
    load, settings = site.settings["load"], site.settings["scheduler"]
    adjustments = {"np_load_avg": 0.5} if load["adjustments"] is None else load["adjustments"]
    fields = {
        **{"algorithm": "default", "schedule_interval": "0:0:0"},
        "queue_sort_method": "load" if settings["host_selection"] == "least-loaded" else "seqno",
        **{"job_load_adjustments": _pairs(adjustments), "load_formula": load["formula"]},
        **{"schedd_job_info": "true", "default_duration": "INFINITY"},
    }
    return _lines(fields, 34)
