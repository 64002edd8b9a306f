"""What srun and sbatch do with tasks, their input and output, limits and variables."""

import re
import signal
import socket
import subprocess
import time

from tests.compat.slurm.conftest import PATIENCE

WHERE = ("printenv", "SLURMD_NODENAME")
TWO_EACH = ("-N2", "--ntasks-per-node=2")


def labelled(cluster, *words, **how):
    """What each task prints, in the order of their ranks."""
    pairs = [line.split(": ", 1) for line in cluster.lines("srun", "-l", *words, **how)]
    return [text for _, text in sorted(pairs, key=lambda pair: int(pair[0]))]


def test_wait_ends_the_tasks_that_outlive_the_first(cluster):
    script = f"[ $SLURM_PROCID = 0 ] && exit; {cluster.GATE}; touch outlived"
    done = cluster.run("srun", "-n2", "--wait=1", "sh", "-c", script)
    assert "First task exited 1s ago" in done.stderr and done.returncode != 0
    assert not cluster.exists("outlived")


def test_input_goes_to_the_task_that_is_named(cluster):
    script = '[ $SLURM_PROCID = 1 ] && read word; echo "got $word"'
    found = labelled(cluster, "-n3", "--input=1", "sh", "-c", script, stdin="this\n")
    assert found == ["got ", "got this", "got "]


def test_output_of_one_task_only(cluster):
    assert cluster.lines("srun", "-n3", "-o", "2", "printenv", "SLURM_PROCID") == ["2"]


def test_where_tasks_go(cluster):
    assert labelled(cluster, "-N1", "-n6", "--overcommit", *WHERE) == 6 * ["n1"]
    assert labelled(cluster, "-n2", "--spread-job", *WHERE) == ["n1", "n2"]
    assert labelled(cluster, *TWO_EACH, "-m", "cyclic", *WHERE) == 2 * ["n1", "n2"]
    assert labelled(cluster, "-N2", "-n8", "-m", "plane=2", *WHERE) == 2 * ["n1", "n1", "n2", "n2"]
    assert labelled(cluster, "-N2", "--contiguous", *WHERE) == ["n1", "n2"]
    assert labelled(cluster, "-N1-2", "--use-min-nodes", "printenv", "SLURM_NNODES") == ["1"]
    planes = labelled(cluster, "-N2", "-n5", "-O", "-m", "plane=2", *WHERE)
    assert planes == ["n1", "n1", "n2", "n2", "n1"]
    cyclic = {"SLURM_DISTRIBUTION": "cyclic"}
    assert labelled(cluster, *TWO_EACH, *WHERE, env=cyclic) == 2 * ["n1", "n2"]


def test_a_host_file_places_each_task(cluster):
    (cluster.dir / "hosts").write_text("n2\nn1\nn2\n")
    found = labelled(cluster, "-n3", "-m", "arbitrary", *WHERE, env={"SLURM_HOSTFILE": "hosts"})
    assert found == ["n2", "n1", "n2"]


def test_every_pattern_in_a_file_name(cluster):
    step = "srun -o 'o.%J.%j.%s.%n.%3t.%x.%%' printenv SLURM_PROCID"
    job = cluster.finish("-N2", "-J", "name", "-o", "b.%u.%A.%N", "--wrap", step)
    assert cluster.names("o.*") == [
        f"o.{job}.0.{job}.0.0.000.name.%",
        f"o.{job}.0.{job}.0.1.001.name.%",
    ]
    start = f"b.{cluster.out('id', '-un').strip()}.{job}"
    assert cluster.names("b.*") in ([f"{start}.n1"], [f"{start}.{socket.gethostname()}"])


def test_ctrl_c_once_tells_how_the_tasks_are_and_twice_ends_them(cluster):
    words = ["srun", "-n2", "sh", "-c", f"echo here >&2; {cluster.GATE}; touch outlived"]
    with (
        open(cluster.dir / "said", "w") as said,
        subprocess.Popen(words, cwd=cluster.dir, env=cluster.env, stderr=said) as srun,
    ):
        cluster.until(lambda: cluster.read("said").count("here") == 2)

        def press():
            srun.send_signal(signal.SIGINT)
            time.sleep(0.3)  # how fast a finger is, and no wait for anything

        press()
        cluster.until(lambda: "running" in cluster.read("said"))
        assert "interrupt (one more within 1 sec to abort)" in cluster.read("said")
        assert srun.poll() is None
        cluster.until(lambda: srun.poll() is not None or press())
        assert srun.wait(PATIENCE) != 0
    assert not cluster.exists("outlived")


def test_verbose_names_the_options_the_job_and_its_nodes(cluster):
    said = cluster.run("srun", "-v", "-N2", "-J", "loud", "true").stderr
    assert re.search(r"^srun: job-name +: loud$", said, re.M)
    assert re.search(r"^srun: jobid \d+: nodes\(2\):`n\[1-2\]', cpu counts: 1\(x2\)$", said, re.M)
    assert re.search(r"^srun: launching StepId=\d+\.0 on host n2, 1 tasks: 1$", said, re.M)
    said = cluster.run("sbatch", "-v", "--hold", "-t", "5", "--wrap", "true").stderr
    assert re.search(r"^sbatch: time +: 00:05:00$", said, re.M)


def test_a_task_knows_its_process(cluster):
    script = "echo $((SLURM_TASK_PID - $$))"
    assert cluster.lines("srun", "-n2", "sh", "-c", script) == ["0", "0"]
    assert cluster.output_of("--wrap", script) == ["0"]


def test_salloc_takes_options_from_variables(cluster):
    asked = {"SALLOC_TIMELIMIT": "7", "SALLOC_MEM_PER_NODE": "300"}
    script = 'squeue -h -j $SLURM_JOB_ID -o "%l %m"'
    assert cluster.lines("salloc", "sh", "-c", script, env=asked) == ["7:00 300M"]


def test_limits_travel(cluster):
    def limits(options):
        script = f"ulimit -Ss 4321; ulimit -Sn 123; srun {options} sh -c 'ulimit -s; ulimit -n'"
        return cluster.lines("bash", "-c", script)

    assert limits("") == ["4321", "123"]
    stack, files = limits("--propagate=STACK")
    assert stack == "4321" and files != "123"
    cluster.out(
        "bash", "-c", "ulimit -Ss 5432; sbatch --wait -o out --wrap 'srun sh -c \"ulimit -s\"'"
    )
    assert cluster.read("out") == "5432\n"


def test_a_begin_time_of_noon_tomorrow(cluster):
    before = cluster.out("date", "-d", "tomorrow", "+%FT12:00:00").strip()
    job = cluster.submit("--begin=noon-tomorrow", "--wrap", "true")
    after = cluster.out("date", "-d", "tomorrow", "+%FT12:00:00").strip()
    assert cluster.show(job)["EligibleTime"] in (before, after)


def test_pbs_lines_count_unless_they_are_ignored(cluster):
    script = cluster.script("#PBS -N old", "#PBS -l walltime=00:07:00,nodes=2", "true")
    assert cluster.queue(cluster.submit("--hold", script), "%j %l %D") == "old 7:00 2"
    assert cluster.queue(cluster.submit("--hold", "--ignore-pbs", script), "%j %D") == "job.sh 1"


def test_a_late_directive_is_ignored(cluster):
    job = cluster.submit("--hold", cluster.script("true", "#SBATCH -J late"))
    assert cluster.queue(job, "%j") == "job.sh"


def test_slips_in_a_script_are_named(site, cluster):
    said = cluster.run("sbatch", "--hold", cluster.script("true", "#SBATCH -J late")).stderr
    assert "line 3" in said and said.count("\n") == 1
    assert "U+2013, en dash" in cluster.rejected(
        cluster.script("#SBATCH \N{EN DASH}time=5", "true")
    )


def test_a_program_for_each_task(cluster):
    (cluster.dir / "tasks").write_text("0 echo first\n1-2 echo other %t %o\n")
    assert labelled(cluster, "-n3", "--multi-prog", "tasks") == ["first", "other 1 0", "other 2 1"]


def test_a_task_prolog_sets_variables(cluster):
    cluster.script("echo export COLOUR=blue", "echo print hello", name="before")
    (cluster.dir / "before").chmod(0o755)
    words = [f"--task-prolog={cluster.dir}/before", "printenv", "COLOUR"]
    assert cluster.lines("srun", *words) == ["hello", "blue"]


def test_the_components_of_a_job_have_their_own_sizes(cluster):
    script = cluster.script(
        "#SBATCH -n1 -c3",
        "#SBATCH hetjob",
        "#SBATCH -n2 -c1 -N1",
        "echo $SLURM_HET_SIZE $SLURM_JOB_CPUS_PER_NODE_HET_GROUP_0 $SLURM_NTASKS_HET_GROUP_1",
        'echo $(scontrol show hostnames "$SLURM_JOB_NODELIST_HET_GROUP_1" | wc -l)',
        "echo $SLURM_JOB_NUM_NODES_HET_GROUP_1 $SLURM_TASKS_PER_NODE_HET_GROUP_1",
        "srun --het-group=1 echo second",
        "srun --het-group=0 echo first",
    )
    assert cluster.output_of(script) == ["2 3 2", "1", "1 2", "second", "second", "first"]


def test_one_step_spans_the_components(cluster):
    task = ["sh", "-c", "echo $0 $SLURM_PROCID"]
    found = cluster.lines("srun", "-n1", *task, "a", ":", "-n2", *task, "b")
    assert sorted(found) == ["a 0", "b 1", "b 2"]


def test_a_task_is_bound_to_the_cpu_that_is_named(site, cluster):
    whole, shown = ["--exclusive", "-w", "n1"], ["grep", "Cpus_allowed_list", "/proc/self/status"]
    cpu = int(re.findall(r"\d+", cluster.out("srun", *whole, *shown))[-1])
    done = cluster.run("srun", *whole, f"--cpu-bind=verbose,map_cpu:{cpu}", *shown)
    assert done.stdout.split()[1:] == [str(cpu)], done.stderr
    assert int(re.search(r"mask (\w+) set", done.stderr)[1], 16) == 1 << cpu
    assert "mask 0x" in cluster.run("srun", "--cpu-bind=verbose,none", "true").stderr


def test_a_program_is_found_in_the_working_directory(cluster):
    (cluster.dir / "there").mkdir()
    (cluster.dir / cluster.script("echo found", name="there/program")).chmod(0o755)
    assert cluster.lines("srun", "-D", "there", "program") == ["found"]
    assert cluster.lines("sh", "-c", "cd there && srun program") == ["found"]


def test_named_nodes_keep_the_cluster_s_order(cluster):
    assert labelled(cluster, "-w", "n2,n1", *WHERE) == ["n1", "n2"]
    step = ["srun", "-l", "-w", "n2,n1", *WHERE]
    assert sorted(cluster.lines("salloc", "-N2", *step)) == ["0: n1", "1: n2"]


def test_the_umask_travels_unless_a_variable_names_another(cluster):
    script = "umask 027; srun sh -c umask; SLURM_UMASK=0077 srun sh -c umask"
    assert cluster.lines("sh", "-c", script) == ["0027", "0077"]
