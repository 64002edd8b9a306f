"""`qalter`."""

from __future__ import annotations

import os

from headway.client import payloads
from headway.compat.entry import connect
from headway.compat.gridengine import jobs, labels
from headway.compat.gridengine.command import BadOption, GridEngineTable, account, complain
from headway.compat.gridengine.requests import submit_options, targets
from headway.compat.gridengine.requests.request import Request, merged
from headway.compat.gridengine.requests.submission import Submission
from headway.compat.gridengine.site import Site
from headway.compat.options import Given, honoured, refused
from headway.model.text import printable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

__all__ = ["TABLE", "complain", "main"]

# For each option: what a message calls it, and the fields of a native change that it bears on.
_SHAPE = "shape program.limits program.warn"
_CHANGES = {
    "a": ("start time", "begin"),
    "A": ("account", ""),
    **dict.fromkeys(("ac", "dc", "sc"), ("context", "")),
    "ar": ("advance reservation", "shape"),
    **dict.fromkeys(("cwd", "wd"), ("working directory", "program.directory")),
    "e": ("stderr path list", "program.error"),
    "hold_jid": ("job id hold list", "after"),
    "i": ("stdin path list", "program.input"),
    "j": ("merge stderr", "program.error"),
    "l": ("hard resource list", _SHAPE),
    "soft l": ("soft resource list", "shape"),
    "m": ("mail options", "program.notify_to program.notify_on"),
    "M": ("mail list", "program.notify_to program.notify_on"),
    "masterq": ("master hard queue list", "shape"),
    "N": ("job name", "name"),
    "o": ("stdout path list", "program.output"),
    "p": ("priority", "priority"),
    "P": ("project", "queue"),
    "pe": ("slot range", "shape"),
    "q": ("hard queue list", "shape"),
    "soft q": ("soft queue list", "shape"),
    "r": ("restart", "rerun"),
    "tc": ("task concurrency", "cap"),
}
_KEPT = ("A", "M", "m", "P", "o", "e", "i", "j", "r", "l", "soft l", "q", "soft q", "masterq", "pe")
_DEFAULTS: dict[str, object] = {
    "error": "",
    "notify_to": [],
    "notify_on": [],
    "limits": [],
    "warn": None,
}
_OF_QSUB = [*submit_options.COMMON, *submit_options.BATCH]
TABLE = GridEngineTable(
    "qalter",
    "[OPTION...] JOB[.TASKS],...",
    [
        *(each for each in _OF_QSUB if each.key in (*_CHANGES, "hard", "soft")),
        honoured("-h", "u|o|s|U|n", "Hold it (u), with a lock (o, s), or release it."),
        honoured("-tc", "N", "How many of an array's tasks run at once."),
        honoured("-u", "USER,...", "These users' jobs; all of them if none is named."),
        honoured("-w", "v|p", "Say why it waits, and change nothing."),
        *(
            refused(each.names[0], each.takes, "Submit the job afresh.")
            for each in _OF_QSUB
            if each.key not in (*_CHANGES, "hard", "soft", "h", "w")
        ),
    ],
)


class Altered(Request):
    """A job as if it had been submitted with the new options in place of the old."""

    def __init__(self, job: jobs.Job, new: Given) -> None:
        facts = job.facts
        old = [(key, facts[key]) for key in _KEPT if facts.get(key) and key not in new]
        old += [("N", jobs.word(job.name))] * ("N" not in new)
        old += [("wd", job.record["program"]["directory"]), ("sc", facts.get("context", ""))]
        self.table, self.interactive, self.script, self.words = TABLE, False, None, ["true"]
        self.here, self.account = payloads.working_directory(), account(os.getuid())
        self.given = Given([pair for pair in old if pair[1]] + new.pairs)
        self.tasks = job.indices[0] if job.is_array else None


def main(argv: list[str]) -> int:
    given = TABLE.parse(argv)
    new = merged([Given(pair for pair in given.pairs if pair[0] not in ("h", "u", "w"))])
    if not (new.pairs or given.last_of("h", "w")):
        raise BadOption("no job attribute modification requested")
    connection, code = connect("qalter"), 0
    named = targets.written(Given(given.pairs, given.operands), given.operands)
    for target in targets.resolve(connection, given, named):
        lines, failed = (
            ([target], True)
            if isinstance(target, str)
            else _alter(Site(connection), given, new, target)
        )
        print("\n".join(map(printable, lines)))
        code |= failed
    return code


def _alter(site: Site, given: Given, new: Given, target: targets.Target) -> tuple[list[str], bool]:
    """What to say, and whether it has failed."""
    job, connection = target.job, site.connection
    if "w" in given:
        causes = connection.ask("why", job=target.reference)["causes"]
        verdict = "no suitable queues" if causes else "found suitable queue(s)"
        return [*(each["message"] for each in causes), f"verification: {verdict}"], bool(causes)
    requests = [("update", {"changes": _changes(site, job, new)})] if new.pairs else []
    said = list(dict.fromkeys(_CHANGES[key][0] for key, _ in new.pairs))
    if "h" in given:
        if not (kinds := set(given["h"])) or kinds - set("uosUOSn"):
            raise BadOption(f'invalid option argument "-h {given["h"][:40]}"')
        how: dict[str, Any] = {"lock": True if kinds & set("os") else None, "running": True}
        requests.append(("hold", how) if kinds & set("uos") else ("release", {}))
        said.append("hold")
    for op, fields in requests:
        for error in targets.act(connection, op, [target.reference], **fields)[0].values():
            return [targets.refusal(target, error)], True
    return [f"modified {what} of job {job.id}" for what in said], False


def _changes(site: Site, job: jobs.Job, new: Given) -> dict[str, Any]:
    submission = Submission(Altered(job, new), site)
    wanted: dict[str, Any] = {**submission.job, "rerun": submission.job["rules"]["rerun"]}
    wanted["cap"] = int(wanted["array"].partition("%")[2] or 0)
    if "ar" not in new:
        wanted["shape"]["reservation"] = job.record["shape"]["reservation"]
    changes: dict[str, Any] = {"program": {}}
    for field in (each for key, _ in new.pairs for each in _CHANGES[key][1].split()):
        if (name := field.removeprefix("program.")) == field:
            changes[field] = wanted[field]
        else:
            changes["program"][name] = wanted["program"].get(name, _DEFAULTS.get(name))
    told = {key for key, _ in new.pairs}
    told |= {"context"} if told & {"ac", "dc", "sc"} else set()
    told |= {"cwd"} if "wd" in told else set()
    facts = {key: submission.facts.get(key, "") for key in told - {"ac", "dc", "sc", "wd"}}
    facts = {key: text for key, text in facts.items() if text or key in job.facts}
    return changes | {"program_fields": list(changes["program"]), "labels": labels.packed(facts)}
