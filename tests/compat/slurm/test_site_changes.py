"""Cases that change partitions and nodes, or need a site's own settings, on a cluster for them.

It has three nodes with two GPUs each. The last has two sockets of one core with two threads. Its
mail program, prolog and epilog leave what they were given in `traces`.
"""

import contextlib
import grp
import os
import sys
from pathlib import Path

import pytest

from tests.compat.slurm import real
from tests.compat.slurm.conftest import Cluster
from tests.harness import Site, kill

WHERE = ("printenv", "SLURMD_NODENAME")
PROGRAMS = {
    "mail": '{ echo "$*"; cat; } >new.$$ && mv new.$$ mail.$$',
    "prolog": "env >new.$$ && mv new.$$ prolog.$SLURM_JOB_ID",
    "epilog": "env >new.$$ && mv new.$$ epilog.$SLURM_JOB_ID",
}
CONFIG = """
hooks = {{ prolog = "{0}/prolog", epilog = "{0}/epilog" }}
notify.sendmail = "{0}/mail"
nodes.n3.attributes = {{ sockets = 2, cores_per_socket = 1, threads_per_core = 2 }}
"""
SLURM_CONF = "Prolog={0}/prolog\nEpilog={0}/epilog\nMailProg={0}/mail\nEnforcePartLimits=ALL\n"


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    directory = tmp_path_factory.mktemp("traces")
    for name, text in PROGRAMS.items():
        (directory / name).write_text(f"#!/bin/sh\nPATH=/usr/bin:/bin; cd {directory}; {text}\n")
        (directory / name).chmod(0o755)
    return directory


@pytest.fixture(scope="module")
def own_site(tmp_path_factory, traces):
    with contextlib.closing(Site(tmp_path_factory.mktemp("changed"))) as site:
        sizes = "--nodes", 3, "--cpus", 4, "--memory", "8000M", "--gpus", 2
        yield site.up(*sizes, config=CONFIG.format(traces))


@pytest.fixture(scope="module")
def own_slurm(traces):
    last = "Sockets=2 CoresPerSocket=1 ThreadsPerCore=2"
    settings = {"GPUS": "2", "TMP_MB": "900", "LAST_NODE": last}
    with real.slurm(3, 16900, SLURM_CONF.format(traces), **settings) as variables:
        yield variables


@pytest.fixture
def cluster(request, tmp_path):
    handle = Cluster(tmp_path)
    if real.IN_USE:
        handle.env |= request.getfixturevalue("own_slurm")
    else:
        site = request.getfixturevalue("own_site")
        handle.env = site.env | {"PATH": f"{site.home.path}/bin:{site.env['PATH']}"}
    yield handle
    if handle.submitted:
        handle.run("scancel", *handle.submitted)
        handle.wait(*handle.submitted)


def test_a_partition_is_made_paused_and_deleted(cluster):
    def shown():
        return cluster.out("sinfo", "-h", "-p", "short", "-o", "%R %a %l %N").strip()

    cluster.out("scontrol", "create", "PartitionName=short", "Nodes=n2", "MaxTime=10", "State=DOWN")
    assert shown() == "short down 10:00 n2"
    job = cluster.submit("-p", "short", "-t", "1", "--wrap", "printenv SLURMD_NODENAME")
    cluster.eventually(lambda: cluster.queue(job, "%T %r"), "PENDING PartitionDown")
    assert cluster.run("scontrol", "delete", "PartitionName=short").returncode == 1
    cluster.out("scontrol", "update", "PartitionName=short", "State=DRAIN")
    assert "not available" in cluster.rejected("-p", "short", "--wrap", "true")
    cluster.wait(job)
    assert cluster.read(f"slurm-{job}.out") == "n2\n"
    cluster.out("scontrol", "delete", "PartitionName=short")
    assert shown() == ""


def test_a_constraint_counts_nodes(cluster):
    for node, feature in (("n1", "slow"), ("n2", "fast")):
        names = [f"AvailableFeatures={feature}", f"ActiveFeatures={feature}"]
        cluster.out("scontrol", "update", f"NodeName={node}", *names)
    cluster.out("scontrol", "update", "NodeName=n2", "Comment=by the window")
    assert "Comment=by the window" in cluster.out("scontrol", "show", "node", "n2")
    where = ["printenv", "SLURMD_NODENAME"]
    assert sorted(cluster.lines("srun", "-N2", "-C", "[fast*1&slow*1]", *where)) == ["n1", "n2"]
    assert "n2" in cluster.lines("srun", "-N2", "-C", "fast*1", *where)
    assert cluster.rejected("-N2", "-C", "fast*2", "--wrap", "true")
    assert cluster.lines("srun", "-w", "n2", "-C", "[slow|fast]", *where) == ["n2"]


def test_tmp_needs_a_node_with_so_much_disk(cluster):
    size = int(cluster.out("sinfo", "-h", "-n", "n1", "-o", "%d"))
    said = cluster.rejected(f"--tmp={size + 1}", "--wrap", "true")
    assert "Temporary disk specification can not be satisfied" in said
    script = "squeue -h -j $SLURM_JOB_ID -o %d"
    assert cluster.output_of("--tmp=100", "--wrap", script) == ["100M"]


def test_tmp_books_disk_space(own_site, cluster):
    size = int(cluster.out("sinfo", "-h", "-n", "n1", "-o", "%d"))
    most = ["-w", "n1", f"--tmp={size * 2 // 3}"]
    first, second = cluster.running(*most), cluster.submit(*most, "--wrap", "true")
    cluster.eventually(lambda: cluster.queue(second, "%T %r"), "PENDING Resources")
    cluster.open_gate()
    assert cluster.account(f"{first},{second}", "State", "-X", rows=2) == 2 * ["COMPLETED"]


def test_contiguous_nodes_have_no_gap(cluster):
    cluster.running("-w", "n2", "--exclusive")
    job = cluster.submit("-N2", "--contiguous", "--wrap", "true")
    assert sorted(cluster.lines("srun", "-N2", "-t1", "printenv", "SLURMD_NODENAME")) == [
        "n1",
        "n3",
    ]
    assert cluster.queue(job, "%T") == "PENDING"
    cluster.open_gate()
    assert cluster.account(job, "NodeList", "-X") in (["n[1-2]"], ["n[2-3]"])


def test_hooks_get_the_variables_of_a_prolog_and_an_epilog(cluster, traces):
    job = cluster.finish("-w", "n2", "--gres=gpu:1", "--wrap", "exit 3")
    cluster.until((traces / f"epilog.{job}").exists)
    both = {f"SLURM_JOB_ID={job}", f"SLURM_JOBID={job}", "SLURMD_NODENAME=n2", "SLURM_NODELIST=n2"}
    both |= {f"SLURM_JOB_UID={os.getuid()}", f"SLURM_JOB_GID={os.getgid()}", "SLURM_JOB_GPUS=0"}
    both |= {f"SLURM_JOB_USER={cluster.out('id', '-un').strip()}", "CUDA_VISIBLE_DEVICES=0"}
    both |= {f"SLURM_JOB_WORK_DIR={cluster.dir}"}
    prolog, epilog = (
        set((traces / f"{n}.{job}").read_text().split()) for n in ("prolog", "epilog")
    )
    assert both | {"SLURM_SCRIPT_CONTEXT=prolog_slurmd", "SLURM_JOB_PARTITION=main"} <= prolog
    assert both | {"SLURM_SCRIPT_CONTEXT=epilog_slurmd"} <= epilog
    assert real.IN_USE or "SLURM_JOB_EXIT_CODE2=3:0" in epilog  # which later releases have too


def test_mail_goes_out_for_the_chosen_events_and_once_for_an_array(cluster, traces):
    def mails(address):
        texts = (path.read_text() for path in traces.glob("mail.*"))
        return [text for text in texts if text.partition("\n")[0].endswith(f" {address}")]

    def submit(name, events, *options):
        return cluster.submit(f"--mail-user={name}@example.org", f"--mail-type={events}", *options)

    quiet = submit("quiet", "FAIL", "--wrap", "true")
    array = submit("array", "END", "-a", "1-3", "--wrap", "true")
    cluster.wait(quiet, array)
    failed = submit("failed", "BEGIN,FAIL", "-J", "broken", "--wrap", "exit 3")
    cluster.eventually(lambda: len(mails("failed@example.org")), 2)
    assert all(failed in text and "broken" in text for text in mails("failed@example.org"))
    cluster.eventually(lambda: len(mails("array@example.org")), 1)
    assert mails("quiet@example.org") == []


def test_sockets_cores_and_threads_choose_nodes_and_count_cpus(cluster):
    assert cluster.out("sinfo", "-h", "-n", "n3", "-o", "%z %c") == "2:1:2 4\n"
    told = "echo $SLURM_JOB_CPUS_PER_NODE $(squeue -h -j $SLURM_JOB_ID -o %C)"
    assert cluster.lines("srun", "--sockets-per-node=2", *WHERE) == ["n3"]
    for option, usable_and_booked in (
        ("--hint=multithread", "2 2"),
        ("--hint=nomultithread", "2 4"),
        ("--threads-per-core=1", "2 4"),
        ("--ntasks-per-core=1", "4 4"),
    ):
        words = "-w", "n3", "-n2", option
        assert cluster.lines("salloc", *words, "sh", "-c", told) == [usable_and_booked], option
    script = "--wrap", "echo $SLURM_CPUS_ON_NODE"
    assert cluster.output_of("-w", "n3", "-c2", "--hint=nomultithread", *script) == ["2"]
    spread = cluster.lines("srun", "-w", "n1,n2", "-n4", "--ntasks-per-socket=2", *WHERE)
    assert sorted(spread) == ["n1", "n1", "n2", "n2"]
    assert cluster.rejected("--sockets-per-node=3", "--wrap", "true")


def test_tasks_see_the_gpus_that_they_are_bound_to(cluster):
    def seen(*options):
        words = "srun", "-l", "-w", "n1", "-n2", *options, "printenv", "CUDA_VISIBLE_DEVICES"
        return sorted(cluster.lines(*words))

    assert seen("--gres=gpu:2") == ["0: 0,1", "1: 0,1"]
    assert seen("--gpus-per-task=1") == ["0: 0", "1: 1"]
    assert seen("--gres=gpu:2", "--gpu-bind=map_gpu:1,0") == ["0: 1", "1: 0"]


@pytest.mark.skipif(not real.IN_USE, reason="`make test-clients` runs this check on Headway")
def test_srun_starts_open_mpi_through_pmix(cluster):
    check = Path(__file__).parents[2] / "clients/checks/check_mpi.py"
    words = sys.executable, check, "mpicc.openmpi", "srun"
    assert cluster.lines(*words, env={"SLURM_MPI_TYPE": "pmix"})[-1] == "ok"


def test_the_lightest_node_is_used_first(cluster):
    cluster.out("scontrol", "update", "NodeName=n1,n3", "Weight=5")
    try:
        assert cluster.lines("sinfo", "-hN", "-p", "main", "-o", "%w") == ["5", "1", "5"]
        assert cluster.lines("srun", *WHERE) == ["n2"]
    finally:
        cluster.out("scontrol", "update", "NodeName=n1,n3", "Weight=1")


def test_a_partition_of_a_higher_tier_goes_first(cluster):
    cluster.out("scontrol", "create", "PartitionName=urgent", "Nodes=n1", "PriorityTier=5")
    assert "PriorityTier=5" in cluster.out("scontrol", "show", "partition", "urgent").split()
    whole, note = ("-w", "n1", "--exclusive"), "echo $SLURM_JOB_PARTITION >>order"
    cluster.running(*whole)
    waiting = [cluster.submit(*whole, "-p", name, "--wrap", note) for name in ("main", "urgent")]
    cluster.open_gate()
    cluster.wait(*waiting)
    cluster.out("scontrol", "delete", "PartitionName=urgent")
    assert cluster.read("order").split() == ["urgent", "main"]


def test_a_partition_admits_only_its_groups(own_site, cluster):
    """Slurm admits root whatever the groups, and these cases run as root there."""
    own = grp.getgrgid(os.getgid()).gr_name
    other = next(
        each.gr_name for each in grp.getgrall() if each.gr_gid not in (*os.getgroups(), os.getgid())
    )
    cluster.out("scontrol", "create", "PartitionName=few", "Nodes=ALL", f"AllowGroups={other}")
    assert "group not permitted" in cluster.rejected("-p", "few", "--wrap", "true")
    cluster.out("scontrol", "update", "PartitionName=few", f"AllowGroups={other},{own}")
    assert cluster.lines("srun", "-p", "few", "printenv", "SLURM_JOB_PARTITION") == ["few"]
    cluster.out("scontrol", "delete", "PartitionName=few")


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a job its own hosts file")
def test_the_nodes_of_one_machine_have_names_in_a_job(own_site, cluster):
    script = "getent -s files hosts $(scontrol show hostnames | head -n 1)"
    found = cluster.lines("srun", "-N2", "sh", "-c", script)
    assert [line.split()[0][:4] for line in found] == ["127.", "127."]


def test_changes_last_over_a_restart(own_site, cluster):
    cluster.out("scontrol", "create", "PartitionName=kept", "Nodes=n[2-3]", "MaxNodes=1")
    made = ["ReservationName=kept", "StartTime=now+1days", "Duration=60", "Users=root", "Nodes=n3"]
    cluster.out("scontrol", "create", *made)
    cluster.out("scontrol", "update", "ReservationName=kept", "Nodes=n2")
    cluster.running("-N3", "--exclusive", "-t", "10")
    first, second = (cluster.submit("--wrap", "true") for _ in range(2))
    cluster.out("scontrol", "top", second)

    def shown():
        both = cluster.out("scontrol", stdin="show partition kept\nshow reservation kept\n")
        return both, cluster.lines("squeue", "-h", "-t", "PD", "-S", "-p", "-o", "%i")

    before = shown()
    kill(own_site.controller_pid())
    own_site.up()
    after = shown()
    cluster.out("scontrol", "delete", "ReservationName=kept")
    assert after == before
    assert {"MaxNodes=1", "Nodes=n2"} <= set(before[0].split()) and before[1] == [second, first]


def test_a_partition_admits_only_its_accounts_and_sreport_adds_up(cluster):
    user = cluster.out("id", "-un").strip()
    hours = [cluster.out("date", "-d", f"{n} hour", "+%FT%H:00").strip() for n in (0, 2)]
    assert " Adding Account(s)" in cluster.lines("sacctmgr", "-i", "add", "account", "physics,art")
    cluster.out("sacctmgr", "-i", "add", "user", user, "account=physics,art")
    cluster.out("scontrol", "create", "PartitionName=own", "Nodes=ALL", "AllowAccounts=physics")
    assert "Invalid account" in cluster.rejected("-p", "own", "-A", "art", "--wrap", "true")
    job = cluster.finish(
        "-p",
        "own",
        "-A",
        "physics",
        "-N3",
        "--exclusive",
        "--wrap",
        "sleep 1" if real.IN_USE else "sleep 0.2",
    )
    assert cluster.account(job, "Account,AllocCPUs", "-X") == ["physics|12"]
    words = ["-nP", "-t", "seconds", "cluster", "AccountUtilizationByUser", "accounts=physics,art"]
    words += [f"start={hours[0]}", f"end={hours[1]}", "format=Account,Login,Used"]

    def report():
        if real.IN_USE:  # which by itself adds an hour up only once that is over
            cluster.out("sacctmgr", "-i", "rollup", *hours)
        return cluster.lines("sreport", *words)

    whole, own = (line.split("|") for line in cluster.until(report))
    assert (whole[:2], own[:2]) == (["physics", ""], ["physics", user])
    assert int(whole[2]) == int(own[2]) >= 2


def test_a_drained_node_says_who_did_that_and_when(cluster):
    cluster.out("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=fan")
    try:
        reason, user, moment = cluster.out("sinfo", "-hR", "-o", "%E %U %H").split()
        shown = cluster.out("scontrol", "show", "node", "n2")
    finally:
        cluster.out("scontrol", "update", "NodeName=n2", "State=RESUME")
    name = cluster.out("id", "-un").strip()
    assert (reason, user, moment[:2]) == ("fan", f"{name}({os.getuid()})", "20")
    assert f"Reason=fan [{name}@{moment}]" in shown


def test_a_native_partition_priority_is_a_tier(own_site, cluster):
    own_site.out("partition", "native", "--create", "--priority", 3)
    assert own_site.json("partition", "native")[0]["priority"] == 3
    assert cluster.out("sinfo", "-h", "-p", "native", "-o", "%p") == "4\n"
    own_site.out("partition", "native", "--delete")
