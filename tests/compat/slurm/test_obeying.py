"""No request is silently changed, no output lost, and no secret kept."""

import os
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from headway.agent.hardware import topology
from headway.agent.hardware.pinning import CpuPool
from headway.compat.launchers import commands
from tests.harness import HEADWAY

LIMIT = "echo $SLURM_JOB_PARTITION $((SLURM_JOB_END_TIME - SLURM_JOB_START_TIME))"
AFFINITY = "grep Cpus_allowed_list /proc/self/status | cut -f2"


@pytest.fixture
def gpu_site(new_site, cluster):
    """One node of two pinned CPUs, if the machine has them, and four GPUs."""
    config = "[attributes.scratch]\nconsumable = true\n[nodes.n1]\nattributes.scratch = 100"
    site = new_site().up("--nodes", 1, "--cpus", 2, "--gpus", 4, config=config)
    cluster.env |= {"PATH": f"{site.home.path}/bin:{site.env['PATH']}"}
    yield site
    cluster.submitted.clear()


def shape_of(site, job):
    shape = site.wire.ask("show", job=str(job), raw=True)["record"]["shape"]
    needs = {each["name"]: (each["amount"], each["per"]) for each in shape["needs"]}
    return needs, shape["gpu_model"]


def test_gres_is_updated_and_tasks_are_bound(gpu_site, cluster):
    job = cluster.held("--gres=gpu:2")
    cluster.out("scontrol", "update", f"job={job}", "Gres=gpu:1,scratch:10")
    assert shape_of(gpu_site, job)[0] == {"gpus": (1000, "node"), "scratch": (10, "node")}
    cluster.out("scontrol", "update", f"job={job}", "Gres=scratch:20")
    assert shape_of(gpu_site, job)[0] == {"scratch": (20, "node")}
    job = cluster.held("--gpus=2")
    cluster.out("scontrol", "update", f"job={job}", "Gres=scratch:10")
    assert shape_of(gpu_site, job)[0] == {"gpus": (2000, "job"), "scratch": (10, "node")}
    # These cards have no model, so one that is passed on is refused.
    assert "a100" in cluster.run("scontrol", "update", f"job={job}", "Gres=gpu:a100:2").stderr
    assert "a100" in gpu_site.refusal("update", job, "--gpus", "a100:2")
    gpu_site.configure(Path(gpu_site.home.config).read_text() + '\nattributes.gpu_model = "a100"')
    by_scontrol, native = cluster.held("--gres=gpu:1"), cluster.held("--gres=gpu:1")
    cluster.out("scontrol", "update", f"job={by_scontrol}", "Gres=gpu:a100:2")
    gpu_site.out("update", native, "--gpus", "a100:2")
    assert shape_of(gpu_site, by_scontrol) == ({"gpus": (2000, "node")}, "a100")
    assert shape_of(gpu_site, native) == ({"gpus": (2000, "process")}, "a100")

    def seen(*options, says="echo $CUDA_VISIBLE_DEVICES"):
        return sorted(cluster.lines("srun", "-n2", *options, "sh", "-c", says))

    assert seen("--gpus-per-task=2") == seen("-G4", "--gpu-bind=per_task:2") == ["0,1", "2,3"]
    assert seen("--gpus-per-task=2", "--gpu-bind=none") == ["0,1,2,3"] * 2
    if len(os.sched_getaffinity(0)) >= 2:
        first, second = seen(says=AFFINITY)
        both, again = seen("--cpu-bind=none", says=AFFINITY)
        assert first.isdigit() and first != second and both == again and not both.isdigit()


def test_memory_is_for_every_cpu_of_a_whole_node(site, cluster):
    job = cluster.running("--exclusive", "-c2", "--mem-per-cpu=100")
    held = site.api.job(job).info()
    assert (held.cpus, held.memory) == (4, 400 << 20)


def test_the_least_cpus_are_for_each_node(cluster, site):
    job = cluster.held("-N2", "-n4")
    for least, cpus in ((4, "8"), (2, "4"), (3, "8")):
        cluster.out("scontrol", "update", f"job={job}", f"MinCPUsNode={least}")
        assert cluster.queue(job, "%C") == cpus


def test_whole_cores_are_taken_and_one_thread_of_each_is_used(monkeypatch):
    monkeypatch.setattr(topology, "core_of", lambda cpu: str(cpu % 4))
    pool = CpuPool(tuple(range(8)))
    assert pool.take(1) == (0,)
    assert topology.by_core(pool.take(4, whole_cores=True)) == [[1, 5], [2, 6]]


@pytest.mark.parametrize(
    "words",
    [
        *("--mpi=cray_shasta", "--wait=soon", "-mplane", "-marbitrary", "--uid=nobody"),
        *("--cpu-bind=map_cpu:8000", "--cpu-bind=mask_cpu:0", "--gpu-bind=near", "--hint=fast"),
        *("--cores-per-socket=5", "--ntasks-per-socket=5", "--mail-type=SOON", "-C[a*0]"),
        *("--mail-type=END --mail-user=-oQ/tmp", "--wait-for-children", "--het-group=1 --jobid=0"),
        *("--oom-kill-step=0", "--bcast --send-libs"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(cluster, site, words):
    done = cluster.run("srun", *words.split(), "touch", "ran")
    assert done.returncode and done.stderr.startswith("srun: ") and "Traceback" not in done.stderr
    assert not cluster.exists("ran")


def test_a_step_keeps_to_its_constraint_and_cannot_be_put_off(cluster, site):
    site.configure('nodes.n2.attributes = { features = "fast" }')
    job = cluster.running("-N2")
    step = "srun", f"--jobid={job}", "--overlap", "-n1"
    assert cluster.lines(*step, "-Cfast", "printenv", "SLURMD_NODENAME") == ["n2"]
    for option in ("-Cslow", "--begin=now+1hour", f"--dependency=afterok:{job}"):
        assert cluster.run(*step, option, "touch", "ran").returncode
    assert cluster.run("scancel", "--sibling=other", job).returncode
    assert not cluster.exists("ran") and cluster.queue(job, "%T") == "RUNNING"


def test_only_these_options_are_taken_with_a_warning():
    """None of them changes what a job computes. One that could must be obeyed or refused."""
    from importlib import import_module

    tables = (import_module(commands()[name]).TABLE for name in ("sbatch", "srun", "qsub", "qrsh"))
    warned = {each.key for t in tables for each in t.options if each.status == "no effect, warns"}
    assert warned <= {
        *("cpu-freq", "gpu-freq", "dl", "js", "mem-update", "delay-boot"),
        *("switches", "segment", "spread-segments", "consolidate-segments", "network", "stepmgr"),
        *("acctg-freq", "profile", "power", "context", "cluster-constraint", "slurmd-debug"),
        *("msg-timeout", "threads", "treewidth", "compress", "bcast-exclude"),
    }


def test_limits_are_passed_on(cluster):
    steps = "ulimit -S -s 4000; srun sh -c 'ulimit -s'; srun --propagate=NONE sh -c 'ulimit -s'"
    steps += "; ulimit -S -f 77; srun --propagate=FSIZE sh -c 'ulimit -f'"
    lowered, usual, size = cluster.output_of("--wrap", steps)
    assert (lowered, size) == ("4000", "77") and usual != "4000"


def test_labelled_output_is_kept_as_any_other(site, cluster):
    (cluster.dir / "old").write_text("old\n")
    cluster.out("srun", "-l", "-o", "old", "--open-mode=append", "echo", "new")
    assert cluster.read("old") == "old\n0: new\n"
    os.utime(cluster.dir / "old", (0, 0))
    cluster.finish("--wrap", "srun -l -o old echo a; srun -l -o old echo b")
    assert cluster.read("old") == "0: a\n0: b\n"


@pytest.mark.parametrize("command", [f"{HEADWAY} run --", "srun", "qrsh", "srun -l -o /dev/full"])
def test_output_that_cannot_be_written_is_a_failure(cluster, site, command):
    done = cluster.run("sh", "-c", f"{command} echo hi >/dev/full".replace("full ", "full -e err "))
    said = done.stderr + (cluster.read("err") if cluster.exists("err") else "")
    assert done.returncode and "No space left on device" in said


@pytest.mark.parametrize(
    "parent", ["sbatch --wait job", "qsub -sync y -cwd -V job", "salloc sh job", "srun -n2 sh job"]
)
def test_a_child_job_has_its_own_identity(cluster, site, parent):
    child = f"{HEADWAY} submit --output child -- sh -c 'env; srun printenv SLURM_JOB_ID'"
    cluster.script(
        f'[ "${{RANK:-0}}" = 0 ] || exit 0; export NSLOTS=mine; {child} > id', name="job"
    )
    cluster.out(*parent.split())
    job = site.api.wait([cluster.read("id").strip()])[0]
    *variables, of_step = cluster.read("child").splitlines()
    names = {each.partition("=")[0] for each in variables}
    assert int(of_step) > job.id  # its srun has made a job, and started no step of the parent
    assert not names & {"SLURM_JOB_ID", "JOB_ID", "SGE_TASK_ID", "RANK", "MASTER_PORT"}
    assert "NSLOTS=mine" in variables


@pytest.mark.parametrize("launcher", ["srun -n2", f"{HEADWAY} run --procs 2 --"])
def test_a_port_that_the_script_exported_is_kept(cluster, site, launcher):
    says = f"{launcher} printenv MASTER_PORT"
    lines = cluster.output_of("-n2", "--wrap", f"{says}; export MASTER_PORT=1234; {says}")
    assert lines[0] == lines[1] != "1234" and lines[2:] == ["1234"] * 2


def test_an_exported_value_is_stored_only_in_the_environment(cluster, site):
    """Environments are what leaves the store after a week."""
    cluster.script("echo $TOKEN; srun printenv TOKEN")
    assert cluster.output_of("--export=TOKEN=hush-1", "job.sh") == ["hush-1"] * 2
    cluster.out("qsub", "-sync", "y", "-cwd", "-v", "TOKEN=hush-2", "-o", "out", "job.sh")
    assert cluster.read("out") == "hush-2\n" * 2
    with closing(sqlite3.connect(f"file:{site.home.store}?mode=ro", uri=True)) as store:
        tables = [
            name for (name,) in store.execute("SELECT name FROM sqlite_master WHERE type='table'")
        ]
        rows = [row for name in tables for row in store.execute(f'SELECT * FROM "{name}"')]
    holders = [cell for row in rows for cell in row if "hush-" in repr(cell)]
    assert holders and all(b"TOKEN=hush-" in cell and b"\0" in cell for cell in holders)


@pytest.mark.parametrize(
    "command",
    [
        f"{HEADWAY} submit --name {{0}} --env V={{0}} --output {{0}}.out job {{0}}",
        "sbatch -J {0} --export=ALL,V={0} -o {0}.out job {0}",
        "qsub -cwd -v V={0} -o {0}.out job {0}",
    ],
)
def test_bytes_that_are_not_utf8_arrive_as_they_were(cluster, site, command):
    word = os.fsdecode(b"caf\xe9")
    (directory := cluster.dir / word).mkdir()
    (directory / "job").write_text('#!/bin/sh\necho "$1 $V ${PWD##*/}"')
    subprocess.run(command.format(word).split(), cwd=directory, env=cluster.env, check=True)
    job = site.api.wait(site.api.jobs(all=True)[-1:])[0]
    assert (directory / f"{word}.out").read_bytes() == b"caf\xe9 caf\xe9 caf\xe9\n"
    assert site.api.job(job.id).logs().startswith("caf\ufffd ")
    assert "caf\\xe9" in site.out("show", job.id)


def test_the_fewest_nodes_are_found_where_none_are_named(cluster, site):
    assert cluster.queue(cluster.held("-n6", "--mincpus=2"), "%D %C") == "2 6"
    assert "900000" in cluster.rejected("-n900000", "--mincpus=2", "--wrap", "true").replace(
        ",", ""
    )


def test_the_binding_of_a_real_slurm_around_us_is_no_option(cluster, site):
    around = {"SLURM_JOB_ID": "7", "SLURM_CLUSTER_NAME": "real", "SLURM_CPU_BIND_LIST": "0x1"}
    around |= {"SLURM_CPU_BIND": "quiet,mask_cpu:0x1", "SLURM_MPI_TYPE": "pmix"}
    assert cluster.out("srun", "echo", "hi", env=around) == "hi\n"
    assert cluster.output_of("--wrap", "srun echo hi", env=around) == ["hi"]


def test_jobs_bend(cluster, site):
    site.configure('[partitions.a]\nnodes = "n1"\ndefault = true\n[partitions.b]\nnodes = "n2"')
    first, second = (cluster.running("-p", name, "--exclusive") for name in "ab")
    job = cluster.submit(
        "-pa,b", "-t60", "--time-min=5", "--deadline=now+30minutes", "--wrap", LIMIT
    )
    by_qsub = cluster.out("qsub", "-terse", "-cwd", "-b", "y", "-q", "a,b", "true").strip()
    assert cluster.lines("squeue", "-hp", "b", "-t", "pd", "-o", "%i %P") == [
        f"{job} a,b",
        f"{by_qsub} a,b",
    ]
    assert cluster.show(job)["TimeMin"] == "00:05:00"
    assert site.out("why", job).count("In partition ") >= 2
    cluster.out("scancel", second)
    cluster.wait(job, by_qsub)
    partition, seconds = cluster.read(f"slurm-{job}.out").split()
    assert (partition, cluster.queue(first, "%T")) == ("b", "RUNNING") and 1500 < int(
        seconds
    ) <= 1800
    late = cluster.held("-t5", "--deadline=now+1hour")
    assert "deadline" in cluster.run("scontrol", "update", f"job={late}", "Deadline=now+60").stderr
    cluster.out("scontrol", "update", f"job={late}", "Deadline=now+302")
    cluster.eventually(lambda: cluster.queue(late, "%T"), "DEADLINE")
