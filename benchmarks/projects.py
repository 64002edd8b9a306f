"""What projects, budgets and service classes add to the core's cost for each job.

Usage: python benchmarks/projects.py

The same jobs of 1,000 users are replayed on the same nodes with and without them, in turns, and
each figure is the least CPU time of its turns.
"""

import random
import time

import rig

from headway.model import config
from headway.model.nodes import Hardware
from headway.simulation.driver import Driver
from headway.simulation.scenario import Scenario, configured
from headway.simulation.trace import Trace, TraceJob

USERS, PROJECTS, JOBS, NODES = 1000, 200, 6000, 100
TURNS = 2
CLASSES = """
[classes.high]
priority = 10
charge = 2
each_user = { max_running = 2 }
[classes.low]
priority = -10
charge = 0.5
max = { cpus = "50%" }
"""


def site(poor_hours):
    """Each project has a limit and a daily budget. Every tenth has only `poor_hours`."""
    text = ""
    for number in range(PROJECTS):
        members = [f"u{user}" for user in range(number, USERS, PROJECTS)]
        hours = 10**6 if number % 10 else poor_hours
        text += f"[projects.p{number}]\nmembers = {members}\nmax = {{ cpus = 512 }}\n"
        text += f'budget = {{ cpu_hours = {hours}, period = "day" }}\n'
    return text


def trace():
    """A little more work than the nodes can do, so that many jobs come to wait."""
    chance, jobs = random.Random(1), []
    for number in range(JOBS):
        limit = chance.choice([600, 3600, 14400])
        size = chance.uniform(0.05, 1) * limit, chance.choice([1, 1, 2, 4, 8, 16, 32]), limit
        service_class = chance.choices(["high", "normal", "low"], [1, 7, 2])[0]
        user = f"u{chance.randrange(USERS)}"
        jobs.append(TraceJob(7.0 * number, *size, user, str(number), service_class=service_class))
    return Trace(jobs)


def cost(text, jobs):
    nodes = {f"n{number}": Hardware(32) for number in range(NODES)}
    driver = Driver(jobs, Scenario("", configured(config.parse(text), None), nodes))
    began = time.process_time()
    while driver.run(512):
        pass
    seconds, balances = time.process_time() - began, driver.cluster.scheduler.budgets.balances
    assert len(driver.result().jobs) == JOBS, "some jobs did not run"
    assert all(each.spending.total[0] for each in balances.values()), "a project was not charged"
    return 1e6 * seconds / JOBS


def main():
    rig.heading()
    jobs = trace()
    cases = {
        "A job in the core: 1,000 users in 200 projects with budgets": site(10**6),
        "The same, with a tenth of the projects out of budget each day": site(130),
        "The same as the first, with three service classes too": site(10**6) + CLASSES,
    }
    turns = [[cost(text, jobs) for text in ("", *cases.values())] for _ in range(TURNS)]
    plain, *others = map(min, zip(*turns, strict=True))
    for work, each in zip(cases, others, strict=True):
        figures = f"{each:.0f} µs; without them {plain:.0f} µs: {each / plain:.2f}"
        rig.row(work, figures, "at most 1.5", each <= 1.5 * plain)


if __name__ == "__main__":
    main()
