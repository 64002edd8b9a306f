"""Cases that change partitions and nodes, on a cluster of their own."""

import contextlib
import os

import pytest

from tests.compat.slurm.conftest import Cluster
from tests.harness import Site, kill

HOOK = """
[hooks]
prolog = "{0}/prolog"
epilog = "{0}/epilog"
"""


@pytest.fixture(scope="module")
def own_site(tmp_path_factory):
    with contextlib.closing(Site(tmp_path_factory.mktemp("changed"))) as site:
        yield site.up("--nodes", 3, "--cpus", 4, "--memory", "8000M")


@pytest.fixture
def cluster(request, tmp_path):
    handle = Cluster(tmp_path)
    if "AGAINST_SLURM" not in os.environ:
        site = request.getfixturevalue("own_site")
        handle.env = site.env | {"PATH": f"{site.home.path}/bin:{site.env['PATH']}"}
    elif "own_site" in request.fixturenames:
        pytest.skip("needs Headway")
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


def test_tmp_books_disk_space(own_site, cluster):
    assert cluster.rejected("--tmp=1000T", "--wrap", "true")
    size = int(cluster.out("sinfo", "-h", "-n", "n1", "-o", "%d"))
    most = ["-w", "n1", f"--tmp={size * 2 // 3}"]
    first, second = cluster.running(*most), cluster.submit(*most, "--wrap", "true")
    cluster.eventually(lambda: cluster.queue(second, "%T %r"), "PENDING Resources")
    cluster.open_gate()
    assert cluster.account(f"{first},{second}", "State", "-X", rows=2) == 2 * ["COMPLETED"]


def test_contiguous_nodes_have_no_gap(own_site, cluster):
    cluster.running("-w", "n2", "--exclusive")
    job = cluster.submit("-N2", "--contiguous", "--wrap", "true")
    assert sorted(cluster.lines("srun", "-N2", "-t1", "printenv", "SLURMD_NODENAME")) == [
        "n1",
        "n3",
    ]
    assert cluster.queue(job, "%T") == "PENDING"
    cluster.open_gate()
    assert cluster.account(job, "NodeList", "-X") in (["n[1-2]"], ["n[2-3]"])


def test_hooks_get_the_variables_of_a_prolog_and_an_epilog(own_site, cluster):
    for name in ("prolog", "epilog"):
        cluster.script(
            f"env >{cluster.dir}/{name}.new; mv {cluster.dir}/{name}.{{new,env}}", name=name
        )
        (cluster.dir / name).chmod(0o755)
    own_site.configure(HOOK.format(cluster.dir))
    job = cluster.finish("-w", "n2", "-J", "hooked", "--wrap", "exit 3")
    cluster.until(lambda: cluster.exists("epilog.env"))
    own_site.configure("")
    both = {f"SLURM_JOB_ID={job}", "SLURMD_NODENAME=n2", f"SLURM_JOB_UID={os.getuid()}"}
    both |= {"SLURM_JOB_PARTITION=main", f"SLURM_JOB_WORK_DIR={cluster.dir}"}
    assert both | {"SLURM_SCRIPT_CONTEXT=prolog_slurmd"} <= set(cluster.read("prolog.env").split())
    assert both | {"SLURM_JOB_EXIT_CODE2=3:0"} <= set(cluster.read("epilog.env").split())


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


def test_a_partition_admits_only_its_accounts_and_sreport_adds_up(own_site, cluster):
    user = cluster.out("id", "-un").strip()
    cluster.out("sacctmgr", "-i", "add", "account", "physics,art")
    cluster.out("sacctmgr", "-i", "add", "user", user, "account=physics,art")
    cluster.out("scontrol", "create", "PartitionName=own", "Nodes=ALL", "AllowAccounts=physics")
    assert "Invalid account" in cluster.rejected("-p", "own", "-A", "art", "--wrap", "true")
    job = cluster.finish("-p", "own", "-A", "physics", "-N3", "--exclusive", "--wrap", "sleep 0.2")
    assert cluster.account(job, "Account,AllocCPUs", "-X") == ["physics|12"]
    words = ["-nP", "-t", "seconds", "cluster", "AccountUtilizationByUser", "accounts=physics,art"]
    words += ["start=now-1days", "end=now+1days", "format=Account,Login,Used"]
    whole, own = (line.split("|") for line in cluster.lines("sreport", *words))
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
