"""Seeded workloads that mix every feature. A change here changes the recorded decisions."""

import random
from collections import Counter

from headway.model.errors import HeadwayError
from headway.model.jobs import ALL_CPUS, Need, State
from headway.model.nodes import Card, CardUse, Hardware, Load, Reservation
from tests.scheduling.rig import GIB, Rig, policy

SITE = """
attributes.licence = {consumable = true, total = 3}
attributes.disk.consumable = true
nodes."n[1-2]".attributes = {disk = 4, rack = "a", features = "fast,new"}
partitions.back.nodes = "n[3-4]"
users.cy = {max_running = 3, max = {cpus = 10}}
queues.lab = {parent = true, weight = 2, order = "%s"}
queues.small = {min = {cpus = 4}, max = {cpus = 12}, order = "%s"}
preemption = {enabled = %s, grace = "2s", min_share_timeout = "3s", fair_share_timeout = "9s"}
"""


def random_policy(chance):
    between = ["drf", "fair", "fifo", "usage"]
    site = SITE % (
        chance.choice(between),
        chance.choice(["fifo", "fair", "predictive"]),
        chance.choice(["true", "false"]),
    )
    return policy(
        chance.choice(["fifo", "predictive"]),
        chance.choice(["none", "easy", "easy", "conservative", "conservative"]),
        site + f'sharing.order = "{chance.choice(between)}"\n',
        host_selection=chance.choice(["best-fit", "first-fit", "round-robin", "least-loaded"]),
        whole_nodes=chance.random() < 0.1,
        patience=chance.choice(["20s", "1d"]),
        **({"backfill_depth": chance.choice([0, 2, 5])} if chance.random() < 0.2 else {}),
    )


def random_request(chance):
    request = chance.choice([
        {}, {}, {"cpus": chance.randint(1, 8)}, {"procs": chance.randint(2, 20)},
        {"nodes": chance.randint(1, 4), "procs": chance.randint(4, 7)},
        {"nodes": 2, "cpus": ALL_CPUS}, {"exclusive": True}, {"procs": 4, "procs_per_node": 2},
        {"procs": 2, "max_procs": 9, "spread": chance.choice(["pack", "fill", "round-robin"])},
        {"nodes": 1, "max_nodes": 3}, {"procs": 3, "include": ("n2",)}, {"prefer": ("n1",)},
        {"partition": "back"}, {"require": ("features=fast",)}, {"exclude": ("n1", "n3")},
    ])  # fmt: skip
    per = chance.choice(["cpu", "process", "node", "job"])
    needs = chance.choice([
        (), (), (), (Need("memory", chance.randint(1, 6) * GIB, per),),
        (Need("gpus", chance.choice([250, 500, 1000, 2000]), per),),
        (Need("licence", 1, per),), (Need("disk", 2, per),),
    ])  # fmt: skip
    return request | {
        "needs": needs,
        "time": chance.choice([None, 5, 10, 40]),
        "user": chance.choice(["ann", "bob", "cy"]),
        "queue": chance.choice(["", "", "lab", "small"]),
        "priority": chance.choice([0, 0, 0, 1]),
    }


class Watched(Rig):
    def begin(self, job, slices):
        shape = job.shape
        procs, names = sum(each.procs for each in slices), [each.node for each in slices]
        assert shape.procs <= procs <= max(shape.max_procs or 0, shape.max_nodes or 0, shape.procs)
        assert len(set(names)) == len(names) and all(each.procs for each in slices)
        assert not shape.nodes or shape.nodes <= len(names) <= (shape.max_nodes or shape.nodes)
        assert set(shape.include) <= set(names) and not set(shape.exclude) & set(names)
        assert all(self.nodes[name].takes_jobs for name in names)
        for window in self.windows:
            if set(window.nodes) & set(names) and self.now < window.ends_at:
                assert shape.time and self.now + shape.time <= window.starts_at
        started = super().begin(job, slices)
        held = Counter()
        for each in self.running.values():
            held["jobs of", each.user] += 1
            for part in each.attempts[-1].slices:
                held.update({("cpus", part.node): part.cpus, ("memory", part.node): part.memory})
                held.update({("of", each.user): part.cpus, ("in", each.queue): part.cpus})
                held.update({("card", part.node, card): amount for card, amount in part.gpus})
                held.update({(n, part.node * (n == "disk")): amount for n, amount in part.consumed})
        for name in names:
            hardware = self.nodes[name].hardware
            assert held["cpus", name] <= hardware.cpus and held["memory", name] <= hardware.memory
            assert held["disk", name] <= 4 * (name in ("n1", "n2"))
            assert all(
                held["card", name, card] <= 1000 * (card < len(hardware.gpus)) for card in range(3)
            )
        assert held["licence", ""] <= 3 and held["in", "small"] <= 12
        assert held["jobs of", "cy"] <= 3 and held["of", "cy"] <= 10
        return started


def play(seed, asking=False):
    chance, cards = random.Random(seed), (Card("a100"),) * 2
    sizes = [
        Hardware(4, 8 * GIB),
        Hardware(8, 16 * GIB, cards),
        Hardware(4, 8 * GIB, cards),
        Hardware(8, 8 * GIB),
    ]
    rig, jobs = Watched(random_policy(chance), sizes), []
    rig.windows = []
    for step in range(70):
        action, name = chance.random(), chance.choice(list(rig.nodes))
        waiting = [
            job for job in jobs if job.state is State.PENDING and rig.tasks_left.get(job.id, 1)
        ]
        if action < 0.75:
            try:
                jobs.append(
                    rig.submit(
                        chance.randint(1, 30),
                        chance.choice([None, None, None, 4]),
                        **random_request(chance),
                    )
                )
            except HeadwayError as error:
                assert error.code in ("never-fits", "over-limit"), error
        elif action < 0.80 and waiting:
            jobs.remove(job := chance.choice(waiting))
            rig.scheduler.withdraw(job, rig.now)
        elif action < 0.86:
            rig.change_node(name, reachable=chance.random() < 0.6)
        elif action < 0.88:
            text = random_policy(chance).replace("whole_nodes = true", "whole_nodes = false")
            rig.configure(text)
        elif action < 0.91:
            start = rig.now + chance.randint(1, 30)
            rig.windows.append(Reservation(step, "root", (name,), start, start + 10))
            rig.scheduler.set_reservation(rig.windows[-1], rig.now)
        elif action < 0.95:
            use = (CardUse(foreign=chance.random() < 0.5),)
            rig.scheduler.report_load(
                name, Load({"np_load_avg": chance.random()}, cards=use), rig.now
            )
        rig.schedule()
        if asking and step % 7 == 0:
            for job in waiting[-1:]:
                if job in jobs and job.state is State.PENDING and rig.tasks_left.get(job.id, 1):
                    forecast = rig.forecast(job)
                    assert forecast.causes or forecast.start == rig.now
                    assert forecast.start is None or forecast.start >= rig.now
                    assert rig.scheduler.reason(job)
            rig.scheduler.bookings()
            rig.scheduler.queues(rig.now)
        rig.advance(rig.now + chance.choice([0, 0, 1, 4]))
    for name in rig.nodes:
        rig.change_node(name, reachable=True)
        rig.scheduler.report_load(name, None, rig.now)
    rig.schedule()
    rig.advance()
    return rig, jobs


def decisions(rig):
    return [
        (job.id, [(each.started_at, each.slices) for each in job.attempts]) for job in rig.started
    ]


def busy_site(text, seed, nodes, jobs):
    """Several users keep a cluster full for hours, with jobs that end well within their limits."""
    chance, cards = random.Random(seed), (Card("a100"),) * 2
    sizes = [Hardware(8, 32 * GIB), Hardware(16, 64 * GIB), Hardware(8, 32 * GIB, cards)]
    rig = Rig(text, [sizes[number % 3] for number in range(nodes)], checked=False)
    for name in rig.nodes:
        rig.scheduler.report_load(name, Load({"np_load_avg": chance.random()}), 0)
    for _ in range(jobs):
        user, limit = chance.randrange(6), chance.choice([None, 300, 600, 3600, 3600])
        request = chance.choice([
            {}, {"cpus": chance.randint(2, 8)}, {"procs": chance.randint(2, 4 * nodes)},
            {"nodes": chance.randint(2, nodes // 2), "cpus": 8}, {"exclusive": True},
            {"cpus": 2, "use": {"memory": chance.randint(1, 30) * GIB}}, {"use": {"gpus": 1000}},
        ])  # fmt: skip
        rig.run(
            runs=chance.randint(1, 100) * (user + 1),
            tasks=chance.choice([None] * 9 + [12]),
            user=f"u{user}",
            queue=["lab", "lab", "small", "small", "", ""][user] if "queues.lab" in text else "",
            priority=chance.choice([0] * 19 + [1]),
            time=limit,
            **request,
        )
        rig.advance(rig.now + chance.choice([0, 0, 2, 10, 60]))
    rig.advance()
    return rig
