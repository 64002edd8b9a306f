"""A power cut, on a real file system: its image is copied as it is, with the cache left behind."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from headway.agent import spool
from headway.model.jobs import Slice
from tests.faults.machines import Machine, needs_namespaces

pytestmark = [
    needs_namespaces,
    pytest.mark.skipif(not os.path.exists("/dev/loop-control"), reason="needs loop devices"),
]


def test_a_reported_result_and_a_job_that_may_not_be_rerun_are_on_disk(rig, tmp_path, request):
    machine, image, after = Machine(), tmp_path / "disk", tmp_path / "after"
    request.addfinalizer(machine.close)
    node = rig.node()
    (node.directory / "spool").mkdir()
    after.mkdir()
    subprocess.run(["mkfs.ext4", "-q", image, "8M"], check=True, capture_output=True)
    machine.sh(f"mount -o loop,commit=600 {image} {node.directory}/spool")
    node.start(prefix=["nsenter", f"--target={machine.pid}", "--mount"])

    running = node.launch("echo begun; sleep 60", leased=False)
    rig.text(running)
    ended = node.run("exit 3")
    shutil.copy(image, tmp_path / "cut")

    machine.sh(f"mount -o loop {tmp_path}/cut {after}")
    found = [spool.read(entry.path) for entry in os.scandir(f"/proc/{machine.pid}/root{after}")]
    assert [result.ended for each in found for result in each.results.values()] == [ended]
    assert [each.running.launch.part for each in found if each.running] == [running]


def test_the_packed_output_of_every_reported_task_is_on_disk(rig, tmp_path, request):
    machine, image, after = Machine(), tmp_path / "disk", tmp_path / "after"
    request.addfinalizer(machine.close)
    node = rig.node()
    (rig.work / "pack").mkdir()
    after.mkdir()
    subprocess.run(["mkfs.ext4", "-q", image, "8M"], check=True, capture_output=True)
    machine.sh(f"mount -o loop,commit=600 {image} {rig.work}/pack")
    node.start(prefix=["nsenter", f"--target={machine.pid}", "--mount"])

    how = {"slices": (Slice(node.name, 1, 1),), "slot": 1, "output": "", "pack": "pack/new"}
    tasks = [rig.order(f"echo task {number}", **how) for number in range(20)]
    node.send(*tasks, rig.order("sleep 60", **how))
    ends = [node.ended(task.part) for task in tasks]
    shutil.copy(image, tmp_path / "cut")

    machine.sh(f"mount -o loop {tmp_path}/cut {after}")
    kept = Path(f"/proc/{machine.pid}/root{after}/new/n1.0.pack").read_bytes()
    assert [kept[slice(*end.span)] for end in ends] == [b"task %d\n" % n for n in range(20)]
