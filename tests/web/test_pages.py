"""What the pages hold, and the geometry of their figures."""

import html
import math
import os
import pwd
import re
from pathlib import Path

import pytest

from headway.web import drawing, forms
from headway.web.gantt import Gantt
from tests.web.rig import HOSTILE


def text_of(web, path, **params):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", web.get(path, **params).text)).split())


def test_users_text_stays_text_on_every_page(site, web):
    name = f'quote"{HOSTILE}\u202e\x1b[2J'
    job = site.running(f"echo '{HOSTILE}'", name=name, time="1h", on="n1")
    waiting = site.sh("true", name=name, nodes=2, cpus=4, time="1h")
    site.wire.ask("reserve", on=["n2"], name=name, starts_at=2**32, seconds=60)
    paths = ["/", "/jobs", f"/jobs/{job.id}", f"/jobs/{waiting.id}", "/plan", "/nodes", "/nodes/n1"]
    paths += [f"/submit?like={job.id}", f"/jobs/{job.id}/requeue", "/audit"]
    pages = [web.get(path).text for path in paths]
    pages += [web.get(path, name=name).text for path in ("/jobs", "/nodes", "/plan", "/queues")]
    pages.append(web.http.get(f"/nodes/{HOSTILE}").text)
    for page in pages:
        assert "&lt;img src=x" in page
        assert not re.search('<img src=x|quote"|\u202e|\x1b', page)


def test_an_array_leads_to_its_failed_tasks(site, web):
    array = site.sh("exit $((HEADWAY_TASK_INDEX == 2))", array="1-3").wait()
    assert "2 completed 1 failed" in text_of(web, f"/jobs/{array.id}")
    page = web.get("/jobs", array=array.id, state="failed").text
    assert re.findall(r'<tr data-key="(\d+_\d+)"', page) == [f"{array.id}_2"]


def test_a_job_shows_its_attempts_and_the_end_of_its_log_as_a_terminal_would(site, web):
    script = r"seq 30000; printf '10%%\r\033[32m100%%\033[0m\r\n\377\n'; exit 3"
    job = site.sh(script, retries=1, memory="90M", time="9m").wait()
    page = web.get(f"/jobs/{job.id}").text
    lines = re.search(r"<pre.*?><span.*?>(.*?)</span>", page, re.S)[1].splitlines()
    assert lines[-3:] == ["30000", "100%", "\ufffd"]
    assert lines[0] == str(30003 - len(lines))  # it begins with a whole line
    assert re.search("Attempts .* 1 failed .* 90M, 9m .* 2 failed", text_of(web, f"/jobs/{job.id}"))
    (site.dir / f"headway-{job.id}.out").unlink()
    assert "The file is not there." in text_of(web, f"/jobs/{job.id}")


def test_the_plan_shows_what_runs_is_booked_and_is_reserved(site, web):
    running = site.running(cpus=4, time="30m", on="n1")
    booked = site.sh("true", nodes=2, cpus=2, time="10m")
    site.wire.ask("reserve", on=["n2"], starts_at=running.info().started_at + 3000, seconds=60)
    page = web.get("/plan", span="1h").text
    bars = re.findall(r'class="bar (\w+).*?left:([\d.]+)%;width:([\d.]+).*?height:(\d+)', page)
    assert sorted((kind, height) for kind, _, _, height in bars) == [
        ("booked", "50"),
        ("booked", "50"),
        ("reserved", "100"),
        ("running", "100"),  # all of the node's CPUs
    ]
    (_, left, width, _), (_, following, *_) = bars[:2]
    assert float(following) == pytest.approx(float(left) + float(width), abs=0.1)
    assert f"At the latest Nodes {booked.id} sh" in text_of(web, "/plan")


def test_the_queue_tree_sets_usage_against_share(site, web):
    site.configure(
        '[queues.lab]\n[queues."lab.a"]\nweight = 3\n[queues."lab.b"]\nmin = { cpus = 1 }'
    )
    site.running(queue="lab.a", cpus=3)
    assert "lab 3 8 3 1 0 1 a 3 8 3 1 0 3 b 0 0 0 0 0 1 at least 1 CPU" in text_of(web, "/queues")


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/jobs/999999999", 404, "There is no job"),
        ("/jobs/1_[1-3]", 400, "several tasks"),
        ("/jobs?state=asleep", 400, "asleep"),
        ("/jobs?offset=-1", 400, "offset"),
        ("/jobs?sort=colour", 400, "sort"),
        ("/jobs?offset=999999&state=all&name=nothing", 200, "No job matches"),
        ("/jobs?array=999999999", 404, "There is no job"),
        ("/submit?like=999999999", 404, "There is no job"),
        ("/jobs?name=%00", 400, "malformed"),
        ("/jobs?name=nothing&state=all", 200, "No job matches"),
        ("/nodes/n3", 404, "Did you mean|Known"),
        ("/nodes?closed=1", 200, "No node is out of service"),
        ("/nodes?offset=500", 200, "No node matches"),
        ("/plan?span=ever", 400, "ever"),
        ("/plan?name=zz", 200, "No node with CPUs matches"),
        ("/queues?name=zz&resource=zz", 200, "No queue matches"),
        ("/?span=week", 200, "Nothing is running"),
        ("/elsewhere", 404, "nothing at this address"),
    ],
)
def test_empty_and_error_pages_say_what_is_the_matter(web, path, status, words):
    answer = web.http.get(path)
    assert (answer.status_code, answer.headers["content-type"][:9]) == (status, "text/html")
    assert re.search(words, answer.text)


def holder(job, cpus, limit):
    return {"id": job, "cpus": cpus, "started_at": 0, "time_limit": limit}


def test_a_booking_takes_the_cpus_that_are_free_by_its_start():
    holders = [holder(1, 2, 720), holder(2, 1, None), holder(3, 4, 1440)]
    bookings = [
        {"id": 4, "start": 720, "end": 2880, "nodes": ["n"], "cpus": [2]},
        {"id": 5, "start": 1440, "end": None, "nodes": ["n"], "cpus": [5]},
        {"id": 6, "start": 9000, "end": 9900, "nodes": ["n"], "cpus": [1]},
    ]
    (row,) = Gantt([{"name": "n", "cpus": 8, "holders": holders}], bookings, [], 0, "1h", {}).rows
    assert [(b.subject["id"], round(b.left), b.top, b.height, b.end) for b in row.bars] == [
        (2, 14, 0, 12.5, math.inf),
        (3, 14, 12.5, 50, 1440),
        (1, 14, 62.5, 25, 720),
        (4, 31, 62.5, 25, 2880),
        (5, 49, 12.5, 50, math.inf),
        (5, 49, 87.5, 12.5, math.inf),
    ]


@pytest.mark.parametrize("cpus", [0, 1, 9, 16, 14, 128, 1000])
def test_the_map_has_a_square_for_each_cpu(cpus):
    grid = drawing.cpu_grid({"cpus": cpus, "holders": [{"cpus": cpus // 3}, {"cpus": cpus // 2}]})
    paths = [path for _, path in grid.held] + [grid.free]
    squares = [sum((int(n) + 2) // 12 for n in re.findall(r"h(\d+)", path)) for path in paths]
    assert squares == [cpus // 3, cpus // 2, cpus - cpus // 3 - cpus // 2]


@pytest.mark.parametrize(
    ("command", "words"),
    [
        (
            "python x.py --name 'a | b' \"c d\" e\\;",
            ["python", "x.py", "--name", "a | b", "c d", "e;"],
        ),
        *(
            (each, ["sh", "-c", each])
            for each in ("a | b", 'a "$B"', "A=1 b", "ls *", "cat d[12]", "a\nb", "ls ~")
        ),
    ],
)
def test_a_forms_command_goes_to_a_shell_only_if_it_needs_one(command, words):
    assert forms.words_of(command) == words


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("~/bin/train.py > out", "train.py"),
        ("date; id", "date"),
        ("TOKEN=hunter2 python x.py", "sh"),
        ("KEY=a/hunter2 python x.py", "sh"),
        ("A=$(echo hunter2 x) python", "sh"),
    ],
)
def test_a_name_gives_away_nothing_of_a_command_but_its_program(command, name):
    assert forms.name_of(command) == name


@pytest.mark.parametrize(("given", "below"), [("~", ""), ("~/run", "run"), ("~run", "~run")])
def test_a_forms_directory_may_begin_at_home(site, web, given, below):
    form = {"command": "KEY=hunter2 true", "chdir": given, "hold": "1"}
    job = site.api.job(web.http.post("/submit", json=form).json()["go"].rpartition("/")[2]).info()
    assert (job.name, job.directory) == ("sh", str(Path(pwd.getpwuid(os.getuid()).pw_dir, below)))
