"""`headway simulate`: its options, what it prints and the files that it writes."""

import base64
import csv
import json
import os
import pty
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest

from headway.simulation import charts
from tests.simulation.samples import SACCT, SWF

HOSTILE = SACCT.replace("ann", "=1+1<script>\x1b[2J")


def rows_of(name):
    with open(name, newline="") as file:
        return list(csv.DictReader(file))


def test_policies_stand_side_by_side(command, figures, write):
    lines = command(write(SWF), "--compare", "fcfs, easy").stdout.splitlines()
    assert lines[0].split() == ["fcfs", "easy"]
    assert lines[2].split() == ["Mean", "wait", "1m16s", "30s"]
    each = [figures("trace", "--policy", policy) for policy in ("fcfs", "easy")]
    assert figures("trace", "--compare", "fcfs,easy") == each


def test_configurations_stand_side_by_side(figures, write):
    write('scheduler = { order = "fifo", backfill = "none" }', "old.toml")
    write('scheduler = { order = "fifo", backfill = "easy" }', "new.toml")
    write(SWF.replace(" 1 8 ", " 1 7 "))
    found = figures("trace", "--compare", "old.toml,new.toml")
    assert [(each["policy"], each["max_wait"]) for each in found] == [
        ("old.toml", 140),
        ("new.toml", 90),
    ]


@pytest.mark.parametrize(
    ("options", "nodes", "processors", "skipped"),
    [
        ("", 1, 8, {}),
        ("--processors 4", 1, 4, {"never-fits": 1}),
        ("--nodes 3 --cpus 4", 3, 12, {}),
        ("--config named.toml", 2, 8, {}),
        ("--config named.toml --cpus 16", 2, 32, {}),
    ],
)
def test_the_size_of_the_machine(figures, write, options, nodes, processors, skipped):
    write('partitions.main.nodes = "a[1-2]"', "named.toml")
    found = figures(write(SWF), *options.split())
    assert (found["nodes"], found["processors"], found["skipped"]) == (nodes, processors, skipped)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("", "Give one of TRACE, --history and --generate"),
        ("trace --policy easy --compare fcfs,easy", "--policy cannot go with --compare"),
        ("trace --seed 1", "--seed needs --generate"),
        ("trace --nodes 2", "need --cpus"),
        ("trace --csv ./trace", "would overwrite"),
        ("trace --report missing/page.html", "missing or not writable"),
    ],
)
def test_bad_usage(command, write, words, message):
    write(SWF)
    done = command(*words.split())
    assert (done.exit_code, done.stdout, Path("trace").read_text()) == (2, "", SWF)
    assert message in done.stderr


def test_a_bad_file_shows_no_traceback(new_site):
    site = new_site()
    (site.dir / "notes").write_text("hello\n")
    assert "notes: line 1: 'hello'" in site.refusal("simulate", "notes", code=2)
    assert "absent: No such file" in site.refusal("simulate", "absent")


def test_a_row_of_the_csv(command, write):
    command(write(SWF), "--policy", "easy", "--csv", "jobs.csv")
    rows = rows_of("jobs.csv")
    assert rows[1] == {
        **{"job_id": "2", "workload_name": "trace", "profile": "", "submission_time": "10"},
        **{"requested_number_of_resources": "8", "requested_time": "60", "success": "1"},
        **{"final_state": "COMPLETED_SUCCESSFULLY", "starting_time": "100"},
        **{"execution_time": "50", "finish_time": "150", "waiting_time": "90"},
        **{"turnaround_time": "140", "stretch": "2.8", "allocated_resources": "0-7"},
        **{"consumed_energy": "0", "metadata": ""},
        **{"user": "8", "queue": "default", "nodes": "pool", "attempts": "1"},
    }
    assert [row["allocated_resources"] for row in rows] == ["0-3", "0-7", "4-5"]


def test_no_processor_in_the_csv_has_two_jobs_at_once(command):
    command("--generate", 400, "--nodes", 3, "--cpus", 8, "--csv", "jobs.csv")
    spells = defaultdict(list)
    for row in rows_of("jobs.csv"):
        spans = [list(map(int, each.split("-"))) for each in row["allocated_resources"].split()]
        held = [number for span in spans for number in range(span[0], span[-1] + 1)]
        assert len(held) == int(row["requested_number_of_resources"])
        for number in held:
            spells[number].append((int(row["starting_time"]), int(row["finish_time"])))
    assert sorted(spells) == list(range(24))
    assert all(a[1] <= b[0] for each in spells.values() for a, b in pairwise(sorted(each)))


def test_names_stay_text_in_the_csv(command, write):
    command(write(HOSTILE), "--csv", "jobs.csv")
    assert rows_of("jobs.csv")[0]["user"] == r"'=1+1<script>\x1b[2J"


def test_the_report_is_one_page_that_loads_nothing(command, write):
    command(write(HOSTILE, "<b>.txt"), "--compare", "fcfs,easy", "--report", "page.html")
    page = Path("page.html").read_text()
    addresses = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(each.startswith("data:") for each in addresses)
    pictures = {base64.b64decode(each.partition(",")[2]) for each in addresses} - {b""}
    assert [each[:4] for each in pictures] == [b"\x89PNG"] * 3
    assert not re.search("<script|<b>|\x1b|url\\(", page)
    text = " ".join(re.sub("<[^>]*>", " ", page).split())
    assert "Mean wait 1m16s 30s" in text
    assert "5 to 8 CPUs 1 1m30s 1m30s 2.8 1m30s 1m30s 2.8" in text
    assert r"=1+1&lt;script&gt;\x1b[2J 2 1m10s 2m20s 3.3 0s 0s 1.0" in text


def test_a_line_of_a_chart_is_the_mean_over_each_stretch():
    means = charts.means([(0, 10, 4), (5, 15, 2), (7, 7, 9)], np.array([0.0, 10, 20, 30]))
    assert list(means) == [5, 1, 0]


def test_progress_is_shown_only_on_a_terminal(new_site):
    site = new_site()
    words = ("simulate", "--generate", 1000, "--policy", "fcfs", "--json")
    ours, theirs = pty.openpty()
    env = site.env | {"TERM": "xterm"}
    with site.start(*words, stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        with suppress(OSError):  # Linux's sign that the other end has closed
            while part := os.read(ours, 1 << 16):
                shown += part
        os.close(ours)
        assert json.load(process.stdout)["jobs"] == 1000
    assert re.search(rb"fcfs.*[1-9][0-9]+%", shown)
    assert site.run("simulate", "--generate", 10).stderr == ""
