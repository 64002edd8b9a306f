"""Queues, limits, access and preemption."""

import json
import random

import pytest

from headway.model import config
from headway.model.errors import Forbidden, HeadwayError, Invalid, Refused
from headway.model.jobs import Rules
from headway.scheduling.queues import shares
from headway.scheduling.scheduler import check
from tests.scheduling.rig import GIB, Rig, policy, start_of

BACKFILLS = pytest.mark.parametrize("backfill", ["none", "easy", "conservative"])
PREEMPT = 'preemption = {enabled = true, grace = "5s"}\nqueues.hog = {}\n'


@BACKFILLS
@pytest.mark.parametrize("order", ["drf", "fair"])
def test_weights_of_three_and_one_settle_at_six_and_two(backfill, order):
    more = f'sharing.order = "{order}"\nqueues = {{a.weight = 3, b.weight = 1}}'
    rig = Rig(policy("predictive", backfill, more, backfill_depth=20), [8])
    rig.run(queue="b", tasks=1000, runs=7, time=10), rig.run(queue="a", tasks=1000, runs=5, time=10)
    for now in range(20, 60, 3):
        rig.advance(now)
        assert (rig.usage("a"), rig.usage("b")) == (6, 2)
    rows = json.loads(json.dumps(rig.scheduler.queues(rig.now)))
    assert [row["fair_share"]["cpus"] for row in rows] == [6, 2]


def test_one_persons_backlog_does_not_hold_up_another_even_on_one_cpu():
    rig = Rig("", [1])
    rig.run(tasks=10_000, runs=10)
    job = rig.run(user="bob")
    rig.advance(15)
    assert start_of(job) == 10


def test_drf_evens_out_dominant_shares():
    rig = Rig("", [16])
    rig.submit(tasks=99, use={"memory": 8 * GIB}), rig.run(user="bob", tasks=99, cpus=2)
    assert (rig.usage("ann", "memory"), rig.usage("bob")) == (48 * GIB, 10)


def test_past_usage_counts_decays_and_survives_a_restart():
    text = 'sharing = {order = "usage", half_life = "100s"}'
    before = Rig(text, [1])
    before.run(runs=100), before.run(runs=10, user="bob")
    before.advance()
    rig = Rig(text, [1])
    rig.now = 200
    rig.scheduler.restore_learned(before.scheduler.take_learned())
    rig.submit(), rig.run(user="bob")
    assert [job.user for job in rig.started] == ["bob"]
    assert rig.scheduler.queues(200)[0]["decayed_usage"]["cpus"] == pytest.approx(36.07, abs=0.01)


def test_a_fifo_parent_serves_the_oldest_job_and_a_fair_leaf_shares_among_arrays():
    rig = Rig(policy(more='sharing.order = "fifo"\nqueues.lab.order = "fair"'), [4])
    first, second = rig.submit(queue="lab", tasks=9), rig.submit(queue="lab", tasks=9)
    rig.now = 1
    rig.run(user="bob")
    assert [job.array_id for job in rig.started] == [first.id, second.id] * 2


@BACKFILLS
@pytest.mark.parametrize(
    ("limit", "code"),
    [
        ('queues.lab = {parent = true, max.cpus = "25%"}', "queue-limit"),
        ("queues.lab = {parent = true, max_per_child.cpus = 2}", "queue-limit"),
        ("queues.lab.max_running = 2", "queue-limit"),
        ("queues.lab = {}\nusers.ann.max.cpus = 2", "user-limit"),
        (
            "queues.lab = {}\nusers.bob.max_running = 9\nsharing.each_user.max_running = 2",
            "user-limit",
        ),
    ],
)
def test_a_limit_holds_its_own_jobs_and_no_others(backfill, limit, code):
    rig = Rig(policy("fifo", backfill, limit), [8])
    array = rig.run(queue="lab", tasks=5, time=100)
    assert len(rig.running) == 2 and rig.run(user="bob", procs=6).attempts
    assert rig.scheduler.reason(array) == rig.forecast(array).causes[0].code == code


def test_a_range_and_whole_nodes_shrink_to_a_limit():
    rig = Rig(policy(more="sharing.each_user.max.cpus = 5", host_selection="first-fit"), [16, 4])
    assert rig.run(exclusive=True, user="bob").attempts[-1].slices[0].node == "n2"
    assert rig.run(procs=2, max_procs=12).attempts[-1].slices[0].procs == 5


def test_a_running_job_moves_only_within_the_targets_limits():
    rig = Rig("queues = {tight.max.cpus = 1, roomy = {}}", [4])
    job = rig.run(cpus=2)
    with pytest.raises(Refused, match="may hold 1 CPU"):
        rig.scheduler.check_move(job, "tight")
    rig.scheduler.check_move(job, "roomy")
    rig.scheduler.release(job, 0, learn=False)
    job.queue = "roomy"
    rig.scheduler.adopt(job, 0)
    assert (rig.usage("ann"), rig.usage("roomy")) == (0, 2)


RULES = """
queues = {staff.parent = true, chem = {}, "phys.theory" = {}}
sharing.placement = [
    {rule = "specified", create = false},
    {rule = "primary-group", nested = true},
    {rule = "secondary-group"},
    {rule = "reject"},
]
"""
PLAIN = 'queues = {staff.parent = true, "phys.theory" = {}}'


@pytest.mark.parametrize(
    ("text", "user", "groups", "asked", "expected"),
    [
        (PLAIN, "a.b", (), "", "a_dot_b"),
        (PLAIN, "root", (), "", "root"),
        (PLAIN, "ann", (), "root.phys.theory", "phys.theory"),
        (PLAIN, "ann", (), "staff", "staff.ann"),
        (PLAIN, "ann", (), "staff.ann", "staff.ann"),
        (PLAIN, "ann", (), "staff.bob", "unknown-queue"),
        (PLAIN, "ann", (), "bob", "unknown-queue"),
        (PLAIN, "ann", (), "phys", "parent-queue"),
        (PLAIN, "ann", (), ".x", "bad-queue"),
        (RULES, "ann", ("staff",), "chem", "chem"),
        (RULES, "ann", ("staff",), "nonesuch", "staff.ann"),
        (RULES, "ann", ("users", "x", "chem"), "", "chem"),
        (RULES, "ann", ("users",), "", "no-queue"),
    ],
)
def test_placement(text, user, groups, asked, expected):
    try:
        found = Rig(text).draft(user, asked, groups).queue
    except HeadwayError as error:
        found = error.code
    assert found == expected


def test_an_access_list_restricts_its_subtree_and_an_ancestor_may_grant():
    rig = Rig('queues = {lab = {submit = ["@staff"], admins = ["eve"]}, "lab.x".submit = ["bob"]}')
    for user, groups in (("ann", ["staff"]), ("bob", []), ("eve", [])):
        assert rig.draft(user, "lab.x", groups).queue == "lab.x"
    with pytest.raises(Forbidden):
        rig.draft("ann", "lab.x", ["other"])
    allowed = [rig.scheduler.may_administer(user, (), "lab.x") for user in ("eve", "bob")]
    assert allowed == [True, False]


@pytest.mark.parametrize("text", ["", 'queues."lab.x" = {}'])
def test_a_queue_with_jobs_cannot_be_dropped(text):
    rig = Rig("queues.lab.weight = 2")
    job = rig.run(queue="lab")
    with pytest.raises(Refused, match="queue lab"):
        rig.configure(text)
    assert rig.usage("lab") == 1
    rig.end(job)
    rig.configure(text)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("queues.a.max.cpu = 1", "queues.a.max.*Did you mean 'cpus'"),
        ("queues.a.min.memory = 4", "has no unit"),
        ("queues.a.weight = -1", "0 or more"),
        ("queues.a.weight = nan", "0 or more"),
        ('queues."a..b" = {}', "name of a queue"),
        ('queues.a.order = "usage"', "holds jobs"),
        ('sharing.placement = [{rule = "specified"}]', "cannot pass"),
        ('sharing.resource = "gpu"', "gpus"),
        ("partitions = {a.default = true, b.default = true}", "Only one"),
        ("attributes.x.total = 3", "consumable = true"),
        ("attributes.x = {consumable = true, total = -3}", "whole amount"),
        ("load.thresholds.np_load_agv = 2", "np_load_avg"),
        ('load.formula = "arch"', "load.formula"),
        ('nodes."n[".attributes.x = 1', "list of hosts"),
    ],
)
def test_a_bad_policy_is_explained(text, said):
    with pytest.raises(Invalid, match=said):
        check(config.parse(text))


def test_shares_stay_within_bounds_and_leave_nothing_unshared():
    chance = random.Random(1)
    for _ in range(300):
        total, members = chance.choice([7, 100, 2**50]), []
        for _ in range(chance.randint(1, 6)):
            least = chance.choice([0, chance.randint(0, total // 3)])
            most = chance.choice([2**60, least + chance.randint(1, total)])
            members.append(shares.Member(chance.choice([0.1, 1, 1, 3, 7.5]), least, most))
        found = shares.divide(total, members)
        assert all(m.minimum <= share <= m.maximum for m, share in zip(members, found, strict=True))
        goal = max(min(total, sum(m.maximum for m in members)), sum(m.minimum for m in members))
        assert goal <= sum(found) < goal + len(members)


@BACKFILLS
def test_a_queue_gets_its_minimum_after_its_timeout_and_the_grace(backfill):
    poor = 'queues.poor = {min.cpus = 4, min_share_timeout = "10s"}'
    rig = Rig(policy("predictive", backfill, PREEMPT + poor), [8])
    hogs = [rig.run(queue="hog", runs=100, time=200) for _ in range(12)]
    array = rig.run(queue="poor", tasks=6, runs=50)
    rig.advance(14)
    assert [order.victim for order in rig.preempted] == hogs[7:3:-1]
    assert rig.scheduler.reason(array) == "preempting"
    rig.advance(15)
    assert (rig.usage("hog"), rig.usage("poor")) == (4, 4)
    rig.advance()
    assert all(job.state == "completed" for job in hogs)


@BACKFILLS
def test_freed_space_is_kept_for_a_wide_claimant_even_across_a_new_policy(backfill):
    text = policy(
        "fifo", backfill, PREEMPT + 'queues.poor = {min.cpus = 6, min_share_timeout = "0s"}'
    )
    rig = Rig(text, [4, 4])
    rig.run(queue="hog", tasks=100)
    wide = rig.run(queue="poor", nodes=2, cpus=3)
    assert len(rig.preempted) == 6
    rig.end(rig.preempted[0].victim, requeue=True)
    rig.configure(text + "\nqueues.other = {}")
    rig.schedule()
    assert len(rig.running) == 7
    rig.advance(5)
    assert start_of(wide) == 5 and len(rig.preempted) == 6


@pytest.mark.parametrize(
    ("hog", "rules", "cpus"),
    [
        ("preemptible = false", Rules(), 1),
        ("", Rules(preemptible=False), 1),
        ("", Rules(rerun=False), 1),
        ("", Rules(), 5),
    ],
    ids=["exempt queue", "exempt job", "no rerun", "would push the victim below its share"],
)
def test_nothing_is_killed_in_vain_or_against_an_exemption(hog, rules, cpus):
    rig = Rig(
        f'preemption = {{enabled = true, fair_share_timeout = "1s"}}\nqueues.hog = {{{hog}}}', [8]
    )
    rig.run(queue="hog", tasks=8, rules=rules), rig.run(cpus=cpus)
    rig.advance(1000)
    assert not rig.preempted


@pytest.mark.parametrize("seed", range(20))
def test_preemption_settles_and_every_kill_starts_its_claimant(seed):
    chance = random.Random(seed)
    text = '[preemption]\nenabled = true\nmin_share_timeout = "3s"\nfair_share_timeout = "7s"\n'
    text += f"fair_share_threshold = {chance.choice([0.5, 1])}\n"
    for name in "abcd":
        text += f"[queues.{name}]\nweight = {chance.randint(1, 4)}\n"
        text += f"min.cpus = {chance.choice([0, 2, 6])}\n"
    backfill = chance.choice(["none", "easy", "conservative"])
    rig = Rig(
        policy("fifo", backfill, f'sharing.order = "{chance.choice(["drf", "fair"])}"\n' + text),
        [8, 8, 4],
    )
    for name in "abcd":
        for _ in range(20):
            memory = {"memory": chance.choice([0, 0, 8]) * GIB}
            rig.submit(queue=name, procs=chance.choice([1, 1, 2, 5]), use=memory)
        rig.schedule()
        rig.advance(rig.now + chance.randint(0, 30))
    rig.advance(1000)
    killed = len(rig.preempted)
    rig.advance(10_000)
    assert 0 < killed == len(rig.preempted) and rig.scheduler.wake_at is None
    assert all(order.claimant.attempts for order in rig.preempted)


@BACKFILLS
def test_an_overdue_job_can_still_be_preempted_for(backfill):
    poor = 'queues.poor = {min.cpus = 2, min_share_timeout = "100s"}'
    rig = Rig(policy("predictive", backfill, PREEMPT + poor, patience="10s"), [4])
    rig.run(queue="hog", tasks=4)
    job = rig.run(queue="poor", cpus=2)
    rig.advance(200)
    assert start_of(job) == 105


def test_the_youngest_job_is_preempted_in_whatever_order_they_were_taken_over():
    text = """
        queues.urgent = {min = {cpus = 1}, min_share_timeout = "0s"}
        preemption.enabled = true
    """
    rig = Rig(policy(more=text), [2])
    old = rig.run()
    rig.advance(10 * 86400)
    young = rig.run()
    rig.scheduler.adopt(old, rig.now)  # as after a restart, or a change of its time limit
    rig.run(user="bob", queue="urgent")
    assert [order.victim for order in rig.preempted] == [young]
