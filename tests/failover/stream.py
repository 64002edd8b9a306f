"""A stream of submissions, and the check that each of them ran exactly once."""

import threading
import time
from collections import Counter

import headway
from tests.harness import eventually, until


class Stream(threading.Thread):
    """Submits jobs that each write their id once, for as long as it is left to."""

    def __init__(self, site):
        super().__init__(daemon=True)
        self.site, self.ids, self.times, self.errors = site, [], [], []
        self.enough = threading.Event()
        self.start()

    def run(self):
        command = ["sh", "-c", "echo $HEADWAY_JOB_ID >> ran"]
        with headway.connect(self.site.home.path) as api:
            while not self.enough.wait(0.1):
                try:
                    self.ids.append(api.submit(command, chdir=self.site.dir, output="/dev/null").id)
                    self.times.append(time.monotonic())
                except headway.HeadwayError as error:
                    self.errors.append(error)

    def stop(self):
        self.enough.set()
        self.join()

    def go_on(self, count=5):
        goal = len(self.ids) + count
        until(lambda: len(self.ids) >= goal or self.errors)


def check_each_ran_once(site, streams, others=()):
    for stream in streams:
        stream.stop()
        assert stream.errors == []
    acknowledged = Counter(number for stream in streams for number in stream.ids)
    eventually(lambda: list(site.wire.pages()), [])
    known = list(site.wire.pages(ended_since=0))
    assert {(job["state"], job["attempt"]) for job in known} == {("completed", 1)}
    assert Counter(job["id"] for job in known) == acknowledged + Counter(j.id for j in others)
    assert Counter(map(int, site.read("ran").split())) == acknowledged
