"""How commands' changes and headway.toml combine: a command's word stands until it is overruled."""

import re
import tomllib
from collections.abc import Sequence

from msgspec.structs import replace

from headway.cluster import drive
from headway.controller.context import Context
from headway.model import config
from headway.model.errors import Forbidden, Invalid, NotFound, Refused, did_you_mean
from headway.model.jobs import DISK
from headway.model.policy import DEFAULT_PARTITION, NORMAL
from headway.model.site import amendments
from headway.model.site.amendments import Edit, Path
from headway.scheduling import scheduler
from headway.scheduling.resources.inventory import partitions_of

_NOUNS = {"projects": "project", "classes": "class", "partitions": "partition"}
_LISTS = ("members", "coordinators", "preempts", "operators", "submit", "accounts")
_QUOTA = r"max|max\0[^\0]+|max_running|max_jobs"
# A coordinator divides what the project has been given, and cannot add to it.
_BY_COORDINATORS = re.compile(
    rf"members|coordinators|description|each_user\0({_QUOTA})|users\0[^\0]+\0(weight|{_QUOTA})"
)
_MOST_EDITS = 20_000  # kept of one project or class
_MOST_TEXT = 4096
_OF_DISKS = {"consumable": True, "type": "size", "per": "node"}


def amend(context: Context, asked: Sequence[Edit]) -> None:
    state, written = context.state, context.state.written
    exists: dict[Path, bool] = {}
    for edit in asked:
        _check_form(edit)
        _check_allowed(context, edit)
        _check_exists(written, edit, exists)
    stamp = {"by": context.user, "at": context.cluster.now}
    edits = [replace(each, **stamp) for each in (*_keep_defaults(written, asked), *asked)]
    written = config.amended(written, edits)
    lapsed = [replace(each, **stamp) for each in _lapsed_defaults(written)]
    changed: dict[str, list[Edit]] = {}
    for edit in (*edits, *lapsed):
        key = "/".join(edit.entity)
        changed[key] = amendments.joined(changed.get(key) or state.amendments.get(key, []), edit)
        if len(changed[key]) > _MOST_EDITS:
            message = f"Commands may keep at most {_MOST_EDITS:,} changes to {key}."
            raise Refused(message, "List a Unix group as @NAME instead.", "too-many-changes")
    _put_in_force(context, config.amended(written, lapsed), changed)
    spelt: dict[Path, list[str]] = {}
    for edit in asked:
        spelt.setdefault(edit.entity, []).append(edit.spelt())
    for (section, *name), lines in spelt.items():
        subject = " ".join([_NOUNS.get(section, section.rstrip("s")), *name])
        state.audit(context.user, "change", subject, "; ".join(lines))


def count_disks(context: Context) -> None:
    """Declare that consumable at its first use. Until then no job pays for another resource."""
    edits = [Edit("set", ("attributes", DISK, key), value) for key, value in _OF_DISKS.items()]
    written = config.amended(context.state.written, edits)
    _put_in_force(context, written, {f"attributes/{DISK}": edits})


def _put_in_force(context: Context, written: config.Config, changed: dict[str, list[Edit]]) -> None:
    state = context.state
    applied = config.in_force(written, state.settings.shared)
    scheduler.check(applied)
    drive.configure(context.cluster, applied)
    state.written = written
    for key, edits in changed.items():
        state.amendments[key] = edits
        state.batch.records["amendment", key] = edits or None


def _check_form(edit: Edit) -> None:
    path, op = edit.path, edit.op
    is_known = (
        path[:1] in (("projects",), ("classes",), ("users",), ("partitions",)) and len(path) >= 2
    )
    # Not a node's other settings: its sensors run as its agent.
    is_known |= path[:1] == ("nodes",) and path[2:3] == ("attributes",) and len(path) == 4
    is_known |= path[:1] == ("nodes",) and path[2:] == ("weight",)
    is_known |= path == ("cluster", "operators") or (path[:1] == ("accounting",) and len(path) > 1)
    if (
        not is_known
        or len(path) > 6
        or not all(0 < len(k) <= 256 and k.isprintable() for k in path)
    ):
        hint = "They change projects, classes, users, partitions, accounting, "
        hint += "and the attributes and weights of nodes."
        raise Invalid(f"Commands cannot change {'.'.join(path)[:80]!r}.", hint, "bad-change")
    is_list = len(path) == len(edit.entity) + 1 and path[-1] in _LISTS
    if (path == edit.entity) != (op in ("create", "delete")) or (
        op in ("add", "remove") and not (is_list and isinstance(edit.value, str))
    ):
        raise Invalid(f"There is no way to {op} {'.'.join(path)}.", code="bad-change")
    texts = edit.value if isinstance(edit.value, list) else [edit.value]
    if len(texts) > _MOST_EDITS or any(len(str(each)) > _MOST_TEXT for each in texts):
        raise Invalid(f"The value of {'.'.join(path)} is too long.", code="bad-change")


def _check_allowed(context: Context, edit: Edit) -> None:
    section, *rest = edit.path
    if section == "cluster" and context.user != context.state.settings.owner:
        message = f"Only {context.state.settings.owner} can name operators."
        raise Forbidden(message, code="not-root")
    if context.is_operator or edit.path == ("users", context.user, "project"):
        return
    if section != "projects" or not context.coordinates(rest[0]):
        context.check_operator(f"change {'.'.join(edit.entity)}")
    is_leaving = edit.op == "unset" and len(rest) == 3 and rest[1] == "users"
    own = context.state.written.projects[rest[0]].users.get(rest[2]) if is_leaving else None
    if own and (own.max_time or own.max_per_job or own.classes is not None or own.default_class):
        is_leaving = False  # or to leave and come back would shed what an operator has set
    if not (is_leaving or _BY_COORDINATORS.fullmatch("\0".join(rest[1:]))):
        hint = "A coordinator sets members, coordinators, the description and members' limits."
        raise Forbidden(
            f"Only an operator can {edit.op} {'.'.join(edit.path)}.", hint, "not-operator"
        )


def _check_exists(written: config.Config, edit: Edit, exists: dict[Path, bool]) -> None:
    """`exists` has what the earlier edits of this request have made or deleted."""
    if (noun := _NOUNS.get(edit.path[0])) is None:
        return
    known, name = getattr(written, edit.path[0]), edit.path[1]
    is_there = exists.get(edit.entity, name in known) or edit.entity == ("classes", NORMAL)
    if edit.path[0] == "partitions":
        is_there = exists.get(edit.entity, name in partitions_of(written)[0])
    if is_there and edit.op == "create":
        raise Refused(f"There is a {noun} {name} already.", code="already-exists")
    if not is_there and edit.op != "create":
        hint = did_you_mean(name, list(known))
        raise NotFound(f"There is no {noun} {name!r}.", hint, f"unknown-{noun}")
    exists[edit.entity] = edit.op != "delete"


def _keep_defaults(written: config.Config, edits: Sequence[Edit]) -> list[Edit]:
    """To be added to a further project must not change which one a user's jobs are charged to."""
    lists = (e.value for e in edits if e.path[2:] == ("members",) and e.op in ("add", "set"))
    joining = {str(user) for each in lists for user in (each if isinstance(each, list) else [each])}
    first: dict[str, str] = {}
    for name, project in written.projects.items() if joining else ():
        for user in joining.intersection(project.members):
            if user[0] not in "@*" and not (user in written.users and written.users[user].project):
                first.setdefault(user, name)
    return [Edit("set", ("users", user, "project"), name) for user, name in sorted(first.items())]


def _lapsed_defaults(written: config.Config) -> list[Edit]:
    gone = (u for u, each in written.users.items() if each.project not in ("", *written.projects))
    return [Edit("unset", ("users", user, "project")) for user in gone]


def apply_file(context: Context, text: str, overrule: bool) -> list[str]:
    """Gives a note on each key for which a command's word stands against the file's."""
    state, parsed, raw = context.state, config.parse(text), tomllib.loads(text)
    edits = [edit for some in state.amendments.values() for edit in some]
    made = {edit.entity for edit in edits if edit.op in ("create", "delete")} | {
        ("classes", NORMAL),
        ("partitions", DEFAULT_PARTITION),
    }
    orphans = [
        edit
        for edit in edits
        if edit.path[0] in _NOUNS and edit.entity not in made
        if edit.path[1] not in getattr(parsed, edit.path[0])
    ]
    if orphans and not overrule:
        message = f"The file drops {'.'.join(orphans[0].entity)}, but {_who(orphans[0])}."
        raise Refused(message, "Keep it, or give `config apply --overrule`.", "would-undo")
    written = config.amended(parsed, edits)
    ours, theirs = (config.as_tables(each) if edits else {} for each in (written, parsed))
    against = [each for each in edits if _contradicts(each, raw, ours, theirs)]
    changed: dict[str, list[Edit]] = {}
    if overrule and (dropped := set(map(id, orphans + against))):
        changed = {k: [e for e in v if id(e) not in dropped] for k, v in state.amendments.items()}
        written = config.amended(parsed, (edit for edit in edits if id(edit) not in dropped))
    if changed or text != state.settings.config:
        _put_in_force(context, written, changed)
    if overrule:
        undone = [f"Undone: {_who(each)}." for each in orphans + against]
        if undone:
            state.audit(context.user, "overrule", "configuration", " ".join(undone))
        return undone
    hint = "`headway config apply --overrule` lets the file win."
    notes = [f"The file says otherwise, but this stands: {_who(each)}." for each in against]
    return [*notes, hint] if notes else []


def _contradicts(edit: Edit, raw: object, ours: object, theirs: object) -> bool:
    if edit.op in ("create", "add") or (said := amendments.look_up(raw, edit.path)) is None:
        return False
    if edit.op == "remove":
        return edit.value in said
    return bool(amendments.look_up(ours, edit.path) != amendments.look_up(theirs, edit.path))


def _who(edit: Edit) -> str:
    return f"{edit.by} has given `{edit.spelt()[:200]}`"
