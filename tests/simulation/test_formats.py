"""Every reader, on tidy files, on untidy ones and on damaged ones."""

import gzip
import io
import json
import os
import random
import re
from datetime import datetime

import pytest

import headway
from headway.simulation.table import write_csv
from tests.harness import SHARED, needs_shared
from tests.simulation.samples import (
    ACCOUNTING,
    EPOCH,
    JOBS,
    SACCT,
    SWF,
    TEXTS,
    accounting_row,
)

HEADER, *ROWS = SACCT.splitlines()


def essentials(trace):
    return [(j.id, j.submitted_at, j.runtime, j.cpus, j.time_limit) for j in trace.jobs]


UNTIDY = {
    "as it is": lambda text: text,
    "gzipped": lambda text: gzip.compress(text.encode()),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \n\n"),
    "spaces around lines": lambda text: text.replace("\n", " \t\n  "),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("change", UNTIDY)
@pytest.mark.parametrize("format", TEXTS)
def test_untidy_files_give_the_same_jobs(read, format, change):
    trace = read(UNTIDY[change](TEXTS[format]), start=0)
    assert (essentials(trace), trace.processors, +trace.skipped) == (JOBS, 8, {})


@pytest.mark.parametrize("format", ["swf", "sacct", "accounting"])
def test_a_title_in_latin_1_is_passed_over(read, format):
    trace = read("Tâches de mars 2024\n\n".encode("latin-1") + TEXTS[format].encode(), start=0)
    assert (essentials(trace), +trace.skipped) == (JOBS, {})


@pytest.mark.parametrize("format", ["sacct", "accounting"])
def test_the_order_of_rows_decides_no_tie(read, format):
    header, *rows = TEXTS[format].splitlines(keepends=True)
    assert essentials(read(header + "".join(rows[::-1]), start=0)) == JOBS


def test_unsorted_swf_rows_are_replayed_in_order_of_submission(read):
    lines = SWF.splitlines(keepends=True)
    replay = headway.simulate(read("".join(lines[:3] + lines[4:] + lines[3:4])), policy="easy")
    assert [(each.job.id, each.started_at) for each in replay.jobs] == [
        ("1", 0),
        ("2", 100),
        ("3", 10),
    ]


def test_swf_rows_are_repaired_or_counted_by_cause(read):
    trace = read(
        SWF
        + "4 20 0 -1 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1\n"
        + "5 -1 0 10 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1\n"
        + "6 20 0 10 0 -1 -1 -1 60 -1 1 1 1 -1 -1 -1 -1 -1\n"
        + "7 20 0 ten 1 -1 -1 1 60 -1 1 1 1 -1 -1 -1 -1 -1\n"
        + "8 20 0 9.5 3 -1 -1 -1 -1 2.0 ; short, and without a limit\n"
    )
    assert essentials(trace) == [*JOBS, ("8", 20, 9.5, 3, 9.5)]
    assert (trace.jobs[-1].memory, trace.jobs[-1].user) == (3 * 2048, "unknown")
    assert trace.skipped == dict.fromkeys(
        ("no-runtime", "no-submit-time", "no-processors", "malformed"), 1
    )
    assert trace.remarks == ["line 10: the runtime (field 4) is 'ten', not a number."]


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(SACCT.replace("\n", "|\n"), id="sacct -p"),
        pytest.param(SACCT.replace("|", ";"), id="semicolons"),
        pytest.param(SACCT.replace("|", "\t"), id="tabs"),
        pytest.param(SACCT.replace("|", ",").replace(",a,", ',"a,b",'), id="CSV"),
        pytest.param(re.sub(r"[^|\n]+", r'"\g<0>"', SACCT), id="all quoted"),
        pytest.param(SACCT.replace("JobID", "job id"), id="header in words"),
        pytest.param(SACCT.replace("|a|", "|x|2024|y|"), id="bars in a name"),
        pytest.param(SACCT.replace("|a|", "|x\ny|"), id="a line break in a name"),
        pytest.param(SACCT.replace("|a|", '|"x|'), id="a lone quote in a name"),
        pytest.param(SACCT.replace("\n2|", f"\n{HEADER}\n2|"), id="a repeated header"),
        pytest.param(SACCT.replace("Elapsed", "Suspended"), id="no Elapsed"),
        pytest.param(SACCT.replace("01T10", "01 10"), id="a space for the T"),
    ],
)
def test_dumps_of_every_form(read, text):
    trace = read(text, start=0)
    assert (essentials(trace), +trace.skipped) == (JOBS, {})


def test_columns_can_be_given_for_a_dump_without_a_header(read):
    with pytest.raises(headway.Invalid, match=r"line 1: these rows have no header.*--columns"):
        read("\n".join(ROWS))
    trace = read("\n".join(ROWS), columns=HEADER.replace("|", ",").replace("Name", "Name%30"))
    assert essentials(trace) == [(id, EPOCH + at, *rest) for id, at, *rest in JOBS]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("1|ann", "1.batch|ann", "step"),
        ("1|ann", "1|ann", "duplicate"),
        ("1|ann", "Total|ann", "malformed"),
        ("|4|", "|1.200|", "malformed"),
        ("|4|", "|0|", "no-processors"),
        ("|2024-03-01T10:00:00|2024-03-01T10:01:40", "|None|None", "never-started"),
        ("2024-03-01T10:01:40", "Unknown", "not-ended"),
        ("|00:01:40", "|00:00:00", "no-runtime"),
    ],
)
def test_rows_of_a_dump_are_counted_by_cause(read, old, new, cause):
    trace = read(SACCT + ROWS[0].replace(old, new), start=0)
    assert (essentials(trace), +trace.skipped) == (JOBS, {cause: 1})


def test_what_a_dump_says_of_a_job(read):
    first, second = read(
        "JobID|Account|Partition|Submit|Eligible|ElapsedRaw|Timelimit|AllocTRES\n"
        f"7_[9-10]|lab|gpu|{EPOCH}|{EPOCH + 5}|90|2-12:00:00|cpu=2K,gres/gpu=3,mem=1.50G,node=4\n"
    ).jobs
    assert first == headway.TraceJob(
        *(EPOCH + 5, 90, 2048, 60 * 3600),
        **{"id": "7_9", "queue": "lab", "partition": "gpu"},
        **{"nodes": 4, "memory": 1536 << 20, "gpus": 3},
    )
    assert second.id == "7_10"


def test_what_an_accounting_file_says_of_a_job(read):
    milliseconds = (1000 * (EPOCH + each) for each in (20, 21, 23))
    trace = read(
        ACCOUNTING
        + accounting_row(4, *milliseconds, 2, "-l h_rt=1:30:00,mem_free=2G -pe smp 2", task=7)
        + accounting_row(4, EPOCH, EPOCH, EPOCH + 1, step="1.n2")
        + accounting_row(5, EPOCH, 0, 0)
        + accounting_row(6, 0, EPOCH, EPOCH + 1)
    )
    assert essentials(trace)[3:] == [("4.7", EPOCH + 20, 2, 2, 5400)]
    assert (trace.jobs[3].memory, trace.jobs[3].nodes) == (4 << 30, 1)
    assert +trace.skipped == {"step": 1, "never-started": 1, "no-submit-time": 1}


def test_batsim_profiles(read):
    profiles = {
        "d": {"type": "delay", "delay": 2.5},
        "twice": {"type": "composed", "seq": ["d", "d"], "repeat": 2},
        "flops": {"type": "parallel_homogeneous", "cpu": 1e9, "com": 0},
        "loop": {"type": "composed", "seq": ["loop"]},
    }
    jobs = [
        {"id": name, "subtime": 0, "res": 1, "walltime": 99, "profile": name} for name in profiles
    ]
    jobs += [{"id": "endless", "subtime": 0, "res": 1, "profile": "flops"}, {"id": "bare"}]
    trace = read(json.dumps({"nb_res": 1, "jobs": jobs, "profiles": profiles}))
    runtimes = {job.id: job.runtime for job in trace.jobs}
    assert runtimes == {"d": 2.5, "twice": 10, "flops": 99, "loop": 99}
    assert +trace.skipped == {"no-runtime": 1, "malformed": 1}


def test_limits_can_be_made_exact_and_times_shifted(read):
    trace = read(SACCT, start=500, exact_limits=True)
    assert essentials(trace) == [(id, 500 + at, runs, cpus, runs) for id, at, runs, cpus, _ in JOBS]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "It is empty"),
        ("\n\nDear reader,\nhello\n", "line 3: 'Dear reader,' is not a row of a known format"),
        (SWF.encode("utf-16"), "line 1: this is not UTF-8 text"),
        (gzip.compress(SWF.encode(), mtime=0)[:-20], "It cannot be unpacked"),
        ("; MaxProcs: 8\n1 2 3 4 5 6 7 8 9\n", "line 2: a row has 10 to 18 fields, not 9"),
        ('{"jobs": [\n{"id": 1},\n]}', "line [23]: this is not valid JSON"),
        ('{"tasks": []}', "not a Batsim workload.*`jobs`"),
        ("[" * 100_000, "not a Batsim workload"),
        (SACCT.replace("Submit", "Other"), "line 1: the header: there is no Submit"),
        (SACCT.replace("2024-03-01", "01/03/2024"), "line 2: in '01/03/2024T10:00:00', the day"),
        (HEADER, "It holds no job that ran"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unusable_file_gets_its_line_and_the_reason(read, content, message):
    with pytest.raises(headway.Invalid, match=f"^trace: .*{message}"):
        read(content)


def test_a_file_over_the_limit_is_refused_unread(write):
    os.truncate(write(SWF), 2 << 30)
    with pytest.raises(headway.Invalid, match="larger than the limit of 1G"):
        headway.read_trace("trace")


FULLER = TEXTS | {
    "sacct": "JobID|Account|Submit|Eligible|JobName|ElapsedRaw|Timelimit|ReqMem|AllocTRES\n"
    f"7_[1-2]|lab|{EPOCH}|2024-03-01T10:00:05|a|90|2-12:00:00|1Gc|cpu=4,gres/gpu=1,node=2\n"
    f"8|lab|2024-03-01T10:00:00|Unknown|b|5|10:00|1Gn|cpu=2,mem=1.50G,node=1\n",
    "accounting": accounting_row(1, EPOCH, EPOCH, EPOCH + 9, 2, "-l h_rt=0:1:0,mem_free=2G") * 2,
}
SPLINTERS = (
    *("", "-1", "0", "1e99", "1e999", "NaN", "Infinity", "9" * 30, "9" * 400, "0.0000001", "²"),
    *("|", ":", ";", "\n", " ", '"', "null", "[]", "a.b", "_[1-9]", "_[", "\x1b[2J", "\\ud800"),
)


@pytest.mark.parametrize("format", TEXTS)
def test_damaged_files_are_replayed_or_refused_but_never_crash(read, write, format):
    chance, outcomes = random.Random(format), set()
    sized = write('nodes."n[1-2]".simulated = { cpus = 4, memory = "8G", gpus = 1 }', "sized.toml")
    for _ in range(int(os.environ.get("FUZZ_ROUNDS", 300))):
        pieces = re.split(r"(\w+)", FULLER[format])
        for _ in range(chance.randint(1, 4)):
            pieces[chance.randrange(len(pieces))] = chance.choice(SPLINTERS)
        try:
            replay = headway.simulate(read("".join(pieces)), config=chance.choice([None, sized]))
        except headway.HeadwayError:
            outcomes.add("refused")
        else:
            json.dumps(replay.summary, allow_nan=False)
            write_csv(replay, io.StringIO())
            outcomes.add("replayed")
    assert outcomes == {"replayed", "refused"}


XDMOD = (
    "jobid,jobidraw,cluster,partition,qos,account,group,gid,user,uid,submit,eligible,start,end,"
    "elapsed,exitcode,state,nnodes,ncpus,reqcpus,reqmem,reqtres,alloctres,timelimit,nodelist,jobname"
)


@needs_shared
@pytest.mark.parametrize(
    ("name", "columns", "jobs", "skipped"),
    [
        ("sacct/ub-sacct_dump2101.log", "", 6, {"malformed": 1, "no-runtime": 6, "step": 2}),
        ("sacct/xdmod-job-arrays.log", XDMOD, 17, {"duplicate": 6}),
        ("sacct/xdmod-phillips.log", XDMOD, 4024, {"no-runtime": 261}),
        ("gridengine/wynton-accounting", "", 938, {"never-started": 1, "no-runtime": 61}),
        ("batsim/test_batsim_paper_workload_seed1.json", "", 800, {}),
        ("batsim/test_walltime.json", "", 42, {"no-runtime": 2}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_real_files(name, columns, jobs, skipped):
    trace = headway.read_trace(SHARED / f"data/{name}.gz", columns=columns)
    summary = headway.simulate(trace).summary
    assert (summary["jobs"], summary["skipped"]) == (jobs, skipped)


def with_dates(form, text=SACCT):
    return re.sub(r"2024-03-01T\S{8}", lambda m: f"{datetime.fromisoformat(m[0]):{form}}", text)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(re.sub(r"\|([248])\|", r"|\1.0|", SACCT), id="CPUs as floats"),
        pytest.param(re.sub(r"(?m)^([123])\|", r"\1.0|", SACCT), id="ids as floats"),
        pytest.param(re.sub(r"\|(00:0.:..)", r"|0 days \1", SACCT), id="timedeltas"),
        pytest.param(
            re.sub(r"(?m)^(?=J)", "|", re.sub(r"(?m)^(?=\d)", "0|", SACCT)), id="an index"
        ),
        *(
            pytest.param(with_dates(form), id=form)
            for form in ("%Y/%m/%d %H:%M:%S", "%d.%m.%Y %H:%M:%S", "%d %b %Y %I:%M:%S %p")
        ),
    ],
)
def test_dumps_that_went_through_pandas_or_a_spreadsheet(read, text):
    trace = read(text)
    assert essentials(trace) == [(id, EPOCH + at, *rest) for id, at, *rest in JOBS]
    assert +trace.skipped == {}


def test_a_first_step_is_told_from_a_job_whose_id_is_a_float(read):
    step = ROWS[0].replace("1|ann", "1.0|")
    trace = read(re.sub(r"(?m)^([123])\|", r"\1.0|", SACCT) + step, start=0)
    assert (essentials(trace), +trace.skipped) == (JOBS, {"step": 1})


def test_day_and_month_are_told_by_the_whole_file_or_not_at_all(read):
    def submitted(*dates):
        rows = (f"{number}|{date} 10:00|00:01:00|1" for number, date in enumerate(dates))
        jobs = read("\n".join(["JobID|Submit|Elapsed|NCPUS", *rows])).jobs
        return [(job.submitted_at - EPOCH) / 86400 for job in jobs]

    assert submitted("01/03/2024", "13/03/2024") == submitted("3/1/24", "3/13/24") == [0, 12]
    with pytest.raises(headway.Invalid, match=r"line 2: in '01/03/2024 10:00', the day or.*year"):
        submitted("01/03/2024", "02/03/2024")
    with pytest.raises(headway.Invalid, match=r"line 2: .* day first, but line 3 the month"):
        submitted("13/03/2024", "03/14/2024")


@pytest.mark.parametrize("format", ["sacct --json 22.05", "sacct --json 24.05", "JSON lines"])
def test_json_accounting_gives_all_that_the_text_does(read, format):
    first = read(TEXTS[format]).jobs[0]
    assert (first.user, first.queue, first.partition) == ("ann", "lab", "all")
    assert (first.memory, first.submitted_at) == (400 << 20, EPOCH)
