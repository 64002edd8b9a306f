"""slurm.conf, from its text to a configuration."""

import os

import pytest

from headway.cli.admin.config_import import convert
from headway.model import config
from headway.model.errors import Invalid
from tests.harness import SHARED, needs_shared

SAMPLE = """ClusterName=Lab   # a comment
SelectType=select/linear
SchedulerType=sched/builtin
PriorityType=priority/multifactor
PriorityWeightFairshare=1000
PriorityDecayHalfLife=14-0
DefMemPerCPU=500
OverTimeLimit=5
Licenses=matlab:4,ansys
AccountingStoragePass=secret
NodeName=DEFAULT Sockets=2 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=9000
NodeName=n1 Feature=ib,fast MemSpecLimit=1000 State=UNKNOWN
NodeName=n2 CPUs=4 Gres=gpu:a100:2,scratch:2K,mps:100 Weight=5
NodeSet=quick Feature=fast
PartitionName=DEFAULT MaxTime=2-12 State=UP
PartitionName=short Nodes=quick MaxTime=30 DefaultTime=10:30 Default=YES
PartitionName=long Nodes=ALL DefMemPerCPU=0 AllowGroups=staff
PartitionName=empty Nodes= MaxTime=INFINITE DefCpuPerGPU=2
"""


def imported(text, path="slurm.conf"):
    toml, conversion = convert(text.encode() if isinstance(text, str) else text, str(path))
    return config.parse(toml), conversion


def test_settings_are_carried_over_and_the_rest_are_listed():
    policy, conversion = imported(SAMPLE)
    first, second = policy.nodes.values()
    assert (first.simulated.cpus, first.simulated.memory) == (16, 8000 << 20)
    assert (second.simulated.cpus, second.simulated.gpus) == (4, 2)
    assert first.attributes == {"features": "ib,fast"}
    assert second.attributes == {"gpu_model": "a100", "scratch": 2048}
    totals = {name: each.total for name, each in policy.attributes.items() if each.consumable}
    assert totals == {"scratch": None, "matlab": 4, "ansys": 1}
    short, long, empty = policy.partitions.values()
    assert (short.nodes, short.max_time, short.default_time) == ({"n1"}, 1800, 660)
    assert (short.default, short.default_memory) == (True, 500 << 20)
    assert (long.nodes, long.max_time, long.default_memory) == (None, 60 * 3600, None)
    assert (long.submit, short.submit) == (("@staff",), None)
    assert (empty.nodes, empty.max_time, empty.default_cpus_per_gpu) == (set(), None, 2)
    scheduler = policy.scheduler
    assert (scheduler.backfill, scheduler.whole_nodes, scheduler.padding) == ("none", True, 300)
    assert (policy.sharing.order, policy.sharing.half_life) == ("usage", 14 * 86400)
    assert sorted(each[:2] for each in conversion.dropped) == [
        ("line 1", "ClusterName"),
        ("line 10", "AccountingStoragePass"),
        ("line 13", "Gres mps:100"),
    ]


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + SAMPLE.encode(),
        SAMPLE.replace("\n", " \t\r\n\r\n").encode(),
        SAMPLE.replace("a comment", "caf\xe9").encode("latin-1"),
        SAMPLE.replace(" MaxTime", " \\ # more\n  maxtime").encode(),
        SAMPLE.replace("=", " = ").replace("ib,fast", '"ib, fast"').encode(),
        SAMPLE.replace(" ", "\xa0").encode(),
    ],
    ids=["bom", "crlf", "latin-1", "continued", "spaced", "no-break"],
)
def test_an_untidy_file_gives_the_same(data):
    assert imported(data)[0] == imported(SAMPLE)[0]


def test_included_files_are_read_and_missing_ones_listed(tmp_path):
    (tmp_path / "lab.nodes").write_text("\nNodeName=n[1-3] Procs=2 Weight=9 Port=7")
    os.mkfifo(tmp_path / "pipe")
    text = "ClusterName=Lab\ninclude %c.nodes\nInclude pipe\nInclude absent"
    policy, conversion = imported(text, tmp_path / "slurm.conf")
    assert policy.nodes["n[1-3]"].simulated.cpus == 2 and policy.nodes["n[1-3]"].weight == 9
    places = [each.place for each in conversion.dropped]
    assert places == ["line 3", "line 4", "lab.nodes line 2", "line 1"]
    (tmp_path / "lab.nodes").write_text("Include lab.nodes")
    with pytest.raises(Invalid, match="include itself"):
        imported(text, tmp_path / "slurm.conf")


def test_access_hooks_and_limits_are_carried_over():
    policy, conversion = imported(
        "Prolog=/etc/slurm/prolog.d/* Epilog=/etc/slurm/epilog.sh MailDomain=lab.example\n"
        "PropagateResourceLimitsExcept=MEMLOCK\nNodeName=n1 TmpDisk=9\n"
        "PartitionName=p AllowAccounts=a,b AllowQos=high MaxNodes=2 Hidden=YES State=DOWN\n"
    )
    (partition,) = policy.partitions.values()
    assert (partition.accounts, partition.classes) == (("a", "b"), ("high",))
    assert (partition.max_nodes, partition.hidden, partition.state) == (2, True, "paused")
    assert policy.hooks.epilog == "/etc/slurm/epilog.sh" and "prolog.d/*" in policy.hooks.prolog
    assert (policy.cluster.node_limits, policy.notify.domain) == (("memlock",), "lab.example")
    assert policy.nodes["n1"].attributes == {"tmp": "9M"} and policy.attributes["tmp"].consumable
    assert not conversion.dropped and "AllowAccounts" in [each.setting for each in conversion.notes]


GRES = """AutoDetect=nvml
NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia[0-1] Cores=0-3
NodeName=g[1-2] Name=gpu Type=a100 File=/dev/nvidia2,/dev/nvidia3 Cores=4-7
NodeName=g3 Name=gpu Type=t4 File=/dev/nvidia0
Name=bandwidth Count=4K
"""


@pytest.mark.parametrize(
    "text", [GRES, "\ufeff" + GRES.replace("\n", " \r\n")], ids=["plain", "crlf"]
)
def test_a_gres_conf_beside_it_gives_types_and_counts(tmp_path, text):
    (tmp_path / "gres.conf").write_text(text)
    nodes = "NodeName=g[1-3] CPUs=8 Gres=gpu:4\nNodeName=c1 Gres=bandwidth\nNodeName=c2"
    policy, conversion = imported(nodes, tmp_path / "slurm.conf")
    found = {hosts: (n.simulated.gpus, n.attributes) for hosts, n in policy.nodes.items()}
    assert found == {
        "g[1-2]": (4, {"gpu_model": "a100"}),
        "g3": (1, {"gpu_model": "t4"}),
        "c1": (0, {"bandwidth": 4096}),
        "c2": (0, {}),
    }
    assert not conversion.dropped
    assert list(imported(text, tmp_path / "gres.conf")[0].nodes) == ["g[1-2]", "g3"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("# nothing", "holds no settings"),
        ("A=1\nsome words", "line 2: 'some words' is not Name=Value"),
        ("NodeName=n1 RealMemory=4G", "RealMemory must be a whole number, not '4G'"),
        ("PartitionName=p MaxTime=2h", "MaxTime must be a time"),
        ("NodeName=n[1-2]\nNodeName=n2", "line 2: The node n2 is defined twice"),
        ("NodeName=n[1-999999999]", "at most 100,000"),
        ("NodeName=n[1-99999]\n" + "NodeSet=s Nodes=ALL\n" * 20, "over 1,000,000 names"),
        ("NodeName=n1 Features=a\x9bb", "control character"),
        ("NodeName=n1".encode("utf-16"), "saved as UTF-8"),
    ],
    ids=lambda text: str(text[:30]),
)
def test_a_bad_file_is_refused_with_the_cause(text, said):
    with pytest.raises(Invalid, match=said):
        imported(text)


@needs_shared
def test_the_samples():
    policy, _ = imported((SHARED / "data/slurm-conf/medium-cluster.conf").read_bytes())
    sizes = {hosts: each.simulated.cpus for hosts, each in policy.nodes.items()}
    assert list(sizes.values()) == [32, 32, 40, 40, 40]
    general, debug = policy.partitions.values()
    assert (len(general.nodes), general.default, general.max_time) == (215, True, 72 * 3600)
    assert (debug.nodes, debug.max_time, debug.default_time) == ({"gn001", "gn002"}, 3600, None)
    policy, conversion = imported((SHARED / "data/slurm-conf/one-gpu-node.conf").read_bytes())
    assert policy.nodes["linux1"].simulated.gpus == 8
    assert "DefMemPerNode" in [each.setting for each in conversion.dropped]


def test_the_command_prints_a_file_that_a_live_cluster_obeys(site):
    (site.dir / "slurm.conf").write_text(SAMPLE)
    done = site.run("config", "import", "slurm.conf")
    assert "mps:100 (line 13)" in done.stderr and "secret" not in done.stderr + done.stdout
    site.configure(done.stdout)
    job = site.sh("true", require="features=ib", use="matlab=4").wait()
    assert (job.state, job.partition, list(job.nodes)) == ("completed", "short", ["n1"])
    assert "30m" in site.refusal("submit", "--time", "1h", "--", "true")
    (site.dir / "slurm.conf").write_text("NodeName=n1 CPUs=many")
    assert "slurm.conf: line 1: CPUs" in site.refusal("config", "import", "slurm.conf", code=2)
