"""The REST API and the metrics."""

import subprocess
from itertools import islice
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from headway.model.errors import Invalid
from tests.harness import BIN, GATE, eventually, kill, until
from tests.web.rig import HOSTILE, events, every_route, serving


def submit(web, **job):
    answer = web.http.post("/api/v1/jobs", json={"chdir": str(web.site.dir), **job})
    assert answer.status_code == 201, answer.text
    return answer.json()


def test_submit_show_and_read_the_log(site, web):
    script = "\ufeff#!/bin/sh\r\necho $1 $A x$SERVERS_SECRET\r\nexit 3\r\n"
    job = submit(web, script=script, command=["<b>"], env={"A": "é"}, name=HOSTILE, memory="1G")
    site.api.wait([job["id"]])
    shown = web.get(f"/api/v1/jobs/{job['id']}").json()
    assert shown | {"share": None} == site.json("show", job["id"]) | {"share": None}
    assert (shown["name"], shown["exit_code"], shown["memory"]) == (HOSTILE, 3, 2**30)
    log = web.get(f"/api/v1/jobs/{job['id']}/logs")
    assert log.text == "<b> é x\n"
    assert log.headers["content-type"].startswith("text/plain")
    assert log.headers["x-content-type-options"] == "nosniff"


def test_a_job_of_two_parts_and_its_processes(site, web):
    job = submit(web, command=["sh", "-c", f"touch $HEADWAY_RANK; {GATE}"], part=["cpus=3"])
    assert (job["procs"], job["cpus"]) == (2, 4)
    until(lambda: (site.dir / "0").exists() and (site.dir / "1").exists())
    listed = web.get(f"/api/v1/jobs/{job['id']}/processes").json()["processes"]
    assert {each["node"] for each in listed} == {"n1", "n2"}
    (main,) = web.get("/api/v1/partitions").json()["partitions"]
    assert (main["name"], main["state"]) == ("main", "open")


def test_hold_release_why_and_cancel(site, web):
    path = f"/api/v1/jobs/{submit(web, command=['true'], begin='+1h')['id']}"
    assert web.http.post(f"{path}/hold").json()["reason"] == "held"
    assert [each["code"] for each in web.get(f"{path}/why").json()["causes"]] == ["held", "begin"]
    web.http.post(f"{path}/hold", params={"lock": True})
    assert "only an operator" in web.get(f"{path}/why").json()["causes"][0]["message"]
    assert web.http.post(f"{path}/release").json()["reason"] == "begin"
    cancelled = web.http.post(f"{path}/cancel", params={"reason": "not needed"}).json()
    assert (cancelled["state"], cancelled["message"]) == ("cancelled", "not needed")
    assert web.http.post(f"{path}/cancel").status_code == 409


def test_a_reason_may_come_as_the_body(site, web):
    job, body = site.sh("true", hold=True), {"reason": "fan"}
    assert web.http.post(f"/api/v1/jobs/{job.id}/cancel", json=body).json()["message"] == "fan"
    assert web.http.post("/api/v1/nodes/n2/drain", json=body).json()["reason"] == "fan"


def test_no_route_ignores_what_it_was_sent(site, web):
    job = site.sh("true", begin="+1h")
    routes = [each for each in every_route() if each[1].startswith("/api/")]
    assert len(routes) >= 15
    for method, route in routes:
        path = route.format(job=job.id, node="n1")
        command = {"command": ["true"]} if path == "/api/v1/jobs" and method == "POST" else None
        answer = web.http.request(method, path, params={"extra": 1}, json=command)
        assert answer.status_code == 400 and "'extra'" in answer.text, route
        answer = web.http.request(method, path, json=(command or {}) | {"extra": 1})
        assert answer.status_code == 400, route
    assert web.http.get("/api/v1/jobs?limit=1&limit=2").status_code == 400
    both = {"params": {"reason": "a"}, "json": {"reason": "b"}}
    assert web.http.post(f"/api/v1/jobs/{job.id}/cancel", **both).status_code == 400
    assert [(each.id, each.reason) for each in site.api.jobs()] == [(job.id, "begin")]
    assert site.api.nodes("n1")[0].state == "up"


def test_a_request_sent_again_with_its_key_has_one_effect_even_after_restarts(new_site):
    site, body = new_site().up(), {"command": ["true"], "begin": "+1h", "env": {"A": "1", "B": "2"}}

    def post(web, key, path="", **how):
        return web.http.post(f"/api/v1/jobs{path}", headers={"Idempotency-Key": key}, **how)

    with serving(site) as web:
        first = post(web, "one", json=body)
        assert (first.status_code, first.json()["id"]) == (201, 1)
        assert post(web, "one", json=body).json() == first.json()
    kill(site.controller_pid())
    with serving(site.up()) as web:
        again = post(web, "one", json=body | {"env": {"B": "2", "A": "1"}})
        assert (again.status_code, again.json()["id"]) == (201, 1)
        other = post(web, "one", json=body | {"cpus": 1})
        assert (other.status_code, other.json()["error"]["code"]) == (409, "idempotency-key-reused")
        assert post(web, "two", json=body).json()["id"] == 2
        assert [post(web, key, "/2/cancel").status_code for key in "aab"] == [200, 200, 409]
    assert [each.id for each in site.api.jobs(all=True)] == [1, 2]


def test_a_listing_is_filtered_and_paged(site, web):
    ids = [site.sh("true", hold=True, name=f"paged-{n % 2}").id for n in range(7)]
    site.wire.ask("cancel", select={"ids": [str(ids[0])]})

    def pages(**query):
        found = [web.get("/api/v1/jobs", limit=2, **query).json()]
        while found[-1]["next"]:
            found.append(web.get("/api/v1/jobs", limit=2, cursor=found[-1]["next"], **query).json())
        return [[job["id"] for job in page["jobs"]] for page in found if page["jobs"]]

    assert pages(name="paged-0") == [[ids[2], ids[4]], [ids[6]]]
    assert pages(name="paged-0", all=True) == [[ids[0], ids[2]], [ids[4], ids[6]]]
    assert pages(name=["paged-0", "paged-1"], state="cancelled") == [[ids[0]]]


def test_nodes_and_queues(site, web):
    site.configure("[queues.physics]\nweight = 3")
    site.running(queue="physics", cpus=2, on="n2")
    drained = web.http.post("/api/v1/nodes/n2/drain", params={"reason": "fan"}).json()
    assert (drained["state"], drained["reason"], drained["free_cpus"]) == ("draining", "fan", 2)
    assert web.http.post("/api/v1/nodes/n2/resume").json()["state"] == "up"
    assert [each["name"] for each in web.get("/api/v1/nodes").json()["nodes"]] == ["n1", "n2"]
    queues = {each["name"]: each for each in web.get("/api/v1/queues").json()["queues"]}
    assert (queues["physics"]["weight"], queues["physics"]["usage"]) == (3, {"cpus": 2})


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        (b"{", 400, "malformed"),
        (b"{}", 400, "needs a command or a script"),
        (b'{"command": "ls -l"}', 400, "command"),
        (b'{"command": ["true"], "cpu": 2}', 400, "cpu"),
        (b'{"command": ["true"], "time": "30"}', 400, "ambiguous"),
        (b'{"command": ["true"], "name": "\xff"}', 400, "malformed"),
        (b'{"command": ["true"], "time": -1}', 400, "time limit"),
        (b'{"command": ["true"], "procs": 2000000}', 400, "1,000,000"),
        (b'{"command": ["true"], "cpus": 99}', 409, "99"),
        (b'{"command": ["true"], "after": [999999999]}', 404, "999999999"),
        pytest.param(b"[" * 100_000, 400, "malformed", id="nested deeply"),
        pytest.param(b" " * (17 << 20), 413, "16M", id="too large"),
    ],
)
def test_a_bad_submission_is_refused_with_its_cause(site, web, body, status, words):
    answer = web.http.post("/api/v1/jobs", content=body)
    assert (answer.status_code, site.api.jobs()) == (status, [])
    assert words in answer.json()["error"]["message"]


def test_events_follow_a_job_and_resume_where_they_left_off(site, web):
    with web.http.stream("GET", "/api/v1/events") as answer:
        stream = events(answer)
        job = site.running(after="exit 4", hold=False, name="two\n\nlines")
        running = next(each for each in stream if each["data"]["state"] == "running")
    assert (running["data"]["id"], running["data"]["name"]) == (job.id, "two\n\nlines")
    site.open_gate()
    job.wait()
    with web.http.stream(
        "GET", "/api/v1/events", headers={"last-event-id": running["id"]}
    ) as answer:
        ended = next(events(answer))["data"]
    assert (ended["id"], ended["state"], ended["exit_code"]) == (job.id, "failed", 4)
    with web.http.stream("GET", "/api/v1/events", headers={"last-event-id": "old-1"}) as answer:
        assert next(events(answer))["event"] == "missed"


def test_every_task_of_an_array_ends_once_in_the_stream(site, web):
    with web.http.stream("GET", "/api/v1/events") as answer:
        array = site.sh("true", array="1-40", output="/dev/null")
        ends = (each["data"] for each in events(answer) if each["data"]["state"] == "completed")
        labels = [each["label"] for each in islice(ends, 41)]
    assert sorted(labels) == sorted([str(array.id), *(f"{array.id}_{n}" for n in range(1, 41))])


def test_a_job_is_tried_requeued_and_resubmitted(site, web):
    def post(path, status, **body):
        answer = web.http.post(f"/api/v1{path}", json=body or None, headers=headers)
        assert answer.status_code == status, answer.text
        return answer.json()

    headers, body = {}, {"command": ["sh", "-c", "echo $A; exit 1"], "chdir": str(site.dir)}
    assert post("/dry-run", 200, **body)["causes"] == [] == site.api.jobs()
    job = site.api.job(post("/jobs", 201, env={"A": "1"}, **body)["id"])
    job.wait()
    assert post(f"/jobs/{job.id}/requeue", 409, state=["timeout"])["error"]["code"] == "not-running"
    assert post(f"/jobs/{job.id}/requeue", 200, cpus=2, env={"A": "2"})["cpus"] == 2
    job.wait()
    page = web.get(f"/api/v1/jobs/{job.id}/logs/page", attempt=2).json()
    assert page == {"text": "2\n", "rest": "", "start": 0, "end": 2, "size": 2, "is_last": True}
    headers = {"idempotency-key": f"again {job.id}"}
    made = {post(f"/jobs/{job.id}/resubmit", 201, name="twin")["id"] for _ in range(2)}
    (twin,) = site.api.wait(made)
    assert (twin.name, twin.cpus, site.api.job(twin.id).logs()) == ("twin", 2, "2\n")


@pytest.mark.parametrize(
    ("body", "words"),
    [("", "has no body"), ("null", "has no body"), ('{"command": [" "]}', "names no program")],
)
def test_a_job_without_a_program_is_refused(web, body, words):
    answer = web.http.post("/api/v1/jobs", content=body)
    assert answer.status_code == 400 and words in answer.json()["error"]["message"]


def metrics(web):
    families = text_string_to_metric_families(web.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_prometheus_reads_the_metrics(site, web):
    before = metrics(web)
    site.configure("[queues.physics]")
    site.sh("exit 1").wait()
    site.running(cpus=3, memory="1G", queue="physics")
    site.sh("true", array="1-5", hold=True)
    now = metrics(web)
    expected = {
        ("headway_jobs", "running"): 1,
        ("headway_jobs", "pending"): 5,
        ("headway_nodes", "up"): 2,
        ("headway_booked_cpus",): 3,
        ("headway_capacity_cpus",): 8,
        ("headway_booked_memory_bytes",): 2**30,
        ("headway_queue_usage_cpus", "physics"): 3,
    }
    assert {key: now[key] for key in expected} == expected
    grown = {key: value - before.get(key, 0) for key, value in now.items()}
    assert grown["headway_jobs_ended_total", "failed"] == 1
    assert grown[("headway_job_wait_seconds_count",)] == 2
    for name in ("pass", "commit"):
        assert grown[f"headway_{name}_seconds_bucket", "+Inf"] >= 3
        assert grown[(f"headway_{name}_seconds_sum",)] > 0
    site.open_gate()
    eventually(lambda: metrics(web)[("headway_booked_cpus",)], 0)


# Made-up names are nearly all unknown, so most operations get those of a real job and node.
KNOWN_NAMES = """
[[operations]]
exclude-operation-id = ["show_job", "show_node"]
parameters = { "path.job" = "1", "path.node" = "n1" }
"""


def test_schemathesis_finds_no_server_error(new_site):
    """The only node has no agent, so none of the commands that it makes up is ever run."""
    site = new_site()
    with site.start("controller", stderr=subprocess.DEVNULL) as controller:
        try:
            until(Path(site.home.controller, "socket").exists)
            site.wire.ask("add-local-node", name="n1", key="0" * 40, cpus=4, memory=2**33, gpus=1)
            site.sh("true")
            (site.dir / "schemathesis.toml").write_text(KNOWN_NAMES)
            with serving(site) as web:
                checks = "not_a_server_error,status_code_conformance,response_schema_conformance"
                command = [BIN / "schemathesis", "run", f"{web.url}/api/v1/openapi.json"]
                command += ["--header", f"Authorization: Bearer {web.token}", "--checks", checks]
                command += ["--phases", "fuzzing", "--max-examples", "25", "--seed", "1"]
                command += ["--exclude-operation-id", "events"]  # a stream has no end to check
                done = subprocess.run(command, cwd=site.dir, capture_output=True, text=True)
                assert done.returncode == 0, done.stdout + done.stderr
                assert "Tested: 28" in done.stdout, done.stdout
        finally:
            kill(controller.pid)


@pytest.mark.parametrize("line", ["#SBATCH -c 2", "#$ -pe smp 2", "#PBS -l ncpus=2"])
def test_lines_for_other_schedulers_are_refused_by_rest_and_python(site, web, line):
    (path := site.dir / "job.sh").write_text(f"#!/bin/sh\n{line}\ntrue\n")
    for route in ("jobs", "dry-run"):
        answer = web.http.post(f"/api/v1/{route}", json={"script": path.read_text()})
        assert (answer.status_code, answer.json()["error"]["code"]) == (400, "bad-directive")
    for call in (site.api.submit, site.api.dry_run):
        with pytest.raises(Invalid, match="Line 2 of the script"):
            call(script=path)
    path.write_text(f"#!/bin/sh\n#$HOME is not used\ncat > inner <<END\n{line}\nEND\n")
    assert site.api.submit(script=path, chdir=site.dir).wait().state == "completed"
