"""Users and operators at random. Like the real client, they ask until they are answered."""

import msgspec

from headway.controller.context import Caller
from headway.model.jobs import Dependency, Need, Program, Rules, Shape, State
from headway.model.site.amendments import Edit
from headway.protocol import frames
from headway.protocol import requests as r
from headway.protocol.accounting import Amend

LICENCES = 2
GRANT = 90  # CPU-seconds, until an operator adds to it
CHARGES = {"normal": 1, "high": 2, "low": 0.5}
HIGH_CPUS, HIGH_JOBS_EACH = 3, 2


def configuration(rng, lease):
    return f"""
        [cluster]
        node_timeout = "5s"
        lease = "{lease}s"
        client_lease = "6s"
        [scheduler]
        order = "{rng.choice(("predictive", "fifo"))}"
        backfill = "{rng.choice(("none", "easy", "easy", "conservative"))}"
        host_selection = "{rng.choice(("best-fit", "round-robin"))}"
        [preemption]
        enabled = {rng.choice(("true", "true", "false"))}
        mode = "{rng.choice(("requeue", "suspend"))}"
        grace = "1s"
        fair_share_timeout = "1s"
        fair_share_threshold = 1.0
        [partitions.main]
        default = true
        [partitions.also]
        [queues.urgent]
        min = {{ cpus = 2 }}
        min_share_timeout = "1s"
        [attributes.licence]
        consumable = true
        total = {LICENCES}
        [classes.high]
        priority = 10
        preempts = ["low"]
        charge = {CHARGES["high"]}
        max = {{ cpus = {HIGH_CPUS} }}
        each_user = {{ max_running = {HIGH_JOBS_EACH} }}
        [classes.low]
        priority = -10
        charge = {CHARGES["low"]}
        [projects.lab]
        members = ["ann"]
        [projects.grant]
        parent = "lab"
        members = ["ann", "bob"]
        budget = {{ cpu_hours = {GRANT / 3600}, period = "once" }}
        [projects.other]
        members = ["bob"]
        [users.bob]
        project = "other"
    """


class Users:
    def __init__(self, world):
        self._world, self._rng, self._time = world, world.rng, world.time
        self._count = 0
        self.unanswered = {}
        self.requeued = set()  # jobs and arrays for which that was ever asked
        self._deeds = {
            self._submit: 14,
            self._submit_array: 5,
            self._submit_parallel: 6,
            self._hog_and_claim: 1.5,
            self._submit_too_large: 0.5,
            self._start_step: 3,
            self._cancel: 3,
            self._hold_or_release: 3,
            self._suspend_or_resume: 4,
            self._requeue: 3,
            self._update: 3,
            self._reserve: 1,
            self._configure: 3,
            self._change_node: 1.5,
            self._stop_controller: 0.5,
        }

    def act(self):
        self._count += 1
        self._rng.choices(list(self._deeds), list(self._deeds.values()))[0]()

    # Asking

    def ask(self, request, user="root", then=lambda: None):
        self._count += 1
        header = {"version": frames.VERSION, "seq": 1, "id": f"r{self._count}", "request": request}
        self.unanswered[header["id"]] = (request, then)
        self._send(header, msgspec.json.encode(header), user)

    def _send(self, header, encoded, user):
        world, key = self._world, header["id"]
        if key not in self.unanswered:
            return
        self._time.note(user, "asks", key, header["request"])

        def on_reply(text, _):
            reply = msgspec.json.decode(text)
            self._time.note(user, "hears", key, reply)
            if reply.get("error", {}).get("code") == "store-failed":
                return
            world.judge.answered(f"{user}/{key}", header["request"], reply)
            if key in self.unanswered and not world.happens(
                "reply lost", 4 * world.weather.dropping
            ):
                self.unanswered.pop(key)[1]()

        world.controller.ask(Caller(user), encoded, on_reply)
        self._time.after(self._rng.uniform(0.2, 2), self._send, header, encoded, user)

    # Jobs

    def _command(self, seconds):
        rng = self._rng
        numbers = (
            seconds,
            rng.choice((0, 0, 0, 3)),
            rng.choice((0, 1, 2)),
            int(rng.random() < 0.3),
        )
        return tuple(map(str, numbers))

    def _submit(self, seconds=None, runs="per-process", array="", **shape):
        rng, known = self._rng, self._world.judge.jobs
        shape.setdefault("cpus", rng.choice((1, 1, 2)))
        shape.setdefault("time", rng.choice((None, None, 3, 30)))
        if rng.random() < 0.15:
            shape["needs"] = (Need("licence", 1, "job"),)
        # By the count, so that the draws stay as they are.
        deadline = self._world.controller.clocks.wall() + 45 if self._count % 11 == 3 else None
        if self._count % 3 == 0:
            shape["needs"] = (*shape.get("needs", ()), Need("memory", 1 + self._count % 4))
        if self._count % 7 == 2:
            shape["min_time"] = 2
        if self._count % 5 == 1:
            shape["partition"] = "main,also"
        shape["service_class"] = ("", "high", "low")[self._count % 3]
        if shape["time"] or (array and self._count % 2):
            shape |= {"project": "grant", "time": shape["time"] or 5}
        rules = Rules(
            retries=rng.choice((0, 0, 1)),
            grow_time=1 + self._count % 2,
            rerun=rng.random() < 0.85,
            outlives_nodes=runs == "once" and self._count % 3 == 0,
            attached=not array and rng.random() < 0.05,
        )
        notify = "tell" if self._count % 4 == 0 else ""
        job = r.Submission(
            f"job{self._count}",
            self._command(seconds or rng.choice((0.05, 1, 5, 12, 25))),
            Shape(**shape),
            Program(runs=runs, grace=2, fail_together=rng.random() < 0.8, notify=notify),
            rules,
            queue=rng.choice(("", "", "urgent")),
            array=array,
            after=self._dependencies(array) if known and rng.random() < 0.25 else (),
            deadline=deadline,
            held=rng.random() < 0.05,
            begin=self._world.controller.clocks.wall() + 3 if rng.random() < 0.05 else None,
        )
        self.ask(r.Submit((job,)), rng.choice(("ann", "bob")))

    def submit_long(self):
        self._submit(16, cpus=1, time=None)

    def _dependencies(self, array):
        other = self._pick(lambda job: job.array_id is None)
        kinds = ["ok", "any", "failed", "started"]
        if other.array and array:
            kinds += ["same-index"] * 4
        index = self._rng.choice((None, 1, 2)) if other.array else None
        kind = self._rng.choice(kinds)
        return (Dependency(kind, other.id, None if kind == "same-index" else index),)

    def _submit_array(self):
        rng = self._rng
        seconds, last = rng.choice(((0.02, 8), (0.02, 14), (0.3, 5), (4, 3)))
        self._submit(seconds, array=f"1-{last}" + rng.choice(("", "", "", "%2")), cpus=1)

    def _submit_parallel(self):
        count = self._rng.randint(2, len(self._world.machines))
        runs = self._rng.choice(("per-process", "per-process", "once", "nothing"))
        limit = {"time": 8} if runs == "nothing" else {}
        if self._count % 5 == 0:
            rest = Shape(cpus=1, nodes=count - 1, procs=count - 1)
            self._submit(runs=runs, parts=(Shape(cpus=2), rest), **limit)
            self._time.after(2, self._shrink, 1)
            return
        self._submit(runs=runs, nodes=count, procs=count, contiguous=self._count % 5 == 2, **limit)
        for delay in (1, 3, 6) if runs != "per-process" and self._count % 3 else ():
            self._time.after(delay, self._shrink, count - 1)

    def _shrink(self, count):
        for job in list(self._world.judge.jobs.values()):
            if job.state is State.RUNNING and not job.array and len(job.attempts[-1].live) > count:
                self.ask(r.Update(r.Selector((job.label,)), r.Changes(nodes=count)))

    def _hog_and_claim(self):
        for delay, user, queue, tasks in ((0, "ann", "", "1-8"), (1, "bob", "urgent", "1-2")):
            name, command = f"job{self._count}{user}", self._command(6)
            job = r.Submission(name, command, program=Program(grace=2), queue=queue, array=tasks)
            self._time.after(delay, self.ask, r.Submit((job,)), user)

    def _submit_too_large(self):
        self._submit(cpus=64)

    def _pick(self, suits=lambda job: job.ended_at is None):
        jobs = list(self._world.judge.jobs.values())
        return self._rng.choice([job for job in jobs if suits(job)] or jobs or [None])

    def _select(self, *suits):
        job = self._pick(*suits)
        label = job.label if job else "1"
        if job and job.array:
            label += self._rng.choice(("", "", "_2", "_[2-4]"))
        return r.Selector((label,))

    def _start_step(self):
        if job := self._pick(lambda job: job.state is State.RUNNING and not job.array):
            count = self._rng.randint(1, job.shape.procs)
            shape, command = Shape(cpus=1, procs=count, nodes=count), self._command(2)
            self.ask(
                r.StartStep(job.label, "step", command, shape, Program(), patience=2), job.user
            )
            if self._count % 2:
                change = r.Update(r.Selector((job.label,)), r.Changes(time=1), step=1)
                self._time.after(0.5, self.ask, change)

    def _cancel(self):
        self.ask(r.Cancel(self._select()))

    def _hold_or_release(self):
        if self._rng.random() < 0.6:
            select = self._select(lambda job: job.state is State.PENDING)
            self.ask(r.Hold(select, lock=self._count % 3 == 0 or None))
        else:
            self.ask(r.Release(self._select(lambda job: job.held)))

    def _suspend_or_resume(self):
        if self._rng.random() < 0.6:
            self.ask(r.Suspend(self._select(lambda job: job.state is State.RUNNING)))
        else:
            self.ask(r.Resume(self._select(lambda job: job.state is State.SUSPENDED)))

    def _requeue(self):
        select = self._select(lambda job: job.state is not State.PENDING)
        self.requeued.add(int(select.ids[0].partition("_")[0]))
        self.ask(r.Requeue(select, self._rng.choice((0, 0, 1)), self._rng.random() < 0.2))

    def is_requeueing(self, job):
        """Whether a request is under way that could revive the job in the turn in which it ends."""
        requeues = (each for each, _ in self.unanswered.values() if isinstance(each, r.Requeue))
        named = {int(each.select.ids[0].partition("_")[0]) for each in requeues}
        return (job.array_id or job.id) in named

    def _update(self):
        choices = ({"time": 20}, {"priority": 5}, {"cpus": 2}, {"cap": 1}, {"queue": "urgent"})
        changes = self._rng.choice((*choices, {"rerun": False}, {"after": ()}))
        self.ask(r.Update(self._select(), r.Changes(**changes)))

    # The cluster

    def _reserve(self):
        self.ask(r.Reserve(1, seconds=4, leased=self._rng.random() < 0.5))

    def _configure(self):
        """In quick succession, now and then, as by someone who undoes a mistake."""
        self.ask(r.ApplyConfig(configuration(self._rng, self._rng.choice(self._world.leases))))
        if self._rng.random() < 0.4:
            self._time.after(self._rng.uniform(0, 2), self._configure)

    def _change_node(self):
        machine = self._rng.choice(list(self._world.machines.values()))
        action, names = self._rng.choice(("drain", "down", "down")), (machine.name,)
        force = action == "down" and not machine.is_on and not machine.stays_off
        machine.stays_off |= force

        def put_back():
            if force:
                machine.stays_off = False
                machine.power_on()
            self._time.after(self._rng.uniform(0, 5), self.ask, r.ChangeNodes(names, "resume"))

        self.ask(r.ChangeNodes(names, action, force=force), then=put_back)

    def _stop_controller(self):
        header = {"version": frames.VERSION, "seq": 1, "request": r.Stop()}
        self._world.seen["planned stop"] += 1
        self._world.controller.ask(Caller("root"), msgspec.json.encode(header), lambda *_: None)

    def add_to_grant(self):
        path = ("projects", "grant", "budget", "cpu_hours")
        self.ask(Amend((Edit("set", path, 1000),)))

    def release_everything(self):
        self.ask(r.Release(r.Selector()))
        self.ask(r.Resume(r.Selector()))
