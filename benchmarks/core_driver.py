"""What the benchmarks of the scheduling core share: jobs and a clock, with nothing around them."""

import heapq
import itertools

from headway.model import config
from headway.model.jobs import Attempt, Job
from headway.model.nodes import Node
from headway.scheduling.scheduler import Scheduler


class Driver:
    def __init__(self, text, hardware):
        self.now = 0.0
        self.scheduler = Scheduler(config.parse(text), self.now)
        self.ids = itertools.count(1)
        self.runtimes, self.ends = {}, []
        for number, each in enumerate(hardware):
            self.scheduler.set_node(Node(f"n{number}", each, number, reachable=True), self.now)

    def submit(self, user, shape, runtime):
        queue, shape = self.scheduler.admit(user, (), "", shape, self.now)
        job = Job(next(self.ids), user, shape, self.now, queue=queue)
        self.runtimes[job.id] = runtime
        self.scheduler.enqueue(job, self.now)
        return job

    def start(self, job, slices):
        job.attempts = (Attempt(1, slices, self.now),)
        heapq.heappush(self.ends, (self.now + self.runtimes.pop(job.id), job.id, job))
        return job

    def schedule(self):
        self.scheduler.schedule(self.now, self.start)
        while self.scheduler.wake_at == self.now:
            self.scheduler.schedule(self.now, self.start)

    def end_next(self):
        self.now, _, job = heapq.heappop(self.ends)
        job.attempts[-1].ended_at = self.now
        self.scheduler.release(job, self.now)
        return job
