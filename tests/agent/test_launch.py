"""How a job starts, what it sees, and why it may not start."""

import json
import os
import sys
from pathlib import Path

import pytest

from headway.compat.inheritance import marked
from headway.model import templates
from headway.model.jobs import ALL_CPUS, Pinning, Slice, Templates
from headway.protocol import link
from tests.agent.rig import ME

DUMP = (sys.executable, "-IS", "-c", "import json, os; print(json.dumps(dict(os.environ)))")
# Input from a file takes the forking way to start a process, instead of posix_spawn.
both_ways = pytest.mark.parametrize("way", [{}, {"input": "/dev/null"}], ids=["spawn", "fork"])


@both_ways
def test_exit_codes_and_both_streams(rig, node, way):
    ended = node.run("echo out; echo err >&2; exit 3", **way)
    assert (ended.how, ended.exit_code, ended.signal, ended.rank) == ("exit", 3, None, 0)
    assert rig.text(ended.part) == "out\nerr\n"

    killed = node.run("echo a; echo b >&2; kill -USR1 $$", output="o", error="d/e/f", **way)
    assert (killed.exit_code, killed.signal) == (138, 10)
    assert (rig.text("o"), rig.text("d/e/f")) == ("a\n", "b\n")


@both_ways
def test_a_job_inherits_nothing_from_the_daemons(rig, way):
    node = rig.node().start(
        prefix=["sh", "-c", "trap '' HUP INT; ulimit -Sn 256; exec \"$@\"", "-"]
    )
    script = "ls /proc/$$/fd; grep -E 'Sig(Ign|Blk)' /proc/self/status; ulimit -n; umask; pwd"
    *descriptors, _, blocked, _, ignored, limit, umask, directory = rig.text(
        node.run(script, umask=0o027, **way).part
    ).split()
    assert descriptors == ["0", "1", "2"]
    assert int(blocked, 16) == int(ignored, 16) & 0x7FFFFFFF == 0  # above 31 are the C library's
    assert (limit, umask, directory) == ("256", "0027", str(rig.work))


def test_environment(rig, node):
    inherited = {"A": "é=\n1", "HEADWAY_JOB_ID": "9", "HEADWAY_STEP": "4", "RANK": "3", "GONE": "x"}
    inherited = inherited | marked({"RANK": "3"})
    extra = Templates({"WHO": "{name}-{index:3}", "GONE": "{gpus}", "HEADWAY_CPUS": "many"})
    fields = {"part": (41, 5, 0), "ordinal": 2, "array_id": 40, "index": 7}
    seen = json.loads(
        rig.text(node.run(*DUMP, environment=inherited, templates=extra, **fields).part)
    )

    assert seen["A"] == "é=\n1"
    assert seen.pop("HEADWAY_VARIABLES").startswith("WHO:")
    assert (seen["WHO"], seen["PWD"], seen["USER"]) == ("job-007", str(rig.work), ME)
    assert not {"GONE", "RANK", "HEADWAY_STEP", "PMI_FD", "CUDA_VISIBLE_DEVICES"} & set(seen)
    ours = {name[8:]: value for name, value in seen.items() if name.startswith("HEADWAY_")}
    del ours["HOSTFILE"], ours["SUPERVISOR"]
    assert ours == {
        **{"HOME": rig.home.path, "JOB_ID": "41", "ARRAY_ID": "40", "TASK_INDEX": "7"},
        **{"ATTEMPT": "2", "NODE": "n1", "NODES": "n1", "RANK": "0", "LOCAL_RANK": "0"},
        **{"SIZE": "1", "CPUS": "many"},
    }


def test_every_template_field_is_supplied(rig):
    node = rig.node(gpus=1).start()
    held = (Slice("n1", 1, 1, 1 << 30, ((0, 1000),)),)
    node.launch(part=(5, 2, 0), runs="nothing", slices=held)
    every = Templates({f"F_{name}": f"{{{name}}}" for name in templates.FIELDS})
    fields = {"part": (5, 2, 1), "job_slices": held, "array_id": 4, "index": 0, "time": 60}
    fields |= {"unique": ".2", "main_address": "127.0.0.1", "pinning": Pinning("core")}
    node.run(script=b"env", templates=every, partition="p", queue="q", **fields)

    seen = dict(line.split("=", 1) for line in rig.text("5.out").splitlines())
    of_parts = [name for name in templates.FIELDS if name.startswith("part_")]  # it has none
    assert [name for name in templates.FIELDS if not seen.get(f"F_{name}")] == of_parts
    assert (seen["F_label"], seen["F_step"], seen["F_node_memory_mb"]) == ("4_0", "0", "1024")


def test_tmpdir_is_private_and_removed(rig, node):
    keep = rig.work / "keep"
    keep.mkdir()
    (keep / "file").touch()
    script = f"cd $TMPDIR; stat -c %a .; pwd; mkdir -p a/b; ln -s {keep} a/l; chmod 0 a/b a"
    mode, path = rig.text(node.run(script).part).split()
    assert mode == "700"
    assert not os.path.exists(path)
    assert (keep / "file").exists()


def test_each_task_of_a_slot_has_an_empty_tmpdir_of_its_own(rig, node):
    scripts = [":", "touch x", ":", "chmod 777 .", ":", "rmdir $TMPDIR", ":"]
    held = (Slice("n1", 1, 1),)
    look = "cd $TMPDIR && echo $TMPDIR $(stat -c %a .) $(ls -A); "
    tasks = [rig.order(look + script, slices=held, slot=1) for script in scripts]
    node.send(*tasks)
    node.ended(tasks[-1].part)

    seen = [rig.text(task.part).split() for task in tasks]
    assert [rest for _, *rest in seen] == [["700"]] * len(tasks)
    assert len({path for path, *_ in seen}) == len(tasks)
    assert os.listdir(rig.tmp) == []


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (b'echo sh "$@"', "sh a b c\n"),
        (b"#!/bin/sh -e\necho once\nfalse\necho twice", "once\n"),
        (f"#! {sys.executable}\nimport sys; print(sys.argv[1:])".encode(), "['a b', 'c']\n"),
    ],
    ids=["no first line", "an option", "another interpreter"],
)
def test_scripts(rig, node, script, expected):
    assert rig.text(node.run("a b", "c", script=script).part) == expected


@both_ways
def test_launch_failures_name_the_path_and_the_cause(rig, node, way):
    (rig.work / "data").write_text("words")
    (rig.work / "orphan").write_text("#!/no/such/shell\n")
    (rig.work / "orphan").chmod(0o755)
    cases = [
        ("no-such-program", {}, 127, "no-such-program: there is no such program on PATH"),
        ("./missing", {}, 127, "./missing: No such file"),
        ("./data", {}, 126, "./data: Permission denied"),
        ("./orphan", {}, 126, "interpreter"),
        ("a\0b/c", {}, 126, "null"),
        ("true", {"directory": "/no/such"}, 1, "directory /no/such: No such file"),
        ("true", {"output": "data/out"}, 1, f"output file {rig.work}/data/out: Not a directory"),
        ("true", {"input": "absent"}, 1, f"input file {rig.work}/absent: No such file"),
        ("true", {"output": "{nonsense}"}, 1, "no field {nonsense}"),
    ]
    for command, fields, code, words in cases:
        ended = node.run(command, **way | fields)
        assert (ended.how, ended.exit_code) == ("launch", code), command
        assert words in ended.message
        if not fields:
            assert rig.text(ended.part) == f"headway: {ended.message}\n"
    assert node.run("true").exit_code == 0
    assert os.listdir(rig.tmp) == []


def test_a_fifo_as_output_blocks_nobody_else(rig, node):
    os.mkfifo(rig.work / "fifo")
    assert node.run("true", output="fifo", time=0.2).how == "timeout"
    part = node.launch("echo through", output="fifo")
    assert (rig.work / "fifo").read_text() == "through\n"
    assert node.ended(part).exit_code == 0


@both_ways
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        pytest.param({}, "new\n", id="a first attempt empties it"),
        pytest.param({"append": True}, "old\nnew\n", id="append"),
        pytest.param({"part": (1, 2, 0)}, "old\nnew\n", id="a rerun"),
        pytest.param({"array_id": 1, "index": 0}, "old\nnew\n", id="shared by an array"),
    ],
)
def test_an_existing_output_file(rig, node, way, fields, expected):
    (rig.work / "out").write_text("old\n")
    node.run("echo new", output="out", **way, **fields)
    assert rig.text("out") == expected


def test_another_users_job_is_refused(node):
    ended = node.run("true", user="somebody-else")
    assert ended.how == "launch"
    assert f"only the jobs of {ME}" in ended.message


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_pinning(rig):
    node = rig.node(cpus=2).start()
    show = "grep Cpus_allowed_list /proc/self/status | cut -f2"
    first, second = (node.launch(f"{show}; sleep 60") for _ in range(2))
    cpus = {int(rig.text(first)), int(rig.text(second))}
    assert len(cpus) == 2
    node.run(show, part=(*first[:2], 1), output="step")
    assert rig.text("step") == rig.text(first)

    node.send(link.Stop(first), link.Stop(second))
    node.ended(first), node.ended(second)
    ranks = node.run(show, slices=(Slice("n1", 2, 2),), cpus=ALL_CPUS)
    assert set(map(int, rig.text(ranks.part).split())) == cpus


def test_nodes_that_declare_too_many_cpus_do_not_pin(rig):
    rig.node("n2", cpus=len(os.sched_getaffinity(0)))
    ended = rig.node(cpus=1).start().run("grep Cpus_allowed_list /proc/self/status")
    assert rig.text(ended.part) in Path("/proc/self/status").read_text()
