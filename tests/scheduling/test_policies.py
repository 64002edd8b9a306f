"""Policies from other packages: the manual's example, faulty ones, and mistaken names."""

import subprocess

import pytest

from headway.model import config
from headway.model.errors import Invalid
from headway.scheduling.backfill.registry import BACKFILL_RULES
from headway.scheduling.backfill.scan import BackfillScan
from headway.scheduling.placement.placer import when_empty
from headway.scheduling.scheduler import check
from tests.installing import CHECKOUT, PIP, install
from tests.manual import blocks, follow
from tests.scheduling.rig import ONE_QUEUE, Rig, policy, start_of

PAGE = "docs/operators/policies.md"


def test_the_manuals_example_runs_live_and_in_the_simulator(new_site, tmp_path):
    programs, source = install(CHECKOUT, tmp_path / "headway"), tmp_path / "source"
    source.mkdir()
    (source / "site_policies.py").write_text(blocks(PAGE, "python")[0])
    (source / "pyproject.toml").write_text(blocks(PAGE, "pyproject")[0])
    build = ["wheel", "--no-index", "--no-build-isolation", "--wheel-dir", source, source]
    subprocess.run([*PIP, *build], check=True)
    into = ["--python", programs / "python", "install", "--no-index", *source.glob("*.whl")]
    subprocess.run([*PIP, *into], check=True)
    site = new_site(programs=programs)
    site.up("--cpus", 3)

    said = follow(site, blocks(PAGE, "sh")[0])

    assert "widest-first" in said
    easy, widest = site.json("simulate", "--generate", 300, "--compare", "easy,widest-first")
    assert easy["jobs"] == widest["jobs"] == 300 and easy["mean_wait"] != widest["mean_wait"]
    site.running(cpus=2)
    wide, narrow = site.sh("echo wide >> order", cpus=2), site.sh("true")
    # EASY would let the narrow job have the CPU that the wide one leaves over.
    assert site.json("why", narrow.id)["causes"][0]["code"] == "would-delay"
    widest = site.sh("echo widest >> order", cpus=3)
    site.open_gate()
    assert [job.wait().state for job in (wide, narrow, widest)] == ["completed"] * 3
    assert site.read("order") == "widest\nwide\n"


class Careless(BackfillScan):
    """Proposes hosts as if nothing ran on them."""

    def allowed(self, request, limit, predicted, mask, view):
        return mask, view

    def view(self, request, limit):
        return when_empty


def test_a_policy_cannot_overbook_a_node(monkeypatch):
    monkeypatch.setitem(BACKFILL_RULES._found, "careless", Careless)
    rig = Rig(policy("fifo", "careless", ONE_QUEUE + "attributes.disk.consumable = true\n"
                     "nodes.n1.attributes.disk = 3"))  # fmt: skip
    jobs = [rig.run(runs=10, use={"disk": 2}) for _ in range(2)]
    rig.advance()
    assert [start_of(job) for job in jobs] == [0, 10]


def test_a_start_that_comes_to_more_than_a_limit_is_not_made():
    rig = Rig(policy(more="users.ann.max.cpus = 6"), [4, 4])
    jobs = [rig.run(runs=10, exclusive=True) for _ in range(2)]
    rig.advance()
    assert [start_of(job) for job in jobs] == [0, 10]


def test_names_are_read_in_any_case():
    text = 'scheduler = {order = "FIFO", backfill = "Easy", host_selection = "First-Fit"}'
    assert config.parse(text) == config.parse(text.lower())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('scheduler.order = "fifi"', "scheduler.order cannot be 'fifi'. Did you mean 'fifo'"),
        ('scheduler.backfill = "eazy"', "backfill cannot be 'eazy'. Did you mean 'easy'"),
        ('scheduler.order = "missing"', "no_such_module:Order does not load"),
        ('queues.a.order = "stranger"', "builtins:dict is not a subclass of headway.Order"),
    ],
)
def test_a_policy_that_cannot_be_had_is_refused_by_name(tmp_path, monkeypatch, text, words):
    about = tmp_path / "broken-1.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: broken\nVersion: 1\n")
    points = "[headway.orders]\nmissing = no_such_module:Order\nstranger = builtins:dict\n"
    (about / "entry_points.txt").write_text(points)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(Invalid) as caught:
        check(config.parse(text))
    assert words in f"{caught.value.message} {caught.value.hint}"
