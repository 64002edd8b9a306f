"""New jobs, and the blobs that they bring."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial

import msgspec
from msgspec.structs import replace

from headway.cluster.jobs import dependencies, submission
from headway.controller import estimates, items
from headway.controller.context import Context
from headway.controller.rules import ruling
from headway.controller.site import amending
from headway.controller.state import digest_of, unknown
from headway.controller.store import quota
from headway.model import indices, limits, templates, units
from headway.model.errors import Invalid, Refused
from headway.model.jobs import DISK, Dependency, Job, Program, Templates
from headway.model.text import counted
from headway.protocol.requests import Submission, Submit


def submit(context: Context, request: Submit) -> object:
    blobs = Blobs(request.blobs)
    check_job_count(context, context.user, len(request.jobs))
    known = referents(context, (each for asked in request.jobs for each in asked.after))
    ruled = ruling.on_submit(context, request.jobs, request.blobs)
    try:
        jobs = [prepare(context, asked, blobs, known) for asked, _ in ruled]
    except Invalid as error:
        if (error.code, error.subject) != ("unknown-attribute", DISK):
            raise
        amending.count_disks(context)
        jobs = [prepare(context, asked, blobs, known) for asked, _ in ruled]
    if context.cluster.headcount:
        context.cluster.headcount.check(jobs)
    blobs.save(context, sum(map(quota.row_bytes, jobs)), later=sum(map(quota.bulk_of_tasks, jobs)))
    for job, (_, note) in zip(jobs, ruled, strict=True):
        job.note = note
        submission.accept(context.cluster, job, known)
    return {"ids": [job.id for job in jobs], **ruling.notes(note for _, note in ruled)}


def check_job_count(context: Context, user: str, more: int) -> None:
    held = context.cluster.unfinished[user]
    if held + more > (limit := context.cluster.config.cluster.max_jobs_per_user):
        who = "You have" if user == context.user else f"{user} has"
        raise Refused(
            f"{who} {counted(held, 'job')} waiting or running, and {more:,} more would pass "
            f"the limit of {limit:,} (max_jobs_per_user).",
            "Wait for some, cancel some, or use an array, which counts as one.",
            "too-many-jobs",
        )


def prepare(
    context: Context, asked: Submission, blobs: "Blobs", known: dependencies.Referents
) -> Job:
    asked = replace(asked, program=blobs.by_digest(asked.program))
    if asked.program.items:
        blobs.check_tasks(asked.program.items, asked.array)
    groups = context.groups(context.user)
    if asked.rules.auto:
        check = partial(submission.prepare, context.cluster, context.user, groups, known=known)
        return estimates.fitted(context, asked, check)
    return submission.prepare(context.cluster, context.user, groups, asked, known)


def referents(context: Context, after: Iterable[Dependency]) -> dependencies.Referents:
    known: dict[Dependency, list[Job]] = {}
    for each in after:
        if each.kind == "alone" or each in known:
            continue
        sound = 0 <= each.job <= limits.AMOUNT and 0 <= (each.index or 0) <= limits.TASK_INDEX
        job = context.state.job(each.job, each.index) if sound else None
        if job is None or not context.may_list(job):
            error = unknown(f"{each.job}" if each.index is None else f"{each.job}_{each.index}")
            raise type(error)(
                f"{error.message[:-1]} to wait for.", error.hint, "unknown-dependency"
            )
        if not 0 <= each.delay <= limits.SECONDS:
            raise Invalid("A dependency's delay is out of range.", code="out-of-range")
        known[each] = [job]
        if each.kind == "same-index":
            known[each] += context.state.ended_tasks(job.id)
    return known


class Blobs:
    """The blobs of one request: checked when a program names them, saved when all is well."""

    def __init__(self, sent: Mapping[str, bytes]) -> None:
        self._sent = sent
        self._programs: dict[Program, Program] = {}
        self._counts: dict[str, int] = {}  # of items, by their manifest
        self._digests: dict[tuple[str, Callable[[bytes], None]], str] = {}

    def by_digest(self, program: Program) -> Program:
        if program not in self._programs:
            self._programs[program] = replace(
                program,
                script=self._digest(program.script, _check_script),
                environment=self._digest(program.environment, _check_environment),
                templates=self._digest(program.templates, _check_templates),
                items=program.items and self._items(program.items),
            )
        return self._programs[program]

    def _items(self, key: str) -> str:
        digest = self._digest(key, _check_manifest)
        listed = items.manifest(self._sent[key])
        if any(self._digest(piece, _check_piece) != piece for piece in listed.pieces):
            raise Invalid("A piece of the items is not named by its digest.", code="bad-items")
        self._counts[digest] = listed.count
        return digest

    def check_tasks(self, manifest: str, array: str) -> None:
        count, tasks = self._counts[manifest], indices.parse(array)[0] if array else ()
        if not tasks or tasks[0][0] < 1 or tasks[-1][1] > count:
            message = f"With {counted(count, 'item')}, the indices must be from 1 to {count}."
            raise Invalid(message, code="bad-array")

    def save(self, context: Context, rows: int, later: int = 0) -> None:
        """Raises unless they, `rows` bytes of records and `later` more are in the user's limit."""
        state, user = context.state, context.user
        sizes = {True: 0, False: rows}  # by whether they are environments
        for (key, check), digest in self._digests.items():
            if not state.is_stored(digest, size := len(self._sent[key])):
                sizes[check is _check_environment] += size
        used, more = state.stored.by_user[user], sum(sizes.values()) + later
        if used + more > (limit := context.cluster.config.cluster.max_stored_per_user):
            raise Refused(
                f"Your jobs take {units.format_size(used)} of the controller's store, and "
                f"{units.format_size(more)} more would pass the limit of "
                f"{units.format_size(limit)} (max_stored_per_user).",
                "An operator can raise that, or shorten history.keep.",
                "too-much-stored",
            )
        state.stored.add(state.batch, user, context.cluster.now, sizes[False], sizes[True])
        for key, check in self._digests:
            state.save_blob(self._sent[key], is_environment=check is _check_environment)

    def _digest(self, key: str, check: Callable[[bytes], None]) -> str:
        if not key:
            return ""
        if (key, check) not in self._digests:
            if key not in self._sent:
                raise Invalid(f"The request lacks its blob {key[:40]!r}.", code="bad-request")
            check(self._sent[key])
            self._digests[key, check] = digest_of(self._sent[key])
        return self._digests[key, check]


def _check_size(what: str, data: bytes, limit: int, hint: str) -> None:
    if len(data) > limit:
        sizes = f"{units.format_size(len(data))}, over the limit of {units.format_size(limit)}"
        raise Invalid(f"The {what} is {sizes}.", hint, f"{what}-too-large")


def _check_script(data: bytes) -> None:
    _check_size("script", data, limits.SCRIPT_BYTES, "Keep data in files of its own.")


def _check_manifest(data: bytes) -> None:
    _check_size("items", data, limits.MIB, "")


def _check_piece(data: bytes) -> None:
    _check_size("items", data, limits.SCRIPT_BYTES, "")


def _check_environment(data: bytes) -> None:
    _check_size("environment", data, limits.ENVIRONMENT_BYTES, "Unset the largest variables.")


def _check_templates(data: bytes) -> None:
    _check_size("templates", data, limits.ENVIRONMENT_BYTES, "")
    try:
        found = msgspec.json.decode(data, type=Templates)
    except (msgspec.DecodeError, UnicodeError) as error:
        raise Invalid(f"The templates are malformed: {error}.", code="bad-template") from None
    for name in found.files:
        if not name.isidentifier():
            raise Invalid(f"{name[:40]!r} cannot name an extra file.", code="bad-template")
    for name, text in (found.variables | found.files | found.end_notices).items():
        if not name or "=" in name or "\0" in name + text:
            raise Invalid(f"{name[:40]!r} cannot be set as a variable.", code="bad-template")
    if found.pid_variable and not found.pid_variable.isidentifier():
        raise Invalid(f"{found.pid_variable[:40]!r} cannot name a variable.", code="bad-template")
    templates.fields_of(found.path)
    for group in (found.variables, found.files, found.end_notices):
        for text in group.values():
            templates.fields_of(text)
