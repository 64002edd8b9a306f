"""The simulator's public names, which `headway` exports."""

import math
import os
from collections.abc import Iterable

import msgspec
from msgspec.structs import asdict

from headway.model import config as configuration
from headway.model import limits
from headway.model.errors import Invalid
from headway.scheduling.checks import check_policy
from headway.simulation import driver, scenario
from headway.simulation.formats.files import read_trace
from headway.simulation.generator import generate_trace
from headway.simulation.results import Replay
from headway.simulation.trace import Trace, TraceJob

__all__ = ["TraceJob", "generate_trace", "read_trace", "simulate"]


def simulate(
    trace: Trace | None = None,
    jobs: Iterable[TraceJob] = (),
    *,
    policy: str | None = None,
    processors: int | None = None,
    config: str | os.PathLike[str] | None = None,
    order: driver.Order | None = None,
    estimates: bool = False,
) -> Replay:
    """Replay a trace together with `jobs` of your own. The result has `summary` and `jobs`.

    `config` is the path of a headway.toml. `order(job, now)` ranks the waiting jobs of each queue,
    lowest first, by their `id`, `user`, `submitted_at`, `cpus` and `time_limit`; the policy is
    then `easy` unless you give another. `estimates` adds to the summary how good the expected
    starts were.
    """
    trace = Trace() if trace is None else trace
    if not isinstance(trace, Trace):
        hint = "Make one with read_trace or generate_trace, and give your own as `jobs`."
        raise Invalid("The first argument must be a trace.", hint, "bad-trace")
    own = [_checked(job, place) for place, job in enumerate(jobs, 1)]
    written = None if config is None else read_config(config)
    nodes = {} if processors is not None else scenario.sized_nodes(written)
    size = trace.processors if processors is None else processors
    if order and not policy:
        policy = "easy"
    chosen = scenario.Scenario(
        label(policy, config),
        scenario.configured(written, policy),
        nodes or scenario.share_out(size, written),
    )
    return driver.replay(trace, chosen, order, own=own, estimates=estimates)


def label(policy: str | None, config: str | os.PathLike[str] | None) -> str:
    return policy or (os.fspath(config) if config else scenario.DEFAULT)


def read_config(path: str | os.PathLike[str]) -> configuration.Config:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            config = configuration.parse(file.read(limits.CONFIG_BYTES + 1))
        check_policy(config)
    except Invalid as error:
        raise Invalid(f"{os.fspath(path)}: {error.message}", error.hint, error.code) from None
    return config


def _checked(job: TraceJob, place: int) -> TraceJob:
    try:
        msgspec.convert(asdict(job), TraceJob)
    except (msgspec.ValidationError, TypeError) as error:
        raise Invalid(f"Job {place} is no sound TraceJob: {error}.", code="bad-trace") from None
    if not (driver.in_range(job) and job.cpus > 0 and job.memory >= 0 and 0 <= job.gpus < math.inf):
        hint = "Its runtime and cpus must be above 0, and its other numbers finite and 0 or more."
        raise Invalid(f"Job {place} has a number out of range.", hint, "bad-trace")
    return job
