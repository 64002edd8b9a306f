"""Real clusters on a stand-in for NVIDIA's library, whose cards 2, 1 and 0 are our 0, 1 and 2."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.harness import eventually, until

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

QUICK = '[cluster]\nnode_timeout = "2s"\n'
SEEN = ("--", "printenv", "CUDA_VISIBLE_DEVICES")


@pytest.fixture
def state(tmp_path):
    source, library = Path(__file__).with_name("nvml.c"), tmp_path / "libnvidia-ml.so.1"
    options = ["-w", "-shared", "-fPIC", f'-DSTATE="{tmp_path}"']
    subprocess.run(["cc", *options, source, "-o", library], check=True)
    return tmp_path


@pytest.fixture
def host(new_site, state):
    site = new_site()
    site.env["LD_LIBRARY_PATH"] = str(state)
    site.env.pop("CUDA_VISIBLE_DEVICES", None)
    return site


def cards(site, key):
    return [card[key] for node in site.wire.ask("nodes")["nodes"] for card in node["cards"]]


def test_each_card_belongs_to_one_node_of_a_host(host):
    assert "would need 4, and this machine has 3" in host.refusal("up", "--nodes", 2, "--gpus", 2)
    host.up("--nodes", 2)
    assert cards(host, "model") == ["Tesla T4", *["NVIDIA A100-SXM4-40GB"] * 2]
    assert host.out("run", "--on", "n1", "--gpus", 2, *SEEN) == "0,1\n"
    assert host.out("run", "--on", "n2", "--gpus", 1, *SEEN) == "2\n"


def test_a_stranger_on_a_card_or_its_loss_closes_that_card_alone(host, state):
    (state / "0.process").write_text(f"{os.getpid()} {300 << 20}")
    host.up("--name", "n1", config=QUICK)
    us = f"{psutil.Process().name()} (pid {os.getpid()} of "
    assert host.out("run", "--gpus", "a100:2", *SEEN) == "1,2\n"
    assert f"300M held outside any job by {us}" in host.out("nodes")

    host.configure(f'{QUICK}[gpus]\nforeign_memory = "200M"')
    eventually(lambda: cards(host, "foreign"), [False, False, True])
    job = host.sh("printenv CUDA_VISIBLE_DEVICES", gpus="a100:2", output="seen")
    assert f"GPU 2 of n1 takes no jobs: 300M held outside any job by {us}" in host.out(
        "why", job.id
    )

    assert f"GPU 2 takes no jobs: 300M held outside any job by {us}" in host.out("doctor")

    (state / "1.lost").touch()
    (state / "0.process").unlink()
    until(lambda: cards(host, "failed")[1] and not any(cards(host, "foreign")))
    assert "GPU 1 of n1 takes no jobs: NVML says: GPU is lost" in host.out("why", job.id)
    assert host.out("run", "--gpus", 2, *SEEN) == "GPU-2-0,GPU-0-0\n"

    (state / "1.lost").unlink()
    assert (job.wait().state, host.read("seen")) == ("completed", "1,2\n")


def share(state, **variables):
    code = """if True:
        import json
        from pathlib import Path
        from headway.agent.hardware import gpus, nvidia
        nvidia._PROC = Path.cwd()
        found = gpus.share(None)
        uses = [gpus.use_of(each, lambda pid: False, 0) for each in found]
        rows = zip(found, gpus.labels(found, uses), uses)
        print(json.dumps([[d.card.model, label, d.files, use.failed] for d, label, use in rows]))
    """
    env = {"LD_LIBRARY_PATH": state, **variables}
    return json.loads(subprocess.check_output([sys.executable, "-c", code], env=env, cwd=state))


def test_a_card_that_is_lost_from_the_start_keeps_its_place(state):
    (state / "1.lost").touch()
    assert share(state) == [
        ["Tesla T4", "GPU-2-0", [[195, 2]], False],
        ["", "1", [], True],
        ["NVIDIA A100-SXM4-40GB", "GPU-0-0", [[195, 0]], False],
    ]


@pytest.mark.parametrize("visible", ["1", "GPU-1"])
def test_an_agent_that_was_given_one_card(state, visible):
    assert share(state, CUDA_VISIBLE_DEVICES=visible) == [
        ["NVIDIA A100-SXM4-40GB", "1", [[195, 1]], False]
    ]


def test_mig_instances_take_the_place_of_their_card(state):
    (state / "1.mig").touch()
    (state / "devices").write_text("Character devices:\n195 nvidia\n508 nvidia-caps\n")
    (state / "driver/nvidia-caps").mkdir(parents=True)
    (state / "driver/nvidia-caps/mig-minors").write_text(
        "config 1\ngpu1/gi1/access 147\ngpu1/gi1/ci0/access 148\n"
        "gpu1/gi2/access 156\ngpu1/gi2/ci0/access 157\n"
    )
    model = "NVIDIA A100-SXM4-40GB"
    assert share(state) == [
        ["Tesla T4", "GPU-2-0", [[195, 2]], False],
        [f"{model} MIG 3g.20gb", "MIG-1-1", [[195, 1], [508, 147], [508, 148]], False],
        [f"{model} MIG 3g.20gb", "MIG-1-2", [[195, 1], [508, 156], [508, 157]], False],
        [model, "GPU-0-0", [[195, 0]], False],
    ]
