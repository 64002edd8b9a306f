"""Consumables, GPUs and load sensors on a live cluster."""

from collections import Counter

import pytest

import headway
from tests.harness import GATE, eventually


def test_ten_jobs_share_three_licences(site):
    site.configure("[attributes.licence]\nconsumable = true\ntotal = 3")
    text = f"echo 1 >> changes; {GATE}; echo -1 >> changes"
    jobs = [site.sh(text, use="licence=1") for _ in range(10)]
    eventually(lambda: site.read("changes"), "1\n" * 3)
    assert site.api.host("n1").attribute("licence") == 0
    assert "licence" in site.out("why", jobs[-1].id)
    site.open_gate()
    assert {job.state for job in site.api.wait(jobs)} == {"completed"}
    changes = list(map(int, site.read("changes").split()))
    assert max(sum(changes[:end]) for end in range(21)) == 3


def test_four_half_gpu_jobs_run_on_two_cards(new_site):
    site = new_site().up("--nodes", 1, "--cpus", 8, "--gpus", 2)
    for _ in range(4):
        site.running(before="echo $CUDA_VISIBLE_DEVICES >> cards", gpus=0.5)
    assert Counter(site.read("cards").split()) == {"0": 2, "1": 2}
    assert site.sh("true", gpus=0.5).info().state == "pending"
    assert "Cards" in (said := site.out("show", site.api.jobs(state="running")[0].id))
    assert " (0.5)" in said
    assert [card["booked"] for card in site.json("nodes")[0]["cards"]] == [1, 1]
    assert site.out("nodes").count("100%") == 2
    done = site.run("run", "--", "printenv", "CUDA_VISIBLE_DEVICES")
    assert done.stdout == "\n" and "sees no GPUs" in done.stderr


def test_a_scaled_sensor_steers_placement_and_answers_the_queries(site):
    sensor = site.dir / "sensor"
    report = 'echo begin; echo "n1:heat:40"; echo "n2:heat:60"; echo end'
    sensor.write_text(f'#!/bin/sh\nwhile read word && [ "$word" != quit ]; do {report}; done\n')
    sensor.chmod(0o755)
    site.configure(
        '[cluster]\nnode_timeout = "5s"\n'
        '[scheduler]\nhost_selection = "least-loaded"\n[load]\nformula = "heat"\n'
        '[attributes.heat]\ntype = "number"\n'
        f'[nodes."n[1-2]"]\nsensors = ["{sensor}"]\n[nodes.n2]\nscaling = {{ heat = 0.5 }}'
    )
    eventually(lambda: [node.attributes.get("heat") for node in site.api.nodes()], [40, 30])
    assert site.sh("true").wait().nodes == ["n2"]
    assert site.sh("true", require="heat>35").wait().nodes == ["n1"]
    assert site.json("host", "attribute", "n2", "heat") == 30
    assert [site.api.host(name).scaling("heat") for name in ("n1", "n2")] == [1, 0.5]
    inside = "headway host attribute heat; headway host scaling heat; headway host slots"
    assert list(map(float, site.out("run", "--cpus", 3, "--", "sh", "-c", inside).split())) == [
        30,
        0.5,
        3,
    ]
    with pytest.raises(headway.NotFound, match="Did you mean 'heat'"):
        site.api.host("n1").attribute("haet")
