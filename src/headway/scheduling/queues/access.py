"""Which queue a job goes to, and who may use it."""

import re
from collections.abc import Sequence

from headway.model.errors import Forbidden, Invalid, Refused, did_you_mean
from headway.model.policy import PlacementRule, Policy
from headway.scheduling.queues.queue import is_parent
from headway.scheduling.site.terms import is_listed

_PART = r"[^\s.\x00-\x1f\x7f]{1,128}"


def check_name(name: str) -> None:
    if not re.fullmatch(rf"{_PART}(\.{_PART}){{0,15}}", name):
        hint = "Write it like physics or physics.theory, without spaces."
        raise Invalid(f"{name[:60]!r} cannot be the name of a queue.", hint, "bad-queue")


def part(name: str) -> str:
    return re.sub(r"\s", "_", name.replace(".", "_dot_"))


def _lineage(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]


def is_configured(policy: Policy, name: str) -> bool:
    return name in policy.queues or is_parent(policy, name)


def place(policy: Policy, user: str, groups: Sequence[str], asked: str) -> str:
    """The leaf for this user's job. The first of `groups` is the primary one."""
    if not is_configured(policy, asked):
        asked = asked.removeprefix("root.")
    if asked:
        check_name(asked)
    name = (
        _by_rules(policy, user, groups, asked)
        if policy.sharing.placement
        else _plainly(policy, user, asked)
    )
    if is_parent(policy, name):
        hint = f"Choose one of the queues in it, such as {_example(policy, name)}."
        raise Refused(f"The queue {name} holds other queues, not jobs.", hint, "parent-queue")
    for above in _lineage(name)[:-1]:
        if not is_parent(policy, above):
            raise _unknown(policy, name)
    lists = [policy.queues[each].submit for each in _lineage(name) if each in policy.queues]
    given = [each for each in (policy.sharing.submit, *lists) if each is not None]
    allowed = not given or any(is_listed(each, user, groups) for each in given)
    if not (allowed or may_administer(policy, user, groups, name)):
        hint = "Choose another with --queue, or ask an operator for access."
        raise Forbidden(f"{user} may not submit to the queue {name}.", hint, "queue-forbidden")
    return name


def _plainly(policy: Policy, user: str, asked: str) -> str:
    own, name = part(user), asked or part(user)
    if name in policy.queues and policy.queues[name].parent:
        return f"{name}.{own}"
    above, _, last = name.rpartition(".")
    nested = above in policy.queues and policy.queues[above].parent
    if is_configured(policy, name) or (last == own and (nested or not above)):
        return name
    raise _unknown(policy, name)


def _by_rules(policy: Policy, user: str, groups: Sequence[str], asked: str) -> str:
    for rule in policy.sharing.placement:
        if rule.rule == "reject":
            break
        name = _named_by(policy, rule, user, groups, asked)
        if name and rule.nested:
            name = f"{name}.{part(user)}" if is_parent(policy, name) else ""
        if name and (rule.create or is_configured(policy, name)):
            return name
    if asked and not is_configured(policy, asked):
        raise _unknown(policy, asked)
    hint = "Name a queue with --queue; `headway queues` lists them."
    raise Refused(f"No placement rule gives {user} a queue.", hint, "no-queue")


def _named_by(
    policy: Policy, rule: PlacementRule, user: str, groups: Sequence[str], asked: str
) -> str:
    if rule.rule == "secondary-group":
        return next((g for g in map(part, groups[1:]) if is_configured(policy, g)), "")
    return {
        "specified": "" if asked == "default" else asked,
        "user": part(user),
        "primary-group": part(groups[0]) if groups else "",
        "default": rule.queue,
    }[rule.rule]


def _example(policy: Policy, name: str) -> str:
    return next((each for each in policy.queues if each.startswith(name + ".")), f"{name}.NAME")


def _unknown(policy: Policy, name: str) -> Refused:
    hint = did_you_mean(name, list(policy.queues)) or "Leave out --queue to use your own."
    return Refused(f"There is no queue {name!r}.", hint, "unknown-queue")


def may_administer(policy: Policy, user: str, groups: Sequence[str], queue: str) -> bool:
    lists = [policy.queues[name].admins for name in _lineage(queue) if name in policy.queues]
    return any(is_listed(each, user, groups) for each in (policy.sharing.admins, *lists))


def open_to(policy: Policy, user: str, groups: Sequence[str]) -> list[str]:
    """The configured queues that a job of this user's goes to if it names them."""

    def takes(name: str) -> bool:
        try:
            return place(policy, user, groups, name) == name
        except Refused:
            return False

    return list(filter(takes, policy.queues))
