"""A cluster for every user of the machine, tried by real Unix users."""

import contextlib
import json
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import psutil
import pytest

from headway.controller.handlers.table import TABLE
from tests.harness import GATE, Site, eventually, needs_root, until
from tests.installing import CHECKOUT, install, python_for_everyone
from tests.manual import blocks, follow

pytestmark = needs_root

# Accounts that every Linux has, so that the tests make none.
OWNER, STRANGER, OPERATOR = "nobody", "daemon", "bin"

ASK = """
import json, sys
from headway.client.wire import Connection
from headway.model.errors import HeadwayError
for request in json.load(sys.stdin):
    try:
        result = Connection().exchange(request)[0]
        errors = result.get("errors") or [{"kind": "ok"}]
        print(json.dumps([errors[0]["kind"], result]))
    except HeadwayError as error:
        print(json.dumps([type(error).__name__, str(error)]))
"""


class Shared(Site):
    def as_user(self, user, *command, stdin="", env=None):
        account = pwd.getpwnam(user)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
        how = {"cwd": self.dir, "env": self.env | (env or {}), "capture_output": True, "text": True}
        return subprocess.run(list(map(str, command)), input=stdin, timeout=100, **identity, **how)

    def by(self, user, *words, **how):
        done = self.as_user(user, self.command, *words, **how)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, user, requests):
        python = Path(self.command).with_name("python")
        done = self.as_user(user, python, "-c", ASK, stdin=json.dumps(requests))
        assert done.returncode == 0, done.stderr
        return [json.loads(line) for line in done.stdout.splitlines()]


@contextlib.contextmanager
def installed_for_everyone(prefix=()):
    if not (python := python_for_everyone()):
        pytest.skip("no Python of this version can be run by every user")
    with tempfile.TemporaryDirectory(dir="/tmp") as root:
        os.chmod(root, 0o755)
        programs = install(CHECKOUT, f"{root}/env", python)
        subprocess.run(
            [programs / "python", "-m", "compileall", "-q", f"{root}/env/lib"], check=True
        )
        # The controller's account is made in a copy of /etc that only these daemons see.
        shutil.copytree("/etc", f"{root}/etc", symlinks=True, ignore_dangling_symlinks=True)
        private = [
            "unshare",
            "--mount",
            "sh",
            "-c",
            f'mount --bind {root}/etc /etc && exec "$@"',
            "-",
        ]
        with contextlib.closing(Shared(root, [*prefix, *private], programs)) as site:
            site.dir.chmod(0o1777)
            yield site


@pytest.fixture(scope="module")
def shared():
    config = f'[cluster]\noperators = ["{OPERATOR}"]\nusers_may_reserve = true'
    words = "--shared", "--nodes", 3, "--cpus", 4, "--listen", "127.0.0.1:0"
    with installed_for_everyone() as site:
        yield site.up(*words, config=config)


def test_a_shared_cluster(shared):
    """One test, so that one worker installs and starts it."""
    _jobs_run_as_their_user_and_the_controller_as_nobody_special(shared)
    _a_link_to_roots_file_fails_the_job(shared)
    _a_default_name_leaves_a_file_that_exists_alone(shared)
    _copies_and_mail_have_the_rights_of_the_jobs_user(shared)
    _every_operation_by_every_role(shared)
    _calls_are_their_users_alone(shared)
    _a_user_keeps_only_one_node_out_of_service(shared)
    _an_installation_that_others_can_write_is_refused(shared)
    _a_personal_cluster_refuses_others(shared)
    _the_guide_to_running_a_site(shared)


def _jobs_run_as_their_user_and_the_controller_as_nobody_special(site):
    expected = subprocess.check_output(["id", OWNER], text=True)
    assert site.by(OWNER, "run", "--", "id") == expected
    controller = psutil.Process(site.controller_pid())
    assert 0 not in (*controller.uids(), *controller.gids())
    assert site.as_user(STRANGER, "cat", site.home.store).returncode != 0


def _calls_are_their_users_alone(site):
    """Whoever loads this pickle leaves a file of their own."""
    python = Path(site.command).with_name("python")
    submit = """if True:
        import headway, os
        class Telling:
            def __reduce__(self):
                return os.system, ("touch loaded-by-$(id -un)",)
        executor = headway.Executor(1, idle=0)
        print(executor.submit(lambda _: os.getuid(), Telling()).result(), executor.detach())
    """
    done = site.as_user(OWNER, python, "-c", submit)
    assert done.returncode == 0, done.stderr
    uid, executor = map(int, done.stdout.split())
    assert uid == pwd.getpwnam(OWNER).pw_uid
    assert [each.name for each in site.dir.glob("loaded-by-*")] == [f"loaded-by-{OWNER}"]
    call = {"op": "call", "pool": 0, "function": "", "arguments": [""]}
    requests = [each | {"executor": executor} for each in ({"op": "collect"}, call)]
    for user in (STRANGER, OPERATOR, "root"):
        assert [kind for kind, _ in site.ask(user, requests)] == ["NotFound"] * 2
    site.by(OWNER, "executors", "--discard", executor)


def _a_link_to_roots_file_fails_the_job(site):
    precious = site.dir.parent / "precious"
    precious.write_text("untouched")
    site.as_user(OWNER, "ln", "-s", precious, "link")
    job = site.by(OWNER, "submit", "--output", "link", "--", "echo", "overwritten").strip()
    (ended,) = site.api.wait([job])
    assert ended.state == "failed" and "Permission denied" in ended.message
    assert precious.read_text() == "untouched"


def _a_default_name_leaves_a_file_that_exists_alone(site):
    job = int(site.by(OWNER, "submit", "--hold", "--", "echo", "mine"))
    site.as_user(STRANGER, "sh", "-c", f"echo theirs > headway-{job}.out")
    site.by(OWNER, "release", job)
    site.by(OWNER, "wait", job)
    assert site.by(OWNER, "logs", job) == site.read(f"headway-{job}.2.out") == "mine\n"
    assert site.read(f"headway-{job}.out") == "theirs\n"


def _copies_and_mail_have_the_rights_of_the_jobs_user(site):
    precious, sendmail = site.dir.parent / "precious", site.dir.parent / "sendmail"
    precious.chmod(0o600)
    sendmail.write_text(f"#!/bin/sh\ncd {site.dir}; (id -un; cat) >draft; mv draft mail")
    sendmail.chmod(0o755)
    before = Path(site.home.config).read_text()
    site.configure(f'{before}\n[notify]\nsendmail = "{sendmail}"')
    script = f"headway copy --force $HEADWAY_JOB_ID /etc/passwd {precious} 2>copied"
    script += f"; ln -sf {precious} log"
    site.by(OWNER, "submit", "--output=log", "--notify=mailto:", "--", "sh", "-c", script)
    mail = until(lambda: site.read("mail"))
    site.configure(before)
    assert "Permission denied" in site.read("copied") and precious.read_text() == "untouched"
    assert mail.startswith(f"{OWNER}\n") and "untouched" not in mail


def _every_operation_by_every_role(site):
    (site.dir / "job.sh").write_text(f"trap '' USR1; echo $$ > pid; echo secret; {GATE}")
    loader = {"LD_LIBRARY_PATH": "/the-jobs-own", "LD_BIND_NOW": "the-jobs-own"}
    running = int(site.by(OWNER, "submit", "--on", "n1", "job.sh", env=loader))
    process = psutil.Process(int(until(lambda: site.read("pid"))))
    assert loader.items() <= process.environ().items()
    for privileged in process.parents()[:-1]:  # all but init
        assert "the-jobs-own" not in repr(privileged.environ())
    assert site.as_user(STRANGER, "cat", process.cmdline()[-1]).returncode != 0

    for user in (STRANGER, OPERATOR, OWNER):
        held = int(site.by(OWNER, "submit", "--hold", "--", "echo", "secret"))
        reservation = site.ask(OWNER, [{"op": "reserve", "on": ["n3"], "leased": True}])[0][1]["id"]
        token = site.ask(OWNER, [{"op": "new-token", "seconds": 60}])[0][1]["id"]
        cases = _operations(running, held, reservation, token)
        answers = site.ask(user, [request for request, _ in cases])
        for (request, allowed), (kind, said) in zip(cases, answers, strict=True):
            is_denied = kind == "Forbidden" or (request["op"], kind) == ("revoke-token", "NotFound")
            assert is_denied == (user not in allowed), (user, request, kind, said)
            assert kind != "Invalid", said
        site.wire.ask("free", reservation=reservation)
        ((_, view),) = site.ask(user, [{"op": "show", "job": str(held), "raw": True}])
        assert ("secret" in str(view)) == (user != STRANGER)
    tried = {request["op"] for request, _ in cases}
    assert tried >= {kind.__struct_config__.tag for kind in TABLE}
    site.open_gate()
    site.wire.ask("cancel", select={}, grace=0)
    site.api.wait(site.api.jobs())
    (site.dir / "gate").unlink()
    site.out("node", "resume", "n1")


def _operations(running, held, reservation, token):
    """Each request, and who may make it. Root, who is none of them, may make the rest."""
    anyone, owner, either = {OWNER, STRANGER, OPERATOR}, {OWNER}, {OWNER, OPERATOR}
    job, waiting = {"job": str(running)}, {"select": {"ids": [str(held)]}}
    stream = {"node": "n1", "job": running, "attempt": 1, "step": 0}
    submission = {"name": "x", "command": ["id"], "held": True}
    step = {"name": "x", "command": ["id"], "shape": {}, "program": {}}
    plain = ("status", "nodes", "partitions", "queues", "attributes", "plan", "jobs", "config")
    return [
        *(({"op": op}, anyone) for op in (*plain, "reservations", "renew", "tokens")),
        *(({"op": op}, anyone) for op in ("summary", "occupancy", "events", "find")),
        *(({"op": op, **job}, anyone) for op in ("tasks", "task-states", "use")),
        ({"op": "log-files", **job}, owner),
        ({"op": "submit", "jobs": [submission]}, anyone),
        ({"op": "dry-run", "job": submission}, anyone),
        ({"op": "show", **job}, anyone),
        ({"op": "why", **job}, anyone),
        ({"op": "wait", "jobs": [str(running)], "patience": 0}, anyone),
        ({"op": "wait-step", "job": running, "attempt": 1, "step": 9, "patience": 0}, anyone),
        ({"op": "usage", "since": 0}, anyone),
        ({"op": "report", "since": 0}, anyone),
        *(({"op": op}, anyone) for op in ("projects", "classes")),
        ({"op": "amend", "edits": [{"op": "delete", "path": ["users", "x"]}]}, {OPERATOR}),
        ({"op": "audit"}, {OPERATOR}),
        ({"op": "open-pool", "job": submission, "most": 1, "idle": 0}, anyone),
        ({"op": "executors"}, anyone),
        # Another user's executor is answered like this one, which is nobody's.
        *(({"op": op, "executor": 999}, anyone) for op in ("collect", "discard")),
        ({"op": "cancel-calls", "executor": 999, "numbers": []}, anyone),
        ({"op": "call", "executor": 999, "pool": 0, "function": "", "arguments": [""]}, anyone),
        ({"op": "work", "job": running, "attempt": 1, "serial": 1}, anyone),
        ({"op": "change-reservation", "reservation": 10**6}, {OPERATOR}),
        ({"op": "tell", **job, "text": "hello"}, either),
        ({"op": "listen", **job, "patience": 0}, owner),
        ({"op": "processes", **stream}, either),
        ({"op": "watch", **stream, "offset": 0}, owner),
        ({"op": "type", **stream}, owner),
        ({"op": "write-file", **stream, "path": "/no/such", "draft": 1, "offset": 0}, owner),
        ({"op": "suits", "require": []}, anyone),
        ({"op": "access", "users": [OWNER]}, anyone),
        ({"op": "check-nodes", "sizes": {}}, set()),
        ({"op": "host", "node": "n1", "question": "attribute", "name": "arch"}, anyone),
        ({"op": "new-token", "seconds": 60}, anyone),
        ({"op": "reserve", "count": 9, "leased": True}, anyone),
        ({"op": "script", **job}, owner),
        ({"op": "items", **job}, either),
        ({"op": "resubmit", **job, "submission": submission}, owner),
        ({"op": "read-file", **stream, "path": "/etc/passwd", "offset": 0}, owner),
        ({"op": "read", **stream, "step": 9, "offset": 0}, owner),
        ({"op": "write", **stream, "step": 9, "offset": 0}, owner),
        ({"op": "resize", **stream, "step": 9, "rows": 1, "columns": 1}, owner),
        ({"op": "start-step", **job, **step}, owner),
        ({"op": "comment", **job, "rank": 0, "text": "x"}, owner),
        ({"op": "finish", "job": running}, owner),
        ({"op": "report-failed", **job, "node": "n1", "reason": "x"}, owner),
        ({"op": "stop-step", **job, "step": 9}, either),
        ({"op": "signal", "select": {"ids": [str(running)]}, "signal": 10}, either),
        ({"op": "update", **waiting, "changes": {"begin": 2**34}}, either),
        *(({"op": op, **waiting}, either) for op in ("hold", "release", "requeue", "cancel")),
        ({"op": "take", "reservation": reservation, "count": 1}, either),
        ({"op": "free", "reservation": reservation}, either),
        ({"op": "revoke-token", "id": token}, either),
        ({"op": "reserve", "count": 9, "seconds": 60}, {OPERATOR}),
        ({"op": "node", "names": ["n2"], "action": "resume"}, {OPERATOR}),
        *(({"op": op, **waiting}, {OPERATOR}) for op in ("suspend", "resume")),
        ({"op": "invite", "user": OPERATOR}, {OPERATOR}),
        ({"op": "invite"}, set()),
        ({"op": "apply-config", "text": ""}, set()),
        ({"op": "provide", "provider": "x"}, set()),
        ({"op": "stop"}, set()),
        (
            {
                "op": "add-local-node",
                "name": "x",
                "key": "k" * 40,
                "cpus": 1,
                "memory": 1,
                "gpus": 0,
            },
            set(),
        ),
    ]


def _a_user_keeps_only_one_node_out_of_service(site):
    job = site.by(OWNER, "submit", "--nodes", 2, "--on", "n1,n2", "--", "sh", "-c", GATE).strip()
    eventually(lambda: site.api.job(job).info().state, "running")
    reports = [
        {"op": "report-failed", "job": job, "node": n, "reason": "x"} for n in ("n3", "n1", "n2")
    ]
    assert [kind for kind, _ in site.ask(OWNER, reports)] == ["Forbidden", "ok", "Refused"]
    assert [node.state for node in site.api.nodes()] == ["draining", "up", "up"]


def _an_installation_that_others_can_write_is_refused(site):
    (module,) = Path(site.command).parents[1].glob("lib/*/site-packages/headway/agent/daemon.py")
    module.chmod(0o666)
    try:
        assert f"Others than root can change {module}" in site.refusal("up")
    finally:
        module.chmod(0o644)
    assert "needs root" in site.as_user(OWNER, site.command, "up").stderr


def _a_personal_cluster_refuses_others(site):
    programs = Path(site.command).parent
    with contextlib.closing(Shared(site.dir.parent / "personal", programs=programs)) as personal:
        personal.up("--nodes", 1)
        for mode in (0o700, 0o755):
            os.chmod(personal.home.path, mode)
            done = personal.as_user(STRANGER, personal.command, "submit", "--", "true")
            assert done.returncode == 1 and "personal cluster" in done.stderr
        assert personal.api.jobs(all=True) == []


def _the_guide_to_running_a_site(site):
    """Its users are made in the private copy of /etc."""
    people = """
        for name in olga cy ann bob; do id $name || /usr/sbin/useradd -lM $name; done > /dev/null
        sudo() { setpriv --reuid "$2" --regid "$(id -g "$2")" --init-groups "${@:3}"; }
        exec 2>&1
    """
    programs = Path(site.command).parent
    with contextlib.closing(Shared(site.dir.parent / "guide", site.prefix, programs)) as guide:
        guide.dir.chmod(0o1777)
        script = people + "".join(blocks("docs/operators/site.md", "sh"))
        said = follow(guide, script, (*site.prefix, "bash", "-ec"))
    for words in (
        r"with 1 CPU for an hour, the rule changes nothing",
        r"^chemistry +bob\n(?s:.*)^physics +cy +ann",
        r"^headway: No time limit was given, so it is 10m\.\n(?s:.*)^sbatch: No time limit",
        r"^chemistry spare$",
        r"It could cost 2 CPU-hours, and project physics has [12][.0-9]* CPU-hours left of 2",
        r"^physics\* +CPU-hours +2\.00 ",
        r"^headway: There is no job 3\.",
        r" drained .*The health check failed with exit code 1: scratch is gone",
        r"^chemistry,bob,1,.*\nphysics,ann,2,",
        r" olga +change +project physics +projects\.physics\.budget\.cpu_hours = 500",
        r" cy +change +project physics +projects\.physics\.members \+= .ann.",
    ):
        assert re.search(words, said, re.MULTILINE), (words, said)
