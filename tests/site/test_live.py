"""A site on real daemons: sacctmgr, the other front ends, health, logs and disks."""

import contextlib
import csv
import json
import os
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import headway
from headway.protocol.local import user_name
from tests.harness import GATE, Site, eventually, kill, until
from tests.web.rig import HOSTILE, serving

DUMP = Path(__file__).with_name("slurm.dump")
ME = user_name(os.geteuid())


@pytest.fixture(scope="module")
def _own_site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("site"))) as site:
        yield site.up("--nodes", 2, "--cpus", 4, "--memory", "8000M")


@pytest.fixture
def site(_own_site):
    """Not the common one, since what commands set outlasts a new configuration."""
    yield _own_site
    ask = _own_site.wire.ask
    ask("cancel", select={}, grace=0)
    _own_site.api.wait(_own_site.api.jobs(), timeout=60)
    settings = ask("config")["settings"]
    paths = [[kind, name] for kind in ("projects", "classes", "users") for name in settings[kind]]
    ask("amend", edits=[{"op": "delete", "path": path} for path in paths])
    _own_site.configure("")


def run(site, line, stdin="", code=0):
    """One of Slurm's or Grid Engine's commands. Gives all that it prints."""
    name, *words = shlex.split(line)
    how = {"cwd": site.dir, "env": site.env, "input": stdin, "text": True, "timeout": 100}
    done = subprocess.run([f"{site.home.path}/bin/{name}", *words], capture_output=True, **how)
    assert done.returncode == code and "Traceback" not in done.stderr, done
    return done.stdout + done.stderr


def associations(site, fields, where=""):
    return run(site, f"sacctmgr -nP show assoc {where} format={fields}").splitlines()


def test_a_sites_scripts_for_sacctmgr(site):
    for line in (
        "add cluster north",
        "add qos High priority=9 MaxWall=2:00:00 MaxTRESPU=cpu=2,mem=1G flags=DenyOnLimit",
        "add account science,arts Description='a faculty' cluster=north",
        "create account name=physics parent=science GrpTRESMins=cpu=600 MaxJobs=5",
        f"add user {ME},bob account=physics,arts",
        "modify account where name=science set qos+=high GrpCPUs=6",
        "modify user bob where account=physics set MaxJobs=1 DefaultAccount=arts",
        "add coordinator account=physics names=bob",
    ):
        run(site, f"sacctmgr -i {line}")
    assert associations(
        site, "User,ParentName,MaxJobs,GrpTRESMins,QOS", "account=physics user=,bob"
    ) == [
        "|science|5|cpu=600|high,normal",
        "bob||1||high,normal",
    ]
    shown = run(site, "sacctmgr -nP show qos high format=Name,Priority,MaxWall,MaxTRESPU")
    assert shown == "high|9|02:00:00|cpu=2,mem=1G\n"
    assert run(site, "sacctmgr -nP show user bob withcoord") == "bob|arts|None|physics\n"
    assert f" physics|{ME}|cpu=600" in run(site, "sshare -nP -o Account,User,GrpTRESMins")

    job = run(site, "sbatch --parsable --hold --qos=High --wrap true").strip()
    assert run(site, f"squeue -h -j {job} -o '%a %q %l'") == "physics high 2:00:00\n"
    run(site, f"scontrol update JobId={job} Account=arts QOS=normal")
    assert "Account=arts QOS=normal" in run(site, f"scontrol show job {job}")
    for line, words in (
        ("sbatch -A arts -q high --wrap true", "Invalid qos specification"),
        ("sbatch -A science --wrap true", "Invalid account or account/partition"),
        ("sbatch -A nowhere --wrap true", "Invalid account or account/partition"),
        ("sbatch -t 601 --wrap true", "Job violates accounting/QOS policy"),
        ("qsub -P nowhere -b y true", "does not exist"),
        ("sacctmgr -i delete account arts", "still has job"),
        ("sacctmgr -i add account arts", "Nothing new added"),
        ("sacctmgr -i modify account arts set MaxJobs=1 GrpWall=5", "no counterpart of grpwall"),
        ("sacctmgr -i modify account arts set MaxJobs=few", "whole number"),
        ("sacctmgr -ri add account law", "readonly"),
        ("sacctmgr add account law", "Changes Discarded"),
    ):
        assert words in run(site, line, code=1)
    job = run(site, "qsub -terse -h -P arts -b y true").strip()
    assert site.api.job(job).info().project == "arts"

    run(site, "sacctmgr delete user bob", stdin="y\n")
    run(site, "sacctmgr -i delete qos high")
    run(site, "sacctmgr -i delete account science")
    assert associations(site, "Account,User,MaxJobs,QOS") == ["arts|||normal", f"arts|{ME}||normal"]


def test_a_dump_is_loaded_whole_or_not_at_all(site):
    text, path = DUMP.read_text(), site.dir / "dump"
    for broken, words in (
        (text.replace("Parent - 'physics'", "Parent - 'fysics'"), "line 10: This account 'fysics'"),
        (text.replace("MaxJobs=3", "MaxJobs=3x"), "line 11: "),
        (text + "User - 'eve:MaxJobs=1", "line 15: "),
    ):
        path.write_text(broken)
        assert words in run(site, "sacctmgr -i load dump", code=1) and not site.api.projects()
    path.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", " \r\n\r\n").encode())
    said = run(site, "sacctmgr -i load file=dump")
    assert "no counterpart of grptres for node" in said and "only names QOS scavenger" in said
    assert associations(site, "Account,User,Share,GrpTRES,MaxJobs,MaxSubmit,MaxWall,QOS") == [
        "science||60|cpu=6,mem=4G||500||normal,scavenger",
        "physics||1|||500||high,normal,scavenger",
        "physics|ann|1||3|500||high,normal,scavenger",
        "physics|bob|1|||500||high,normal,scavenger",
        "teaching||40|||500|1-00:00:00|normal,scavenger",
        "teaching|ann|5|||500|1-00:00:00|normal,scavenger",
    ]
    (teaching, *_) = projects = site.json("budget", "--user", "ann")
    physics = next(each for each in projects if each["name"] == "physics")
    assert (teaching["name"], physics["coordinators"], physics["period"]) == (
        "teaching",
        ["ann"],
        "once",
    )
    assert [each["amount"] for each in physics["budgets"]] == [1000, 10]
    high = site.api.classes()[0]
    assert (high.charge, high.preempts) == (2, ["scavenger"])
    assert high.settings["description"] == "in a hurry: costs more"
    assert "projects." not in run(site, f"sacctmgr -i load {DUMP}")  # nothing more to do
    path.write_text(text[: text.index("User - 'bob'")].replace("Account - 'teaching'", "#"))
    run(site, "sacctmgr -i load dump clean")
    assert associations(site, "Account,User") == ["science|", "physics|", "physics|ann"]


def test_reports_and_the_rule_through_python_rest_and_the_dashboard(site):
    rule = site.dir / "rule.py"
    rule.write_text("def submit(job):\n    if job.cpus > 1:\n        job.refuse('One CPU.')")
    (site.dir / "site.toml").write_text(f'[rules]\nfile = "{rule}"')
    site.out("config", "apply", "site.toml")
    site.out("project", "add", "art", f"members={ME}", "budget.units=5", "each_user.max.memory=4G")
    assert site.sh("sleep 1.1", name=HOSTILE, time="1m").wait().project == "art"
    with pytest.raises(headway.Refused, match="One CPU"):
        site.sh("true", cpus=2)
    (row,) = site.api.report(by="project", projects="art").rows
    assert row["charged_units"] == pytest.approx(site.api.projects()[0].budgets[0]["spent"])
    assert HOSTILE in site.out("report", "--wasteful", 9) and "(total)" not in site.out("budget")
    assert "each_user.max.memory  4G" in site.out("project", "show", "art")
    site.out("report", "--by", "project", "--period", "day", "--plot", "use.svg")
    assert "art" in site.read("use.svg")
    with serving(site) as web:
        refused = web.http.post("/api/v1/jobs", json={"command": ["true"], "cpus": 2})
        assert (refused.status_code, "One CPU." in refused.text) == (409, True)
        assert web.get("/api/v1/report", by="project", project="art").json()["rows"] == [row]
        assert web.get("/api/v1/projects").json()["projects"] == site.api.projects()
        assert (
            web.get("/api/v1/audit", about="art").json()["entries"][0]["subject"] == "project art"
        )
        page = web.get("/report", by="project").text
        assert "<b>art</b>" in page and "&lt;img" in page and HOSTILE not in page
    rule.write_text("def submit(job):\n    job.cpu")
    assert "AttributeError at line 2" in site.refusal("config", "check", "site.toml", code=2)


def test_a_node_is_checked_and_rebooted(site):
    """The stand-in for a reboot is the test, which takes the agent and its spool away."""
    broken, rebooting = site.dir / "broken", site.dir / "rebooting"
    check = f"test $HEADWAY_NODE = n1 || test ! -e {broken} || {{ echo no scratch; false; }}"
    site.configure(f"""
        [hooks]
        health_check = {json.dumps(check)}
        health_interval = "0.1s"
        reboot = "touch {rebooting}"
    """)

    def n2():
        (view,) = site.api.nodes("n2")
        return view.state, view.reason

    broken.touch()
    eventually(n2, ("drained", "The health check failed with exit code 1: no scratch"))
    site.out("node", "reboot", "n2")
    until(rebooting.exists)
    broken.unlink()
    Path(site.home.node("n2"), "spool/incarnation").unlink()
    kill(site.agent_pid("n2"))
    eventually(n2, ("up", ""))


def test_a_node_on_which_every_launch_fails_is_drained(site):
    (site.dir / "n2").write_text("where a directory should be")
    array = site.sh(GATE, array="1-40", cpus=4, output="{node}/out", no_rerun=True, hold=True)
    witness = site.sh(GATE, cpus=4, output="n1/out", on="n1")
    until(
        lambda: site.wire.ask("show", job=witness.label, raw=True)["record"]["attempts"][-1].get(
            "logs"
        )
    )
    array.release()
    until(lambda: site.api.nodes("n2")[0].state != "up")
    site.open_gate()
    tasks = array.wait().tasks
    (n1, n2) = site.api.nodes()
    assert (n1.state, n2.state) == ("up", "drained") and "though they start on n1" in n2.reason
    assert tasks == {"failed": 5, "completed": 35}
    site.out("node", "resume", "n2")


def test_logs_rotate_and_a_filling_disk_is_announced(site):
    log = Path(site.home.controller, "log")

    def flap():
        for size in ("1000P", "0"):
            site.configure(f'[cluster]\nlow_disk = "{size}"\n[logs]\nsize = "1K"\nkeep = 1')
            until(lambda size=size: len(site.wire.ask("status")["warnings"]) == 2 * (size != "0"))
            if size != "0":
                assert "The controller's disk at" in site.out("status")
        return log.with_name("log.1").exists()

    until(flap)
    assert "is free at" in log.with_name("log.1").read_text() + log.read_text()
    assert log.stat().st_size <= 1024 and log.stat().st_mode & 0o777 == 0o600


def test_logs_can_go_to_the_journal(tmp_path):
    """The test's own socket stands for /dev/log."""
    daemon = """if True:
        import logging, sys
        from headway.protocol import daemon_log
        daemon_log.JOURNAL = sys.argv[1]
        daemon_log.direct("journal", 1024, 1)
        logging.warning("n1 is drained")
    """
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as journal:
        journal.bind(path := str(tmp_path / "log"))
        with subprocess.Popen([sys.executable, "-c", daemon, path]) as process:
            journal.settimeout(60)
            assert journal.recv(999) == b"<28>headway[%d]: n1 is drained\0" % process.pid


def test_a_simulation_applies_budgets_and_classes(tmp_path):
    config = tmp_path / "site.toml"
    config.write_text("""
        [classes.high]
        priority = 1
        each_user = { max_running = 1 }
        [projects.a]
        members = ["ann"]
        budget = { cpu_hours = 3, period = "day" }
    """)
    rows = [("ann", "a", "normal")] * 4 + [("bob", "b", "high")] * 2
    times = "1970-01-09T00:00:00|1970-01-09T00:00:00|1970-01-09T01:00:00|01:00:00|1"
    lines = [f"{n}|{'|'.join(row)}|{times}" for n, row in enumerate(rows, 1)]
    heads = "JobID|User|Account|QOS|Submit|Start|End|Timelimit|NCPUS"
    (tmp_path / "trace").write_text("\n".join([heads, *lines, ""]))
    site = Site(tmp_path)
    words = "simulate", tmp_path / "trace", "--processors", 8, "--csv", "jobs.csv"
    site.out(*words, "--config", config, env={"TZ": "UTC"})
    ran = csv.DictReader(site.read("jobs.csv").splitlines())
    waits = sorted((row["user"], float(row["waiting_time"]) / 3600) for row in ran)
    assert waits == [*[("ann", 0)] * 3, ("ann", 24), ("bob", 0), ("bob", 1)]
