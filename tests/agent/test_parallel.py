"""Several ranks, several nodes, steps, GPUs and MPI."""

import importlib.util
import os
import shutil
import subprocess
import sys

import pytest

from headway.model.jobs import ALL_CPUS, Slice, Templates
from headway.protocol import link
from tests.agent.rig import alive

WIDE = (Slice("n1", 3, 4), Slice("n2", 2, 4))


@pytest.fixture
def pair(rig):
    return rig.node("n1").start(), rig.node("n2").start()


def start(rig, nodes, *command, **fields):
    launch = rig.order(*command, **{"slices": WIDE, **fields})
    for node in nodes:
        node.send(launch)
    return launch.part


def test_ranks_split_the_cpus_and_share_one_output(rig, pair):
    (rig.work / "all").write_text("old\n")
    names = "$HEADWAY_RANK $HEADWAY_CPUS $HEADWAY_NODE $LOCAL_RANK/$LOCAL_WORLD_SIZE $WORLD_SIZE"
    script = f"echo {names} $MASTER_ADDR; echo $MASTER_PORT $(cat $HEADWAY_HOSTFILE) >&2"
    part = start(rig, pair, script, cpus=ALL_CPUS, output="all", error="same", main_address="a")
    assert [node.ended(part).exit_code for node in pair] == [0, 0]

    assert sorted(rig.text("all").splitlines()) == [
        "0 2 n1 0/3 5 a",
        "1 1 n1 1/3 5 a",
        "2 1 n1 2/3 5 a",
        "3 2 n2 0/2 5 a",
        "4 2 n2 1/2 5 a",
    ]
    (line,) = set(rig.text("same").splitlines())
    assert line.split()[1:] == ["n1", "n1", "n1", "n2", "n2"]


def test_no_rank_starts_before_the_fence_which_survives_the_agent(rig, node):
    rig.fencing = False
    part = start(rig, [node], "echo $HEADWAY_RANK >> ran")
    rig.until(lambda: node.seen(link.Fence))
    node.kill()
    node.start()
    assert rig.until(lambda: node.seen(link.Fence))[0] == link.Fence(part, 0)
    assert not (rig.work / "ran").exists()
    node.send(link.Fenced(part, 0), link.Fenced(part, 0))
    node.ended(part)
    assert sorted(rig.text("ran").split()) == ["0", "1", "2"]


def test_a_bad_directory_fails_before_the_fence(rig, node):
    ended = node.ended(start(rig, [node], "true", directory="/absent"))
    assert (ended.how, node.seen(link.Fence)) == ("launch", [])
    assert "/absent" in ended.message


def test_a_script_runs_once_and_the_other_node_is_held(rig, pair):
    script = b"echo $HEADWAY_SIZE $HEADWAY_CPUS ${PMI_FD-no}; cat $ROWS"
    extra = Templates({"ROWS": "{files}/rows"}, {"rows": "{node} {node_procs} of {procs_by_node}"})
    part = start(rig, pair, script=script, runs="once", templates=extra)
    pair[0].ended(part)
    assert rig.text(part) == "5 4 no\nn1 3 of 3,2\nn2 2 of 3,2\n"
    pair[1].send(link.Stop(part))
    assert (pair[1].ended(part).how, pair[1].ended(part).exit_code) == ("stopped", None)


def test_a_failed_rank(rig, node):
    held = (Slice("n1", 3, 3),)
    together = node.run("[ $RANK = 1 ] && exit 4; sleep 60", slices=held)
    assert (together.how, together.rank, together.exit_code) == ("exit", 1, 4)

    script = "[ $RANK = 1 ] && exit 4; sleep 0.3; echo done; exit $((RANK * 3))"
    apart = node.run(script, slices=held, fail_together=False)
    assert (apart.highest_code, rig.text(apart.part)) == (6, "done\ndone\n")


def test_a_job_ends_after_its_steps_and_then_runs_the_epilog(rig):
    rig.config = link.Configure(0.2, epilog=f"echo epilog >> {rig.work}/1.out")
    node = rig.node().start()
    job = node.launch("echo $TMPDIR; until [ -e go ]; do sleep 0.01; done")
    tmpdir = rig.text(job)
    script = "trap 'sleep 0.2; echo $TMPDIR; exit' TERM; echo $$ > go; while :; do sleep 0.02; done"
    step = node.launch(f"exec 2> /dev/null; {script}", part=(1, 1, 1), grace=60)
    node.ended(job)

    assert [(e.part, e.how) for e in node.seen(link.Ended)] == [(step, "stopped"), (job, "exit")]
    assert not alive(int(rig.text("go")))
    assert rig.text(job) == f"{tmpdir}{tmpdir}epilog\n"
    assert node.run("true", part=(1, 1, 2)).how == "launch"


def test_a_step_empties_only_a_file_from_before_the_job(rig, node):
    (rig.work / "steps").write_text("old\n")
    os.utime(rig.work / "steps", (0, 0))
    node.launch(runs="nothing")
    for step in (1, 2):
        node.run("echo $HEADWAY_STEP", part=(1, 1, step), output="steps")
    assert rig.text("steps") == "1\n2\n"


def test_cards(rig):
    node = rig.node(gpus=3, environment={"CUDA_VISIBLE_DEVICES": "4,5,7"}).start()

    def visible(held, **fields):
        script = "echo $HEADWAY_RANK:${CUDA_VISIBLE_DEVICES-unset}"
        ended = node.run(
            script, slices=(held,), environment={"CUDA_VISIBLE_DEVICES": "0"}, **fields
        )
        return sorted(rig.text(ended.part).split())

    halves = Slice("n1", 3, 3, gpus=((0, 1000), (2, 500)))
    assert visible(Slice("n1", 1, 1)) == ["0:"]
    assert visible(halves, gpus=500) == ["0:4", "1:4", "2:7"]
    assert visible(halves) == ["0:4,7", "1:4,7", "2:4,7"]
    assert visible(halves, gpus=500, runs="once") == ["0:4,7"]


def test_pmi_across_nodes(rig, pair):
    script = b"""#!/bin/bash
    ask() { echo "cmd=$*" >&$PMI_FD; read -r answer <&$PMI_FD; }
    ask init pmi_version=1 pmi_subversion=1
    for round in 1 2; do
        ask put kvsname=x key=$round-$PMI_RANK value=from $PMI_RANK
        ask barrier_in
    done
    ask get kvsname=x key=2-$((4 - PMI_RANK)); found=${answer#*value=}
    ask get kvsname=x key=PMI_process_mapping
    echo $PMI_RANK $found ${answer#*value=}
    """
    part = start(rig, pair, script=script)
    assert [node.ended(part).exit_code for node in pair] == [0, 0]
    expected = [f"{rank} from {4 - rank} (vector,(0,1,3),(1,1,2))" for rank in range(5)]
    assert sorted(rig.text(part).splitlines()) == expected


@pytest.mark.parametrize("streams", [False, True])
def test_pmi_abort(node, streams):
    script = b"#!/bin/bash\n[ $RANK = 1 ] && echo cmd=abort exitcode=6 >&$PMI_FD; sleep 60"
    ended = node.run(script=script, slices=(Slice("n1", 2, 2),), streams=streams, time=20)
    assert (ended.rank, ended.exit_code) == (1, 6)


def test_an_mpich_allreduce_across_two_nodes(rig):
    if not (importlib.util.find_spec("mpi4py") and shutil.which("ip")):
        pytest.skip("needs mpi4py, mpich and iproute2")
    if subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        pytest.skip("MPI listens everywhere, so it needs a network namespace, which needs root")
    # An abstract socket does not cross namespaces. Both agents share one, which has only loopback.
    rig.hang_up()
    rig.endpoint = f"ipc://{rig.tmp}/s"
    rig.listen()
    isolate = ["unshare", "--net", "sh", "-ec", 'ip link set lo up; exec "$@"', "-"]
    first = rig.node("n1").start(prefix=isolate)
    second = rig.node("n2").start(prefix=["nsenter", "--net", "--target", str(first.process.pid)])
    code = "from mpi4py.MPI import COMM_WORLD as w; print(f'{w.allreduce(w.rank + 1)}/{w.size}')"
    held = (Slice("n1", 2, 2), Slice("n2", 2, 2))
    part = start(rig, (first, second), sys.executable, "-c", code, slices=held, error="errors")

    codes = [node.ended(part).exit_code for node in (first, second)]
    assert codes == [0, 0], (rig.work / "errors").read_text()
    assert rig.text(part).split() == ["10/4"] * 4
