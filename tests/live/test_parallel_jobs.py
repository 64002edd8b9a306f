"""Jobs of several processes, and steps."""

import os
import pty
import subprocess
import sys

import psutil
import pytest

from tests.harness import GATE, eventually, is_alive, kill, needs_root, until

WHERE = "echo $HEADWAY_RANK/$HEADWAY_SIZE $HEADWAY_NODE $HEADWAY_CPUS"


@pytest.mark.parametrize(
    ("options", "nodes", "cpus"),
    [
        ("--nodes 2 --procs 5 --cpus all", "11122", "21122"),
        ("--nodes 2", "12", "11"),
        ("--procs 3", "111", "111"),
        ("--procs 3 --spread round-robin", "112", "111"),
        ("--procs 4 --procs-per-node 2", "1122", "1111"),
        ("--procs 2-20 --spread fill --cpus 2", "1122", "2222"),
    ],
)
def test_ranks_are_laid_out_as_asked(site, options, nodes, cpus):
    lines = sorted(site.out("run", *options.split(), "--", "sh", "-c", WHERE).splitlines())
    assert lines == [f"{r}/{len(nodes)} n{nodes[r]} {cpus[r]}" for r in range(len(nodes))]


def test_output_is_labelled_and_input_reaches_every_rank(site):
    lines = site.out("run", "--nodes", 2, "--label", "--", "cat", stdin="a\nb").splitlines()
    assert sorted(lines) == ["0: a", "0: b", "1: a", "1: b"]


def test_logs_of_ranks_that_share_a_file_are_printed_once(site):
    job = site.sh("echo $HEADWAY_RANK", nodes=2)
    job.wait()
    assert sorted(job.logs().split()) == ["0", "1"]


@needs_root
def test_mpich_is_one_world_across_nodes(new_site, tmp_path):
    site = new_site()
    program = "from mpi4py.MPI import COMM_WORLD as w; print(w.size, w.allreduce(w.rank + 1))"
    script = (
        "ip link set lo up; headway up --nodes 2 --cpus 4; "
        f"headway run --nodes 2 --procs 4 -- {sys.executable} -c '{program}'; headway down"
    )
    env = site.env | {"UCX_TLS": "self,sm,tcp", "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
    said = subprocess.check_output(["unshare", "--net", "sh", "-ec", script], env=env, cwd=site.dir)
    assert said == b"4 10\n" * 4


@pytest.mark.parametrize("victim", ["rank", "node", "client"])
def test_one_death_ends_every_rank_and_frees_everything(new_site, victim):
    site = new_site().up("--nodes", 2, "--cpus", 4)
    text = f"echo $$ > new.$HEADWAY_RANK; mv new.$HEADWAY_RANK pid.$HEADWAY_RANK; {GATE}"
    with site.start("run", "--nodes", 2, "--procs", 4, "--", "sh", "-c", text) as client:
        pids = [int(until(lambda: site.read(f"pid.{rank}"))) for rank in range(4)]  # noqa: B023
        (job,) = site.api.jobs()
        if victim == "node":
            for pid in (site.agent_pid("n2"), psutil.Process(pids[3]).ppid()):
                kill(pid)
        else:
            kill(client.pid if victim == "client" else pids[2])
        (ended,) = site.api.wait([job])
    assert not any(map(is_alive, pids))
    assert [node.free_cpus for node in site.api.nodes()] == [4, 4]
    assert ended.state == {"rank": "failed", "node": "node_failed", "client": "cancelled"}[victim]
    if victim == "rank":
        assert (client.returncode, ended.message) == (137, "Rank 2 on n2 was killed by signal 9.")


def test_keep_going_lets_the_other_ranks_finish(site):
    text = f"[ $HEADWAY_RANK = 1 ] && touch failed && exit 3; {GATE}; touch finished"
    job = site.sh(text, nodes=2, keep_going=True)
    until((site.dir / "failed").exists)
    site.open_gate()
    assert job.wait().exit_code == 3 and (site.dir / "finished").exists()


def test_steps_run_side_by_side_within_the_job_and_are_accounted(site):
    (site.dir / "job.sh").write_text(
        f"headway run -- sh -c '{WHERE}' | sort\n"
        f"headway run --name a --procs 1 -- sh -c 'touch a; {GATE}' &\n"
        f"headway run --name b --procs 1 -- sh -c 'touch b; {GATE}; exit 4' &\n"
        "wait\nheadway run --procs 3 -- true 2>&1\n"
    )
    job = int(site.out("submit", "--nodes", 2, "job.sh"))
    until(lambda: (site.dir / "a").exists() and (site.dir / "b").exists())
    site.open_gate()
    assert site.api.job(job).wait().exit_code == 125
    *ranks, refusal = site.read(f"headway-{job}.out").splitlines()
    assert ranks == ["0/2 n1 1", "1/2 n2 1"] and "does not fit" in refusal
    steps = {step["name"]: step for step in site.json("show", job)["steps"]}
    assert {name: step["exit_code"] for name, step in steps.items()} == {"sh": 0, "a": 0, "b": 4}
    assert {*steps["a"]["nodes"], *steps["b"]["nodes"]} == {"n1", "n2"}


def test_a_flood_of_output_grows_no_daemon(site):
    daemons = [psutil.Process(pid) for pid in (site.controller_pid(), site.agent_pid("n1"))]
    before, size, most = [each.memory_info().rss for each in daemons], 0, [0, 0]
    flood = ["head", "--bytes", 200 << 20, "/dev/zero"]
    with site.start(
        "run", "--on", "n1", "--", *flood, stdout=subprocess.PIPE, text=False
    ) as client:
        while chunk := client.stdout.read(1 << 22):
            size += len(chunk)
            most = [max(m, each.memory_info().rss) for m, each in zip(most, daemons, strict=True)]
    assert size == 200 << 20
    assert all(peak - start < 30 << 20 for peak, start in zip(most, before, strict=True))


def test_pty_gives_an_interactive_shell(site):
    ours, theirs = pty.openpty()
    seen = b""

    def shows(text):
        nonlocal seen
        while text not in seen:
            seen += os.read(ours, 4096)

    env = site.env | {"SHELL": "/bin/sh", "PS1": "ready> "}
    with site.start("run", "--pty", stdin=theirs, stdout=theirs, stderr=theirs, env=env) as client:
        shows(b"ready> ")
        os.write(ours, b"test -t 0 && echo on-$HEADWAY_NODE\r")
        shows(b"on-n1")
        os.write(ours, b"exit 6\r")
    assert client.returncode == 6
    os.close(ours)
    os.close(theirs)


def test_ranks_comment_and_a_reported_node_is_drained_until_it_is_healthy(site):
    healthy = site.dir / "healthy"
    site.configure(f'[cluster]\nnode_timeout = "4s"\n[hooks]\nhealth_check = "test -e {healthy}"')
    program = (
        "import headway; here = headway.here(); here.comment(f'{here.slots()} on {here.node}'); "
        "here.rank or here.report_failed('n2', 'ECC errors')"
    )
    job = site.sh(f'{sys.executable} -c "{program}"; {GATE}', nodes=2, cpus=2)
    eventually(lambda: job.info().comments, {"0": "2 on n1", "1": "2 on n2"})
    assert "2 on n2" in site.out("jobs") and "2 on n2" in site.out("show", job.id)
    eventually(lambda: "ECC errors" in site.api.nodes("n2")[0].reason, True)
    healthy.touch()
    eventually(lambda: site.api.nodes("n2")[0].state, "up")
