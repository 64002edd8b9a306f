"""Try a configuration's rule on a sample job, as `config check` does."""

from contextlib import closing

from headway.controller.rules import proposals
from headway.controller.rules.runner import RuleRunner
from headway.model.accounts import groups_of
from headway.model.config import Config
from headway.model.errors import Invalid, Refused
from headway.model.jobs import Shape
from headway.protocol.requests import Submission
from headway.scheduling.scheduler import Scheduler

_SAMPLE = Submission("sample", ("true",), Shape(time=3600.0))


def try_rule(config: Config, user: str) -> str:
    """What the rule does with the job. Raises Invalid if the rule is broken."""
    job = proposals.proposal(Scheduler(config, 0), _SAMPLE, user, groups_of(user), 1, None)
    with closing(RuleRunner()) as runner:
        verdict = runner.judge(config.rules, [job]).result()[job]
    lead = f"Given a job of {user}'s, with 1 CPU for an hour, the rule"
    try:
        proposals.changes_of(verdict)
    except Refused as error:
        if error.code == "rule-failed":
            raise Invalid(f"{config.rules.file}: {error.message}", code="bad-config") from None
        return f"{lead} refuses it: {error.message}"
    changes = ", ".join(f"{name} = {value!r}" for name, value in verdict.changes.items())
    said = f" It says: {verdict.note}" if verdict.note else ""
    return f"{lead} {f'sets {changes}' if changes else 'changes nothing'}.{said}"
