"""News of a job for a mailbox or a webhook: where it may go, and what it says."""

import json
import re
from urllib.parse import unquote, urlsplit

from headway.model import hostlist, limits
from headway.model.config import NotifyConfig
from headway.model.errors import Forbidden, Invalid
from headway.model.jobs import LIVE, Job
from headway.model.text import printable
from headway.model.units import format_duration, format_size
from headway.protocol.link import Letter

MOST_ADDRESSES = 10  # of one job
_TRIED_FOR = 4 * 3600  # seconds
_MAILBOX = r"mailto:(\w[\w.+=\'-]*(@[A-Za-z0-9][A-Za-z0-9.-]*)?)?"
_URL = r"https?://([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?([/?][!-~]*)?"


def check(config: NotifyConfig, addresses: tuple[str, ...]) -> None:
    if len(addresses) > MOST_ADDRESSES:
        raise Invalid(f"A job can notify at most {MOST_ADDRESSES} addresses.", code="out-of-range")
    for address in addresses:
        too_long = len(address) > limits.TEXT_LENGTH
        if too_long or not re.fullmatch(f"{_MAILBOX}|{_URL}", address, re.ASCII):
            message = f"{address.removeprefix('mailto:')[:60]!r} is no mail address and no URL."
            raise Invalid(message, "Write it like ann@example.org.", "bad-address")
        if not is_allowed(config, address):
            hint = "An operator can add it to webhooks under [notify] in headway.toml."
            message = f"This cluster does not call that webhook at {urlsplit(address).netloc}."
            raise Forbidden(message, hint, "webhook-forbidden")


def is_allowed(config: NotifyConfig, address: str) -> bool:
    if address.startswith("mailto:") or config.webhooks is None:
        return True
    path = unquote(unquote(urlsplit(address).path))
    if ".." in path or "\\" in path:  # a server would take it for another path
        return False
    return any(
        address == each or address.startswith(each.removesuffix("/") + "/")
        for each in config.webhooks
    )


def write(config: NotifyConfig, job: Job, address: str, event: str, now: float) -> Letter:
    facts = _facts(job, event, now)
    to = address
    if address.startswith("mailto:"):
        to = address.removeprefix("mailto:") or job.user
        to += f"@{config.domain}" if config.domain and "@" not in to else ""
    what = {
        "start": "has started",
        "requeue": "is to run again",
        "end": f"has ended as {job.state}",
    }.get(event) or f"has used {event.removeprefix('time-')}% of its time limit"
    lines = (f"{name + ':':13}{printable(text)}\n" for name, text in _lines(job, facts) if text)
    return Letter(
        to,
        printable(f"Job {job.label} ({job.name[:100]}) {what}"),
        "".join(lines),
        json.dumps(facts),
        now + _TRIED_FOR,
        "" if event == "start" else _log(job),
        config.sender,
        config.sendmail,
        config.smtp,
        config.starttls,
    )


def _facts(job: Job, event: str, now: float) -> dict[str, object]:
    facts: dict[str, object] = {
        "event": event,
        "id": job.id,
        "label": job.label,
        "name": job.name,
        "user": job.user,
        "state": job.state,
    }
    outcome = job.outcome if job.state not in LIVE else None
    if job.array:
        facts["tasks"] = {state: count for state, count in job.array.counts.items() if count}
    elif job.attempts:
        run = job.attempts[-1]
        outcome = outcome or run.outcome
        facts["nodes"] = [each.node for each in run.slices]
        facts["seconds"] = seconds = max(0.0, (run.ended_at or now) - run.started_at - run.paused)
        if run.ended_at is not None:
            booked = seconds * sum(each.cpus for each in run.slices)
            facts |= {"exit_code": run.exit_code, "peak_memory": run.peak_memory}
            facts["cpu_efficiency"] = run.cpu_seconds / booked if booked else None
            memory = max(each.memory for each in run.slices)
            facts["memory_efficiency"] = run.peak_memory / memory if memory else None
    return facts | {"message": outcome.message if outcome else ""}


def _lines(job: Job, facts: dict[str, object]) -> list[tuple[str, str]]:
    lines = [("Job", job.label), ("Name", job.name), ("State", job.state)]
    lines.append(("Cause", str(facts["message"])))
    if isinstance(tasks := facts.get("tasks"), dict):
        lines.append(("Tasks", ", ".join(f"{count:,} {state}" for state, count in tasks.items())))
    if facts.get("exit_code") is not None:
        lines.append(("Exit code", str(facts["exit_code"])))
    if isinstance(nodes := facts.get("nodes"), list):
        lines.append(("Nodes", hostlist.fold(nodes)))
    if isinstance(seconds := facts.get("seconds"), float) and facts["event"] != "start":
        limit = f" of {format_duration(job.shape.time)}" if job.shape.time else ""
        lines.append(("Run time", format_duration(seconds) + limit))
    if isinstance(part := facts.get("cpu_efficiency"), float):
        lines.append(("CPU", f"{part:.0%} of what it booked"))
    if isinstance(peak := facts.get("peak_memory"), int) and peak:
        part = facts["memory_efficiency"]
        of_booked = f", {part:.0%} of what it booked" if isinstance(part, float) else ""
        lines.append(("Peak memory", format_size(peak) + of_booked))
    return lines


def _log(job: Job) -> str:
    """The file that its first node has reported for errors, or else for output."""
    run = job.attempts[-1] if job.attempts else None
    files = dict(reversed((run.logs or {}).get(run.slices[0].node, ()))) if run else {}
    kind = "error" if run and run.exit_code and "error" in files else "output"
    path = files.get(kind, "")
    return path if path[:1] in ("", "/") else f"{job.program.directory.rstrip('/')}/{path}"
