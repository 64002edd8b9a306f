"""Detection and cgroups, with directories standing in for the kernel's where those are lacking."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from headway.agent import cgroups
from headway.agent.hardware import detection, device_filter, drm, gpus, visibility
from headway.agent.messages import Setup
from headway.model.jobs import Slice
from headway.model.nodes import Card, CardUse, Hardware
from headway.protocol import link
from tests.harness import until


def lay_out(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def own_cgroup(kind, controller):
    """A directory beneath which the test may make cgroups of its own."""
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    found = [row[1] for row in mounts if row[2] == kind and controller in [*row[3].split(","), ""]]
    lines = (line.split(":") for line in Path("/proc/self/cgroup").read_text().splitlines())
    ours = [path for _, names, path in lines if controller in names.split(",")]
    if not (found and ours and os.geteuid() == 0 and os.access(found[0] + ours[0], os.W_OK)):
        pytest.skip(f"needs root and a {kind} {controller} hierarchy")
    return Path(found[0] + ours[0], f"headway-test-{os.urandom(4).hex()}")


def run_in(cgroup, *command):
    enter = ["sh", "-c", f'echo 0 > {cgroup}/cgroup.procs; exec "$@"', "-"]
    return subprocess.run([*enter, *command], capture_output=True, text=True)


def test_a_containers_limits_bound_what_the_node_offers(tmp_path, monkeypatch):
    monkeypatch.setattr(detection, "_PROC", tmp_path)
    files = {
        "cgroup": "0::/pod/container/daemons",
        "mountinfo": f"1 2 0:3 /pod {tmp_path}/v2 rw shared:4 - cgroup2 cgroup2 rw",
        "v2/memory.max": 3 << 20,
        "v2/container/memory.max": 5 << 20,
        "v2/container/cpu.max": "150000 100000",
        "v2/container/daemons/memory.max": "max",
        "v2/container/daemons/cpu.max": "max 100000",
    }
    lay_out(tmp_path, files)
    assert detection.detect(gpus=0) == Hardware(1, 3 << 20)
    assert detection.detect(8, 9 << 20, 0) == Hardware(8, 9 << 20)


@pytest.fixture
def memory_cgroup():
    cgroup = own_cgroup("cgroup", "memory")
    cgroup.mkdir()
    (cgroup / "memory.swappiness").write_text("0")
    yield cgroup
    until(lambda: not (cgroup / "tasks").read_text())
    cgroup.rmdir()


def test_the_memory_limit_of_a_real_cgroup_v1(memory_cgroup):
    (memory_cgroup / "memory.limit_in_bytes").write_text("300M")
    code = "from headway.agent.hardware import detection; print(detection.detect().memory)"
    assert run_in(memory_cgroup, sys.executable, "-c", code).stdout == f"{300 << 20}\n"


def test_the_kernel_keeps_a_cgroup_from_the_devices_that_it_is_denied(request):
    cgroup = own_cgroup("cgroup2", "")
    (cgroup / "step").mkdir(parents=True)
    request.addfinalizer(lambda: [(cgroup / "step").rmdir(), cgroup.rmdir()])
    if cause := cgroups.cannot_filter_devices(str(cgroup)):
        pytest.skip(f"needs BPF: {cause}")
    zero, full, urandom = (1, 5), (1, 7), (1, 9)  # stand in for three cards
    setup = Setup("", "", card_files=((zero,), (full,)), guarded_files=(zero, full, urandom))

    device_filter.deny(str(cgroup), visibility.denied(setup, ((1, 1000),)))

    names = ("zero", "full", "urandom", "null")
    said = [run_in(cgroup / "step", "head", "-c0", f"/dev/{name}").stderr for name in names]
    assert ["not permitted" in each for each in said] == [True, False, True, False]


def test_amd_cards(tmp_path, monkeypatch):
    monkeypatch.setattr(drm, "_CLASSES", tmp_path)
    files = {
        "kfd/kfd/topology/nodes/0/properties": "cpu_cores_count 64\nsimd_count 0",
        "kfd/kfd/topology/nodes/2/properties": "simd_count 416\ndrm_render_minor 129",
        "kfd/kfd/topology/nodes/2/gpu_id": 4321,
        "kfd/kfd/topology/nodes/10/properties": "simd_count 416\ndrm_render_minor 128",
        "kfd/kfd/topology/nodes/10/name": "aldebaran",
        "kfd/kfd/proc/4194999/vram_4321": 2 << 30,
        "drm/renderD129/device/product_name": "Instinct MI210",
        "drm/renderD129/device/mem_info_vram_total": 64 << 30,
        "drm/renderD129/device/mem_info_vram_used": 3 << 30,
        "drm/renderD129/device/gpu_busy_percent": 50,
    }
    lay_out(tmp_path, files)
    first, second = drm.find_amd()
    assert first[:4] == ("0", Card("AMD Instinct MI210", 64 << 30), "", ((226, 129),))
    assert second[:4] == ("1", Card("AMD aldebaran"), "", ((226, 128),))
    note = "2G held outside any job by pid 4194999"
    assert gpus.use_of(first, lambda pid: False, 0) == CardUse(0.5, 3 << 30, True, note=note)
    assert gpus.use_of(first, lambda pid: True, 0) == CardUse(0.5, 3 << 30)
    assert gpus.use_of(second, lambda pid: True, 0).failed


def test_intel_cards_but_not_the_cpus_own_graphics(tmp_path, monkeypatch):
    monkeypatch.setattr(drm, "_CLASSES", tmp_path)
    for minor, bus, vendor in ((128, "00", 0x8086), (129, "9a", 0x8086), (130, "29", 0x8086)):
        place = f"pci/0000:{bus}:02.0"
        lay_out(tmp_path, {f"{place}/vendor": hex(vendor), f"{place}/device": "0x0bda"})
        (tmp_path / f"drm/renderD{minor}").mkdir(parents=True)
        (tmp_path / f"drm/renderD{minor}/device").symlink_to(tmp_path / place)
    assert [each[:4] for each in drm.find_intel()] == [
        ("0", Card("Intel 0bda"), "", ((226, 130),)),
        ("1", Card("Intel 0bda"), "", ((226, 129),)),
    ]


@pytest.mark.parametrize(
    ("fields", "own", "name", "value"),
    [
        ({}, (3,), b"CUDA_VISIBLE_DEVICES", b"3"),
        ({"guarded_files": ((195, 0),)}, (3,), b"CUDA_VISIBLE_DEVICES", b"1"),
        ({"gpu_vendor": "amd"}, (1, 3), b"ROCR_VISIBLE_DEVICES", b"1,3"),
        ({"gpu_vendor": "amd"}, (1, 3), b"HIP_VISIBLE_DEVICES", None),
        ({"gpu_vendor": "intel"}, (3,), b"ZE_AFFINITY_MASK", b"3"),
        ({"gpu_vendor": "intel"}, (), b"ZE_AFFINITY_MASK", b"9999"),
    ],
)
def test_what_a_process_of_a_job_with_cards_1_and_3_is_told(fields, own, name, value):
    variables, setup = {b"HIP_VISIBLE_DEVICES": b"7"}, Setup("", "", cards=tuple("0123"), **fields)
    visibility.announce(variables, setup, tuple((card, 1) for card in own), ((3, 1), (1, 1)))
    assert variables.get(name) == value


@pytest.mark.parametrize(
    ("files", "claimed"),
    [
        pytest.param({}, True, id="ours alone"),
        pytest.param({"cgroup.procs": f"1\n{os.getpid()}\n"}, False, id="shared with a shell"),
        pytest.param({"cgroup.controllers": "cpu pids\n"}, False, id="no memory controller"),
        pytest.param({"cgroup.type": None}, False, id="the machine's root"),
    ],
)
def test_only_a_delegated_cgroup_is_claimed(tmp_path, monkeypatch, files, claimed):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    usual = {"cgroup.type": "domain\n", "cgroup.controllers": "cpu memory\n"}
    for name, text in (usual | {"cgroup.procs": f"{os.getpid()}\n"} | files).items():
        if text:
            (tmp_path / name).write_text(text)
    assert cgroups.claim(str(tmp_path)) == (str(tmp_path) if claimed else "")
    assert (tmp_path / "daemons").exists() == claimed


def test_a_jobs_limit_lies_above_its_steps(tmp_path):
    cgroups.Group(str(tmp_path), (7, 1, 0)).create(1000)
    cgroups.Group(str(tmp_path), (7, 1, 1)).create(0)
    cgroups.Group(str(tmp_path), (7, 1, 2)).create(300)
    limits = {path.parent.name: path.read_text() for path in tmp_path.rglob("memory.max")}
    assert limits == {"job-7.1": "1000", "step-2": "300"}


def test_when_memory_runs_out_the_job_that_booked_none_is_killed(memory_cgroup, rig):
    enter = ["sh", "-c", f'echo 0 > {memory_cgroup}/cgroup.procs; exec "$@"', "-"]
    node = rig.node().start(prefix=enter)
    hold = "import time; x = b'x' * ({} << 20); print(flush=True); time.sleep(60)"
    booked = (Slice("n1", 1, 1, 300 << 20),)
    larger = node.launch(sys.executable, "-IS", "-c", hold.format(200), slices=booked)
    rig.text(larger)
    used = int((memory_cgroup / "memory.usage_in_bytes").read_text())
    (memory_cgroup / "memory.limit_in_bytes").write_text(str(used + (40 << 20)))

    assert node.run(sys.executable, "-IS", "-c", hold.format(150)).signal == signal.SIGKILL
    node.send(link.Stop(larger))
    assert (node.ended(larger).how, node.ended(larger).signal) == ("stopped", signal.SIGTERM)


@pytest.mark.parametrize("booked", [(0, 1 << 30, 0), (1 << 30, 0, 1 << 30)])
def test_only_jobs_without_memory_are_the_kernels_first_choice(rig, node, booked):
    usual = Path("/proc/self/oom_score_adj").read_text()
    for memory in booked:
        held = (Slice("n1", 1, 1, memory),)
        ended = node.run("cat", "/proc/self/oom_score_adj", slices=held, slot=1)
        assert rig.text(ended.part) == (usual if memory else "1000\n")
