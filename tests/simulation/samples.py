"""The same three jobs in every format, written by us."""

import json

# id, submitted, runtime, CPUs, limit
JOBS = [("1", 0, 100, 4, 120), ("2", 10, 50, 8, 60), ("3", 10, 30, 2, 60)]
EPOCH = 1_709_287_200  # 2024-03-01T10:00:00 UTC, which the formats with dates begin at

SWF = """\
; Computer: none
; MaxNodes: 2
; MaxProcs: 8
1  0 5 100 4 -1 -1 -1 120 -1 1 7 -1 -1 -1 -1 -1 -1
2 10 5  50 2 -1 -1  8  60 -1 1 8 -1 -1 -1 -1 -1 -1
3 10 5  30 2 -1 -1  2  60 -1 1 7 -1 -1 -1 -1 -1 -1
"""

SACCT = """\
JobID|User|JobName|Submit|Start|End|Elapsed|NCPUS|Timelimit|State
1|ann|a|2024-03-01T10:00:00|2024-03-01T10:00:00|2024-03-01T10:01:40|00:01:40|4|00:02:00|COMPLETED
2|bob|b|2024-03-01T10:00:10|2024-03-01T10:01:40|2024-03-01T10:02:30|00:00:50|8|00:01:00|FAILED
3|ann|c|2024-03-01T10:00:10|2024-03-01T10:00:10|2024-03-01T10:00:40|00:00:30|2|00:01:00|COMPLETED
"""

BATSIM = json.dumps(
    {
        "nb_res": 8,
        "jobs": [
            {"id": int(id), "subtime": at, "walltime": limit, "res": cpus, "profile": id}
            for id, at, _, cpus, limit in JOBS
        ],
        "profiles": {id: {"type": "delay", "delay": runtime} for id, _, runtime, _, _ in JOBS},
    },
    indent=1,
)


def accounting_row(id, submitted, started, ended, slots=1, options="NONE", step="NONE", task=0):
    head = f"all.q:n1:lab:ann:work.sh:{id}:sge:0:{submitted}:{started}:{ended}:0:0:1"
    return f"{head}{':0' * 17}:NONE:lab:smp:{slots}:{task}:0:0:0:{options}:0.0:{step}:0:0:0\n"


ACCOUNTING = "# Version: 8.1.9\n" + "".join(
    accounting_row(id, EPOCH + at, EPOCH + start, EPOCH + start + runtime, cpus, f"-l h_rt={limit}")
    for (id, at, runtime, cpus, limit), start in zip(JOBS, (0, 100, 10), strict=True)
)

STARTS = list(zip(JOBS, (0, 100, 10), strict=True))


def sacct_json(number, state):
    jobs = [
        {
            **{"account": "lab", "partition": "all", "user": "ann", "job_id": int(id)},
            "array": {"job_id": 0, "task_id": number(None)},
            "state": {"current": state, "reason": "None"},
            "time": {
                **{"submission": EPOCH + at, "eligible": EPOCH + at, "start": EPOCH + start},
                **{
                    "end": EPOCH + start + runtime,
                    "elapsed": runtime,
                    "limit": number(limit // 60),
                },
            },
            "tres": {
                "allocated": [
                    {"type": "cpu", "name": None, "id": 1, "count": cpus},
                    {"type": "mem", "name": "", "id": 2, "count": 100 * cpus},
                    {"type": "energy", "name": None, "id": 3, "count": None},
                ]
            },
        }
        for (id, at, runtime, cpus, limit), start in STARTS
    ]
    return json.dumps({"jobs": jobs, "errors": []}, indent=1)


JSON_LINES = "".join(
    json.dumps(
        {
            **{"job_number": int(id), "task_number": 0, "owner": "ann", "qname": "all"},
            **{"project": "lab", "slots": cpus, "category": f"-l h_rt={limit},h_vmem=100M"},
            "submission_time": (EPOCH + at) * 10**6,
            "start_time": (EPOCH + start) * 10**6,
            "end_time": (EPOCH + start + runtime) * 10**6,
        }
    )
    + "\n"
    for (id, at, runtime, cpus, limit), start in STARTS
)

TEXTS = {
    **{"swf": SWF, "sacct": SACCT, "batsim": BATSIM, "accounting": ACCOUNTING},
    "sacct --json 22.05": sacct_json(lambda number: number, "COMPLETED"),
    "sacct --json 24.05": sacct_json(
        lambda number: {"set": number is not None, "infinite": False, "number": number or 0},
        ["COMPLETED"],
    ),
    "JSON lines": JSON_LINES,
}
