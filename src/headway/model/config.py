"""headway.toml: its sections, and reading it with errors that name the key."""

import re
import tomllib
from collections.abc import Iterable
from functools import cache
from typing import Annotated, Any, Literal

import msgspec
import msgspec.inspect

from headway.model import limits
from headway.model.errors import Invalid, did_you_mean
from headway.model.jobs import Limit
from headway.model.policy import (
    AccountingConfig,
    AttributeConfig,
    ClassConfig,
    NodeConfig,
    PartitionConfig,
    Policy,
    ProjectConfig,
    QueueConfig,
    UserConfig,
)
from headway.model.providers import ProviderConfig
from headway.model.settings import Bytes, Seconds, Section
from headway.model.site.amendments import Edit, Path, applied


class ClusterConfig(Section, frozen=True):
    node_timeout: Seconds = Seconds(30)
    lease: Seconds = Seconds(3600)
    client_lease: Seconds = Seconds(30)
    leader_timeout: Seconds = Seconds(6)  # on PostgreSQL, before a standby takes over
    operators: tuple[str, ...] = ()
    users_may_reserve: bool = False  # a reservation passes the queue and its limits by
    private_jobs: bool = False  # users see only the jobs that they could change
    low_disk: Bytes = Bytes(1 << 30)  # with less free than this, a daemon's disk is announced
    launch_failures: Annotated[int, msgspec.Meta(ge=0)] = 5  # in a row drain a node; 0 never does
    # So that one user's runaway loop cannot fill the controller's memory or disk.
    max_jobs_per_user: Annotated[int, msgspec.Meta(ge=1)] = 2_000_000  # that have not ended
    max_stored_per_user: Bytes = Bytes(20 << 30)
    node_limits: tuple[Limit, ...] = ()  # resource limits that jobs never bring along

    def __post_init__(self) -> None:
        if min(self.node_timeout, self.client_lease, self.leader_timeout) < 1:
            raise ValueError("node_timeout, client_lease and leader_timeout must be at least 1s")
        if self.lease < self.node_timeout:
            raise ValueError("lease must be at least as long as node_timeout")


class HistoryConfig(Section, frozen=True):
    keep: Seconds = Seconds(365 * 86400)
    keep_audit: Seconds = Seconds(5 * 365 * 86400)


class LogsConfig(Section, frozen=True):
    to: Literal["file", "journal"] = "file"
    size: Bytes = Bytes(10 << 20)  # at which a file is rotated
    keep: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 5  # older files

    def __post_init__(self) -> None:
        if self.size < 1024:
            raise ValueError("size must be at least 1K")


class ContainersConfig(Section, frozen=True):
    """How nodes run a job that names an image. The runtime is started as the job's user."""

    runtime: Literal["apptainer", "podman", "docker"] | None = None
    command: tuple[str, ...] = ()  # the program, if it is not on the system's PATH, and its options
    options: tuple[str, ...] = ()  # for its `exec` or `run`


class RulesConfig(Section, frozen=True):
    file: str = ""  # on the controller's host; it defines `submit(job)`
    timeout: Seconds = Seconds(2)  # for each job

    def __post_init__(self) -> None:
        if self.file and not self.file.startswith("/"):
            raise ValueError("file must be an absolute path")
        if not 0 < self.timeout <= 30:
            raise ValueError("timeout must be more than 0 and at most 30s")


class HooksConfig(Section, frozen=True):
    """Shell commands that each node runs as its agent's user, with a fixed environment."""

    prolog: str = ""
    epilog: str = ""
    health_check: str = ""
    health_interval: Seconds = Seconds(300)  # for nodes in service; 0 checks only drained ones
    reboot: str = ""
    timeout: Seconds = Seconds(300)


class NotifyConfig(Section, frozen=True):
    """How nodes deliver what `--notify` asks for."""

    sendmail: str = "/usr/sbin/sendmail"
    smtp: str = ""  # HOST[:PORT], in place of sendmail
    starttls: bool = False
    sender: str = ""  # by default the job's user
    domain: str = ""  # for an address without one
    # The URLs below which a webhook may lie. Unset: any on a personal cluster, and else none.
    webhooks: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.smtp and not re.fullmatch(r"([\w.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", self.smtp):
            raise ValueError(f"smtp must be HOST or HOST:PORT, not {self.smtp[:60]!r}")
        if not (self.sender + self.domain).isprintable():
            raise ValueError("sender and domain must each be one line")
        for url in self.webhooks or ():
            if not re.match(r"https?://[^/@?#]+(/|$)", url):
                raise ValueError(f"Each of webhooks must be a URL, unlike {url[:60]!r}")


class GpusConfig(Section, frozen=True):
    foreign_memory: Bytes = Bytes(1 << 30)  # a card is closed while non-jobs hold more of it


class LayoutConfig(Section, frozen=True):
    """A named way to spread a job's processes, for front ends whose users ask for one by name."""

    spread: Literal["pack", "fill", "round-robin"] = "fill"
    nodes: Annotated[int, msgspec.Meta(ge=1)] | None = None
    procs_per_node: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Config(Policy, frozen=True):
    layouts: dict[str, LayoutConfig] = {}
    cluster: ClusterConfig = ClusterConfig()
    history: HistoryConfig = HistoryConfig()
    hooks: HooksConfig = HooksConfig()
    notify: NotifyConfig = NotifyConfig()
    rules: RulesConfig = RulesConfig()
    containers: ContainersConfig = ContainersConfig()
    logs: LogsConfig = LogsConfig()
    gpus: GpusConfig = GpusConfig()
    providers: dict[str, ProviderConfig] = {}

    def __post_init__(self) -> None:
        for name in self.providers:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,39}", name):
                rule = "a letter and up to 39 letters, digits, dashes and underscores"
                raise ValueError(f"A provider's name is {rule}, not {name[:60]!r}")


_AMENDABLE = {
    "partitions": PartitionConfig,
    "attributes": AttributeConfig,
    "nodes": NodeConfig,
    "projects": ProjectConfig,
    "classes": ClassConfig,
    "users": UserConfig,
    "accounting": AccountingConfig,
    "cluster": ClusterConfig,
}
_type_info = cache(msgspec.inspect.type_info)


def in_force(config: Config, shared: bool) -> Config:
    """With the defaults that depend on the kind of cluster, and the queues of projects."""
    if shared and config.notify.webhooks is None:
        closed = msgspec.structs.replace(config.notify, webhooks=())
        config = msgspec.structs.replace(config, notify=closed)
    config = with_project_queues(config)
    if config.scheduler.book_memory is not None:
        return config
    scheduler = msgspec.structs.replace(config.scheduler, book_memory=shared)
    return msgspec.structs.replace(config, scheduler=scheduler)


def with_project_queues(config: Config) -> Config:
    """Once anybody in a project has a weight, every project has a queue, with one for each user."""
    projects, queues = config.projects, dict[str, QueueConfig]()
    if all(each.weight is None for p in projects.values() for each in (p, *p.users.values())):
        return config
    for name, project in projects.items():
        own = config.queue_of(name)
        queue = queues[own] = config.queues.get(own, QueueConfig(parent=True))
        if project.weight is not None:
            queues[own] = msgspec.structs.replace(queue, weight=project.weight)
        for user, member in project.users.items() if queue.parent else ():
            leaf = f"{own}.{user.replace('.', '_dot_')}"
            if member.weight is not None and leaf not in config.queues:
                queues.setdefault(leaf, QueueConfig(weight=member.weight))
    return msgspec.structs.replace(config, queues=config.queues | queues)


def amended(config: Config, edits: Iterable[Edit]) -> Config:
    """With what commands have changed. Raises as `parse` does."""
    by_entity: dict[Path, list[Edit]] = {}
    for edit in edits:
        by_entity.setdefault(edit.entity, []).append(edit)
    sections: dict[str, Any] = {}
    for (section, *name), some in by_entity.items():
        before = getattr(config, section)
        before = before.get(name[0]) if name else before
        table, kind = applied(before and as_tables(before), some), _AMENDABLE[section]
        key = _join(section, name[0]) if name else section
        if table is not None:
            table = _convert(_checked(table, _type_info(kind), key), kind, key)
        if not name:
            sections[section] = table
        elif table is None:
            sections.setdefault(section, dict(getattr(config, section))).pop(name[0], None)
        else:
            sections.setdefault(section, dict(getattr(config, section)))[name[0]] = table
    return msgspec.structs.replace(config, **sections) if sections else config


def parse(text: str) -> Config:
    if len(text) > limits.CONFIG_BYTES:
        raise _bad("The file is larger than the limit of 4M.")
    try:
        tables = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise _bad(f"This is not valid TOML: {error}.") from None
    tables = _checked(tables, msgspec.inspect.type_info(Config), "")
    config: Config = _convert(tables, Config, "")
    return config


def as_tables(config: Section) -> dict[str, Any]:
    """Every setting in force, defaults included, spelt as in the file."""
    tables: dict[str, Any] = msgspec.to_builtins(config, enc_hook=lambda value: value.written())
    return tables


def _checked(written: object, kind: msgspec.inspect.Type, path: str) -> Any:
    """With each word of a fixed choice spelt as the choice has it, whatever its case.

    This finds the innermost mistake, since msgspec's own messages leave out the names of tables.
    """
    if isinstance(kind, msgspec.inspect.StructType) and isinstance(written, dict):
        fields = {field.encode_name: field.type for field in kind.fields}
        for key, value in written.items():
            if key not in fields:
                raise _bad(f"Unknown key {_join(path, key)}.", did_you_mean(key, list(fields)))
            written[key] = _checked(value, fields[key], _join(path, key))
        _convert(written, kind.cls, path)
    elif isinstance(kind, msgspec.inspect.DictType) and isinstance(written, dict):
        return {k: _checked(v, kind.value_type, _join(path, k)) for k, v in written.items()}
    elif isinstance(kind, msgspec.inspect.VarTupleType) and isinstance(written, list):
        return [_checked(v, kind.item_type, f"{path}[{at}]") for at, v in enumerate(written)]
    for choice in getattr(kind, "types", [kind]):
        if isinstance(choice, msgspec.inspect.LiteralType):
            word = (
                written.strip().lower().replace("_", "-") if isinstance(written, str) else written
            )
            if word not in choice.values:
                known = [str(value) for value in choice.values]
                raise _bad(f"{path} cannot be {written!r}.", did_you_mean(str(word), known))
            return word
    return written


def _convert(written: object, kind: Any, path: str) -> Any:
    try:
        return msgspec.convert(written, kind, dec_hook=_read)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$")
        key = (path + place.rstrip("`")).lstrip(".")
        raise _bad(f"{key}: {problem.rstrip('.')}.".removeprefix(": ")) from None


def _read(kind: Any, written: object) -> Any:
    try:
        return kind.read(written)
    except Invalid as error:
        raise ValueError(str(error)) from None  # so that msgspec adds the key


def _join(path: str, key: str) -> str:
    quoted = key if re.fullmatch(r"[\w-]+", key) else repr(key)
    return f"{path}.{quoted}" if path else quoted


def _bad(message: str, hint: str = "") -> Invalid:
    return Invalid(message, hint, "bad-config")
