"""Detection, with a stand-in for NVML; and cgroups, with a directory standing in for the kernel."""

import os
import sys
from types import SimpleNamespace

import pytest

from headway.agent import cgroups
from headway.agent.hardware import detection
from headway.model.nodes import Card, CardUse


class NvmlError(Exception):
    pass


@pytest.fixture
def nvml(monkeypatch):
    """Two cards, which NVML numbers against the order of the bus."""
    cards = [
        SimpleNamespace(name="late", bus=9, busy=80, pids=[4]),
        SimpleNamespace(name="early", bus=2, busy=None, pids=[7]),
    ]

    def utilization(card):
        if card.busy is None:
            raise NvmlError
        return SimpleNamespace(gpu=card.busy)

    module = SimpleNamespace(
        NVMLError=NvmlError,
        nvmlInit=lambda: None,
        nvmlDeviceGetCount=lambda: len(cards),
        nvmlDeviceGetHandleByIndex=cards.__getitem__,
        nvmlDeviceGetPciInfo=lambda card: SimpleNamespace(domain=0, bus=card.bus, device=0),
        nvmlDeviceGetUUID=lambda card: f"GPU-{card.name}",
        nvmlDeviceGetName=lambda card: card.name,
        nvmlDeviceGetMemoryInfo=lambda card: SimpleNamespace(total=100, used=card.bus),
        nvmlDeviceGetUtilizationRates=utilization,
        nvmlDeviceGetComputeRunningProcesses=lambda c: [SimpleNamespace(pid=p) for p in c.pids],
    )
    monkeypatch.setitem(sys.modules, "pynvml", module)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    detection._devices.cache_clear()
    yield module
    detection._devices.cache_clear()


def test_cards_follow_the_bus(nvml):
    assert detection.detect().gpus == (Card("early", 100), Card("late", 100))
    assert detection.detect(gpus=3).gpus == (Card("early", 100), Card("late", 100), Card())
    assert detection.card_use(2, lambda pid: pid == 7) == (CardUse(0, 2), CardUse(0.8, 9, True))


@pytest.mark.parametrize("visible", ["1", "GPU-la"])
def test_an_agent_that_was_given_one_card(nvml, monkeypatch, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert detection.detect().gpus == (Card("late", 100),)
    assert detection.card_labels(1) == ("1",)


def test_no_driver(nvml):
    def fail():
        raise NvmlError

    nvml.nvmlInit = fail
    found = detection.detect(memory=5)
    assert (found.cpus, found.memory, found.gpus) == (len(os.sched_getaffinity(0)), 5, ())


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
