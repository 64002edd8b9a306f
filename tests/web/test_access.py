"""Tokens, Host and Origin."""

from pathlib import Path

import pytest

from tests.harness import GATE, needs_root, until
from tests.live.test_shared_cluster import OPERATOR, OWNER, STRANGER, shared  # noqa: F401
from tests.web.rig import events, every_route, serving


def test_every_route_refuses_a_missing_wrong_revoked_or_expired_token(site, web):
    job = site.sh("true", hold=True, name="private-name")
    revoked = web.new_token()
    assert web.client(revoked).get("/").status_code == 200
    site.out("token", "--revoke", revoked)
    expired = site.wire.ask("new-token", seconds=0)["token"]
    routes = every_route()
    assert {("GET", "/"), ("GET", "/metrics"), ("POST", "/api/v1/jobs")} < set(routes)
    for token in (None, "hwt-wrong", revoked, expired):
        client = web.client(token)
        for method, path in routes:
            path = path.format(job=job.id, node="n1", path="x")
            answer = client.request(method, path, json={"command": ["true"], "hold": True})
            assert (path, answer.status_code) == (path, 401)
            assert answer.headers["www-authenticate"] == "Bearer"
            assert "private-name" not in answer.text
    assert [(each.id, each.reason) for each in site.api.jobs()] == [(job.id, "held")]
    assert site.api.nodes()[0].state == "up"


def test_a_token_counts_only_in_its_header(web):
    bare = web.client(None)
    assert bare.get("/api/v1/nodes", params={"token": web.token}).status_code == 401
    assert bare.get("/api/v1/nodes", headers={"cookie": f"token={web.token}"}).status_code == 401
    assert "set-cookie" not in web.get("/").headers


def test_revoking_a_token_ends_its_stream(site, web):
    token = web.new_token()
    with web.client(token).stream("GET", "/api/v1/events") as answer:
        site.wire.ask("revoke-token", id=token)
        *_, last = events(answer)
    assert (last["event"], last["data"]["error"]["code"]) == ("error", "bad-token")


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        pytest.param({"host": "localhost:9000"}, 200, id="through a tunnel"),
        pytest.param({"host": "[::1]:9000"}, 200, id="IPv6 loopback"),
        pytest.param({"host": "localhost:1", "origin": "http://localhost:1"}, 200, id="own page"),
        pytest.param({"host": "other.example"}, 403, id="another name"),
        pytest.param({"host": "localhost.other.example"}, 403, id="a name that begins like ours"),
        pytest.param({"origin": "http://other.example"}, 403, id="another site"),
        pytest.param({"host": "localhost:1", "origin": "http://localhost:2"}, 403, id="other port"),
        pytest.param({"origin": "null"}, 403, id="a page without an origin"),
    ],
)
def test_host_and_origin(web, headers, status):
    for path in ("/", "/api/v1/nodes", "/metrics", "/static/icon.svg"):
        answer = web.http.get(path, headers=headers)
        assert answer.status_code == status
        assert "default-src 'none'" in answer.headers["content-security-policy"]


@needs_root
def test_a_token_has_its_users_rights_though_root_serves_it(shared):  # noqa: F811
    """One test, so that one worker installs and starts the cluster."""
    for command in ("web", "top"):  # that installation has no extras
        assert f"pip install 'headway[{command}]'" in shared.refusal(command)
    with serving(shared, "--no-token") as web:
        assert web.token == "" and shared.wire.ask("tokens")["tokens"] == []
        owner, stranger, operator = (
            web.client(shared.by(user, "token").strip()) for user in (OWNER, STRANGER, OPERATOR)
        )
        script = f"echo secret of $(id -un); {GATE}"
        job = {"command": ["sh", "-c", script], "chdir": str(shared.dir)}
        running = owner.post("/api/v1/jobs", json=job).json()["id"]
        held = owner.post("/api/v1/jobs", json=job | {"hold": True}).json()["id"]
        until(lambda: owner.get(f"/api/v1/jobs/{running}/logs").text == f"secret of {OWNER}\n")

        for method, path, by_operator in (
            ("GET", f"jobs/{running}/logs", 403),
            ("POST", f"jobs/{held}/hold", 200),
            ("POST", "nodes/n3/drain", 200),
            ("POST", "nodes/n3/resume", 200),
        ):
            assert stranger.request(method, f"/api/v1/{path}").status_code == 403, path
            assert operator.request(method, f"/api/v1/{path}").status_code == by_operator, path
        for path in (f"jobs/{held}/release", f"jobs/{running}/cancel"):
            assert stranger.post(f"/api/v1/{path}").status_code == 403
        assert [(each.state, each.reason) for each in shared.api.jobs()] == [
            ("running", None),
            ("pending", "held"),
        ]

        for method, path in every_route():
            if method == "GET" and "events" not in path:
                answer = stranger.get(path.format(job=running, node="n1", path="x"))
                assert answer.status_code < 500 and "secret of" not in answer.text, path
        assert f"secret of {OWNER}" in owner.get(f"/jobs/{running}").text
        assert f"secret of {OWNER}" not in operator.get(f"/jobs/{running}").text
        assert (
            "data-post" not in stranger.get(f"/jobs/{running}").text + owner.get("/nodes/n1").text
        )
        assert ">Release<" in owner.get(f"/jobs/{held}").text
        assert operator.post(f"/api/v1/jobs/{held}/hold?lock=true").status_code == 200
        pages = (each.get(f"/jobs/{held}").text for each in (owner, operator))
        assert [">Release<" in page for page in pages] == [False, True]
        assert owner.post(f"/api/v1/jobs/{running}/cancel").status_code == 200
        _no_route_page_or_command_shows_a_stranger_what_is_private(shared, owner, stranger)


def _no_route_page_or_command_shows_a_stranger_what_is_private(site, owner, stranger):
    word, programs = "sesame", f"{site.home.path}/bin"
    (site.dir / word).mkdir()
    (site.dir / word).chmod(0o777)
    (site.dir / word / "job.sh").write_text("#!/bin/sh\ntrue\n")
    before = max(job.id for job in site.api.jobs(all=True))
    done = site.as_user(
        OWNER,
        "sh",
        "-ec",
        f"""cd {word}; export PATH={Path(site.command).parent}:{programs}:$PATH KEY={word}
        headway submit --chdir /no/{word} -- true
        headway submit --retries 1 -- /no/{word}/program
        headway submit --output /{word}/out -- true
        headway submit --array 1-2 -- /no/{word}/program
        headway submit --nodes 2 --output /{word}/out -- true
        headway submit --after {before + 1} --notify 'echo {word}' -- echo {word}
        headway submit --output {word}.out -- headway run -- /no/{word}/program
        headway submit --time 0.1s -- sh -c 'sleep 9; : {word}'
        headway submit --grid {word}={word}1,{word}2 -- /no/program {{item}}
        headway submit --array 1-2 --output-pack {word}.packs -- sh -c 'echo {word}; false'
        headway submit --output-pack /{word}/packs -- true
        headway submit --notify mailto:{word}@localhost --notify-on requeue -- true
        python -c 'import headway; e = headway.Executor(idle=0, output="{word}.worker"); \\
            e.submit(print, "{word}").result(); e.detach()'
        salloc -Q sh -c 'scontrol notify $SLURM_JOB_ID {word}; srun -o {word}.step echo {word}'
        qsub -cwd -M {word}@localhost -ac A={word} -b y echo {word}
        sbatch --export=A={word} --mail-type=BEGIN --mail-user={word}@localhost -H job.sh
        scancel -t PENDING -n job.sh
        sbatch --export=A={word} -i /no/{word} job.sh {word}
        sbatch --wrap 'echo {word}' -o {word}.log
        qsub -cwd -v A={word} -e /{word}/err job.sh {word}""",
    )
    assert done.returncode == 0, done.stderr
    jobs = [job.label for job in site.api.jobs(all=True) if job.id > before]
    site.api.wait(jobs[:-1])
    until(lambda: site.wire.ask("show", job=jobs[-1])["attempt"])
    assert len(jobs) == 19 and word in owner.get(f"/api/v1/jobs/{jobs[0]}").json()["message"]

    for method, path in every_route():
        if method == "GET" and "events" not in path:
            for url in {path.format(job=job, node="n1", path="x") for job in jobs}:
                answer = stranger.get(url, params={"all": "true"} if url.endswith("jobs") else {})
                assert answer.status_code < 500 and word not in answer.text, url
    sweep = jobs[8]
    assert word in owner.get(f"/jobs/{sweep}_1").text
    for url in (
        *(f"/jobs/{sweep}_1", f"/api/v1/jobs/{sweep}_1", f"/jobs?array={sweep}"),
        *(f"/submit?like={jobs[0]}", "/api/v1/jobs?all=true&tasks=true", "/jobs?state=all"),
        "/api/v1/report?wasteful=99&by=user",
    ):
        answer = stranger.get(url)
        assert answer.status_code < 500 and word not in answer.text, url
    assert stranger.get("/api/v1/jobs", params={"search": word, "all": "true"}).json()["jobs"] == []
    again = stranger.post(f"/api/v1/jobs/{jobs[0]}/resubmit", json={})
    assert again.status_code == 403 and word not in again.text
    listing = {"op": "jobs", "ended_since": 0, "tasks": True, "detail": True, "raw": True}
    step = {"op": "wait-step", "job": int(jobs[6]), "attempt": 1, "step": 1}
    assert [word in str(each) for each in site.ask(OWNER, [listing, step])] == [True, True]
    assert [word in str(each) for each in site.ask(STRANGER, [listing, step])] == [False, False]
    ids = ",".join(jobs)
    commands = f"""export PATH={programs}:$PATH; exec 2>&1
        headway jobs --all; headway jobs --all --json; headway nodes; headway wait {jobs[0]}
        for job in {jobs[0]} {jobs[6]} {sweep} {jobs[16]}; do
            headway show $job; headway why $job; headway logs $job
        done
        headway jobs --all --tasks --columns id,item,note; headway executors; headway wait {sweep}
        headway report --wasteful 99; headway show --script {jobs[16]}; seff {jobs[16]}
        squeue -t all --json; sacct -a --json; scontrol --json show job; sacct -B -j {jobs[16]}
        squeue -t all -o %all; sacct -a -P -o all -j {ids}; scontrol -d show job
        qstat -u '*' -r; qstat -j {ids}; qstat -xml -j {ids}; qacct -j '*'"""
    said = site.as_user(STRANGER, "sh", "-c", commands).stdout
    assert word not in said and "It could not be started." in said and "JobId=" in said
