"""The numeric cases of the five systems that Headway unites, through the real code."""

import pytest

from headway.model.errors import Invalid, Refused
from headway.model.jobs import ALL_CPUS, Attempt, Job, Shape, Slice
from headway.model.nodes import Load
from headway.scheduling.backfill.gaps import GapSearch
from headway.scheduling.queues import shares
from headway.scheduling.resources import amounts, layout
from headway.scheduling.resources.hosts import Booking
from tests.scheduling.rig import ONE_QUEUE, Rig, nodes_of, policy, start_of, vectors

POLICIES = {
    "fcfs": ("none", False),
    "easy_bf_depth1": ("easy", True),
    "easy_bf_depth0": ("unprotected", True),
    "conservative_bf": ("conservative", True),
    "conservative_bf_core_level": ("conservative", False),
}


def cases(kind):
    return pytest.mark.parametrize(("given", "expected"), vectors(kind))


def wrench(given):
    backfill, whole = POLICIES[given["policy"]]
    depth = {key: given[key] for key in given if key == "backfill_depth"}
    padding = f"{given.get('padding', 0)}s"
    text = policy(
        "fifo", backfill, whole_nodes=whole, host_selection="first-fit", padding=padding, **depth
    )
    rig, jobs = Rig(text, [given["cores"]] * given["nodes"]), []
    for each in given["jobs"]:
        rig.advance(each["submit"])
        jobs.append(
            rig.run(
                runs=each["runtime"],
                nodes=each["nodes"],
                cpus=each["cores"],
                time=each["requested"],
            )
        )
    return rig, jobs


def occupy(rig, name, cpus):
    job = Job(next(rig.ids), "other", Shape(cpus=cpus), 0, queue="other")
    job.attempts = (Attempt(1, (Slice(name, 1, cpus),), 0),)
    rig.scheduler.adopt(job, 0)


@cases("schedule")
def test_schedule(given, expected):
    rig, jobs = wrench(given)
    rig.advance()
    assert [start_of(job) for job in jobs] == expected


@cases("estimate")
def test_estimate(given, expected):
    rig, _ = wrench(given)
    rig.advance(given["now"])
    answers = []
    for nodes, cores, seconds in given["queries"]:
        try:
            answers.append(rig.forecast(rig.draft(nodes=nodes, cpus=cores, time=seconds)).start)
        except Refused:
            answers.append(None)
    assert answers == expected


@cases("earliest_start")
def test_earliest_start(given, expected):
    rig = Rig(policy(backfill="conservative"), [given["cores"]] * given["nodes"])
    state = rig.scheduler._current()
    for each in given["booked"]:
        slices = tuple(Slice(f"n{host + 1}", 1, each["cores"]) for host in each["hosts"])
        parts = state.inventory.parts(slices)[0]
        state.timeline.plan(Booking(each["start"], each["end"], slices, parts))
    nodes, cores, seconds = given["query"]
    request = state.pending.user_request("ann", rig.draft(nodes=nodes, cpus=cores).shape).compiled
    start, slices = GapSearch(state).earliest(request, seconds, given["now"])
    assert {"start": start, "hosts": [int(each.node[1:]) - 1 for each in slices]} == expected


@cases("host_selection")
def test_host_selection(given, expected):
    rig = Rig(
        policy(host_selection=given["algorithm"].replace("_", "-")), [10] * len(given["free"])
    )
    for name, free in zip(rig.nodes, given["free"], strict=True):
        if free < 10:
            occupy(rig, name, 10 - free)
    picks = []
    for nodes, cores in given["requests"]:
        job = rig.run(nodes=nodes, cpus=cores)
        rig.scheduler.withdraw(job, 0)
        picks.append(nodes_of(job) and [int(name[1:]) - 1 for name in nodes_of(job)])
    free = [rig.scheduler.free(name)["cpus"] for name in rig.nodes]
    assert {"picks": picks, "free_after": free} == expected


@cases("fair_share")
def test_fair_share(given, expected):
    text = ""
    for number, each in enumerate(given["members"]):
        text += f"[queues.q{number}]\nweight = {each['weight']}\nmin.cpus = {each['min']}\n"
        text += "" if each["max"] is None else f"max.cpus = {each['max']}\n"
    rig = Rig(text, [given["total"]])
    for number, each in enumerate(given["members"]):
        if each.get("active", True):
            rig.scheduler.enqueue(Job(number, "ann", Shape("main"), 0, queue=f"q{number}"), 0)
    key = "steady_share" if given["steady"] else "fair_share"
    assert [row[key]["cpus"] for row in rig.scheduler.queues(0)] == expected


@cases("fair_share_tree")
def test_fair_share_tree(given, expected):
    text = "".join(
        f'[queues."{name}"]\nweight = {weight}\n' for name, weight in given["weights"].items()
    )
    rig = Rig(text, [given["total"]])
    for name in given["active_leaves"]:
        rig.run(queue=name)
    key = "steady_share" if given["steady"] else "fair_share"
    found = {row["name"]: row[key]["cpus"] for row in rig.scheduler.queues(0)}
    assert {name: found[name] for name in expected} == expected


def served(members, key):
    return [each["name"] for each in sorted(members, key=lambda m: (key(m), m["start"], m["name"]))]


@cases("order_fair")
def test_order_fair(given, expected):
    def key(member):
        return shares.fair_key(member["usage"], member["demand"], member["min"], member["weight"])

    assert served(given["members"], key) == expected


@cases("order_drf")
def test_order_drf(given, expected):
    def key(member):
        usage, least, cluster = member["usage"][::-1], member["min"][::-1], given["cluster"][::-1]
        return shares.dominant_key(usage, least, cluster, member["weight"])

    assert served(given["members"], key) == expected


@cases("order_fifo")
def test_order_fifo(given, expected):
    rig, names = Rig(policy(more=ONE_QUEUE), [1]), {}
    for each in sorted(given["members"], key=lambda each: (each["start"], each["name"])):
        rig.now = each["start"]
        names[rig.submit(1, user=each["name"], priority=each["priority"]).id] = each["name"]
    rig.schedule()
    rig.advance()
    assert [names[job.id] for job in rig.started] == expected


def contest(settings, cpus):
    text = '[preemption]\nenabled = true\n[sharing]\norder = "fair"\n[queues.hog]\n[queues.poor]\n'
    return Rig(text + settings, [cpus])


@cases("starvation")
def test_starvation(given, expected):
    unit = 1024
    share, demand, usage = (given[key] // unit for key in ("share", "demand", "usage"))
    settings = f'{given["kind"]}_share_timeout = "{given["timeout"]}s"\n'
    if given["kind"] == "fair":
        settings += f"fair_share_threshold = {given['threshold']}\n"
    else:
        settings += f"min.cpus = {share}\n"
    rig = contest(settings, 2 * share)
    rig.run(queue="poor", tasks=usage)
    rig.run(queue="hog", tasks=100)
    rig.run(queue="poor", tasks=demand - usage)
    rig.advance(given["waited"])
    assert len(rig.preempted) * unit == expected


@cases("victims")
def test_victims(given, expected):
    usage, share, size = given["usage"], given["fair_share"], given["container"]
    assert usage == 2 * share or not expected
    rig = contest('fair_share_timeout = "0s"\nfair_share_threshold = 1\n', 2 * share)
    rig.run(queue="hog", cpus=size, tasks=usage // size)
    if marked := given["already_marked"]:
        rig.run(queue="poor", cpus=marked)
        assert len(rig.preempted) == marked // size
    before = len(rig.preempted)
    rig.run(queue="poor", cpus=1024, tasks=100)
    assert len(rig.preempted) - before == expected


@cases("locality")
def test_locality(given, expected):
    """Counted offers become seconds: one offer each second, and a delay for each threshold."""
    waits = [int(given["nodes"] * given[f"{level}_threshold"]) + 1 for level in ("node", "rack")]
    racks = '[nodes."n[1-2]"]\nattributes.rack = "a"\n'
    rig = Rig(policy(more=racks, node_delay=f"{waits[0]}s", rack_delay=f"{waits[1]}s"), [1, 1, 1])
    rig.run(on=("n1",))
    near, far = rig.run(prefer=("n1",)), rig.run(prefer=("n1",), time=99)
    rig.advance(100)
    assert (nodes_of(near), nodes_of(far)) == (["n2"], ["n3"])
    assert {"rack_from_offer": start_of(near), "any_from_offer": start_of(far)} == expected


def test_percentages_and_sizes_of_limits():
    names, cluster = ["cpus", "memory", "gpus"], [10, 16384, 4000]
    assert amounts.resolve({"memory": "25%", "cpus": "60%"}, names, cluster) == ((0, 6), (1, 4096))
    assert amounts.resolve({"gpus": 1.5, "memory": "1K"}, names, cluster) == ((1, 1024), (2, 1500))
    for bad in (
        {"cpus": -1},
        {"cpus": ""},
        {"cpus": 1.5},
        {"memory": 5},
        {"cpus": "101%"},
        {"x": 1},
    ):
        with pytest.raises(Invalid):
            amounts.resolve(bad, names, cluster)


@cases("layout")
def test_layout(given, expected):
    rig = Rig(policy(whole_nodes=True, host_selection="round-robin"), given["cpus"])
    if given["cursor"]:
        rig.end(rig.run(on=(f"n{given['cursor']}",)))
    for index in given["busy"]:
        occupy(rig, f"n{index + 1}", given["cpus"][index])
    procs = given["np"] or given["nn"] or 1
    request = {
        "procs": procs,
        "nodes": min(given["nn"] or procs, procs),
        "cpus": given["nt"] or ALL_CPUS,
    }
    if expected["state"] == "rejected":
        with pytest.raises(Refused, match="This job needs"):
            rig.run(**request)
        return
    job = rig.run(**request)
    assert bool(job.attempts) == (expected["state"] == "running")
    if job.attempts:
        slices = job.attempts[-1].slices
        ranks = [
            [int(s.node[1:]) - 1, cpus]
            for s in slices
            for cpus in layout.cpus_of_ranks(job.shape, s)
        ]
        assert ranks == expected["ranks"]


@cases("pe_allocation")
def test_pe_allocation(given, expected):
    rules = {
        "$pe_slots": {"nodes": 1},
        "$fill_up": {"spread": "fill"},
        "$round_robin": {"spread": "round-robin"},
    }
    rule = rules.get(given["rule"]) or {"procs_per_node": given["rule"]}
    least, most = given["slots"]
    rig = Rig(policy(host_selection="first-fit"), given["free"])
    try:
        job = rig.run(procs=least, max_procs=most if most > least else None, **rule)
    except (Invalid, Refused):
        assert expected is None
    else:
        procs = {each.node: each.procs for each in job.attempts[-1].slices}
        assert [procs.get(name, 0) for name in rig.nodes] == expected


@cases("consumable")
def test_consumable(given, expected):
    text = f"attributes.disk.consumable = true\n[nodes.n1]\nattributes.disk = {given['capacity']}\n"
    rig = Rig(text + f"scaling.disk = {given['scaling']}", [16])
    rig.run(use={"disk": given["booked"]})
    rig.scheduler.report_load("n1", Load({"disk": str(given["load"])}), 0)
    available = rig.scheduler.attributes("n1", 0)["disk"]
    job = rig.run(procs=given["slots"], use={"disk": given["request"]})
    assert {"available": available, "fits": bool(job.attempts)} == expected


@cases("load_alarm")
def test_load_alarm(given, expected):
    text = f"load.thresholds.np_load_avg = {given['threshold']}\n"
    rig = Rig(text + f"nodes.n1.scaling.np_load_avg = {given['scaling']}", [given["num_proc"]])
    rig.scheduler.report_load("n1", Load({"np_load_avg": 0}), 0)
    for each in given["recent"]:
        rig.run(procs=each["slots"])
        rig.advance(each["age"])
    rig.scheduler.report_load("n1", Load({"np_load_avg": given["np_load_avg"]}), rig.now)
    alarm = rig.scheduler.alarm("n1", rig.now)
    assert bool(alarm) == expected["alarm"]
    load = alarm or f" {rig.scheduler.attributes('n1', rig.now)['np_load_avg']},"
    assert f" {expected['load']}," in load
