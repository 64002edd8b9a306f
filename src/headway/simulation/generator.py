"""A made-up workload with the habits of real ones, to try policies without a trace.

A few users submit most jobs; each repeats a few kinds of job, in bursts and mostly by day; widths
are mostly powers of two; limits are round and far too long. It is a model of no particular site.
"""

import math
from itertools import accumulate
from random import Random
from typing import NamedTuple

from msgspec.structs import replace

from headway.model import limits
from headway.model.errors import Invalid
from headway.simulation.trace import MOST_JOBS, Trace, TraceJob

DEFAULT_PROCESSORS = 128
_USERS, _KINDS_EACH = 40, 4
_LOAD = 0.75  # the work that arrives, as a part of what the machine can do
_DAY = 86400
_ROUND_LIMITS = (600, 1800, 3600, 7200, 4 * 3600, 8 * 3600, 12 * 3600, _DAY, 2 * _DAY)


class _Kind(NamedTuple):
    user: str
    cpus: int
    usual: float  # seconds
    limit: int


def generate_trace(jobs: int, *, processors: int = DEFAULT_PROCESSORS, seed: int = 0) -> Trace:
    """The same arguments always give the same jobs."""
    if not (1 <= jobs <= MOST_JOBS and 1 <= processors <= limits.PROCESSES):
        message = (
            f"A generated trace has 1 to {MOST_JOBS:,} jobs on 1 to {limits.PROCESSES:,} "
            f"processors, not {jobs:,} on {processors:,}."
        )
        raise Invalid(message, code="out-of-range")
    random = Random(seed)
    users = [user for user in range(1, _USERS + 1) for _ in range(_KINDS_EACH)]
    kinds = [_kind(random, f"user{user:02}", processors) for user in users]
    popularity = list(accumulate(1 / user for user in users))
    made: list[TraceJob] = []
    clock = 0.0
    while len(made) < jobs:
        clock += random.expovariate(1)
        kind = random.choices(kinds, cum_weights=popularity)[0]
        for _ in range(min(1 + int(random.expovariate(0.5)), jobs - len(made))):
            clock += random.expovariate(20)
            fails = random.random() < 0.1
            runtime = random.uniform(1, 60) if fails else kind.usual * random.lognormvariate(0, 0.4)
            runtime = min(math.ceil(runtime), kind.limit)
            made.append(
                TraceJob(clock, runtime, kind.cpus, kind.limit, kind.user, str(len(made) + 1))
            )
    stretch = sum(job.cpus * job.runtime for job in made) / (_LOAD * processors * clock)
    made = [replace(job, submitted_at=_by_day(job.submitted_at * stretch)) for job in made]
    return Trace(made, processors, f"generated-{seed}")


def _kind(random: Random, user: str, processors: int) -> _Kind:
    width = 2 ** (math.log2(processors) * random.random() ** 1.5)
    cpus = round(width) if random.random() < 0.2 else 2 ** round(math.log2(width))
    usual = math.exp(random.uniform(math.log(60), math.log(8 * 3600)))
    cautious = usual * random.uniform(2, 10)
    limit = next((each for each in _ROUND_LIMITS if each >= cautious), _ROUND_LIMITS[-1])
    return _Kind(user, min(cpus, processors), usual, limit)


def _by_day(moment: float) -> int:
    """Bend time, so that arrivals crowd around noon and keep their order."""
    return round(moment + 0.6 * _DAY / math.tau * math.sin(math.tau * moment / _DAY))
