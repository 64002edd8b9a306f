"""`qstat -j -xml`."""

from __future__ import annotations

from headway.compat.gridengine import values
from headway.compat.gridengine.listings.details import Description
from headway.compat.gridengine.listings.markup import branch, document, leaves
from headway.compat.gridengine.site import Site
from headway.model.errors import Invalid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Mapping

    from headway.compat.gridengine.jobs import Job

_TYPES = ("", "INT", "STRING", "TIME", "MEMORY", "BOOL", "CSTRING", "HOST", "DOUBLE")
_RUNNING, _ARRAY = 128, 128  # as a task's status, and as a job's type


def _list(tag: str, item: str, entries: Iterable[list[str]]) -> list[str]:
    lines = [line for entry in entries for line in branch(item, entry)]
    return branch(tag, lines) if lines else []


def _range(tag: str, item: str, first: object, last: object, step: object) -> list[str]:
    return _list(tag, item, [leaves(RN_min=first, RN_max=last, RN_step=step)])


def _items(text: str | None) -> list[str]:
    return text.split(",") if text else []


def _variables(pairs: Iterable[tuple[str, str | None]]) -> Iterator[list[str]]:
    return (leaves(VA_variable=name, VA_value=value) for name, value in pairs)


def _resources(site: Site, text: str) -> Iterator[list[str]]:
    for name, written in values.assignments(text):
        try:
            resource = site.complexes.find(name)
            kind, value = _TYPES.index(resource.type), resource.read(written)
        except Invalid:  # no longer defined
            kind, value = _TYPES.index("STRING"), ""
        number = f"{0 if isinstance(value, str) else value:.6f}"
        yield leaves(CE_name=name, CE_valtype=kind, CE_stringval=written, CE_doubleval=number)


def _task(part: Job) -> list[str]:
    use = {"cpu": part.view["cpu_seconds"], "maxvmem": part.view["peak_memory"]}
    entries = (leaves(UA_name=name, UA_value=f"{value:.6f}") for name, value in use.items())
    return [
        *leaves(JAT_status=_RUNNING, JAT_task_number=part.index or 1),
        *_list("JAT_scaled_usage_list", "scaled", entries),
        *leaves(JAT_start_time=int(part.view["started_at"] or 0)),
    ]


def _request(site: Site, described: Description) -> list[str]:
    fact, lines = described.facts.get, []
    for key, side in (("", "hard"), ("soft ", "soft")):
        asked = _resources(site, fact(f"{key}l", ""))
        lines += _list(f"JB_{side}_resource_list", "qstat_l_requests", asked)
        names = (leaves(QR_name=name) for name in _items(fact(f"{key}q")))
        lines += _list(f"JB_{side}_queue_list", "destin_ident_list", names)
    for key, name in (
        ("o", "stdout_path"),
        ("e", "stderr_path"),
        ("i", "stdin_path"),
        ("S", "shell"),
    ):
        paths = (leaves(PN_path=path, PN_host="", PN_file_host="") for path in _items(fact(key)))
        lines += _list(f"JB_{name}_list", "path_list", paths)
    origin = [
        (key.replace("origin ", "__SGE_PREFIX__O_"), value)
        for key, value in described.facts.items()
        if key.startswith("origin ")
    ]
    variables = _variables([*origin, *values.assignments(fact("v", ""))])
    lines += _list("JB_env_list", "job_sublist", variables)
    lines += _list(
        "JB_job_args", "element", (leaves(ST_name=each) for each in _items(fact("args")))
    )
    lines += _list(
        "JB_context", "context_list", _variables(values.assignments(fact("context", "")))
    )
    if "pe" in described.facts:
        shape = described.job.record["shape"]
        least = shape["procs"]
        lines += leaves(JB_pe=described.facts["pe"].rpartition(" ")[0])
        lines += _range("JB_pe_range", "ranges", least, shape["max_procs"] or least, 1)
    return lines


def _job(site: Site, described: Description) -> list[str]:
    job, fact = described.job, described.facts.get
    flags = {key: str(fact(key) == "y").lower() for key in ("j", "notify", "R")}
    ranges = job.indices or ((1, 1, 1),)
    awaited = (leaves(JRE_job_number=each) for each in job.awaited(False))
    followers = (leaves(JRE_job_number=each) for each in described.followers(False))
    return [
        *leaves(JB_job_number=job.id, JB_ar=job.record["shape"]["reservation"] or 0),
        *leaves(JB_exec_file=f"job_scripts/{job.id}"),
        *leaves(JB_submission_time=int(job.view["submitted_at"]), JB_owner=job.user),
        *leaves(JB_uid=described.uid, JB_group=described.group, JB_gid=described.gid),
        *leaves(JB_account=fact("A", "sge"), JB_merge_stderr=flags["j"], JB_project=fact("P")),
        *leaves(JB_notify=flags["notify"], JB_job_name=job.name, JB_jobshare=fact("js", "0")),
        *_request(site, described),
        *leaves(JB_script_file=fact("script")),
        *_list("JB_ja_tasks", "ulong_sublist", map(_task, described.running)),
        *leaves(JB_cwd=fact("cwd")),
        *_list("JB_jid_predecessor_list", "job_predecessors", awaited),
        *_list("JB_jid_successor_list", "ulong_sublist", followers),
        *leaves(JB_deadline=0, JB_execution_time=int(job.view["begin"] or 0)),
        *leaves(JB_reserve=flags["R"], JB_priority=1024 + job.view["priority"]),
        *leaves(JB_restart={"y": 1, "n": 2}.get(fact("r", ""), 0)),
        *_range("JB_ja_structure", "task_id_range", ranges[0][0], ranges[-1][1], ranges[0][2]),
        *leaves(JB_type=_ARRAY * job.is_array, JB_ja_task_concurrency=described.cap),
    ]


def _messages(groups: Iterable[tuple[str, list[int]]]) -> list[str]:
    entries = (
        _list("MES_job_number_list", "ulong_sublist", (leaves(ULNG_value=each) for each in ids))
        + leaves(MES_message=text)
        for text, ids in groups
    )
    return branch("element", _list("SME_message_list", "element", entries))


def of_jobs(site: Site, described: list[Description]) -> list[str]:
    lines = _list("djob_info", "element", (_job(site, each) for each in described))
    told = ((text, [each.job.id]) for each in described for text in each.obstacles())
    lines += branch("messages", _messages(told))
    return document("detailed_job_info", "qstat/detailed_job_info", lines)


def of_messages(groups: Mapping[str, list[int]]) -> list[str]:
    return document("message", "qstat/message", _messages(groups.items()))


def of_none(texts: list[str]) -> list[str]:
    return document("unknown_jobs", "", ("  " + line for t in texts for line in leaves(ST_name=t)))
